//! From a glob to a regular expression.

use crate::Error;
use std::fmt::Write;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Funcfile,
    Probe,
}

pub struct Translation {
    pub regex: String,
    /// The one text that matches, while no wildcard has been seen.
    pub literal: Option<String>,
}

impl Translation {
    fn push_plain(&mut self, letter: char) {
        push_escaped(&mut self.regex, letter);
        if let Some(literal) = &mut self.literal {
            literal.push(letter);
        }
    }

    fn push_wildcard(&mut self, regex: &str) {
        self.regex += regex;
        self.literal = None;
    }
}

/// `plain_bytes` is as [`Glob::funcfile`](crate::Glob::funcfile) describes it.
pub fn translate(
    pattern: &str,
    dialect: Dialect,
    mut plain_bytes: impl FnMut(usize) -> usize,
) -> Result<Translation, Error> {
    let mut translation = Translation {
        regex: "^".into(),
        literal: Some(String::new()),
    };
    let mut rest = pattern;
    while let Some((first, tail)) = split_first(rest) {
        if let length @ 1.. = plain_bytes(pattern.len() - rest.len()) {
            let plain;
            (plain, rest) = rest.split_at(length);
            plain.chars().for_each(|it| translation.push_plain(it));
            continue;
        }
        rest = tail;
        match first {
            '*' => translation.push_wildcard(".*"),
            '?' => translation.push_wildcard("."),
            '[' => translation.push_wildcard(&class(&mut rest, dialect)?),
            _ => translation.push_plain(unescape(first, &mut rest, dialect)),
        }
    }
    translation.regex.push('$');
    Ok(translation)
}

/// Takes the rest of a class, after its `[`.
fn class(rest: &mut &str, dialect: Dialect) -> Result<String, Error> {
    let mut regex = String::from("[");
    if let Some(tail) = rest.strip_prefix(['!', '^']) {
        regex.push('^');
        *rest = tail;
    }
    let (mut is_empty, mut has_only_dashes) = (true, true);
    loop {
        let (first, tail) = split_first(rest).ok_or(Error::UnclosedClass)?;
        *rest = tail;
        if first == ']' && !is_empty {
            return Ok(regex + "]");
        }
        is_empty = false;
        has_only_dashes &= first == '-';
        let subtracts = dialect == Dialect::Funcfile;
        if subtracts && has_only_dashes {
            // There is nothing yet to subtract from, so each of these is a member.
            push_escaped(&mut regex, '-');
        } else if subtracts
            && first == '-'
            && let Some(tail) = rest.strip_prefix('-')
        {
            regex += "--";
            *rest = tail;
        } else if let Some((last, tail)) = rest.strip_prefix('-').and_then(split_first)
            && last != ']'
            && !(subtracts && last == '-')
        {
            regex += &range(first, last, dialect)?;
            *rest = tail;
        } else {
            push_escaped(&mut regex, unescape(first, rest, dialect));
        }
    }
}

fn range(first: char, last: char, dialect: Dialect) -> Result<String, Error> {
    const NO_BYTE: &str = r"[^\x00-\xff]";
    if first > last {
        return match dialect {
            Dialect::Funcfile => Err(Error::BackwardRange(first, last)),
            Dialect::Probe => Ok(NO_BYTE.into()),
        };
    }
    let mut regex = String::new();
    push_escaped(&mut regex, first);
    regex.push('-');
    push_escaped(&mut regex, last);
    Ok(regex)
}

/// The character that `first` stands for, which is the next one if `first` is an escape.
fn unescape(first: char, rest: &mut &str, dialect: Dialect) -> char {
    match split_first(rest) {
        Some((escaped, tail)) if first == '\\' && dialect == Dialect::Probe => {
            *rest = tail;
            escaped
        }
        _ => first,
    }
}

fn split_first(text: &str) -> Option<(char, &str)> {
    let mut letters = text.chars();
    Some((letters.next()?, letters.as_str()))
}

/// `\xHH` is that character in a funcfile's regular expression, and that byte in a probe's.
fn push_escaped(regex: &mut String, letter: char) {
    match u8::try_from(letter) {
        Ok(byte) if !byte.is_ascii_alphanumeric() => {
            write!(regex, r"\x{byte:02x}").expect("a string takes any text");
        }
        _ => regex.push(letter),
    }
}
