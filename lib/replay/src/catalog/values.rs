//! Which functions have values, and what those mean.

use super::{FIRST_MARK, SlotCatalog};
use rustc_hash::FxHashMap;
use trtools_format::pattern::Pattern;
use trtools_format::values::{Bits, Form, Shape};
use trtools_runtime::layout::values::VALUED;
use trtools_runtime::layout::{KIND_BITS, TAIL};

/// As [`END_OF_SYSCALL`](super::END_OF_SYSCALL), after a group with the call's result.
pub const END_OF_SYSCALL_WITH_RESULT: u32 = FIRST_MARK + (5 << KIND_BITS);

/// The shapes that every recording has. Index 0 has no fields.
pub(crate) const NOTE_SHAPE: u32 = 1;
pub(crate) const LABELLED_SHAPE: u32 = 2;
pub(crate) const FAULT_SHAPE: u32 = 3;

/// Whether an event with this word comes after a group of values, which may be empty.
pub(crate) fn has_group(word: u32) -> bool {
    word & VALUED != 0 && word % (1 << KIND_BITS) != TAIL || word == END_OF_SYSCALL_WITH_RESULT
}

/// What the hooks capture at one end of a function's calls.
pub struct Captured {
    /// What is shown. It has no fields if the items are only for a function that jumps to this one.
    pub shape: Shape,
    /// How many items there are.
    pub items: usize,
}

/// The same, with the shape's index.
#[derive(Clone, Copy, Default)]
pub(crate) struct End {
    pub shape: u32,
    pub items: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Ends {
    pub entry: End,
    pub exit: End,
    /// Equal for functions whose results are captured in the same way; 0 for none.
    pub result_method: u32,
}

#[derive(Clone)]
pub(crate) struct Values {
    /// The functions that match are enabled, whatever else says.
    pub patterns: Vec<Pattern>,
    pub shapes: Vec<Shape>,
    indexes: FxHashMap<Shape, u32>,
    /// By function. It ends at the last that has values.
    pub ends: Vec<Ends>,
}

impl Default for Values {
    fn default() -> Self {
        Self {
            patterns: Vec::new(),
            shapes: vec![
                Shape::default(),
                Shape::of_one("note", Form::Text),
                Shape::of_one("value", Form::Labelled),
                Shape::of_one("addr", Form::Hexadecimal(Bits::low(64))),
            ],
            indexes: FxHashMap::from_iter([(Shape::default(), 0)]),
            ends: Vec::new(),
        }
    }
}

impl Values {
    pub fn of(&self, function: u32) -> Ends {
        self.ends
            .get(function as usize)
            .copied()
            .unwrap_or_default()
    }

    fn add(&mut self, Captured { shape, items }: Captured) -> End {
        let shape = *self.indexes.entry(shape).or_insert_with_key(|shape| {
            self.shapes.push(shape.clone());
            self.shapes.len() as u32 - 1
        });
        End { shape, items }
    }
}

impl SlotCatalog {
    /// Enables the functions that match, in the modules that are yet to come.
    pub fn enable_also(&mut self, patterns: Vec<Pattern>) {
        self.values.patterns = patterns;
    }

    /// Says what a function's events carry. A call that ends through a tail call gets
    /// its callee's result, if the two have the same `result_method`.
    pub fn set_values(
        &mut self,
        function: u32,
        entry: Captured,
        exit: Captured,
        result_method: u32,
    ) {
        let ends = Ends {
            entry: self.values.add(entry),
            exit: self.values.add(exit),
            result_method,
        };
        let all = &mut self.values.ends;
        all.resize(all.len().max(function as usize + 1), Ends::default());
        all[function as usize] = ends;
        self.off.keep_on(function);
    }
}
