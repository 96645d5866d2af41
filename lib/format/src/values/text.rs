//! Values as text: `LABEL=VALUE`, with a space between two.

use crate::events::one_line;
use std::borrow::Cow;
use std::fmt::Write;

/// What follows the closing quote of a string that was cut.
pub(super) const CUT: &str = "..";
/// Stands for a value that could not be read.
pub(super) const UNKNOWN: &str = "?";

/// One value, as text gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// A number, an address, `true`, `false` or an enumerator's name, as it is written.
    Bare(&'a str),
    /// A string.
    Text {
        /// Without quotes and escapes, except that a byte which is not UTF-8 stays `\xHH`.
        /// It may hold control characters.
        text: Cow<'a, str>,
        /// Whether the program's string went on.
        is_cut: bool,
    },
    /// It could not be read.
    Unknown,
}

impl Value<'_> {
    /// For formats that do their own quoting, such as JSON.
    pub fn unquoted(&self) -> Cow<'_, str> {
        match self {
            Self::Bare(word) => (*word).into(),
            Self::Text { text, is_cut } if *is_cut => format!("{text}{CUT}").into(),
            Self::Text { text, .. } => text.as_ref().into(),
            Self::Unknown => UNKNOWN.into(),
        }
    }
}

/// The labels and values in the text of a [`VALUES`](crate::annotation::VALUES) annotation,
/// each with the value as it is written. They end at the first thing that is malformed.
pub fn pairs(mut text: &str) -> impl Iterator<Item = (Cow<'_, str>, Value<'_>, &str)> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(' ');
        let label = match text.starts_with('"') {
            true => take_quoted(&mut text)?,
            false => take_until(&mut text, '=').into(),
        };
        text = text.strip_prefix('=')?;
        let start = text;
        let value = match text.starts_with('"') {
            true => Value::Text {
                text: take_quoted(&mut text)?,
                is_cut: take_until(&mut text, ' ') == CUT,
            },
            false => match take_until(&mut text, ' ') {
                UNKNOWN => Value::Unknown,
                word => Value::Bare(word),
            },
        };
        Some((label, value, &start[..start.len() - text.len()]))
    })
}

fn take_until<'a>(text: &mut &'a str, end: char) -> &'a str {
    let (taken, rest) = text.split_at(text.find(end).unwrap_or(text.len()));
    *text = rest;
    taken
}

fn take_quoted<'a>(text: &mut &'a str) -> Option<Cow<'a, str>> {
    let (mut rest, mut plain) = (&text[1..], Cow::Borrowed(""));
    loop {
        let (before, after) = rest.split_at(rest.find(['"', '\\'])?);
        plain += before;
        rest = &after[1..];
        if after.starts_with('"') {
            *text = rest;
            return Some(plain);
        }
        let mut letters = rest.chars();
        match letters.next()? {
            'n' => plain += "\n",
            'r' => plain += "\r",
            't' => plain += "\t",
            'x' => plain += "\\x",
            'u' => {
                let (digits, after) = letters.as_str().strip_prefix('{')?.split_once('}')?;
                let letter = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
                plain.to_mut().push(letter);
                letters = after.chars();
            }
            letter => plain.to_mut().push(letter),
        }
        rest = letters.as_str();
    }
}

/// Appends a program's bytes as a string that fits on one line and can't command a terminal.
pub(super) fn put_quoted(out: &mut String, bytes: &[u8]) {
    out.push('"');
    for chunk in bytes.utf8_chunks() {
        for part in chunk.valid().split_inclusive(['"', '\\']) {
            let plain = part.strip_suffix(['"', '\\']).unwrap_or(part);
            *out += &one_line(plain);
            out.extend(part[plain.len()..].escape_default());
        }
        (chunk.invalid().iter()).for_each(|byte| _ = write!(out, "\\x{byte:02x}"));
    }
    out.push('"');
}

/// Appends a label or an enumerator's name, in quotes only if it needs them.
pub(super) fn put_word(out: &mut String, word: &[u8]) {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"=#\\".contains(byte);
    match str::from_utf8(word) {
        Ok(text) if !text.is_empty() && word.iter().all(is_plain) => *out += text,
        _ => put_quoted(out, word),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn each_kind_of_value_is_read() {
        let text = r#"n=-3 "a b"="x\"\n\xff".. p->q=? e=RED broken"#;
        let string = Value::Text {
            text: "x\"\n\\xff".into(),
            is_cut: true,
        };
        assert_eq!(
            Vec::from_iter(pairs(text)),
            [
                ("n".into(), Value::Bare("-3"), "-3"),
                ("a b".into(), string, r#""x\"\n\xff".."#),
                ("p->q".into(), Value::Unknown, "?"),
                ("e".into(), Value::Bare("RED"), "RED"),
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]
        #[test]
        fn any_label_and_string_come_back(label in "(?s).{0,8}", string in "(?s)([\"\\\\ =#]|.){0,20}") {
            let mut text = String::new();
            put_word(&mut text, label.as_bytes());
            text.push('=');
            put_quoted(&mut text, string.as_bytes());
            prop_assert_eq!(one_line(&text), text.as_str());
            let read = Vec::from_iter(pairs(&text).map(|(label, value, _)| {
                (label.into_owned(), value.unquoted().into_owned())
            }));
            prop_assert_eq!(read, [(label, string)]);
        }
    }
}
