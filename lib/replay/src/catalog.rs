//! The functions of every module in the recording, and which of them are enabled.

mod modules;
mod turned_off;
pub(crate) mod values;

pub use modules::ModuleFile;
pub use turned_off::Bit;
pub use values::{Captured, END_OF_SYSCALL_WITH_RESULT};

use crate::pairing::SightedFunctions;
use anyhow::{Result, ensure};
use byteorder::{ByteOrder, LittleEndian};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use trtools_format::names::{self, ESCAPES_HANDLERS, Mark, PATCHED, SWITCHES_STACKS, Table};
use trtools_format::pattern::{Definitions, Pattern, Selection};
use trtools_format::trace::Function;
use trtools_runtime::layout::pool::{LIMIT_SHIFT, LIMITS, WATCHED};
use trtools_runtime::layout::values::VALUED;
use trtools_runtime::layout::{ENTER, EXIT, KIND_BITS, TAIL};

/// In an event's word: the function has a limit. Like any such flag, it puts the
/// index out of every table's range, which keeps the event from the hot loop.
pub const CAREFUL: u32 = WATCHED;
/// In an event's word: the function has a clearance.
const LARGE_FRAME: u32 = 1 << 30;
/// The most functions that one recording can enable; a frame has 23 bits for the index.
const MAX_FUNCTIONS: usize = 8_000_000;
/// No other stack fits inside a frame smaller than this.
const SMALLEST_STACK: u32 = 2048;

/// The index of the function, or for a `TAIL` of the jump, in an event's word.
pub fn index_in(word: u32) -> u32 {
    // Without `WATCHED`, the bits of the limit's index are zero unless the word is garbage.
    let flags = if word & WATCHED != 0 {
        !0 << LIMIT_SHIFT
    } else {
        LARGE_FRAME
    };
    (word & !(flags | VALUED)) >> KIND_BITS
}

/// The word of the first [`Mark`]'s events. They are tail calls that lie far beyond the end of
/// their table, so whatever doesn't know of marks takes them for no function's.
const FIRST_MARK: u32 = (LARGE_FRAME - (8 << KIND_BITS)) | TAIL;

/// The word that ends whichever system call is open, for a site that doesn't know the call's number.
pub const END_OF_SYSCALL: u32 = FIRST_MARK + (7 << KIND_BITS);
const _: () = assert!(trtools_runtime::layout::SIGNAL_STACK == FIRST_MARK + (6 << KIND_BITS));

/// The word of a mark's events.
pub fn word_of(mark: Mark) -> u32 {
    FIRST_MARK + ((mark as u32) << KIND_BITS)
}

/// The mark that an event's word stands for, if any.
pub fn mark_in(word: u32) -> Option<Mark> {
    Mark::ALL.into_iter().find(|&mark| word_of(mark) == word)
}

/// A symbol's text, interned.
pub type Symbol = u32;

/// What replay needs to know of an enabled function.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// The size of its frame, if another stack could fit in that; else 0.
    pub clearance: u32,
    /// The distance from its start to where its entry hook returns.
    pub hook_offset: u32,
    /// A call that takes longer than this asks for a snapshot.
    pub limit: Option<u64>,
    /// Its name and aliases.
    pub symbols: Vec<Symbol>,
}

/// A jump from an enabled function to a symbol.
#[derive(Clone, Copy, Debug, Default)]
pub struct TailCall {
    /// The function that jumps.
    pub function: u32,
    /// Where to.
    pub target: Symbol,
}

/// What a module is told.
#[derive(Clone)]
pub struct Answer {
    /// Its table of names, with the slots filled in.
    pub table: Vec<u8>,
    /// Its bit vector, up to the last word that has a bit set.
    pub mask: Vec<u8>,
    /// As in [`Table::traits`].
    pub traits: u32,
}

/// The former name of [`SlotCatalog`].
#[deprecated(note = "use `SlotCatalog`")]
pub type Catalog = SlotCatalog;

/// What each slot of a table of names, and so each event's word, stands for.
/// Index 0 of each list stands for whatever is not enabled.
#[derive(Clone)]
pub struct SlotCatalog {
    /// The enabled functions.
    pub functions: Vec<Function>,
    /// By the same index.
    pub shapes: Vec<Shape>,
    /// Their direct tail calls.
    pub tail_calls: Vec<TailCall>,
    /// The name and source of each function that a tracer has seen, enabled or not.
    pub observed: Vec<(String, &'static str)>,
    selection: Selection,
    /// Which to enable of the functions that are offered for patching.
    patched: Selection,
    limits: Vec<(Pattern, u64)>,
    symbols: FxHashMap<Box<str>, Symbol>,
    /// By symbol: whether some enabled function has it.
    pub enabled_symbols: Vec<bool>,
    /// For each name, a source that has it, and the enabled functions not yet known to share it.
    namesakes: FxHashMap<Symbol, (Option<Box<str>>, Vec<u32>)>,
    /// By table of names, so that a program that is run many times is parsed once.
    answers: FxHashMap<Vec<u8>, (Arc<str>, Arc<Answer>)>,
    off: turned_off::TurnedOff,
    files: modules::Files,
    pub(crate) values: values::Values,
    pub(crate) sighted: SightedFunctions,
    /// The traits of all modules so far.
    pub(crate) traits: u32,
}

impl SlotCatalog {
    /// An empty catalog, which will enable `selection` and watch for calls over `limits`.
    pub fn new(selection: Selection, limits: Vec<(Pattern, u64)>) -> Self {
        Self {
            functions: vec![Function::default()],
            shapes: vec![Shape::default()],
            tail_calls: vec![TailCall::default()],
            observed: Vec::new(),
            selection,
            patched: Selection::default(),
            limits,
            symbols: FxHashMap::default(),
            enabled_symbols: Vec::new(),
            namesakes: FxHashMap::default(),
            answers: FxHashMap::default(),
            off: Default::default(),
            files: Default::default(),
            values: Default::default(),
            sighted: Default::default(),
            traits: 0,
        }
    }

