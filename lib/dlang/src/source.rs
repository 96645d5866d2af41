//! The text of scripts, and messages that point into it.

use std::fmt;

/// One script, or the clauses of one `-n`.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Source {
    /// A script that was read from `path`.
    pub fn script(path: &str, text: String) -> Self {
        let name = path.to_owned();
        Self { name, text }
    }

    /// Clauses from the command line.
    pub fn clauses(text: String) -> Self {
        Self::script("-n", text)
    }

    /// `name:line:column`, counted from 1 and in characters.
    pub(crate) fn locate(&self, offset: usize) -> String {
        let column = self.line_around(offset).0.chars().count() + 1;
        let mut line = 0;
        for text in self.text[..offset].rsplit('\n') {
            if let Some((name, first)) = line_marker(text).filter(|_| line > 0) {
                return format!("{name}:{}:{column}", first as usize + line - 1);
            }
            line += 1;
        }
        format!("{}:{line}:{column}", self.name)
    }

    fn line_around(&self, offset: usize) -> (&str, &str) {
        let (before, after) = self.text.split_at(offset);
        (
            before.rsplit('\n').next().unwrap_or_default(),
            after.lines().next().unwrap_or_default(),
        )
    }

    /// The line that holds `offset`, cut to fit a screen, over a caret.
    fn excerpt(&self, offset: usize) -> String {
        const MARGIN: usize = 72;
        let (before, after) = self.line_around(offset);
        let skipped = before.chars().count().saturating_sub(MARGIN);
        let visible = |letter: char| match letter.is_control() && letter != '\t' {
            true => '\u{fffd}',
            false => letter,
        };
        let before: String = before.chars().skip(skipped).map(visible).collect();
        let after: String = after.chars().take(MARGIN).map(visible).collect();
        let padding = before.replace(|letter| letter != '\t', " ");
        format!("    {before}{after}\n    {padding}^")
    }
}

/// The file and number of the next line, from the preprocessor's `# 12 "name"`.
fn line_marker(line: &str) -> Option<(&str, u32)> {
    let (number, rest) = line.strip_prefix("# ")?.split_once(" \"")?;
    Some((rest.rsplit_once('"')?.0, number.parse().ok()?))
}

/// A position in one of a program's sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub source: usize,
    pub offset: usize,
}

impl Position {
    pub fn mistake(self, message: impl Into<String>) -> Mistake {
        Mistake(Box::new((self, message.into())))
    }

    pub fn fail<T>(self, message: impl Into<String>) -> Result<T> {
        Err(self.mistake(message))
    }

    /// An error for a feature that DTrace has and trpid lacks.
    pub fn lacks<T>(self, feature: impl fmt::Display) -> Result<T> {
        self.fail(lacking(feature))
    }

    pub fn too_deep<T>(self) -> Result<T> {
        self.fail(format!(
            "this nests more than {} levels deep; split it, with variables for the parts",
            crate::MAX_NESTING
        ))
    }
}

/// The one wording for what DTrace has and we have not.
pub(crate) fn lacking(feature: impl fmt::Display) -> String {
    format!("not supported by trpid: DTrace's {feature}")
}

/// An error with a position, before its line of source is added. It is boxed because the size
/// of `Result` decides the size of the recursive passes' stack frames.
#[derive(Debug)]
pub(crate) struct Mistake(Box<(Position, String)>);

pub(crate) type Result<T> = std::result::Result<T, Mistake>;

impl Mistake {
    pub fn explain(self, sources: &[Source]) -> Error {
        let (Position { source, offset }, message) = *self.0;
        let source = &sources[source];
        Error(format!(
            "{}: {message}\n{}",
            source.locate(offset),
            source.excerpt(offset)
        ))
    }
}

/// A mistake in a script: `file:line:column: message`, then the line and a caret.
#[derive(Debug)]
pub struct Error(pub(crate) String);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
