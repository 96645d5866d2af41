//! Evidence from x86_64 code, for what DWARF leaves unsaid: whether an optimiser kept an
//! argument or a result. Compiled code reads a register only if it holds something.

use crate::file::{Elf, ElfFile};
use crate::symbols::Symbols;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};
use object::{Object, ObjectKind, ObjectSection, SectionKind};
use rustc_hash::{FxHashMap, FxHashSet};

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const LEA: u8 = 0x8d;
/// How many instructions are examined for the use of an argument, and of a result.
const ARGUMENT_REACH: usize = 200;
const RESULT_REACH: usize = 12;
const MAX_CALLERS: usize = 64;

#[derive(Default)]
pub struct Code {
    /// Each section's address and bytes.
    sections: Vec<(u64, Vec<u8>)>,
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

enum Use {
    Reads,
    Overwrites,
    Neither,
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

    /// Whether any of the `size` bytes of a function writes a register. If none does, gcc
    /// lets its callers keep things of their own there.
    pub fn writes(&self, function: u64, size: u64, register: u8) -> bool {
        let mut factory = InstructionInfoFactory::new();
        let next = |it: &Instruction| self.instruction_at(it.next_ip());
        std::iter::successors(self.instruction_at(function), next)
            .take_while(|it| it.ip().wrapping_sub(function) < size)
            .any(|instruction| {
                let mut used = factory.info(&instruction).used_registers().iter();
                used.any(|it| is_same(it.register(), register) && is_write(it.access()))
            })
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

fn use_of(instruction: &Instruction, register: u8) -> Use {
    use Mnemonic::*;
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers().iter();
    let accesses: Vec<_> = (used.filter(|it| is_same(it.register(), register)))
        .map(|it| it.access())
        .collect();
    let is_written = accesses.iter().copied().any(is_write);
    let is_read = (accesses.iter()).any(|it| matches!(it, OpAccess::Read | OpAccess::ReadWrite));
    // These read a register whose contents don't matter.
    let is_idiom = match instruction.mnemonic() {
        Push | Nop | Sbb | Pcmpeqd | Vpcmpeqd | Vpternlogd => true,
        Or | And => is_written && instruction.op1_kind() != OpKind::Register,
        Addsd | Addss | Subsd | Subss | Mulsd | Mulss | Divsd | Divss => false,
        // Many instructions merge a scalar into the old contents of a vector register.
        Vcvtsi2sd | Vcvtsi2ss | Vcvtss2sd | Vcvtsd2ss | Vsqrtsd | Vsqrtss | Vroundsd | Vroundss => {
            true
        }
        _ => is_written && register >= FIRST_XMM,
    };
    match (is_read && !is_idiom, is_written) {
        (true, _) => Use::Reads,
        (false, true) => Use::Overwrites,
        (false, false) => Use::Neither,
    }
}

fn is_write(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

/// The DWARF number of `%xmm0`.
const FIRST_XMM: u8 = 17;

/// Whether `register` is all or part of the one with this DWARF number.
fn is_same(register: Register, number: u8) -> bool {
    use Register as R;
    let integers = [
        R::RAX,
        R::RDX,
        R::RCX,
        R::RBX,
        R::RSI,
        R::RDI,
        R::RBP,
        R::RSP,
        R::R8,
        R::R9,
    ];
    match number.checked_sub(FIRST_XMM) {
        Some(index) => register.is_vector_register() && register.number() == usize::from(index),
        None => integers.get(usize::from(number)) == Some(&register.full_register()),
    }
}
