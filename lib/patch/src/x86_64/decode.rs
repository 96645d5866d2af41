//! Turns bytes into [`Instruction`]s.

use super::JUMP_BYTES;
use crate::instruction::{Flow, Instruction, STATUS_FLAGS, Use};
use crate::module::Module;
use iced_x86::{Code, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use std::ops::Range;

/// Reads a stretch of code from its start to its end.
pub struct Decoder<'a> {
    decoder: iced_x86::Decoder<'a>,
    decoded: iced_x86::Instruction,
    extent: Range<u64>,
    numbers_are_addresses: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(module: &Module<'a>, range: Range<u64>) -> Self {
        let bytes = module.bytes_from(range.start);
        let bytes = &bytes[..bytes.len().min((range.end - range.start) as usize)];
        Self {
            decoder: iced_x86::Decoder::with_ip(64, bytes, range.start, DecoderOptions::NONE),
            decoded: iced_x86::Instruction::default(),
            extent: module.extent.clone(),
            numbers_are_addresses: module.is_fixed,
        }
    }

    fn operand(&self) -> (Use, u64) {
        let it = &self.decoded;
        if it.op0_kind() == OpKind::NearBranch64 {
            return (Use::Target, it.near_branch64());
        }
        if it.memory_base() == Register::RIP {
            return match it.mnemonic() {
                Mnemonic::Lea => (Use::Address, it.memory_displacement64()),
                _ => (Use::Access, it.memory_displacement64()),
            };
        }
        if self.numbers_are_addresses {
            let number = match it.mnemonic() {
                Mnemonic::Push => it.try_immediate(0).ok(),
                Mnemonic::Mov | Mnemonic::Add => it.try_immediate(1).ok(),
                _ => None,
            };
            let number = number.unwrap_or(it.memory_displacement64());
            if self.extent.contains(&number) {
                return (Use::Number, number);
            }
        }
        (Use::None, 0)
    }
}

impl Iterator for Decoder<'_> {
    type Item = Instruction;

    fn next(&mut self) -> Option<Instruction> {
        if !self.decoder.can_decode() {
            return None;
        }
        self.decoder.decode_out(&mut self.decoded);
        let (it, (usage, operand)) = (&self.decoded, self.operand());
        let flow = flow_of(it);
        // A stub is within reach of the module, and of nothing else for certain.
        let is_in_reach =
            usage == Use::None || (self.extent.start..=self.extent.end).contains(&operand);
        let stays = matches!(
            flow,
            Flow::Landing
                | Flow::Trap
                | Flow::Syscall
                | Flow::Call
                | Flow::FixedBranch
                | Flow::Invalid
        );
        let (flags_read, flags_set) = match flow {
            // The kernel only saves and restores them.
            Flow::Syscall | Flow::Trap | Flow::Invalid => (0, 0),
            _ if is_variable_shift(it) => (it.rflags_read(), 0),
            _ => (it.rflags_read(), it.rflags_modified()),
        };
        Some(Instruction {
            flags_read: flags_read as u8 & STATUS_FLAGS,
            flags_set: flags_set as u8 & STATUS_FLAGS,
            address: it.ip(),
            operand,
            usage,
            length: it.len() as u8,
            flow,
            is_movable: !stays && is_in_reach && it.memory_base() != Register::EIP,
            loads_stack_pointer: loads_stack_pointer(it),
            uses_red_zone: it.memory_base() == Register::RSP
                && (it.memory_displacement64() as i64) < 0,
        })
    }
}

fn flow_of(it: &iced_x86::Instruction) -> Flow {
    match it.flow_control() {
        FlowControl::Next => match it.mnemonic() {
            Mnemonic::Nop => Flow::Nop,
            Mnemonic::Endbr64 => Flow::Landing,
            Mnemonic::Hlt => Flow::Trap,
            _ => Flow::Next,
        },
        // Its prefixes would make it pass for a long jump.
        _ if (it.is_jmp_short() || it.is_jcc_short()) && it.len() as u64 >= JUMP_BYTES => {
            Flow::FixedBranch
        }
        FlowControl::UnconditionalBranch if it.is_jmp_short_or_near() => Flow::Jump,
        FlowControl::ConditionalBranch if it.is_jcc_short_or_near() => Flow::Branch,
        FlowControl::ConditionalBranch => Flow::FixedBranch,
        FlowControl::IndirectBranch if it.code() == Code::Jmp_rm64 => Flow::ComputedJump,
        FlowControl::Return if it.mnemonic() == Mnemonic::Ret => Flow::Return,
        FlowControl::Call if it.code() == Code::Syscall => Flow::Syscall,
        FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
        FlowControl::XbeginXabortXend if it.mnemonic() == Mnemonic::Xbegin => Flow::FixedBranch,
        FlowControl::XbeginXabortXend => Flow::Next,
        FlowControl::Interrupt | FlowControl::Exception if !it.is_invalid() => Flow::Trap,
        _ => Flow::Invalid,
    }
}

/// With a count of zero, such a shift sets no flag.
fn is_variable_shift(it: &iced_x86::Instruction) -> bool {
    use Mnemonic::{Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd};
    match it.mnemonic() {
        Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shr => it.op1_register() == Register::CL,
        Shld | Shrd => it.op2_register() == Register::CL,
        _ => false,
    }
}

fn loads_stack_pointer(it: &iced_x86::Instruction) -> bool {
    match it.mnemonic() {
        Mnemonic::Mov | Mnemonic::Pop => it.op0_register() == Register::RSP,
        Mnemonic::Xchg => [it.op0_register(), it.op1_register()].contains(&Register::RSP),
        _ => false,
    }
}

/// Decodes one instruction in full.
pub(super) fn in_full(module: &Module, address: u64) -> iced_x86::Instruction {
    let bytes = module.bytes_from(address);
    iced_x86::Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
}
