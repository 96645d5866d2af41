//! Recognises what short sequences of instructions do.

use super::JumpOperand;
use super::decode::in_full;
use crate::instruction::{Flow, Instruction};
use crate::module::Module;
use iced_x86::{Code, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

/// The number of `rt_sigreturn`.
pub const SIGNAL_RETURN: u32 = 15;

/// How many instructions are searched for the one that set a register.
const LOOK_BACK: usize = 48;

/// Where a computed jump gets its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Computed {
    /// From the table of addresses that begins here.
    Table(u64),
    /// From a sum, as with a table of offsets.
    Sum,
    /// From a pointer in memory other than the stack.
    Pointer,
    /// From somewhere else.
    Other,
}

/// Tells where the last of `code`, a computed jump, gets its target. The instructions
/// before it need not be the only way there, so this is evidence and not proof.
pub fn computed_jump(module: &Module, code: &[Instruction]) -> Computed {
    let mut earlier = (code.iter().rev().take(LOOK_BACK)).map(|it| in_full(module, it.address));
    let Some(jump) = earlier.next() else {
        return Computed::Other;
    };
    if jump.op0_kind() == OpKind::Memory {
        return loaded_by(&jump);
    }
    let (mut register, mut factory) = (jump.op0_register(), InstructionInfoFactory::new());
    for it in earlier.take_while(goes_on) {
        if !writes(&mut factory, &it, register) {
            continue;
        }
        match (it.mnemonic(), it.op1_kind()) {
            (Mnemonic::Mov, OpKind::Register) => register = it.op1_register().full_register(),
            (Mnemonic::Mov, OpKind::Memory) => return loaded_by(&it),
            (Mnemonic::Add | Mnemonic::Sub, _) => return Computed::Sum,
            (Mnemonic::Lea, _) if !it.is_ip_rel_memory_operand() => return Computed::Sum,
            _ => break,
        }
    }
    Computed::Other
}

fn loaded_by(load: &iced_x86::Instruction) -> Computed {
    match load.memory_base() {
        Register::None if load.memory_index_scale() == 8 => {
            Computed::Table(load.memory_displacement64())
        }
        Register::RSP => Computed::Other,
        Register::RBP if load.memory_index() == Register::None => Computed::Other,
        _ => Computed::Pointer,
    }
}

/// Whether the next instruction runs after this one, with no other code in between.
fn goes_on(it: &iced_x86::Instruction) -> bool {
    matches!(
        it.flow_control(),
        FlowControl::Next | FlowControl::ConditionalBranch
    )
}

fn writes(
    factory: &mut InstructionInfoFactory,
    it: &iced_x86::Instruction,
    register: Register,
) -> bool {
    factory.info(it).used_registers().iter().any(|used| {
        used.register().full_register() == register
            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    })
}

/// The number of the system call that follows `code`, which is the only way there.
pub fn syscall_number(module: &Module, code: &[Instruction]) -> Option<u32> {
    let earlier = (code.iter().rev().take(LOOK_BACK)).map(|it| in_full(module, it.address));
    let (mut register, mut factory) = (Register::RAX, InstructionInfoFactory::new());
    for it in earlier.take_while(goes_on) {
        if !writes(&mut factory, &it, register) {
            continue;
        }
        let is_whole = it.op0_register().is_gpr32() || it.op0_register().is_gpr64();
        match (it.mnemonic(), it.op1_kind()) {
            _ if !is_whole => return None,
            (Mnemonic::Mov, OpKind::Register) => register = it.op1_register().full_register(),
            (Mnemonic::Mov, _) => return it.try_immediate(1).ok()?.try_into().ok(),
            (Mnemonic::Xor, _) if it.op0_register() == it.op1_register() => return Some(0),
            _ => return None,
        }
    }
    None
}

/// Whether the `syscall` at `address` is that of `__syscall_cancel_arch`, in glibc 2.41 and later.
pub fn is_cancellable(module: &Module, address: u64) -> bool {
    // mov 16(%rsp), %r9; mov %r11, 8(%rsp); syscall
    const END: &[u8] = b"\x4c\x8b\x4c\x24\x10\x4c\x89\x5c\x24\x08\x0f\x05";
    (module.bytes_from(address.saturating_sub(END.len() as u64 - 2))).starts_with(END)
}

