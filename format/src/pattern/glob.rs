//! Globs, in names where `*` and `[` may also be C++.

use super::spelling::{is_word, operator_at};
use anyhow::{Context, Result, ensure};
use regex::{Regex, escape};

/// A regular expression for `text`, or `None` if it is a plain name.
pub fn name(text: &str) -> Result<Option<Regex>> {
    if !text.contains(['*', '?', '[']) {
        return Ok(None);
    }
    let (mut regex, mut is_glob) = (String::new(), false);
    let (mut at, mut depth) = (0, 0);
    while let Some(letter) = text[at..].chars().next() {
        let (before, rest) = text.split_at(at);
        let is_pointer = letter == '*'
            && depth > 0
            && (rest.starts_with("*)(")
                || (before.trim_end_matches('*')).ends_with(|last| is_word(last) || last == '>'));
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
    Ok(is_glob
        .then(|| Regex::new(&format!("^{regex}$")))
        .transpose()?)
}

/// A regular expression for the paths whose last components match `glob`.
pub fn path_suffix(glob: &str) -> Result<Regex> {
    ensure!(!glob.is_empty(), "name a file before the `:`");
    let mut regex = String::from("(?:^|/)");
    let mut rest = glob.trim_start_matches("./");
    while let Some(letter) = rest.chars().next() {
        let literal = || (escape(&rest[..letter.len_utf8()]), letter.len_utf8());
        let (piece, length) = wildcard(rest)?.unwrap_or_else(literal);
        regex += &piece;
        rest = &rest[length..];
    }
    Ok(Regex::new(&(regex + "$"))?)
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
