//! Finds the instructions at which control may leave an x86_64 function.
//!
//! Code is found by following it from the entry, so data in the middle of a function
//! is never taken for instructions. Code that only an indirect jump reaches is followed
//! later, when the caller sees that jump go there. The exception is a function with a
//! compiler's `switch` or `catch`: it holds no data, so it is read from end to end.

mod surroundings;

pub use surroundings::Surroundings;

use byteorder::{LittleEndian, ReadBytesExt};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use std::ops::Range;

/// A function's code, as far as it has been followed.
#[derive(Clone)]
pub struct Body {
    entry: u64,
    parts: Vec<Part>,
}

/// One stretch of a function: its main part, or a cold part that the compiler set aside.
#[derive(Clone)]
struct Part {
    range: Range<u64>,
    /// What is known of each byte.
    marks: Vec<Mark>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    /// The first byte of an instruction.
    Start,
    /// A later byte of an instruction.
    Inside,
    /// Both of those, because a jump goes into the middle of an instruction.
    Overlap,
}

/// The instructions that a tracer must watch, besides the function's first.
#[derive(Clone, Default)]
pub struct Edges {
    /// Returns, and jumps that do or may leave.
    pub exits: Vec<u64>,
    /// Jumps back to the first instruction, which are not calls.
    pub loops: Vec<u64>,
}

#[derive(Default)]
struct Findings {
    edges: Edges,
    /// Indirect jumps that look like those of a `switch`.
    switches: Vec<u64>,
    /// Whether an operand points into the function, which may then hold data.
    refers_to_itself: bool,
}

impl Body {
    fn new(main: Range<u64>, cold: impl Iterator<Item = Range<u64>>) -> Self {
        Self {
            entry: main.start,
            parts: std::iter::once(main).chain(cold).map(Part::new).collect(),
        }
    }

    /// Whether `address` is in one of the parts that are known so far.
    pub fn contains(&self, address: u64) -> bool {
        self.part_of(address).is_some()
    }

    fn part_of(&self, address: u64) -> Option<usize> {
        (self.parts.iter()).position(|part| part.range.contains(&address))
    }

    fn mark(&self, address: u64) -> Option<Mark> {
        let part = &self.parts[self.part_of(address)?];
        Some(part.marks[(address - part.range.start) as usize])
    }

    /// Whether another function's `code`, at `address`, jumps into the middle of this one.
    fn is_joined_by(&self, code: &[u8], address: u64) -> bool {
        let mut instructions =
            Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
        instructions.any(|instruction| {
            let target = instruction.near_branch_target();
            target != self.entry && self.contains(target)
        })
    }

    /// Whether there is nothing to explore at `address`, because it is outside the
    /// function or an instruction that begins there has been followed.
    pub fn has_seen(&self, address: u64) -> bool {
        !matches!(self.mark(address), Some(Mark::Unseen | Mark::Inside))
    }

    /// Whether an instruction that has been followed begins at `address`, and no other covers it.
    pub fn begins_instruction(&self, address: u64) -> bool {
        self.mark(address) == Some(Mark::Start)
    }

    /// Follows the code from `start`, and gives the edges that are new.
    pub fn explore(&mut self, start: u64, around: &Surroundings) -> Edges {
        if self.has_seen(start) {
            return Edges::default();
        }
        let mut found = Findings::default();
        let mut code = Vec::new();
        self.follow(start, around, &mut code, &mut found);
        let has_pads = around.has_landing_pads(self.entry);
        let is_compiled = has_pads || !found.switches.is_empty() && !found.refers_to_itself;
        if !(is_compiled && self.sweep(around, &mut code, &mut found)) {
            found.edges.exits.append(&mut found.switches);
        }
        let mut edges = found.edges;
        for list in [&mut edges.exits, &mut edges.loops] {
            list.retain(|&address| self.mark(address) == Some(Mark::Start));
        }
        edges
    }

    /// Reads each part from end to end, and follows the instructions that are still
    /// unseen. Gives false, and stops, if a part turns out not to be all code.
    fn sweep(
        &mut self,
        around: &Surroundings,
        code: &mut Vec<Vec<u8>>,
        found: &mut Findings,
    ) -> bool {
        let mut index = 0;
        while index < self.parts.len() {
            self.load(around, code);
            let Some(starts) = self.parts[index].instruction_starts(&code[index]) else {
                return false;
            };
            for start in starts {
                self.follow(start, around, code, found);
            }
            index += 1;
        }
        true
    }

    /// Extends `code`, which has the bytes of each part, to the parts that it lacks.
    fn load(&self, around: &Surroundings, code: &mut Vec<Vec<u8>>) {
        let missing = &self.parts[code.len()..];
        code.extend(missing.iter().map(|part| (around.read)(part.range.clone())));
    }

    fn follow(
        &mut self,
        start: u64,
        around: &Surroundings,
        code: &mut Vec<Vec<u8>>,
        found: &mut Findings,
    ) {
        let mut pending = vec![start];
        while let Some(address) = pending.pop() {
            let Some(index) = self.part_of(address) else {
                continue;
            };
            self.load(around, code);
            let offset = (address - self.parts[index].range.start) as usize;
            let bytes = code[index].get(offset..).unwrap_or_default();
            let mut matcher = SwitchMatcher::default();
            for instruction in Decoder::with_ip(64, bytes, address, DecoderOptions::NONE) {
                if instruction.is_invalid()
                    || !self.parts[index].claim(&instruction)
                    || !self.examine(&instruction, &matcher, around, &mut pending, found)
                {
                    break;
                }
                matcher.note(&instruction);
            }
        }
    }

