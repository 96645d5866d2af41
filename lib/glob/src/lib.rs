//! Globs, which match a whole text: `*`, `?`, and classes such as `[a-c_]` or `[!_]`.
//! A `]` that comes first in a class is a member of it, and so is a `-` that comes first or last.
//!
//! There are two dialects, because scripts and funcfiles that exist rely on each:
//!
//! | | [`Glob::funcfile`] | [`Glob::probe`] |
//! |---|---|---|
//! | `\` | is an ordinary character | makes the next one ordinary |
//! | `?` or a class matches | one character | one byte |
//! | `*` and `?` match a line feed | no | yes |
//! | a backward range, as in `[z-a]` | is an error | holds nothing |
//! | `--` in a class, as in `[a-z--x]` | removes the members after it | is two `-` |
//!
//! A glob is translated to a regular expression, so no text makes it slow to match.

mod translate;

use regex::bytes::{Regex, RegexBuilder};
use std::fmt;
use translate::{Dialect, Translation, translate};

/// A parsed glob.
#[derive(Clone, Debug)]
pub struct Glob(Matcher);

#[derive(Clone, Debug)]
enum Matcher {
    /// A funcfile may have a great many of these, and a [`Regex`] takes kilobytes.
    Literal(String),
    Regex(Regex),
}

/// Why a text is not a glob.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A `[` has no `]`.
    UnclosedClass,
    /// A range runs from the first of these down to the second.
    BackwardRange(char, char),
    /// The regular expression would take too much memory.
    TooComplex,
}

impl Glob {
    /// Parses a name or a path in a funcfile.
    ///
    /// The caller can exempt text from being a wildcard, such as the `*` of `operator*`.
    /// `plain_bytes` gets the offset of each character or class in turn, and returns how many
    /// bytes from there stand for themselves, or 0 to leave that to the glob.
    pub fn funcfile(pattern: &str, plain_bytes: impl FnMut(usize) -> usize) -> Result<Self, Error> {
        let translation = translate(pattern, Dialect::Funcfile, plain_bytes)?;
        Self::compile(translation, |builder| builder)
    }

    /// Parses one field of a probe description.
    pub fn probe(pattern: &str) -> Result<Self, Error> {
        // Each byte becomes a character, so that one parser serves both dialects.
        let widened: String = pattern.bytes().map(char::from).collect();
        let mut translation = translate(&widened, Dialect::Probe, |_| 0)?;
        translation.literal = (translation.literal)
            .and_then(|text| String::from_utf8(text.chars().map(|c| c as u8).collect()).ok());
        // Only the size of a script limits the size of its globs.
        Self::compile(translation, |builder| {
            (builder.unicode(false).dot_matches_new_line(true)).size_limit(usize::MAX)
        })
    }

    /// Whether it matches a module's file name, or that name cut at any dot.
    /// The executable is also `a.out`, and the loader `ld`.
    pub fn matches_module(&self, base_name: &str, is_executable: bool) -> bool {
        let dots = base_name.match_indices('.').map(|(at, _)| at);
        let mut names = dots.chain([base_name.len()]).map(|end| &base_name[..end]);
        names.any(|name| self.matches(name))
            || match self.literal() {
                Some("a.out") => is_executable,
                Some("ld") => base_name.starts_with("ld-"),
                // Before 2.34, glibc's file was libc-2.31.so.
                Some("libc" | "libc.so" | "libc.so.6") => base_name.starts_with("libc-2."),
                _ => false,
            }
    }

    fn compile(
        translation: Translation,
        configure: fn(&mut RegexBuilder) -> &mut RegexBuilder,
    ) -> Result<Self, Error> {
        if let Some(literal) = translation.literal {
            return Ok(Self(Matcher::Literal(literal)));
        }
        let regex = configure(&mut RegexBuilder::new(&translation.regex)).build();
        // A translation has no mistakes of syntax, so only a limit can refuse it.
        Ok(Self(Matcher::Regex(regex.map_err(|_| Error::TooComplex)?)))
    }

