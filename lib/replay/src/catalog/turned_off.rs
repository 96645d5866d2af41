//! The functions that `--budget` has turned off during the recording, and those that it must leave on.

use super::{Answer, SlotCatalog, Symbol, index_in};
use byteorder::{ByteOrder, LittleEndian};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use trtools_format::names::Table;

/// What a module needs in order to find one of its functions, and to clear its bit.
#[derive(Clone, Copy, Debug)]
pub struct Bit {
    /// The function's index in the catalog.
    pub function: u32,
    /// The size of its module's table of names.
    pub table_bytes: u32,
    /// The offset of its slot in that table.
    pub slot: u32,
    /// What the slot holds.
    pub word: u32,
    /// Its ordinal.
    pub ordinal: u32,
}

#[derive(Clone, Default)]
pub(super) struct TurnedOff {
    /// Each function and its time, in order of time.
    list: Vec<(u32, u64)>,
    /// The same times by function, with `u64::MAX` for one that is on.
    times: Vec<u64>,
    /// For each symbol, when the last of the functions that have it went off.
    symbols: FxHashMap<Symbol, u64>,
    kept_on: FxHashSet<u32>,
    /// The modules whose functions are all kept on, each with the reason.
    kept_modules: Vec<(Arc<str>, &'static str)>,
}

impl TurnedOff {
    pub fn keep_on(&mut self, function: u32) {
        self.kept_on.insert(function);
    }
}

impl SlotCatalog {
    /// Each function that has been turned off, and when, in that order.
    #[inline]
    pub fn turned_off(&self) -> &[(u32, u64)] {
        &self.off.list
    }

    /// When a function was turned off, if it has been.
    #[inline]
    pub fn off_since(&self, function: u32) -> Option<u64> {
        let time = *self.off.times.get(function as usize)?;
        (time != u64::MAX).then_some(time)
    }

    /// When the last function with this symbol was turned off, if all have been.
    pub(crate) fn symbol_off_since(&self, symbol: Symbol) -> Option<u64> {
        self.off.symbols.get(&symbol).copied()
    }

    /// Whether a function must stay on, as far as is known.
    pub fn is_kept_on(&self, function: u32) -> bool {
        self.shapes[function as usize].limit.is_some() || self.off.kept_on.contains(&function)
    }

    /// Notes that the module which was given `answer` can't turn functions off, and why.
    pub fn keep_on(&mut self, answer: &Arc<Answer>, reason: &'static str) {
        let mut modules = self.answers.values();
        if let Some((path, _)) = modules.find(|(_, each)| Arc::ptr_eq(each, answer))
            && !(self.off.kept_modules.iter()).any(|(kept, _)| Arc::ptr_eq(kept, path))
        {
            self.off.kept_modules.push((path.clone(), reason));
            (self.off.kept_on).extend(bits_of(answer).iter().map(|bit| bit.function));
        }
    }

    /// The modules that [`Self::keep_on`] was told of, each with its reason.
    pub fn kept_modules(&self) -> &[(Arc<str>, &'static str)] {
        &self.off.kept_modules
    }

    /// Turns off `chosen`, with any functions that share their bits, and returns the bits that
    /// running modules must clear. The pairing ignores their events from `time` on, so it must
    /// not yet have taken any that late. Modules that come later are told to leave them off.
    ///
    /// It keeps on, from now on, those that share a bit with one that is kept on, and those that
    /// a watched function reaches by tail calls: without them, its calls would end too soon.
    pub fn turn_off(&mut self, chosen: &[u32], time: u64) -> Vec<Bit> {
        let chosen = FxHashSet::from_iter(chosen.iter().copied());
        self.keep_on_tails_of_watched();
        let mut answers = std::mem::take(&mut self.answers);
        let mut cleared = Vec::new();
        for (_, answer) in answers.values_mut() {
            let mut bits = bits_of(answer);
            bits.sort_by_key(|bit| bit.ordinal);
            for sharers in bits.chunk_by(|one, other| one.ordinal == other.ordinal) {
                let functions = sharers.iter().map(|bit| bit.function);
                if !functions.clone().any(|each| chosen.contains(&each)) {
                    continue;
                }
                if functions.clone().any(|each| self.is_kept_on(each)) {
                    self.off.kept_on.extend(functions);
                } else if functions.clone().all(|each| self.off_since(each).is_none()) {
                    let ordinal = sharers[0].ordinal as usize;
                    Arc::make_mut(answer).mask[ordinal / 8] &= !(1 << (ordinal % 8));
                    cleared.extend(sharers);
                }
            }
        }
        self.answers = answers;
        self.note_off(&cleared, time);
        cleared
    }

    fn keep_on_tails_of_watched(&mut self) {
        let watched = (0..)
            .zip(&self.shapes)
            .filter(|(_, shape)| shape.limit.is_some());
        let mut reached = FxHashSet::<u32>::from_iter(watched.map(|(function, _)| function));
        let mut count = 0;
        while std::mem::replace(&mut count, reached.len()) < reached.len() {
            let jumps = self
                .tail_calls
                .iter()
                .filter(|jump| reached.contains(&jump.function));
            let targets = FxHashSet::from_iter(jumps.map(|jump| jump.target));
            for (function, shape) in (0..).zip(&self.shapes) {
                if shape.symbols.iter().any(|symbol| targets.contains(symbol)) {
                    reached.insert(function);
                }
            }
        }
        self.off.kept_on.extend(reached);
    }

    fn note_off(&mut self, bits: &[Bit], time: u64) {
        let off = &mut self.off;
        off.times.resize(self.functions.len(), u64::MAX);
        let mut symbols = FxHashSet::default();
        for bit in bits {
            off.list.push((bit.function, time));
            off.times[bit.function as usize] = time;
            symbols.extend(&self.shapes[bit.function as usize].symbols);
        }
        let still_on = (self.shapes.iter().zip(&off.times)).filter(|(_, time)| **time == u64::MAX);
        for symbol in still_on.flat_map(|(shape, _)| &shape.symbols) {
            symbols.remove(symbol);
        }
        (off.symbols).extend(symbols.into_iter().map(|symbol: Symbol| (symbol, time)));
    }
}

/// The enabled functions of a module.
fn bits_of(answer: &Answer) -> Vec<Bit> {
    let functions = Table::parse(&answer.table).unwrap_or_default().functions;
    let bits = functions.into_iter().map(|function| {
        let word = LittleEndian::read_u32(&answer.table[function.slot..]);
        Bit {
            function: index_in(word),
            table_bytes: answer.table.len() as u32,
            slot: function.slot as u32,
            word,
            ordinal: function.ordinal,
        }
    });
    bits.filter(|bit| bit.function != 0).collect()
}
