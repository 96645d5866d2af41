//! Parses `PATTERN[@VALUE,...]`.

use std::fmt;
use std::str::FromStr;

/// The most members and indices that one value may name.
const MAX_HOPS: usize = 32;

/// What one `-A` asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pattern: String,
    /// None means every parameter and the result.
    pub(crate) values: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    /// Its text without the form.
    pub label: String,
    pub root: Root,
    pub path: Vec<Hop>,
    pub style: Option<Style>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Root {
    Named(String),
    Argument(usize),
    Result,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Hop {
    Arrow(String),
    Dot(String),
    Index(i32),
}

/// The form that the user wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Signed,
    Unsigned,
    Hexadecimal,
    Float,
    Text,
}

const STYLES: [(&str, Style); 5] = [
    ("d", Style::Signed),
    ("u", Style::Unsigned),
    ("x", Style::Hexadecimal),
    ("f", Style::Float),
    ("s", Style::Text),
];

impl Request {
    /// The pattern that chooses the functions.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }
}

impl FromStr for Request {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pattern, values) = split(text.trim());
        if pattern.is_empty() {
            return Err("name a function, as in lookup or lookup@key,ret".into());
        }
        let parse = |text: &str| {
            Value::parse(text.trim()).map_err(|why| format!("bad value `{text:.200}`: {why}"))
        };
        let values = values.into_iter().flat_map(|list| list.split(','));
        Ok(Self {
            pattern: pattern.trim_end().to_owned(),
            values: values.map(parse).collect::<Result<_, _>>()?,
        })
    }
}

/// No value ends in `/`, and a regular expression always does. So an `@` is inside one
/// just when the whole text ends that way.
fn split(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once('@') {
        Some((pattern, values)) if !pattern.is_empty() => {
            let opens_regex = pattern.starts_with('/') || pattern.contains(":/");
            match opens_regex && values.ends_with('/') {
                true => (text, None),
                false => (pattern, Some(values)),
            }
        }
        _ => (text, None),
    }
}

impl Value {
    fn parse(text: &str) -> Result<Self, String> {
        let (label, style) = match text.split_once('/') {
            Some((label, letter)) => {
                let style = STYLES.iter().find(|(known, _)| *known == letter);
                let style = style.ok_or("the forms are /d, /u, /x, /f and /s")?;
                (label.trim_end(), Some(style.1))
            }
            None => (text, None),
        };
        let (name, mut rest) =
            identifier(label).ok_or("begin with a parameter's name, arg0, arg1... or ret")?;
        let mut path = Vec::new();
        while !rest.is_empty() {
            let (hop, after) = Hop::parse(rest)?;
            path.push(hop);
            rest = after;
        }
        if path.len() > MAX_HOPS {
            return Err(format!("it has more than {MAX_HOPS} members and indices"));
        }
        let number = name.strip_prefix("arg").and_then(|it| it.parse().ok());
        let root = match number {
            Some(number) => Root::Argument(number),
            None if name == "ret" => Root::Result,
            None => Root::Named(name),
        };
        Ok(Self {
            label: label.to_owned(),
            root,
            path,
            style,
        })
    }
}

impl Hop {
    fn parse(text: &str) -> Result<(Self, &str), String> {
        let member =
            |rest, sign| identifier(rest).ok_or(format!("a member's name must follow `{sign}`"));
        if let Some(rest) = text.strip_prefix("->") {
            member(rest, "->").map(|(name, rest)| (Self::Arrow(name), rest))
        } else if let Some(rest) = text.strip_prefix('.') {
            member(rest, ".").map(|(name, rest)| (Self::Dot(name), rest))
        } else if let Some(rest) = text.strip_prefix('[') {
            (rest.split_once(']'))
                .and_then(|(index, rest)| Some((Self::Index(index.parse().ok()?), rest)))
                .ok_or("an index is a decimal number in brackets, as in argv[0]".into())
        } else {
            Err(format!(
                "expected ->member, .member, [N] or a form at `{text:.40}`"
            ))
        }
    }
}

/// The name that `text` begins with, and the rest.
fn identifier(text: &str) -> Option<(String, &str)> {
    let is_part = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let (name, rest) = text.split_at(text.find(|c| !is_part(c)).unwrap_or(text.len()));
    (!name.chars().next()?.is_ascii_digit()).then(|| (name.to_owned(), rest))
}

impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.pattern)?;
        for (index, value) in self.values.iter().enumerate() {
            write!(out, "{}{}", if index == 0 { '@' } else { ',' }, value.label)?;
            if let Some((letter, _)) = STYLES.iter().find(|it| Some(it.1) == value.style) {
                write!(out, "/{letter}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Hop {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Arrow(name) => write!(out, "->{name}"),
            Self::Dot(name) => write!(out, ".{name}"),
            Self::Index(index) => write!(out, "[{index}]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_follow_the_last_at_sign_that_is_neither_first_nor_in_a_regex() {
        for (text, pattern, values) in [
            ("lookup", "lookup", 0),
            ("call@c->argv[0]->ptr/s", "call", 1),
            ("open@arg0/s,ret/d", "open", 2),
            ("@odd", "@odd", 0),
            ("/a@b/", "/a@b/", 0),
            ("x.c:/a@b/", "x.c:/a@b/", 0),
            ("/a@b/@s[-1]/x", "/a@b/", 1),
            ("memcpy@GLIBC_2.14@n", "memcpy@GLIBC_2.14", 1),
            ("ns::f(int, int)@a.b", "ns::f(int, int)", 1),
        ] {
            let request: Request = text.parse().unwrap();
            assert_eq!((request.pattern(), request.values.len()), (pattern, values));
            assert_eq!(request.to_string(), text);
        }
    }

    #[test]
    fn malformed_values_are_refused() {
        for (text, complaint) in [
            ("", "name a function"),
            ("f@", "begin with"),
            ("f@a,,b", "begin with"),
            ("f@*p", "begin with"),
            ("f@a/q", "the forms are"),
            ("f@a/", "the forms are"),
            ("f@a->", "must follow `->`"),
            ("f@a[i]", "an index is"),
            ("f@a+1", "at `+1`"),
        ] {
            let error = text.parse::<Request>().unwrap_err();
            assert!(error.contains(complaint), "{text}: {error}");
        }
    }
}
