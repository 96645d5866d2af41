//! Ordered lists of patterns.

use super::spelling::Function;
use super::{Definitions, Name, Pattern, suggest};
use crate::demangle::pieces::is_word;
use anyhow::{Context, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;

/// More warnings than this would hide the program's own output.
const MAX_WARNINGS: usize = 10;
/// Room to name every function of an ordfile.
const MAX_PATTERNS: usize = crate::ordfile::MAX_ORDINAL as usize + 1;

/// Patterns in order, some of them exclusions. The last one that matches a
/// function decides; a list of nothing but exclusions,
/// or an empty one, starts from `ALL`.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    rules: Vec<Rule>,
    has_inclusion: bool,
    /// The rules for each plain name.
    by_name: FxHashMap<String, Vec<usize>>,
    /// The rules that have to be tried one by one.
    wildcards: Vec<usize>,
    /// Those of them that are `@FILE`.
    by_file: Vec<usize>,
    /// A C++ symbol that holds none of these can't demangle to a plain name of
    /// the list, unless `has_complex_name`.
    identifiers: FxHashSet<Vec<u8>>,
    has_complex_name: bool,
}

#[derive(Clone, Debug)]
struct Rule {
    pattern: Pattern,
    excludes: bool,
    /// `funcfile:line: `, or nothing for an argument.
    place: String,
}

impl Selection {
    /// Reads a funcfile.
    pub fn load(funcfile: &Path) -> Result<Self> {
        const ADVICE: &str = "a funcfile has one pattern a line, such as ALL or a function's name";
        let text = trtools_cli::read_text(funcfile).context(ADVICE)?;
        let lines = text.lines().map(crate::without_comment).zip(1..);
        let lines = lines.filter(|(line, _)| !line.is_empty());
        let name = trtools_cli::input_name(funcfile);
        ensure!(
            lines.clone().nth(MAX_PATTERNS).is_none(),
            "{name} is over the limit of {MAX_PATTERNS} patterns; use ALL or globs"
        );
        let mut selection = Self::default();
        for (line, number) in lines {
            let pushed = selection.push(line, false, format!("{name}:{number}: "));
            pushed.with_context(|| format!("{name}:{number}"))?;
        }
        ensure!(!selection.rules.is_empty(), "{name} is empty; {ADVICE}");
        Ok(selection)
    }

    /// The functions that match one of `include` (all, if there is none) and
    /// none of `exclude`.
    pub fn from_args(include: &[String], exclude: &[String]) -> Result<Self> {
        let mut selection = Self::default();
        for (texts, excludes) in [(include, false), (exclude, true)] {
            for text in texts {
                selection.push(text, excludes, String::new())?;
            }
        }
        Ok(selection)
    }

    fn push(&mut self, text: &str, excludes: bool, place: String) -> Result<()> {
        let negated = text.trim_start().strip_prefix('!');
        let excludes = excludes || negated.is_some();
        let pattern = Pattern::parse(negated.unwrap_or(text))?;
        if let Name::Exact(name) = &pattern.name {
            let identifier = name.rsplit("::").next().unwrap_or(name);
            // Mangling abbreviates some of `std`, and spells out every other identifier.
            if identifier.chars().all(is_word) && !name.starts_with("std::") {
                self.identifiers.insert(identifier.into());
            } else {
                self.has_complex_name = true;
            }
            self.by_name
                .entry(name.clone())
                .or_default()
                .push(self.rules.len());
        } else {
            self.wildcards.push(self.rules.len());
            (self.by_file).extend(pattern.is_by_file().then_some(self.rules.len()));
        }
        self.has_inclusion |= !excludes;
        self.rules.push(Rule {
            pattern,
            excludes,
            place,
        });
        Ok(())
    }

    /// The patterns that begin with `source` and a colon, alone.
    pub fn within(&self, source: &str) -> Self {
        let mut part = Self::default();
        for rule in &self.rules {
            if super::split_file(&rule.pattern.text).0 == Some(source) {
                // It has been parsed before.
                let _ = part.push(&rule.pattern.text, rule.excludes, String::new());
            }
        }
        part
    }

    /// Whether the function with this symbol and file (empty if none) is chosen.
    pub fn matches(&self, name: &str, source: &str) -> bool {
        self.matches_any([name], source)
    }

