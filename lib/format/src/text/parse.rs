//! Splits one line into its fields.

use crate::events::Kind;
use std::ops::Range;

/// What a line is.
#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// An event.
    Event(Fields),
    /// A comment, a blank line, or the `--` that `grep` puts between groups.
    Other,
}

/// The fields of an event's line. Positions count bytes from the start of the line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields {
    /// Nanoseconds since the recording began.
    pub time: u64,
    /// The `cpu` column.
    pub cpu: u16,
    /// The `tid` column.
    pub tid: u32,
    /// As in [`crate::events::Event::call`].
    pub call: u64,
    /// The `event` column.
    pub kind: Kind,
    /// Where `tdiff`'s columns are, or would go.
    pub differences: Range<usize>,
    /// Where the `event` column ends; the function follows its indentation.
    pub event_end: usize,
}

/// Parses a line that has no line end. An error says what is wrong with it.
pub fn parse_line(line: &[u8]) -> Result<Line, String> {
    let mut words = Words::after_prefix_of_grep(line);
    let trimmed = words.rest();
    if trimmed.is_empty() || trimmed[0] == b'#' || trimmed == b"--" {
        return Ok(Line::Other);
    }
    let time = words.field("time", micros)?;
    let mut differences = words.end..words.end;
    let mut ahead = words.clone();
    // `delta` has a point or is `-`, and `cpu` is neither.
    if ahead.next().iter().any(|byte| matches!(byte, b'.' | b'-')) {
        let difference = |word: &[u8]| micros(word.strip_prefix(b"-").unwrap_or(word));
        for name in ["delta", "duration"] {
            words.field(name, |word| {
                if word == b"-" {
                    Some(0)
                } else {
                    difference(word)
                }
            })?;
        }
        differences.end = words.end;
    }
    let cpu = words.field("cpu", |word| number(word)?.try_into().ok())?;
    let tid = words.field("tid", |word| number(word)?.try_into().ok())?;
    let mut call = words.field(
        "call",
        |word| if word == b"-" { Some(0) } else { number(word) },
    )?;
    let kind = words.field("event", |word| {
        (Kind::ALL.into_iter()).find(|kind| kind.word().as_bytes() == word)
    })?;
    let event_end = words.end;
    if kind == Kind::Lost {
        call = words.field("number of lost events", number)?;
    } else {
        words.field("function", |_| Some(()))?;
    }
    Ok(Line::Event(Fields {
        time,
        cpu,
        tid,
        call,
        kind,
        differences,
        event_end,
    }))
}

/// The length of the `12:`, `12-` or `trace.txt:12:` that `grep -n` or `-H` puts before a line.
fn prefix_of_grep(line: &[u8]) -> usize {
    let word = line
        .split(|&byte| byte == b'#' || byte.is_ascii_whitespace())
        .next();
    let word = word.filter(|word| !word.starts_with(b"-") && word.len() < line.len());
    let mark = word.and_then(|word| word.iter().rposition(|byte| b":-".contains(byte)));
    mark.map_or(0, |at| at + 1)
}

#[derive(Clone)]
pub(super) struct Words<'a> {
    line: &'a [u8],
    end: usize,
}

impl<'a> Words<'a> {
    pub fn after_prefix_of_grep(line: &'a [u8]) -> Self {
        let end = prefix_of_grep(line);
        Self { line, end }
    }

    /// All that is left of the line, trimmed.
    pub fn rest(&self) -> &'a [u8] {
        self.line[self.end..].trim_ascii()
    }

    /// The next word, which is empty at the end of the line.
    pub fn next(&mut self) -> &'a [u8] {
        let rest = self.line[self.end..].trim_ascii_start();
        let length = (rest.iter().position(u8::is_ascii_whitespace)).unwrap_or(rest.len());
        self.end = self.line.len() - rest.len() + length;
        &rest[..length]
    }

    fn field<T>(&mut self, name: &str, parse: impl Fn(&[u8]) -> Option<T>) -> Result<T, String> {
        match self.next() {
            [] => Err(format!("the line ends before its {name}")),
            word => parse(word).ok_or_else(|| {
                let shown = word[..word.len().min(40)].escape_ascii();
                format!("`{shown}` is not a valid {name}")
            }),
        }
    }
}

pub(super) fn number(word: &[u8]) -> Option<u64> {
    word.iter().try_fold(0u64, |value, &byte| {
        (value.checked_mul(10)?).checked_add(char::from(byte).to_digit(10)?.into())
    })
}

/// Microseconds with any number of decimals, as nanoseconds.
pub(super) fn micros(word: &[u8]) -> Option<u64> {
    let point = word.iter().position(|&byte| byte == b'.');
    let (whole, decimals) = point.map_or((word, &[][..]), |at| (&word[..at], &word[at + 1..]));
    if whole.is_empty() || !decimals.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let fraction: [u8; 3] = std::array::from_fn(|at| *decimals.get(at).unwrap_or(&b'0'));
    (number(whole)?.checked_mul(1000)?).checked_add(number(&fraction)?)
}
