//! A module's functions, with aliases folded together.

use object::elf::{STT_FUNC, STT_GNU_IFUNC};
use object::read::elf::ElfFile64;
use object::{LittleEndian, ReadRef};
use rustc_hash::FxHashMap;
use std::ops::Range;

pub struct Function {
    /// Empty if the symbol has no size.
    pub range: Range<u64>,
    /// The best known first.
    pub names: Vec<String>,
    /// The code is a resolver, which returns the function's address.
    pub is_indirect: bool,
}

pub struct Symbols {
    /// In order of address.
    pub functions: Vec<Function>,
    /// The parts that a compiler has moved out of functions (`f.cold`), in order of address.
    cold_parts: Vec<Function>,
    /// Those parts by their function's name, where only one has that name.
    cold_by_name: FxHashMap<String, Option<Range<u64>>>,
}

impl Symbols {
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Function> {
        (self.functions.iter()).filter(move |function| function.names.iter().any(|it| it == name))
    }

    /// The function or cold part that holds `address`.
    pub fn around(&self, address: u64) -> Option<&Function> {
        around(&self.functions, address).or_else(|| around(&self.cold_parts, address))
    }

    pub fn cold_part_around(&self, address: u64) -> Option<Range<u64>> {
        around(&self.cold_parts, address).map(|part| part.range.clone())
    }

    pub fn cold_parts_of(&self, names: &[String]) -> impl Iterator<Item = Range<u64>> {
        (names.iter()).filter_map(|name| self.cold_by_name.get(name)?.clone())
    }

    /// Where the first function after `address` begins.
    pub fn next_after(&self, address: u64) -> Option<u64> {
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
}

#[derive(Default)]
pub struct Collector(Vec<Symbol>);

impl Collector {
    pub fn add<'data>(&mut self, elf: &ElfFile64<'data, LittleEndian, impl ReadRef<'data>>) {
        for table in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
            // One read for all the names, and not one for each.
            let section = elf.elf_section_table().section(table.string_section());
            let strings = section.and_then(|section| {
                object::read::elf::SectionHeader::data(section, LittleEndian, elf.data())
            });
            self.add_table(table.symbols(), strings.unwrap_or_default());
        }
    }

    fn add_table(&mut self, symbols: &[object::elf::Sym64<LittleEndian>], strings: &[u8]) {
        use object::read::elf::Sym;
        for symbol in symbols {
            let kind = symbol.st_type();
            if kind != STT_FUNC && kind != STT_GNU_IFUNC || symbol.is_undefined(LittleEndian) {
                continue;
            }
            let text = (strings.get(symbol.st_name(LittleEndian) as usize..)).unwrap_or_default();
            let length = memchr::memchr2(0, b'@', text).unwrap_or(text.len());
            let name = String::from_utf8_lossy(&text[..length]).into_owned();
            self.0.push(Symbol {
                address: symbol.st_value(LittleEndian),
                is_direct: kind == STT_FUNC,
                underscores: length - name.trim_start_matches('_').len().min(length),
                is_local: symbol.is_local(),
                is_weak: symbol.is_weak(),
                length,
                name,
                size: symbol.st_size(LittleEndian),
            });
        }
    }

    pub fn finish(mut self) -> Symbols {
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
        Symbols {
            functions,
            cold_parts,
            cold_by_name,
        }
    }
}

/// `f` for gcc's `f.cold`. Clang's `f.cold.1` is called, and so a function of its own.
fn owner_of_cold(name: &str) -> Option<&str> {
    name.strip_suffix(".cold")
}