    /// The same for a function with several symbols.
    pub fn matches_any<'a>(&self, names: impl IntoIterator<Item = &'a str>, source: &str) -> bool {
        self.decide(None, names, source)
    }

    /// The same in the module that has these `definitions`, which `@FILE` needs.
    pub fn matches_in<'a>(
        &self,
        definitions: &Definitions,
        names: impl IntoIterator<Item = &'a str>,
        source: &str,
    ) -> bool {
        self.decide(Some(definitions), names, source)
    }

    /// Whether it has a pattern `@FILE`.
    pub fn has_pattern_by_file(&self) -> bool {
        !self.by_file.is_empty()
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.rules.iter().map(|rule| &rule.pattern)
    }

    fn decide<'a>(
        &self,
        definitions: Option<&Definitions>,
        names: impl IntoIterator<Item = &'a str>,
        source: &str,
    ) -> bool {
        let last_rule = |name| {
            let function = Function::new(name, source).within(definitions);
            // Each notes that it has matched, for `unmatched`, even where a later rule decides.
            let by_file = self.by_file.iter().map(|&rule| &self.rules[rule].pattern);
            for pattern in by_file.filter(|it| !it.has_matched_by_file()) {
                pattern.covers(&function);
            }
            let named = self.rules_naming(&function).max();
            let later = self.wildcards.iter().rev().copied();
            later
                .take_while(|&rule| Some(rule) > named)
                .find(|&rule| self.rules[rule].pattern.covers(&function))
                .or(named)
        };
        let last = names.into_iter().filter_map(last_rule).max();
        last.map_or(!self.has_inclusion, |rule| !self.rules[rule].excludes)
    }

    /// The patterns that choose functions, and don't exclude them.
    pub fn inclusions(&self) -> impl Iterator<Item = &Pattern> {
        self.rules
            .iter()
            .filter(|rule| !rule.excludes)
            .map(|rule| &rule.pattern)
    }

    /// Warnings for the patterns that match none of `functions`, which are
    /// (symbol, file) pairs. A pattern `@FILE` that has ever matched draws none.
    pub fn unmatched(&self, functions: &[(&str, &str)]) -> Vec<String> {
        let mut used = Vec::from_iter(self.patterns().map(Pattern::has_matched_by_file));
        for (name, source) in functions {
            let function = Function::new(name, source);
            self.rules_naming(&function)
                .for_each(|rule| used[rule] = true);
            for &rule in &self.wildcards {
                used[rule] = used[rule] || self.rules[rule].pattern.covers(&function);
            }
        }
        let rules = self.rules.iter().zip(used);
        let idle: Vec<&Rule> = rules
            .filter_map(|(rule, used)| (!used).then_some(rule))
            .collect();
        if idle.is_empty() {
            return Vec::new();
        }
        let known = suggest::Known::new(functions);
        let warn = |Rule { pattern, place, .. }: &Rule| {
            format!(
                "{place}`{pattern:.200}` matches no function{}",
                known.hint(pattern)
            )
        };
        let mut warnings: Vec<_> = idle
            .iter()
            .take(MAX_WARNINGS)
            .map(|rule| warn(rule))
            .collect();
        if let more @ 1.. = idle.len() - warnings.len() {
            warnings.push(format!("and {more} more of the patterns match no function"));
        }
        warnings
    }

    fn rules_naming<'a>(&'a self, function: &'a Function) -> impl Iterator<Item = usize> {
        let readable = match self.may_name_demangled(function.name) {
            true => function.readable_keys(),
            false => &[],
        };
        (function
            .symbols()
            .chain(readable.iter().map(String::as_str)))
        .filter_map(|key| self.by_name.get(key))
        .flatten()
        .copied()
        .filter(|&rule| self.rules[rule].pattern.covers_file(function.source))
    }

    /// Looks for `5parse` in a symbol, which is far cheaper than demangling it.
    fn may_name_demangled(&self, symbol: &str) -> bool {
        if self.has_complex_name || !symbol.starts_with("_Z") {
            return !self.by_name.is_empty();
        }
        let symbol = symbol.as_bytes();
        (0..symbol.len()).any(|at| {
            let digits = symbol[at..]
                .iter()
                .take(5)
                .take_while(|byte| byte.is_ascii_digit());
            let (start, length) = digits.fold((at, 0), |(start, length), digit| {
                (start + 1, length * 10 + usize::from(digit - b'0'))
            });
            let identifier = symbol.get(start..start + length);
            length > 0 && identifier.is_some_and(|found| self.identifiers.contains(found))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FUNCTIONS: [(&str, &str); 4] = [
        ("main", ""),
        ("lex_next", "lex.c"),
        ("lex_peek", "lex.c"),
        ("_ZN2ns5parseEi", ""),
    ];

    fn load(text: &str) -> Result<Selection> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Selection::load(file.path())
    }

    #[test]
    fn the_last_matching_line_decides() {
        for (text, expected) in [
            ("ALL", [true; 4]),
            ("! lex_* # noisy\r\n", [true, false, false, true]),
            ("ALL\n!lex_*\nlex_peek", [true, false, true, true]),
            ("lex_peek\nmain\n!lex_*", [true, false, false, false]),
        ] {
            let selection = load(text).unwrap();
            let chosen = FUNCTIONS.map(|(name, source)| selection.matches(name, source));
            assert_eq!(chosen, expected, "{text}");
        }
        assert!(load("# nothing\n").is_err());
        assert!(format!("{:#}", load("main\n/(/").unwrap_err()).contains(":2: bad pattern"));
    }

    #[test]
    fn a_generated_list_may_name_every_file_of_a_large_tree() {
        let files: String = (0..20_000).map(|n| format!("!d{n}.c:ALL\n")).collect();
        let selection = load(&files).unwrap();
        assert!(!selection.matches("f", "a/d19999.c") && selection.matches("f", "a/d.c"));
    }

    #[test]
    fn idle_patterns_get_the_nearest_names() {
        let selection = load("main\nmian\nparse\nio.c:lex_next\n!zzz*\nlex*\n/(z)/").unwrap();
        let warnings = selection.unmatched(&[&FUNCTIONS[..], &[("f", "")]].concat());
        let tails: Vec<_> = warnings
            .iter()
            .map(|text| text.split_once(':').unwrap().1)
            .collect();
        assert_eq!(
            tails,
            [
                "2: `mian` matches no function; nearest: main",
                "3: `parse` matches no function; nearest: ns::parse",
                "4: `io.c:lex_next` matches no function; nearest: lex.c:lex_next",
                "5: `zzz*` matches no function",
                "7: `/(z)/` matches no function",
            ]
        );
    }
}