    /// Enables only these of the functions in tables that have the trait [`PATCHED`].
    pub fn choose_patched(&mut self, selection: Selection) {
        self.patched = selection;
    }

    /// Takes in a module's table of names. `path` finds the module's file.
    pub fn add(&mut self, section: Vec<u8>, path: impl FnOnce() -> String) -> Result<Arc<Answer>> {
        self.add_file(section, || ModuleFile::at(path()))
    }

    /// The same for a module whose file may not be the one that its path finds here.
    pub fn add_file(
        &mut self,
        section: Vec<u8>,
        file: impl FnOnce() -> ModuleFile,
    ) -> Result<Arc<Answer>> {
        self.add_where(section, file, |_| true)
    }

    /// Takes in a table whose slots another recorder has filled: 0 for a function that it left off.
    pub fn add_chosen(&mut self, section: &[u8], path: &str) -> Result<Arc<Answer>> {
        let is_on = |slot: usize| section[slot..slot + 4] != [0; 4];
        let file = || ModuleFile {
            path: path.into(),
            build_id: None,
        };
        self.add_where(section.to_vec(), file, is_on)
    }

    fn add_where(
        &mut self,
        section: Vec<u8>,
        file: impl FnOnce() -> ModuleFile,
        may_enable: impl Fn(usize) -> bool,
    ) -> Result<Arc<Answer>> {
        if let Some((_, answer)) = self.answers.get(&section) {
            return Ok(answer.clone());
        }
        let (table, marks) = Table::parse_with_marks(&section)?;
        let jumps: usize = table.functions.iter().map(|it| it.tail_calls.len()).sum();
        ensure!(
            self.functions.len() + table.functions.len() <= MAX_FUNCTIONS
                && self.tail_calls.len() + jumps <= MAX_FUNCTIONS,
            "a recording can have {MAX_FUNCTIONS} functions enabled; enable fewer"
        );
        let (module, definitions) = self.files.add(file());
        let mut answer = Answer {
            table: section.clone(),
            mask: Vec::new(),
            traits: table.traits,
        };
        let first_function = self.functions.len();
        for function in &table.functions {
            let may_enable = may_enable(function.slot);
            self.add_function(function, may_enable, (&module, &definitions), &mut answer);
        }
        self.traits |= table.traits;
        // A program with one stack to a thread needs no marks, and so doesn't pay for them.
        let needs_marks = self.traits & (SWITCHES_STACKS | ESCAPES_HANDLERS) != 0;
        for (mark, slot) in marks.into_iter().filter(|_| needs_marks) {
            LittleEndian::write_u32(&mut answer.table[slot..], word_of(mark) - EXIT);
            answer.mask.resize(answer.mask.len().max(1), 0);
            answer.mask[0] |= 1;
        }
        if table.traits & PATCHED != 0 || table.is_mixed() {
            // Their ordinals come from no ordfile or from several, so readers must not check them against one.
            self.functions[first_function..]
                .iter_mut()
                .for_each(|function| function.ordinal = 0);
        }
        answer.mask.resize(answer.mask.len().next_multiple_of(4), 0);
        let answer = Arc::new(answer);
        self.answers.insert(section, (module, answer.clone()));
        Ok(answer)
    }

    /// Adds a function that has no trace points, but whose calls a tracer sees, and returns
    /// its slot. It is enabled unless the patterns that name its `source` say otherwise.
    pub fn add_observed(&mut self, source: &'static str, name: &str) -> u32 {
        self.observed.push((name.into(), source));
        let limit = self.limit_for(|pattern| pattern.matches(name, source));
        if limit.is_none() && !self.selection.within(source).matches(name, source) {
            return 0;
        }
        self.shapes.push(Shape {
            limit,
            ..Shape::default()
        });
        self.functions.push(Function {
            name: name.into(),
            source: source.into(),
            shares_name: true,
            ..Function::default()
        });
        (self.functions.len() as u32 - 1) << KIND_BITS | self.flags_for(limit)
    }

    /// The limits that events' words can name, by their index. Any others share the last index.
    pub fn indexed_limits(&self) -> impl Iterator<Item = u64> {
        self.limits
            .iter()
            .map(|&(_, limit)| limit)
            .take(LIMITS as usize - 1)
    }

