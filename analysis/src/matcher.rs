//! Chooses functions by pattern, alike in trace files and in text.

use anyhow::Result;
use trtools_format::demangle::{demangle, split_clone_suffix};
use trtools_format::events::{Catalog, KnownFunction};
use trtools_format::pattern::{Pattern, Selection};

/// The functions of a catalog that match any of some patterns.
pub struct Matcher {
    patterns: Vec<(Pattern, String)>,
    verdicts: Vec<bool>,
}

impl Matcher {
    /// Parses the patterns.
    pub fn new(texts: &[String]) -> Result<Self> {
        let parse = |text: &String| Ok((Pattern::parse(text)?, demangle(text.trim()).into_owned()));
        Ok(Self {
            patterns: texts.iter().map(parse).collect::<Result<_>>()?,
            verdicts: Vec::new(),
        })
    }

    /// Whether a function is chosen.
    #[inline]
    pub fn matches(&mut self, function: u32, catalog: &Catalog) -> bool {
        if self.verdicts.len() <= function as usize {
            self.catch_up(catalog);
        }
        self.verdicts[function as usize]
    }

    #[cold]
    fn catch_up(&mut self, catalog: &Catalog) {
        for known in &catalog.functions[self.verdicts.len()..] {
            (self.verdicts).push(self.patterns.iter().any(|pattern| covers(pattern, known)));
        }
    }

    /// A complaint, with the nearest names, for each pattern that matches nothing.
    pub fn unmatched(&self, catalog: &Catalog) -> Vec<String> {
        let idle: Vec<String> = (self.patterns.iter())
            .filter(|pattern| !catalog.functions.iter().any(|known| covers(pattern, known)))
            .map(|(pattern, _)| pattern.to_string())
            .collect();
        let functions: Vec<_> = (catalog.functions.iter())
            .map(|known| (&known.function.name[..], &known.function.source[..]))
            .collect();
        Selection::from_args(&idle, &[]).map_or(idle, |idle| idle.unmatched(&functions))
    }
}

fn covers((pattern, readable): &(Pattern, String), known: &KnownFunction) -> bool {
    let (name, source) = (&known.function.name, &known.function.source);
    known.label == *readable
        || split_clone_suffix(name).0 == readable
        || pattern.matches(name, source)
        || spellings(name)
            .iter()
            .any(|name| pattern.matches(name, source))
}

/// The ways to write a C++ name that text has already demangled: whole, without
/// its result and parameters, and also without template arguments.
fn spellings(name: &str) -> Vec<String> {
    let name = split_clone_suffix(name)
        .0
        .replace("(anonymous namespace)", "{anonymous}");
    let Some(close) = name.rfind(')') else {
        return Vec::new();
    };
    // From the parameters' `)` backwards, to a space outside all brackets.
    let (mut depth, mut open, mut start, mut plain) = (0, None, 0, String::new());
    let operator = name.rfind("operator").unwrap_or(usize::MAX);
    for (at, letter) in name[..=close].char_indices().rev() {
        let in_sign = open.is_some() && at >= operator;
        match letter {
            ')' | '>' | ']' | '}' if !in_sign => depth += 1,
            '(' | '<' | '[' | '{' if !in_sign => {
                depth -= 1;
                open = open.or((depth == 0).then_some(at));
            }
            ' ' if depth == 0 && !in_sign => {
                start = at + 1;
                break;
            }
            _ if depth == 0 => plain.insert(0, letter),
            _ => {}
        }
    }
    let plain = plain.trim_start_matches("::");
    let qualified = &name[start..open.unwrap_or(close)];
    [
        &name[..],
        &name[start..],
        &name[start..=close],
        qualified,
        plain,
    ]
    .map(|name| without_idle_spaces(&name.replace("{anonymous}", "(anonymous namespace)")))
    .into()
}

/// Patterns are compared with only those spaces that stand between two words.
fn without_idle_spaces(name: &str) -> String {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let needed = |at: usize| name[..at].ends_with(is_word) && name[at + 1..].starts_with(is_word);
    (name.char_indices())
        .filter_map(|(at, letter)| (letter != ' ' || needed(at)).then_some(letter))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use trtools_format::trace::Function;

    #[test]
    fn a_pattern_chooses_the_same_functions_before_and_after_demangling() {
        let symbols = "parse.part.0 _ZN2ns1fEPKc _ZN2ns1fEii.isra.0 _ZNK1VmlEi _ZN1VixEi _ZN1VclEv \
            _ZN3BoxIPcE3getEv _Z4nameB5cxx11v _ZN12_GLOBAL__N_14hideEv _Z5twiceIiET_S0_ _ZN1VltEi";
        let patterns = "parse|ns::f|ns::f(char const *)|ns::f(int,int)|_ZN2ns1fEii|V::operator*|\
            V::operator*(int)|V::operator[]|V::operator()|V::operator<|V::*|Box<char*>::get|\
            Box::get|name|hide|twice|twice<int>(int)|int twice<int>(int)|/^ns::f$/";
        for text in patterns.split('|') {
            let matcher = Matcher::new(&[text.to_owned()]).unwrap();
            let chosen = |as_text: bool| -> Vec<&str> {
                let known = |symbol: &str| KnownFunction {
                    function: Function {
                        name: if as_text {
                            demangle(symbol).into()
                        } else {
                            symbol.into()
                        },
                        ..Function::default()
                    },
                    label: demangle(symbol).into(),
                    identity: 0,
                };
                (symbols.split(' '))
                    .filter(|symbol| covers(&matcher.patterns[0], &known(symbol)))
                    .collect()
            };
            assert!(!chosen(false).is_empty(), "{text}");
            assert_eq!(chosen(true), chosen(false), "{text}");
        }
    }
}
