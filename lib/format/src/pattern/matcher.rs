//! Chooses functions by pattern, alike in trace files and in text.

use super::spelling::Function;
use super::{Definitions, Selection, is_reserved};
use crate::demangle::{demangle, split_clone_suffix};
use crate::events::{Catalog, KnownFunction};
use crate::trace::Origin;
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Mutex, PoisonError};

/// Why `file.c:name` may miss a function in text or JSON.
const LACKS_FILES: &str = "text and JSON have a static function's file only if its name is shared; \
    read trace files, or leave the file out of the pattern";

/// The functions of a catalog that some patterns choose.
pub struct Matcher {
    selection: Selection,
    /// Each pattern, and the C++ label that it spells out, if any. Text has no
    /// symbols to match a mangled name against, and a label may look like a glob.
    patterns: Vec<(String, Option<String>)>,
    verdicts: Vec<bool>,
    origin: Arc<Origin>,
    /// By the module's path.
    definitions: Mutex<FxHashMap<Arc<str>, Definitions>>,
}

impl Matcher {
    /// Parses the patterns, which are as the lines of a funcfile.
    pub fn new(texts: &[String]) -> Result<Self> {
        Self::with_origin(texts, &Arc::default())
    }

    /// The same for a recording. A pattern that names a file then reads only the builds that were recorded.
    pub fn with_origin(texts: &[String], origin: &Arc<Origin>) -> Result<Self> {
        let label = |text: &str| Some(demangle(text).into_owned()).filter(|it| it.contains('('));
        Ok(Self {
            selection: Selection::from_args(texts, &[])?,
            patterns: (texts.iter().map(|text| (text.clone(), label(text.trim())))).collect(),
            verdicts: Vec::new(),
            origin: origin.clone(),
            definitions: Mutex::default(),
        })
    }

    /// For a matcher that was made before its recording was opened, and has not been used yet.
    pub fn set_origin(&mut self, origin: &Arc<Origin>) {
        self.origin = origin.clone();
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
            let verdict = self.covers(known);
            self.verdicts.push(verdict);
        }
    }

    fn covers(&self, known: &KnownFunction) -> bool {
        let function = &known.function;
        self.with_definitions(known, |definitions| {
            (self.selection).matches_in(definitions, [&*function.name], &function.source)
        }) || (self.patterns.iter()).any(|(_, label)| is_label_of(label, known))
    }

    fn with_definitions<T>(&self, known: &KnownFunction, ask: impl FnOnce(&Definitions) -> T) -> T {
        let function = &known.function;
        let mut modules = (self.definitions.lock()).unwrap_or_else(PoisonError::into_inner);
        let definitions = (modules.entry(function.module.clone())).or_insert_with(|| {
            Definitions::of(&function.module, self.origin.build_ids(&function.module))
        });
        ask(definitions)
    }

    /// The functions that a pattern may have missed because their files are unknown,
    /// each with the reason and the cure.
    pub fn doubts(&self, catalog: &Catalog) -> Vec<(u32, String)> {
        let unfiled = self.unfiled(catalog).into_iter();
        let mut doubts = Vec::from_iter(unfiled.map(|(index, _)| (index, LACKS_FILES.to_owned())));
        for (index, known) in (0..).zip(&catalog.functions) {
            let (name, source) = (&known.function.name, &known.function.source);
            if self.selection.has_pattern_by_file() && !is_reserved(source) {
                let doubt = self.with_definitions(known, |it| it.doubt(name, source));
                doubts.extend(doubt.map(|reason| (index, reason)));
            }
        }
        doubts
    }

    /// The functions that are known only by a label without a file, each with a `file.c:name` that may mean it.
    fn unfiled(&self, catalog: &Catalog) -> Vec<(u32, &super::Pattern)> {
        let functions = catalog.functions.iter().map(|known| &known.function);
        // Where a name is shared, every static function of that name has its file.
        let filed =
            (functions.clone()).filter(|it| !it.source.is_empty() && !is_reserved(&it.source));
        let shared = FxHashSet::from_iter(filed.map(|it| &it.name));
        ((0..).zip(functions))
            .filter(|(_, it)| it.ordinal == 0 && it.module.is_empty() && it.source.is_empty())
            .filter(|(_, it)| !shared.contains(&it.name))
            .filter_map(|(index, it)| {
                let function = Function::new(&it.name, "");
                let mut patterns = self.selection.patterns();
                Some((
                    index,
                    patterns.find(|it| it.covers_but_for_file(&function))?,
                ))
            })
            .collect()
    }

    /// A complaint, with the nearest names, for each pattern that matches nothing.
    /// It also warns the user of a `file.c:name` that may have missed some.
    pub fn unmatched(&self, catalog: &Catalog) -> Vec<String> {
        if let Some((_, pattern)) = self.unfiled(catalog).first() {
            trtools_cli::warn(format_args!(
                "`{pattern:.200}` may miss functions: {LACKS_FILES}"
            ));
        }
        // A pattern `@FILE` must have been tried on every function.
        for known in catalog.functions.iter().skip(self.verdicts.len()) {
            self.covers(known);
        }
        let others: Vec<String> = (self.patterns.iter().zip(self.selection.patterns()))
            .filter_map(|(texts, pattern)| (!pattern.has_matched_by_file()).then_some(texts))
            .filter(|(_, label)| {
                !catalog
                    .functions
                    .iter()
                    .any(|known| is_label_of(label, known))
            })
            .map(|(text, _)| text.clone())
            .collect();
        let functions: Vec<_> = (catalog.functions.iter())
            .map(|known| (&known.function.name[..], &known.function.source[..]))
            .collect();
        Selection::from_args(&others, &[]).map_or(others, |others| others.unmatched(&functions))
    }
}

fn is_label_of(label: &Option<String>, known: &KnownFunction) -> bool {
    (label.as_ref()).is_some_and(|label| {
        *label == known.label || label == split_clone_suffix(&known.function.name).0
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Function;

    #[test]
    fn a_pattern_chooses_the_same_functions_before_and_after_demangling() {
        let symbols = "parse.part.0 _ZN2ns1fEPKc _ZN2ns1fEii.isra.0 _ZNK1VmlEi _ZN1VixEi _ZN1VclEv \
            _ZN3BoxIPcE3getEv _Z4nameB5cxx11v _ZN12_GLOBAL__N_14hideEv _Z5twiceIiET_S0_ _ZN1VltEi \
            _ZN1VcviEv _Z3logPKcz _ZZNK1V3getEvENKUliE_clEi _ZltIcEb1AIT_Ei _Zli2_sPKcm _Z3sumRA3_i";
        let patterns = "parse|ns::f|ns::f(char const *)|ns::f(int,int)|_ZN2ns1fEii|V::operator*|\
            V::operator*(int)|V::operator[]|V::operator()|V::operator<|V::*|Box<char*>::get|\
            Box::get|name|hide|twice|twice<int>(int)|int twice<int>(int)|/^ns::f$/|\
            V::operator int|log|/lambda/|operator<|operator\"\"_s|sum(int (&) [3])|!ns::*";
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
                    .filter(|symbol| matcher.covers(&known(symbol)))
                    .collect()
            };
            assert!(!chosen(false).is_empty(), "{text}");
            assert_eq!(chosen(true), chosen(false), "{text}");
        }
    }
}