    /// The one text that matches, if the glob has no wildcard.
    pub fn literal(&self) -> Option<&str> {
        match &self.0 {
            Matcher::Literal(literal) => Some(literal),
            Matcher::Regex(_) => None,
        }
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        match &self.0 {
            Matcher::Literal(literal) => literal == text,
            Matcher::Regex(regex) => regex.is_match(text.as_bytes()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UnclosedClass => write!(formatter, "close the `[` with a `]`"),
            Self::BackwardRange(from, to) => {
                write!(formatter, "`{from}-{to}` is backward; write `{to}-{from}`")
            }
            Self::TooComplex => {
                write!(
                    formatter,
                    "it is too complex; split it into several patterns"
                )
            }
        }
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    fn both(pattern: &str) -> [Result<Glob, Error>; 2] {
        [Glob::funcfile(pattern, |_| 0), Glob::probe(pattern)]
    }

    /// Which of `texts` the glob matches. Both lists are separated by spaces.
    fn chosen(glob: Result<Glob, Error>, texts: &str) -> String {
        let glob = glob.unwrap();
        Vec::from_iter(texts.split(' ').filter(|text| glob.matches(text))).join(" ")
    }

    #[test]
    fn the_dialects_agree_on_most_globs() {
        for (pattern, texts, expected) in [
            ("read", "read readv pread", "read"),
            ("*alloc*", "malloc alloca alloc free", "malloc alloca alloc"),
            ("a*ab", "aab aaaab abab ab aaba", "aab aaaab abab"),
            ("?et", "get set et reset", "get set"),
            ("a.(*", "a.(b ab(b", "a.(b"),
            ("[a-cx]1", "a1 c1 x1 d1 -1", "a1 c1 x1"),
            ("[!_]*", "main _start", "main"),
            ("[^_]*", "main _start", "main"),
            ("[]-]", "] - a", "] -"),
            ("[!]]", "] a", "a"),
            ("[-a]", "- a b", "- a"),
            ("[a&&b]", "a b & c", "a b &"),
            ("[[:alpha:]]", "a a] :]", "a] :]"),
        ] {
            for glob in both(pattern) {
                assert_eq!(chosen(glob, texts), expected, "{pattern}");
            }
        }
        for pattern in ["[ab", "a[]", "[!]"] {
            let errors = both(pattern).map(Result::err);
            assert_eq!(errors, [Some(Error::UnclosedClass); 2], "{pattern}");
        }
    }

    #[test]
    fn each_dialect_keeps_its_own_meaning() {
        for (pattern, texts, expected) in [
            (r"a\*", r"a* a\ a\b ab", [r"a\ a\b", "a*"]),
            (r"[\]]", r"] \]", [r"\]", "]"]),
            (r"[a\-c]", r"a - \ ] c", [r"a \ ] c", r"a \ ] c"]),
            ("?", "e é", ["e é", "e"]),
            ("??", "ee é", ["ee", "ee é"]),
            ("a*", "ab a\n", ["ab", "ab a\n"]),
            ("[a-c--b]", "a b c 0", ["a c", "a b c 0"]),
            ("[--0]", "- . 0", ["- 0", "- . 0"]),
        ] {
            let found = both(pattern).map(|glob| chosen(glob, texts));
            assert_eq!(found, expected, "{pattern}");
        }
        let [funcfile, probe] = both("[z-a_]");
        assert_eq!(funcfile.err(), Some(Error::BackwardRange('z', 'a')));
        assert_eq!(chosen(probe, "z a - _"), "_");
    }

    #[test]
    fn a_glob_with_no_wildcard_gives_its_text() {
        assert_eq!(
            Glob::probe(r"größe\*\").unwrap().literal(),
            Some(r"größe*\")
        );
        assert_eq!(Glob::probe("[a]").unwrap().literal(), None);
        let exempt = Glob::funcfile("a*[", |at| if at == 1 { 2 } else { 0 });
        assert_eq!(exempt.unwrap().literal(), Some("a*["));
    }
}
