//! Evidence from x86_64 code, for what DWARF leaves unsaid: whether an optimiser kept an
//! argument or a result. Compiled code reads a register only if it holds something.

mod instruction;

use crate::file::{Elf, ElfFile};
use crate::symbols::Symbols;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use instruction::{Frame, Use, use_of, writes};
use object::{Object, ObjectKind, ObjectSection, SectionKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const LEA: u8 = 0x8d;
/// How many instructions are examined for the use of an argument, and of a result.
const ARGUMENT_REACH: usize = 200;
const STACK_REACH: usize = 5000;
const RESULT_REACH: usize = 12;
const MAX_CALLERS: usize = 64;

#[derive(Default)]
pub struct Code {
    /// Each section's address and bytes.
    sections: Vec<(u64, Vec<u8>)>,
    functions: FxHashSet<u64>,
    /// The addresses of the direct calls and jumps to each function.
    callers: FxHashMap<u64, Vec<u64>>,
    address_taken: FxHashSet<u64>,
}

/// What a caller does with a register after the call.
pub enum Fate {
    Read,
    /// It leaves it for its own caller. The address is in the calling function.
    Returned(u64),
}

impl Code {
    pub fn read(file: &ElfFile, symbols: &Symbols) -> Self {
        let functions: FxHashSet<u64> = symbols.addresses().collect();
        let read = file.read(|elf, _| {
            let mut code = Self::default();
            for section in elf.sections().filter(|it| it.kind() == SectionKind::Text) {
                code.note_references(section.address(), section.data()?, &functions);
                (code.sections).push((section.address(), section.data()?.to_vec()));
            }
            let pointers = pointers_in_data(elf).into_iter();
            (code.address_taken).extend(pointers.filter(|it| functions.contains(it)));
            code.functions = functions;
            Ok(code)
        });
        read.unwrap_or_default()
    }

    /// Four bytes that lead just to a function's start are hardly there by chance,
    /// so nothing is decoded.
    fn note_references(&mut self, start: u64, bytes: &[u8], functions: &FxHashSet<u64>) {
        for (index, window) in bytes.windows(6).enumerate() {
            let &[before, opcode, a, b, c, d] = window else {
                continue;
            };
            let is_lea = before == LEA && opcode & 0xc7 == 0x05;
            if !is_lea && opcode != CALL && opcode != JUMP {
                continue;
            }
            let here = start.wrapping_add(index as u64 + 1);
            let target = here.wrapping_add_signed(5 + i64::from(i32::from_le_bytes([a, b, c, d])));
            match is_lea {
                _ if !functions.contains(&target) => {}
                true => _ = self.address_taken.insert(target),
                false => self.callers.entry(target).or_default().push(here),
            }
        }
    }

    /// Whether something holds a pointer to the function, so that its convention is fixed.
    pub fn is_address_taken(&self, function: u64) -> bool {
        self.address_taken.contains(&function)
    }

    fn instruction_at(&self, address: u64) -> Option<Instruction> {
        let bytes = self.sections.iter().find_map(|(start, bytes)| {
            (bytes.get(address.checked_sub(*start)? as usize..)).filter(|it| !it.is_empty())
        })?;
        let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some(instruction)
    }

    /// Whether the function, on some path from its start, uses what came in a register.
    pub fn reads_argument(&self, function: u64, register: u8) -> bool {
        let (mut pending, mut seen) = (vec![function], FxHashSet::default());
        while let Some(address) = pending.pop().filter(|_| seen.len() < ARGUMENT_REACH) {
            let Some(instruction) = self
                .instruction_at(address)
                .filter(|_| seen.insert(address))
            else {
                continue;
            };
            match (use_of(&instruction, register), instruction.flow_control()) {
                (Use::Reads, _) => return true,
                (Use::Neither, FlowControl::Next) => pending.push(instruction.next_ip()),
                (Use::Neither, FlowControl::ConditionalBranch) => {
                    pending.extend([instruction.near_branch_target(), instruction.next_ip()]);
                }
                _ => {}
            }
        }
        false
    }

    /// Whether the function uses any of these bytes above its return address.
    pub fn reads_stack(&self, function: u64, bytes: Range<i64>) -> bool {
        let (mut pending, mut seen) = (vec![(function, Frame::AT_ENTRY)], FxHashSet::default());
        while let Some((address, frame)) = pending.pop().filter(|_| seen.len() < STACK_REACH) {
            let Some(instruction) = self
                .instruction_at(address)
                .filter(|_| seen.insert(address))
            else {
                continue;
            };
            if frame
                .read_by(&instruction)
                .is_some_and(|it| bytes.contains(&it))
            {
                return true;
            }
            let frame = frame.after(&instruction);
            let next = (instruction.next_ip(), frame);
            let target = (instruction.near_branch_target(), frame);
            match instruction.flow_control() {
                FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {
                    // After a call that doesn't return comes padding, or another function.
                    pending.extend(Some(next).filter(|it| !self.functions.contains(&it.0)));
                }
                FlowControl::ConditionalBranch => pending.extend([target, next]),
                FlowControl::UnconditionalBranch => pending.push(target),
                _ => {}
            }
        }
        false
    }

    /// Whether any of the `size` bytes of a function writes a register. If none does, gcc
    /// lets its callers keep things of their own there.
    pub fn writes(&self, function: u64, size: u64, register: u8) -> bool {
        let next = |it: &Instruction| self.instruction_at(it.next_ip());
        std::iter::successors(self.instruction_at(function), next)
            .take_while(|it| it.ip().wrapping_sub(function) < size)
            .any(|instruction| writes(&instruction, register))
    }

    /// What the function's direct callers are seen to do with a register that it returns.
    pub fn fates(&self, function: u64, register: u8) -> impl Iterator<Item = Fate> {
        let callers = self.callers.get(&function).into_iter().flatten();
        (callers.take(MAX_CALLERS)).filter_map(move |&caller| self.fate(caller, register))
    }

    fn fate(&self, caller: u64, register: u8) -> Option<Fate> {
        let mut instruction = self.instruction_at(caller)?;
        if instruction.flow_control() != FlowControl::Call {
            return Some(Fate::Returned(caller));
        }
        for _ in 0..RESULT_REACH {
            instruction = self.instruction_at(instruction.next_ip())?;
            match (use_of(&instruction, register), instruction.flow_control()) {
                (Use::Reads, _) => return Some(Fate::Read),
                (Use::Neither, FlowControl::Return) => return Some(Fate::Returned(caller)),
                (Use::Neither, FlowControl::Next | FlowControl::ConditionalBranch) => {}
                _ => return None,
            }
        }
        None
    }
}

/// The pointers in the program's own data. Other sections list functions for tools.
fn pointers_in_data(elf: &Elf) -> Vec<u64> {
    let is_data = |name| matches!(name, ".data" | ".data.rel.ro" | ".rodata");
    let data: Vec<_> = (elf.sections().filter(|it| it.name().is_ok_and(is_data))).collect();
    if elf.kind() == ObjectKind::Executable {
        let bytes = data.iter().filter_map(|section| section.data().ok());
        let words = bytes.flat_map(|bytes| bytes.as_chunks().0);
        return words.map(|word| u64::from_le_bytes(*word)).collect();
    }
    let is_in_data =
        |place: u64| (data.iter()).any(|it| place.wrapping_sub(it.address()) < it.size());
    (elf.dynamic_relocations().into_iter().flatten())
        .filter(|(place, it)| {
            it.target() == object::RelocationTarget::Absolute && is_in_data(*place)
        })
        .map(|(_, relocation)| relocation.addend() as u64)
        .collect()
}
