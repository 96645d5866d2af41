//! All of a module's instructions, with the ways into them and the functions that they make up.

mod audit;
mod flags;
mod names;
mod owners;
mod parts;
mod runtime;
mod targets;

pub use names::{Naming, name_routines};

use crate::Refusal;
use crate::instruction::{Flow, Instruction};
use crate::module::Module;
use crate::x86_64::Thunk;
use std::ops::Range;
use trtools_binary::functions::{Function as Symbol, Functions};
use trtools_binary::stretches::Depth;

pub struct Code<'a> {
    pub module: &'a Module<'a>,
    /// In order of address. Indices into this list stand for instructions everywhere.
    pub instructions: Vec<Instruction>,
    /// What is known of each instruction.
    pub marks: Vec<Marks>,
    /// In order of address.
    pub parts: Vec<Part>,
    /// In order of address.
    pub routines: Vec<Routine>,
    /// The direct jumps as (target, source), in order.
    jumps: Vec<(u32, u32)>,
    /// Each part that has a jump table, with a part that the table leads to.
    table_links: Vec<(usize, usize)>,
    /// For each run of `1 << bucket_shift` bytes, the first instruction that is not before it.
    buckets: Vec<u32>,
    bucket_shift: u32,
    /// The addresses from the first instruction to the last.
    span: Range<u64>,
}

#[derive(Clone, Copy, Default)]
pub struct Marks {
    pub part: u32,
    /// Control can come to it in a way that can't be redirected.
    pub is_pinned: bool,
    /// A direct jump goes to it.
    pub is_jumped_to: bool,
    /// It is padding that never runs.
    pub is_dead: bool,
    /// A computed jump may go to it, as far as pointers and tables show.
    pub is_label: bool,
    /// A jump table leads to it.
    pub is_case: bool,
    /// An exception lands on it.
    is_landing_pad: bool,
    /// A direct call goes to it.
    is_called: bool,
}

/// A contiguous stretch of code, and the padding after it.
pub struct Part {
    /// Its addresses, without the padding.
    pub range: Range<u64>,
    /// Its instructions, with the padding.
    pub instructions: Range<usize>,
    /// The routine that it belongs to.
    pub owner: Option<usize>,
    /// Whether control can run off its end, into the next part.
    pub runs_on: bool,
    /// Why none of its bytes may be changed.
    pub flaw: Option<Refusal>,
    pub thunk: Option<Thunk>,
    pub has: Contents,
    /// Whether signal handlers return to it.
    pub is_signal_return: bool,
    symbol: Option<Symbol>,
    /// Its place in the unwind table.
    unwind_entry: Option<usize>,
    /// The instructions that nothing leads to, unless it is a computed jump.
    detached: Vec<usize>,
    has_cold_name: bool,
    has_jump_table: bool,
    /// Whether an instruction computes an address inside it.
    has_address_taken: bool,
}

/// What a part has in it. With this, most searches needn't look at its instructions.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    pub invalid_bytes: bool,
    pub returns: bool,
    pub syscalls: bool,
    pub red_zone_uses: bool,
    stack_pointer_loads: bool,
    /// These are other than through one fixed word, and so may stay inside a function.
    computed_jumps: bool,
    /// These are computed too.
    thunk_jumps: bool,
    /// Whether a call goes to other than its first instruction.
    called_middle: bool,
}

impl Contents {
    fn add(&mut self, instruction: &Instruction) {
        self.invalid_bytes |= instruction.flow == Flow::Invalid;
        self.returns |= instruction.flow == Flow::Return;
        self.syscalls |= instruction.flow == Flow::Syscall;
        self.red_zone_uses |= instruction.uses_red_zone;
        self.stack_pointer_loads |= instruction.loads_stack_pointer;
        self.computed_jumps |= instruction.may_jump_anywhere();
    }
}

/// A function, as the parts that make it up.
pub struct Routine {
    /// The first is the one that is called.
    pub parts: Vec<usize>,
    /// A reason to refuse it that its code shows, before any exit is looked at.
    pub refusal: Option<Refusal>,
}

impl<'a> Code<'a> {
    pub fn study(module: &'a Module<'a>, symbols: Functions) -> Self {
        let mut code = Self {
            module,
            instructions: Vec::new(),
            marks: Vec::new(),
            parts: Vec::new(),
            routines: Vec::new(),
            jumps: Vec::new(),
            table_links: Vec::new(),
            buckets: Vec::new(),
            bucket_shift: 0,
            span: module.code_span(),
        };
        parts::decode(&mut code, symbols);
        code.fill_buckets();
        targets::mark(&mut code);
        owners::assign(&mut code);
        audit::find_flaws(&mut code);
        runtime::refuse_traced(&mut code);
        flags::refuse_carriers(&mut code);
        code
    }