    /// Notes where the instruction leads, and gives whether to go on to the next one.
    fn examine(
        &mut self,
        instruction: &Instruction,
        matcher: &SwitchMatcher,
        around: &Surroundings,
        pending: &mut Vec<u64>,
        found: &mut Findings,
    ) -> bool {
        let (address, target) = (instruction.ip(), instruction.near_branch_target());
        let operand = instruction.memory_displacement64();
        found.refers_to_itself |= operand != self.entry && self.contains(operand);
        match instruction.flow_control() {
            FlowControl::Return => found.edges.exits.push(address),
            FlowControl::IndirectBranch => {
                match matcher.ends_in_switch(instruction) || self.is_own_table(instruction, around)
                {
                    true => found.switches.push(address),
                    false => found.edges.exits.push(address),
                }
            }
            flow @ (FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch) => {
                if !self.contains(target) {
                    let part = around.cold_part(address, target);
                    self.parts.extend(part.map(Part::new));
                }
                match self.contains(target) {
                    true if target == self.entry => found.edges.loops.push(address),
                    true => pending.push(target),
                    false => found.edges.exits.push(address),
                }
                return flow == FlowControl::ConditionalBranch;
            }
            // A call within the function is a way to get an address, often that of data.
            FlowControl::Call if target != self.entry && self.contains(target) => {
                pending.push(target);
            }
            FlowControl::Exception => {}
            FlowControl::XbeginXabortXend => {
                pending.push(target);
                return true;
            }
            _ => return instruction.mnemonic() != Mnemonic::Hlt,
        }
        false
    }

    /// Whether it is `jmp *table(,%reg,8)`, with a table of places in this function.
    fn is_own_table(&self, jump: &Instruction, around: &Surroundings) -> bool {
        let table = jump.memory_displacement64();
        jump.op0_kind() == OpKind::Memory
            && jump.memory_base() == Register::None
            && jump.memory_index_scale() == 8
            && ((around.read)(table..table.saturating_add(8)).as_slice())
                .read_u64::<LittleEndian>()
                .is_ok_and(|first| first != self.entry && self.contains(first))
    }
}

impl Part {
    fn new(range: Range<u64>) -> Self {
        let marks = vec![Mark::Unseen; (range.end - range.start) as usize];
        Self { range, marks }
    }

    /// Marks the instruction's bytes, or gives false if it has been seen before.
    fn claim(&mut self, instruction: &Instruction) -> bool {
        let offset = (instruction.ip() - self.range.start) as usize;
        let marks = &mut self.marks[offset..][..instruction.len()];
        marks[0] = match marks[0] {
            Mark::Start | Mark::Overlap => return false,
            Mark::Unseen => Mark::Start,
            Mark::Inside => Mark::Overlap,
        };
        for mark in &mut marks[1..] {
            *mark = match mark {
                Mark::Unseen | Mark::Inside => Mark::Inside,
                Mark::Start | Mark::Overlap => Mark::Overlap,
            };
        }
        true
    }

    /// Where the unseen instructions begin, by decoding from end to end. Gives `None` if
    /// that meets an invalid instruction, or disagrees with the instructions seen so far.
    fn instruction_starts(&self, code: &[u8]) -> Option<Vec<u64>> {
        let mut starts = Vec::new();
        for instruction in Decoder::with_ip(64, code, self.range.start, DecoderOptions::NONE) {
            let offset = (instruction.ip() - self.range.start) as usize;
            let marks = &self.marks[offset..][..instruction.len()];
            if instruction.is_invalid() {
                return None;
            } else if marks.iter().all(|&mark| mark == Mark::Unseen) {
                starts.push(instruction.ip());
            } else if marks[0] != Mark::Start {
                return None;
            }
        }
        Some(starts)
    }
}

/// Watches consecutive instructions for the jump of a position-independent `switch`:
/// `movslq (%base,%index,4),%reg; add %base,%reg; jmp *%reg`.
#[derive(Default)]
struct SwitchMatcher {
    has_loaded_offset: bool,
    sum: Option<Register>,
}

impl SwitchMatcher {
    fn note(&mut self, instruction: &Instruction) {
        match instruction.mnemonic() {
            // Unoptimised code loads with `mov` and widens with `cltq`.
            Mnemonic::Cdqe => self.has_loaded_offset = true,
            Mnemonic::Movsxd if instruction.memory_index_scale() == 4 => {
                self.has_loaded_offset = true;
            }
            Mnemonic::Add if self.has_loaded_offset && instruction.op1_register().is_gpr64() => {
                self.sum = Some(instruction.op0_register());
            }
            Mnemonic::Call => *self = Self::default(),
            _ if self.sum == Some(instruction.op0_register()) => self.sum = None,
            _ => {}
        }
    }

    fn ends_in_switch(&self, jump: &Instruction) -> bool {
        jump.op0_kind() == OpKind::Register && self.sum == Some(jump.op0_register())
    }
}