/// The bytes that the prologue of `code` subtracts from the stack pointer.
pub fn frame_bytes(module: &Module, code: &[Instruction]) -> u32 {
    let prologue = code.iter().take_while(|it| it.flow != Flow::Call);
    let reserved = prologue.take(LOOK_BACK).find_map(|it| {
        match module.bytes_from(it.address) {
            [0x48, 0x83, 0xec, bytes, ..] => Some(i32::from(*bytes as i8)),
            [0x48, 0x81, 0xec, rest @ ..] => Some(i32::from_le_bytes(*rest.first_chunk()?)),
            // Compilers write 128 so, because that is shorter.
            [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
            _ => None,
        }
    });
    reserved.map_or(0, |bytes| bytes.max(0) as u32)
}

/// Whether the code at `address` is the usual call of `rt_sigreturn`.
pub fn returns_from_signal(module: &Module, address: u64) -> bool {
    (module.bytes_from(address)).starts_with(&[
        0x48,
        0xc7,
        0xc0,
        SIGNAL_RETURN as u8,
        0,
        0,
        0,
        0x0f,
        0x05,
    ])
}

/// How far an instruction moves the stack pointer down, unless that is unknown or it moves it up.
pub fn bytes_pushed(module: &Module, instruction: &Instruction) -> Option<u32> {
    let it = in_full(module, instruction.address);
    let bytes = match it.code() {
        Code::Sub_rm64_imm8 if it.op0_register() == Register::RSP => it.immediate8to64(),
        Code::Push_r64 => 8,
        _ if writes(&mut InstructionInfoFactory::new(), &it, Register::RSP) => return None,
        _ => 0,
    };
    bytes.try_into().ok()
}

/// Whether `code` leaves alone the registers that have a function's arguments, and all memory but the stack.
pub fn keeps_arguments(module: &Module, code: &[Instruction]) -> bool {
    use Register::{R8, R9, RCX, RDI, RDX, RSI};
    let mut factory = InstructionInfoFactory::new();
    code.iter().map(|it| in_full(module, it.address)).all(|it| {
        it.op0_kind() != OpKind::Memory
            && ![RDI, RSI, RDX, RCX, R8, R9]
                .into_iter()
                .any(|register| writes(&mut factory, &it, register))
    })
}

/// Whether a call is direct, or through one fixed word, and has no prefix.
pub fn can_aim_call(module: &Module, call: &Instruction) -> bool {
    let bytes = module.bytes_from(call.address);
    matches!(bytes, [0xe8, ..] | [0xff, 0x15, ..]) && module.extent.contains(&call.operand)
}

/// Whether `code` stores where its stack is and then takes another, before any call.
pub fn saves_and_loads_stack_pointer(module: &Module, code: &[Instruction]) -> bool {
    let (mut is_saved, mut copies) = (false, vec![Register::RBP]);
    for instruction in code
        .iter()
        .take_while(|it| it.falls_through() && it.flow != Flow::Call)
    {
        let it = in_full(module, instruction.address);
        let is_copy = it.op1_register() == Register::RSP;
        is_saved |= is_copy
            || it.mnemonic() == Mnemonic::Lea
                && it.memory_base() == Register::RSP
                && it.op0_register() != Register::RSP;
        if instruction.loads_stack_pointer {
            return it.mnemonic() == Mnemonic::Xchg
                || is_saved && !copies.contains(&it.op1_register());
        }
        copies.retain(|&copy| copy != it.op0_register());
        copies.extend((is_copy && it.op0_kind() == OpKind::Register).then(|| it.op0_register()));
    }
    false
}

/// Whether the prologue of `code` copies the stack pointer to the frame pointer.
pub fn sets_frame_pointer(module: &Module, code: &[Instruction]) -> bool {
    (code.iter().take(LOOK_BACK)).any(|it| {
        module
            .bytes_from(it.address)
            .starts_with(&[0x48, 0x89, 0xe5])
    })
}

/// Whether a jump to `target` does the same as one to `instruction`, but without its lock.
/// glibc does so while a process has one thread.
pub fn skips_lock(module: &Module, instruction: &Instruction, target: u64) -> bool {
    target == instruction.address + 1 && module.bytes_from(instruction.address).starts_with(&[0xf0])
}

/// The word that the PLT entry at `address` jumps through.
pub fn linkage_word(module: &Module, mut address: u64) -> Option<u64> {
    // Before the jump there may be `endbr64`, and a move of the entry's number.
    for _ in 0..3 {
        let it = in_full(module, address);
        if it.flow_control() != FlowControl::Next {
            let is_linkage = it.code() == Code::Jmp_rm64 && it.memory_base() == Register::RIP;
            return is_linkage.then(|| it.memory_displacement64());
        }
        address = it.next_ip();
    }
    None
}

/// Code that stands for one instruction, to defeat speculation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thunk {
    Return,
    Jump(JumpOperand),
}

/// The thunk that `code` is, if it is one: a call over a loop, to code that
/// drops or replaces the return address.
pub fn thunk(module: &Module, code: &[Instruction]) -> Option<Thunk> {
    let call = code.iter().find(|it| it.flow != Flow::Landing)?;
    if call.flow != Flow::Call || !(call.end()..code.last()?.end()).contains(&call.operand) {
        return None;
    }
    let it = in_full(module, call.operand);
    if it.memory_base() != Register::RSP || in_full(module, it.next_ip()).code() != Code::Retnq {
        return None;
    }
    match it.code() {
        Code::Lea_r64_m => Some(Thunk::Return),
        Code::Mov_rm64_r64 => {
            let number = it.op1_register().number() as u8;
            Some(Thunk::Jump(JumpOperand::Register(number)))
        }
        _ => None,
    }
}