    fn fill_buckets(&mut self) {
        let span = self.span.clone();
        let spacing = (span.end - span.start) / (self.instructions.len() as u64 + 1);
        self.bucket_shift = spacing.max(1).ilog2() + 2;
        for (index, instruction) in self.instructions.iter().enumerate() {
            let bucket = ((instruction.address - span.start) >> self.bucket_shift) as usize;
            while self.buckets.len() <= bucket {
                self.buckets.push(index as u32);
            }
        }
    }

    /// The first instruction that ends after `address`, or else the number of instructions.
    pub fn first_from(&self, address: u64) -> usize {
        let offset = address.saturating_sub(self.span.start);
        let bucket = (offset >> self.bucket_shift) as usize;
        let bound =
            |bucket| (self.buckets.get(bucket)).map_or(self.instructions.len(), |&it| it as usize);
        let first = bound(bucket).saturating_sub(1);
        first
            + self.instructions[first..bound(bucket + 1)].partition_point(|it| it.end() <= address)
    }

    /// The instruction that holds the byte at `address`.
    pub fn around(&self, address: u64) -> Option<usize> {
        if !self.span.contains(&address) {
            return None;
        }
        let index = self.first_from(address);
        (self.instructions.get(index)?.address <= address).then_some(index)
    }

    /// The instruction that begins at `address`.
    pub fn at(&self, address: u64) -> Option<usize> {
        (self.around(address)).filter(|&index| self.instructions[index].address == address)
    }

    pub fn part_of(&self, index: usize) -> &Part {
        &self.parts[self.marks[index].part as usize]
    }

    pub fn starts_part(&self, index: usize) -> bool {
        self.part_of(index).instructions.start == index
    }

    /// The direct jumps to an instruction.
    pub fn jumps_to(&self, index: usize) -> impl Iterator<Item = usize> + use<'_> {
        let later = match self.marks[index].is_jumped_to {
            true => &self.jumps[self.jumps.partition_point(|it| (it.0 as usize) < index)..],
            false => &[],
        };
        (later.iter().take_while(move |it| it.0 as usize == index)).map(|it| it.1 as usize)
    }

    /// The direct jumps from one part to another, as (source, target).
    pub fn crossings(&self) -> impl Iterator<Item = (usize, usize)> + use<'_> {
        (self.jumps.iter().map(|it| (it.1 as usize, it.0 as usize)))
            .filter(|&(source, target)| self.marks[source].part != self.marks[target].part)
    }

    /// Whether the instruction before this one, in the same part, can go on to it.
    pub fn is_fallen_into(&self, index: usize) -> bool {
        !self.starts_part(index)
            && !self.marks[index - 1].is_dead
            && self.instructions[index - 1].falls_through()
    }

    /// Whether it starts a part that has no name, no caller and no pointer to it.
    pub fn is_only_jumped_to(&self, index: usize) -> bool {
        let marks = self.marks[index];
        self.starts_part(index)
            && self.part_of(index).symbol.is_none()
            && !marks.is_called
            && !marks.is_label
    }

    /// Whether a frame has been taken down just before this instruction, on the only way there.
    pub fn ends_epilogue(&self, index: usize) -> bool {
        const FARTHEST: usize = 16;
        let has_one_way_in = |&it: &usize| self.is_fallen_into(it) && !self.marks[it].is_jumped_to;
        let mut earlier = (0..=index).rev().take(FARTHEST).take_while(has_one_way_in);
        self.depth_at(index).may_be_bare() && earlier.any(|it| !self.depth_at(it - 1).may_be_bare())
    }

    pub fn depth_at(&self, index: usize) -> Depth {
        (self.module.stretches).depth_at(self.instructions[index].address)
    }

    /// The instructions of some `parts`.
    pub fn within(&self, parts: &[usize]) -> impl Iterator<Item = usize> {
        (parts.iter()).flat_map(|&part| self.parts[part].instructions.clone())
    }

    /// The instructions of those `parts` whose contents are `wanted`.
    pub fn within_those(
        &self,
        parts: &[usize],
        wanted: fn(Contents) -> bool,
    ) -> impl Iterator<Item = usize> {
        let parts = parts.iter().map(|&part| &self.parts[part]);
        (parts.filter(move |part| wanted(part.has))).flat_map(|part| part.instructions.clone())
    }

    /// The instructions of a part, up to and including this one.
    pub fn up_to(&self, index: usize) -> &[Instruction] {
        &self.instructions[self.part_of(index).instructions.start..=index]
    }

    pub fn body(&self, part: usize) -> &[Instruction] {
        &self.instructions[self.parts[part].instructions.clone()]
    }
}

impl Part {
    /// Whether a symbol or an unwind entry says that it is code.
    pub fn is_declared(&self) -> bool {
        self.symbol.is_some() || self.unwind_entry.is_some()
    }

    fn names(&self) -> &[String] {
        self.symbol.as_ref().map_or(&[], |symbol| &symbol.names)
    }
}
