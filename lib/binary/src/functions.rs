//! A module's functions, with aliases folded together.

use crate::symbols::{self, Kind, Table};
use object::ReadRef;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The code at one address, with all of its names.
pub struct Function {
    /// Its addresses in the file. The range is empty if no symbol gives a size.
    pub range: Range<u64>,
    /// Its names, with the one that it is best known by first.
    pub names: Vec<String>,
    /// The source file of its best name, if that is a local symbol. Otherwise it is empty.
    pub source: String,
    /// Whether the code is a resolver, which returns the real function's address.
    pub is_indirect: bool,
}

/// The functions that a module has symbols for.
pub struct Functions {
    /// They are in order of address.
    functions: Vec<Function>,
    /// The parts that a compiler has moved out of functions (`f.cold`), in order of address.
    cold_parts: Vec<Function>,
    /// Those parts by their function's name. A name that several of them share has `None`.
    cold_by_name: FxHashMap<String, Option<Range<u64>>>,
}

impl Functions {
    /// Reads the symbols of a module's `files`: its own, and any debug file.
    pub fn of<'a>(files: impl IntoIterator<Item = &'a object::File<'a>>) -> Self {
        let mut collector = Collector::default();
        files.into_iter().for_each(|file| collector.add(file));
        collector.finish()
    }

    /// The functions and then the cold parts, each in order of address.
    pub fn into_lists(self) -> (Vec<Function>, Vec<Function>) {
        (self.functions, self.cold_parts)
    }

    /// All of them, in order of address.
    pub fn iter(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter()
    }

    /// Those that have this name. Local functions may share one.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Function> {
        (self.functions.iter()).filter(move |function| function.names.iter().any(|it| it == name))
    }

    /// The function or cold part that holds `address`.
    pub fn around(&self, address: u64) -> Option<&Function> {
        around(&self.functions, address).or_else(|| around(&self.cold_parts, address))
    }

    /// The names of the function that holds `address`, even if that is in its cold part.
    pub fn names_around(&self, address: u64) -> Vec<String> {
        let names = self.around(address).into_iter().flat_map(|it| &it.names);
        Vec::from_iter(names.map(|name| owner_of_cold(name).unwrap_or(name).to_owned()))
    }

    pub(crate) fn cold_part_around(&self, address: u64) -> Option<Range<u64>> {
        around(&self.cold_parts, address).map(|part| part.range.clone())
    }

    pub(crate) fn cold_parts_of(&self, names: &[String]) -> impl Iterator<Item = Range<u64>> {
        (names.iter()).filter_map(|name| self.cold_by_name.get(name)?.clone())
    }

    /// Where the first function after `address` begins.
    pub(crate) fn next_after(&self, address: u64) -> Option<u64> {
        let index = (self.functions).partition_point(|it| it.range.start <= address);
        Some(self.functions.get(index)?.range.start)
    }
}

fn around(sorted: &[Function], address: u64) -> Option<&Function> {
    let before = &sorted[..sorted.partition_point(|it| it.range.start <= address)];
    (before.last()).filter(|it| address < it.range.end || address == it.range.start)
}

/// Ordered so that the name by which a function is best known comes first:
/// `write` before `__write`, `strchr` before `index`, `open` before `open64`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Symbol {
    address: u64,
    is_direct: bool,
    underscores: usize,
    is_local: bool,
    is_weak: bool,
    length: usize,
    name: String,
    size: u64,
    source: String,
}

/// Gathers the symbols of a module and of its debug file.
#[derive(Default)]
pub(crate) struct Collector(Vec<Symbol>);

impl Collector {
    /// Adds the functions in both of a file's tables of symbols.
    pub fn add<'data>(&mut self, elf: &object::File<'data, impl ReadRef<'data>>) {
        let all = symbols::in_code(elf, Table::Full).chain(symbols::in_code(elf, Table::Dynamic));
        for symbol in all.flatten().filter(|symbol| symbol.kind != Kind::Label) {
            let name = symbol.name.split('@').next().unwrap_or_default();
            self.0.push(Symbol {
                address: symbol.address,
                is_direct: symbol.kind == Kind::Function,
                underscores: name.len() - name.trim_start_matches('_').len(),
                is_local: symbol.is_local,
                is_weak: symbol.is_weak,
                length: name.len(),
                name: name.to_owned(),
                size: symbol.size,
                source: match symbol.is_hidden {
                    true => String::new(),
                    false => symbol.source.into_owned(),
                },
            });
        }
    }

    pub fn finish(mut self) -> Functions {
        self.0.sort_unstable();
        let mut all: Vec<Function> = Vec::new();
        for symbol in self.0.into_iter().filter(|symbol| symbol.length > 0) {
            let range = symbol.address..symbol.address.saturating_add(symbol.size);
            match all.last_mut() {
                Some(it) if it.range.start == range.start && it.is_indirect != symbol.is_direct => {
                    it.range.end = it.range.end.max(range.end);
                    if !it.names.contains(&symbol.name) {
                        it.names.push(symbol.name);
                    }
                }
                _ => all.push(Function {
                    range,
                    names: vec![symbol.name],
                    source: symbol.source,
                    is_indirect: !symbol.is_direct,
                }),
            }
        }
        let (cold_parts, functions): (Vec<_>, _) = (all.into_iter())
            .partition(|it| it.names.iter().all(|name| owner_of_cold(name).is_some()));
        let mut cold_by_name = FxHashMap::default();
        for part in &cold_parts {
            for owner in part.names.iter().filter_map(|name| owner_of_cold(name)) {
                (cold_by_name.entry(owner.to_owned()))
                    .and_modify(|ambiguous| *ambiguous = None)
                    .or_insert(Some(part.range.clone()));
            }
        }
        Functions {
            functions,
            cold_parts,
            cold_by_name,
        }
    }
}

/// Gives `f` for gcc's `f.cold`, which `f` jumps to. Clang's `f.cold.1` is reached by
/// a call, so it counts as a function of its own.
fn owner_of_cold(name: &str) -> Option<&str> {
    name.strip_suffix(".cold")
}
