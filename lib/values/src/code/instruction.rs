//! What one x86_64 instruction does with a register, or with the stack.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

/// The DWARF numbers of `%rbp` and `%rsp`.
const RBP: u8 = 6;
const RSP: u8 = 7;

pub enum Use {
    Reads,
    Overwrites,
    Neither,
}

/// How far `%rsp` and `%rbp` are above the return address, where that is known.
#[derive(Clone, Copy)]
pub struct Frame {
    rsp: Option<i64>,
    rbp: Option<i64>,
}

impl Frame {
    pub const AT_ENTRY: Self = Self {
        rsp: Some(0),
        rbp: None,
    };

    /// The place in the stack that an instruction reads, or takes the address of.
    pub fn read_by(self, instruction: &Instruction) -> Option<i64> {
        let base = match instruction.memory_base() {
            Register::RSP => self.rsp?,
            Register::RBP => self.rbp?,
            _ => return None,
        };
        let mut factory = InstructionInfoFactory::new();
        let is_store = instruction.op0_kind() == OpKind::Memory
            && factory.info(instruction).op0_access() == OpAccess::Write;
        (!is_store).then(|| base.wrapping_add(instruction.memory_displacement64() as i64))
    }

    pub fn after(self, instruction: &Instruction) -> Self {
        let amount = instruction.try_immediate(1).ok().map(|it| it as i64);
        let change = match (instruction.mnemonic(), instruction.op0_register()) {
            _ if instruction.flow_control() != FlowControl::Next => Some(0),
            (Mnemonic::Add, Register::RSP) => amount,
            (Mnemonic::Sub, Register::RSP) => amount.map(i64::wrapping_neg),
            (Mnemonic::Push | Mnemonic::Pop, _) => {
                Some(instruction.stack_pointer_increment().into())
            }
            _ => (!writes(instruction, RSP)).then_some(0),
        };
        let operands = (instruction.op0_register(), instruction.op1_register());
        Self {
            rsp: (self.rsp.zip(change)).map(|(rsp, change)| rsp.wrapping_add(change)),
            rbp: match (instruction.mnemonic(), operands) {
                (Mnemonic::Mov, (Register::RBP, Register::RSP)) => self.rsp,
                _ => self.rbp.filter(|_| !writes(instruction, RBP)),
            },
        }
    }
}

pub fn writes(instruction: &Instruction, register: u8) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let mut used = factory.info(instruction).used_registers().iter();
    used.any(|it| is_same(it.register(), register) && is_write(it.access()))
}

pub fn use_of(instruction: &Instruction, register: u8) -> Use {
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
