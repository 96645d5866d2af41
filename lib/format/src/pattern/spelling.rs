//! The ways in which a user may write one function's name.

use super::glob::PathSuffix;
use super::{Definitions, is_reserved};
use crate::demangle::pieces::{Signature, is_word, pieces};
use crate::demangle::{demangle, split_clone_suffix, without_arguments};
use std::borrow::Cow;
use std::cell::OnceCell;

/// Rust's `<<A as B>::C as D>::f` is taken apart to this depth.
const MAX_NESTING: usize = 4;

/// A function being matched. It is demangled once at most, and only on demand.
pub struct Function<'a> {
    pub name: &'a str,
    pub source: &'a str,
    definitions: Option<&'a Definitions>,
    readable: OnceCell<Vec<String>>,
    squeezed: OnceCell<Vec<String>>,
}

impl<'a> Function<'a> {
    pub fn new(name: &'a str, source: &'a str) -> Self {
        Self {
            name,
            source,
            definitions: None,
            readable: OnceCell::new(),
            squeezed: OnceCell::new(),
        }
    }

    pub fn within(self, definitions: Option<&'a Definitions>) -> Self {
        Self {
            definitions,
            ..self
        }
    }

    pub fn is_defined_in(&self, files: &PathSuffix) -> bool {
        match self.definitions {
            _ if is_reserved(self.source) => false,
            Some(definitions) => definitions.is_in(files, self.name, self.source),
            None => !self.source.is_empty() && files.matches(self.source),
        }
    }

    /// `f.part.0.isra.0`, `f.part.0` and `f`, among others.
    pub fn symbols(&self) -> impl Iterator<Item = &'a str> {
        let (name, base) = (self.name, split_clone_suffix(self.name).0.len());
        let parents = name[base..].match_indices('.');
        std::iter::once(name).chain(parents.map(move |(at, _)| &name[..base + at]))
    }

    /// The demangled spellings, squeezed. The last two, if there are any, are the label
    /// with and without a clone's suffix. Only they may begin with a return type.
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

    /// Tries the spellings that have no return type, squeezed.
    pub fn any_name_key(&self, test: impl Fn(&str) -> bool) -> bool {
        self.mangled().any(&test) || names_in(self.readable_keys()).any(test)
    }

    /// Tries the same, with spaces where the readers print them.
    pub fn any_name(&self, test: impl Fn(&str) -> bool) -> bool {
        self.mangled().any(&test) || names_in(self.readable()).any(test)
    }

    fn mangled(&self) -> impl Iterator<Item = &'a str> {
        self.symbols().filter(|symbol| !is_readable(symbol))
    }

    fn readable(&self) -> &[String] {
        self.readable.get_or_init(|| {
            let (symbol, suffix) = split_clone_suffix(self.name);
            let label = demangle(symbol);
            if label == symbol && !is_readable(symbol) {
                return Vec::new();
            }
            let signature = Signature::of(&label);
            let (name, whole) = (signature.name, signature.whole);
            let mut names = vec![format!("{whole}{suffix}"), format!("{name}{suffix}")];
            names.extend([name, signature.with_parameters, whole].map(String::from));
            let short = without_arguments(name);
            names.extend([format!("{short}{suffix}"), short, without_templates(name)]);
            let methods = std::iter::successors(as_method(name), |it| as_method(it));
            for method in methods.take(MAX_NESTING) {
                let short = without_arguments(&method);
                names.extend([
                    format!("{method}{suffix}"),
                    format!("{short}{suffix}"),
                    method,
                    short,
                ]);
            }
            let untagged = names.iter().filter_map(|name| {
                let (before, tag) = name.split_once("[abi:")?;
                Some(format!("{before}{}", tag.split_once(']')?.1))
            });
            names.extend(untagged.collect::<Vec<_>>());
            names.sort_unstable();
            names.dedup();
            names.extend([format!("{label}{suffix}"), label.into_owned()]);
            names
        })
    }
}

/// `T::f`, for Rust's `<T>::f`, `<T as Trait>::f` and `module::<impl Trait for T>::f`.
fn as_method(name: &str) -> Option<String> {
    let (scope, inner) = pieces(name).find_map(|piece| {
        let inner = piece.inside('<', '>')?;
        let inner = inner
            .strip_prefix("impl ")
            .or((piece.at == 0).then_some(inner))?;
        name[piece.end()..]
            .starts_with("::")
            .then_some((piece, inner))
    })?;
    let find = |word: &str| {
        pieces(inner)
            .map(|it| it.at)
            .find(|&at| inner[at..].starts_with(word))
    };
    let owner = match find(" for ") {
        Some(at) => &inner[at + " for ".len()..],
        None => &inner[..find(" as ").unwrap_or(inner.len())],
    };
    let owner = (["&", "*const ", "*mut ", "mut ", "dyn "].iter())
        .fold(owner, |owner, prefix| owner.trim_start_matches(prefix));
    Some(format!("{owner}{}", &name[scope.end()..]))
}

/// Leaves out the two labels that end a list of spellings.
fn names_in(spellings: &[String]) -> impl Iterator<Item = &str> {
    spellings.iter().rev().skip(2).map(String::as_str)
}

/// Whether a name is C++ or Rust that has been demangled.
fn is_readable(name: &str) -> bool {
    name.contains(['(', ':'])
}

/// The qualified name in a name that trace text has already demangled.
pub fn qualified_part(label: &str) -> Option<String> {
    let label = split_clone_suffix(label).0;
    is_readable(label).then(|| Signature::of(label).name.to_owned())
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

/// A qualified name with no template arguments, ABI tags or anonymous namespaces. Unlike
/// a short name, a lambda's keeps its parameters, and those of the function around it.
fn without_templates(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let kept = pieces(&name).filter(|piece| !piece.text.starts_with(['<', '[']));
    let plain: String = kept.map(|piece| piece.text).collect();
    plain.trim_end().to_owned()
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
