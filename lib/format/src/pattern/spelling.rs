//! The ways in which a user may write one function's name.

use crate::demangle::{demangle, qualified_name, split_clone_suffix};
use std::borrow::Cow;
use std::cell::OnceCell;

/// A function being matched. It is demangled once at most, and only on demand.
pub struct Function<'a> {
    pub name: &'a str,
    pub source: &'a str,
    readable: OnceCell<Vec<String>>,
    squeezed: OnceCell<Vec<String>>,
}

impl<'a> Function<'a> {
    pub fn new(name: &'a str, source: &'a str) -> Self {
        Self {
            name,
            source,
            readable: OnceCell::new(),
            squeezed: OnceCell::new(),
        }
    }

    /// `f.part.0.isra.0`, `f.part.0` and `f`, among others.
    pub fn symbols(&self) -> impl Iterator<Item = &'a str> {
        let (name, base) = (self.name, split_clone_suffix(self.name).0.len());
        let parents = name[base..].match_indices('.');
        std::iter::once(name).chain(parents.map(move |(at, _)| &name[..base + at]))
    }

    /// The demangled spellings, squeezed.
    pub fn readable_keys(&self) -> &[String] {
        self.squeezed.get_or_init(|| {
            let readable = self.readable().iter();
            readable.map(|name| squeeze(name).into_owned()).collect()
        })
    }

    /// Tries every spelling, squeezed.
    pub fn any_key(&self, test: impl Fn(&str) -> bool) -> bool {
        self.symbols().any(&test) || self.readable_keys().iter().any(|key| test(key))
    }

    /// Tries every spelling, with spaces where the readers print them.
    pub fn any_spelling(&self, test: impl Fn(&str) -> bool) -> bool {
        self.symbols().any(&test) || self.readable().iter().any(|name| test(name))
    }

    fn readable(&self) -> &[String] {
        self.readable.get_or_init(|| {
            let Some(qualified) = qualified_name(self.name).or_else(|| qualified_part(self.name))
            else {
                return Vec::new();
            };
            let (symbol, suffix) = split_clone_suffix(self.name);
            let full = demangle(symbol).into_owned();
            let mut names = vec![format!("{full}{suffix}"), format!("{qualified}{suffix}")];
            if let Some(at) = full.find(&qualified) {
                let without_result = &full[at..];
                names.push(without_result.to_owned());
                // Without the `const` or `&` that follows a method's parameters.
                names.extend(
                    without_result
                        .rfind(')')
                        .map(|end| without_result[..=end].into()),
                );
            }
            names.extend([without_templates(&qualified), qualified, full]);
            let untagged = names.iter().filter_map(|name| {
                let (before, tag) = name.split_once("[abi:")?;
                Some(format!("{before}{}", tag.split_once(']')?.1))
            });
            names.extend(untagged.collect::<Vec<_>>());
            names.sort_unstable();
            names.dedup();
            names
        })
    }
}

/// What [`qualified_name`] gives, from a name that trace text has already demangled.
pub fn qualified_part(label: &str) -> Option<String> {
    let label = Some(split_clone_suffix(label).0).filter(|label| label.contains(['(', ':']))?;
    let (mut name, mut start) = (0..label.len(), 0);
    for (at, piece) in outside_brackets(label, "<[{(", ">]})") {
        let is_qualifier = |word| label[at + 1..].starts_with(word);
        match piece {
            "(" => name = start..at,
            " " if !label[start..at].contains("operator")
                && !["const", "volatile", "&"].into_iter().any(is_qualifier) =>
            {
                start = at + 1;
            }
            _ => {}
        }
    }
    Some(label[name].to_owned())
}

/// A label for where there is little room. A long C++ one loses its result,
/// template arguments and parameters, and is still a pattern for its function.
pub fn brief(label: &str) -> Cow<'_, str> {
    const LONG: usize = 40;
    let is_long = label.len() > LONG && label.contains('(');
    match is_long.then(|| qualified_part(label)).flatten() {
        Some(qualified) if !qualified.is_empty() => without_templates(&qualified).into(),
        _ => label.into(),
    }
}

/// The letters and operator names that are in no brackets, and the outermost opening brackets.
fn outside_brackets<'a>(name: &'a str, opening: &str, closing: &str) -> Vec<(usize, &'a str)> {
    let (mut pieces, mut at, mut depth) = (Vec::new(), 0, 0);
    while let Some(letter) = name[at..].chars().next() {
        let piece = operator_at(name, at).unwrap_or(&name[at..at + letter.len_utf8()]);
        if depth == 0 {
            pieces.push((at, piece));
        }
        depth += i32::from(opening.contains(piece)) - i32::from(closing.contains(piece));
        at += piece.len();
    }
    pieces
}

/// A qualified name as its definition has it: no template arguments, ABI tags
/// or anonymous namespaces.
fn without_templates(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let pieces = outside_brackets(&name, "<[", ">]")
        .into_iter()
        .map(|(_, piece)| piece);
    let plain: String = pieces
        .filter(|piece| !matches!(*piece, "<" | "["))
        .collect();
    plain.trim_end().to_owned()
}

/// `operator` and its sign, if that begins at `at`.
pub fn operator_at(name: &str, at: usize) -> Option<&str> {
    const SIGNS: [&str; 21] = [
        "new[]",
        "delete[]",
        "<=>",
        "<<=",
        ">>=",
        "->*",
        "()",
        "[]",
        "->",
        "<<",
        ">>",
        "<=",
        ">=",
        "*=",
        "<",
        ">",
        "*",
        " new[]",
        " delete[]",
        "==",
        "!=",
    ];
    let rest = name[at..].strip_prefix("operator")?;
    let sign = SIGNS.iter().find(|&sign| rest.starts_with(sign))?;
    (!name[..at].ends_with(is_word)).then(|| &name[at..at + "operator".len() + sign.len()])
}

pub fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Drops the spaces that C++ doesn't need, so that `f(char *, int)` is
/// `f(char*,int)`.
pub fn squeeze(name: &str) -> Cow<'_, str> {
    if !name.contains(char::is_whitespace) {
        return Cow::Borrowed(name);
    }
    let mut squeezed = String::with_capacity(name.len());
    for word in name.split_whitespace() {
        if squeezed.ends_with(is_word) && word.starts_with(is_word) {
            squeezed.push(' ');
        }
        squeezed += word;
    }
    Cow::Owned(squeezed)
}

#[test]
fn a_brief_name_keeps_what_tells_functions_apart() {
    for (label, expected) in [
        ("app::handle(int)", "app::handle(int)"),
        (
            "void std::sort<app::V*, std::less<void> >(app::V*, app::V*)",
            "std::sort",
        ),
        (
            "std::vector<int, std::allocator<int> >::operator[](unsigned long) const",
            "std::vector::operator[]",
        ),
    ] {
        assert_eq!(brief(label), expected);
    }
}
