//! Globs, in names where `*` and `[` may also be C++.

use super::compile;
use super::spelling::{is_word, operator_at};
use anyhow::{Context, Result, ensure};
use regex::{Regex, escape};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A regular expression for `text`, or `None` if it is a plain name.
pub fn name(text: &str) -> Result<Option<Regex>> {
    if !text.contains(WILDCARDS) {
        return Ok(None);
    }
    let (mut regex, mut is_glob) = (String::new(), false);
    let (mut at, mut depth, mut follows_type) = (0, 0, false);
    while let Some(letter) = text[at..].chars().next() {
        let rest = &text[at..];
        if let Some(last) = text[..at].chars().next_back().filter(|&last| last != '*') {
            follows_type = is_word(last) || last == '>';
        }
        let is_pointer = letter == '*' && depth > 0 && (follows_type || rest.starts_with("*)("));
        let is_cpp = is_pointer || rest.starts_with("[abi:") || depth > 0 && letter == '[';
        if let Some(operator) = operator_at(text, at) {
            regex += &escape(operator);
            at += operator.len();
        } else if !is_cpp && let Some((piece, length)) = wildcard(rest)? {
            regex += &piece;
            at += length;
            is_glob = true;
        } else {
            depth += i32::from("(<".contains(letter)) - i32::from(")>".contains(letter));
            regex += &escape(&rest[..letter.len_utf8()]);
            at += letter.len_utf8();
        }
    }
    is_glob.then(|| compile(&format!("^{regex}$"))).transpose()
}

/// The last components of some paths.
#[derive(Clone, Debug)]
pub enum PathSuffix {
    /// A funcfile may have a great many of these, and a [`Regex`] takes kilobytes.
    Plain(String),
    Glob(Regex),
}

impl PathSuffix {
    pub fn parse(glob: &str) -> Result<Self> {
        ensure!(!glob.is_empty(), "name a file before the `:`");
        let glob = glob.trim_start_matches("./");
        Ok(match glob.contains(WILDCARDS) {
            true => Self::Glob(path_suffix(glob)?),
            false => Self::Plain(glob.to_owned()),
        })
    }

    pub fn matches(&self, path: &str) -> bool {
        match self {
            Self::Plain(end) => (path.strip_suffix(end))
                .is_some_and(|folder| folder.is_empty() || folder.ends_with('/')),
            Self::Glob(regex) => regex.is_match(path),
        }
    }
}

fn path_suffix(mut rest: &str) -> Result<Regex> {
    let mut regex = String::from("(?:^|/)");
    while let Some(letter) = rest.chars().next() {
        let literal = || (escape(&rest[..letter.len_utf8()]), letter.len_utf8());
        let (piece, length) = wildcard(rest)?.unwrap_or_else(literal);
        regex += &piece;
        rest = &rest[length..];
    }
    compile(&(regex + "$"))
}

/// The translation and length of the wildcard that `text` begins with.
fn wildcard(text: &str) -> Result<Option<(String, usize)>> {
    Ok(match text.as_bytes() {
        [b'*', ..] => Some((".*".to_owned(), 1)),
        [b'?', ..] => Some((".".to_owned(), 1)),
        [b'[', ..] => {
            let end = text.find(']').context("close the `[` with a `]`")?;
            let (negation, members) = match text[1..end].strip_prefix(['!', '^']) {
                Some(members) => ("^", members),
                None => ("", &text[1..end]),
            };
            let members = escape(members).replace("\\-", "-");
            Some((format!("[{negation}{members}]"), end + 1))
        }
        _ => None,
    })
}