    fn flags_for(&self, limit: Option<u64>) -> u32 {
        limit.map_or(0, |limit| {
            let index = self.indexed_limits().position(|each| each == limit);
            WATCHED | index.map_or(LIMITS - 1, |index| index as u32) << LIMIT_SHIFT
        })
    }

    fn limit_for(&self, is_meant: impl Fn(&Pattern) -> bool) -> Option<u64> {
        (self.limits.iter())
            .filter(|(pattern, _)| is_meant(pattern))
            .map(|&(_, limit)| limit)
            .min()
    }

    /// The path and table of each module so far.
    pub fn modules(&self) -> impl Iterator<Item = (&str, Table<'_>)> {
        (self.answers.iter())
            .filter_map(|(section, (path, _))| Some((&**path, Table::parse(section).ok()?)))
    }

    /// The patterns that choose functions.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// The patterns of `--slower` that no enabled function matches, by index.
    pub fn unused_limits(&self) -> impl Iterator<Item = usize> {
        (0..self.limits.len()).filter(|&index| {
            let pattern = &self.limits[index].0;
            let matches_alias = |f: names::Function| {
                (f.aliases.iter()).any(|alias| pattern.matches(alias, f.source))
            };
            !pattern.has_matched_by_file()
                && !(self.functions[1..].iter()).any(|f| pattern.matches(&f.name, &f.source))
                && !(self.modules().flat_map(|(_, table)| table.functions)).any(matches_alias)
        })
    }

    pub(crate) fn has_marked_switches(&self) -> bool {
        self.traits & names::MARKS_SWITCHES != 0
    }

    /// Whether some enabled function has this symbol.
    pub fn is_enabled(&self, symbol: Symbol) -> bool {
        self.enabled_symbols.get(symbol as usize) == Some(&true)
    }

    fn add_function(
        &mut self,
        function: &names::Function,
        may_enable: bool,
        (module, definitions): (&Arc<str>, &Definitions),
        answer: &mut Answer,
    ) {
        let names = || {
            [function.name]
                .into_iter()
                .chain(function.aliases.iter().copied())
        };
        let is_meant = |pattern: &Pattern| {
            names().any(|name| pattern.matches_in(definitions, name, function.source))
        };
        let limit = self.limit_for(is_meant);
        let selection = match answer.traits & PATCHED {
            0 => &self.selection,
            _ => &self.patched,
        };
        let has_values = self.values.patterns.iter().any(is_meant);
        let enabled = may_enable
            && (limit.is_some()
                || has_values
                || selection.matches_in(definitions, names(), function.source));
        let index = if enabled {
            self.functions.len() as u32
        } else {
            0
        };
        let watched = self.flags_for(limit);
        let mut fill = |slot: usize, word: u32| {
            LittleEndian::write_u32(&mut answer.table[slot..], word);
        };
        let is_big = function.frame_bytes >= SMALLEST_STACK;
        let clearance = if is_big { function.frame_bytes } else { 0 };
        let large = if is_big { LARGE_FRAME } else { 0 };
        let flags = if enabled { watched | large } else { 0 };
        fill(function.slot, index << KIND_BITS | ENTER | flags);
        for &(target, slot) in &function.tail_calls {
            if !enabled {
                fill(slot, 0);
                continue;
            }
            fill(
                slot,
                (self.tail_calls.len() as u32) << KIND_BITS | (TAIL - EXIT) | watched,
            );
            let target = self.intern(target);
            self.tail_calls.push(TailCall {
                function: index,
                target,
            });
        }
        if enabled {
            let byte = function.ordinal as usize / 8;
            answer.mask.resize(answer.mask.len().max(byte + 1), 0);
            answer.mask[byte] |= 1 << (function.ordinal % 8);
            let symbols: Vec<_> = names().map(|name| self.intern(name)).collect();
            for &symbol in &symbols {
                self.enabled_symbols[symbol as usize] = true;
            }
            self.shapes.push(Shape {
                clearance,
                hook_offset: function.hook_offset,
                limit,
                symbols,
            });
            self.functions.push(Function {
                name: function.name.into(),
                source: function.source.into(),
                shares_name: false,
                ordinal: function.ordinal,
                module: module.clone(),
            });
        }
        self.note_namesake(function, enabled.then_some(index));
    }

    fn note_namesake(&mut self, function: &names::Function, index: Option<u32>) {
        let symbol = self.intern(function.name);
        let (only_source, unmarked) = (self.namesakes.entry(symbol))
            .or_insert_with(|| (Some(function.source.into()), Vec::new()));
        unmarked.extend(index);
        if only_source.as_deref() != Some(function.source) {
            *only_source = None;
            for index in unmarked.drain(..) {
                let function = &mut self.functions[index as usize];
                function.shares_name = !function.source.is_empty();
            }
        }
    }

    fn intern(&mut self, name: &str) -> Symbol {
        if let Some(&symbol) = self.symbols.get(name) {
            return symbol;
        }
        let symbol = self.symbols.len() as Symbol;
        self.symbols.insert(name.into(), symbol);
        self.enabled_symbols.push(false);
        symbol
    }
}
