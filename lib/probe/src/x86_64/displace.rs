//! Gets a thread past the instruction that a breakpoint covers, without lifting it.
//!
//! A direct jump is emulated. Any other instruction is copied to a slot
//! elsewhere in the process, followed by a jump back.

use super::Registers;
use crate::Memory;
use iced_x86::{Code, ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction};
use iced_x86::{Mnemonic, OpKind, Register};

/// The size of a slot.
pub const SLOT: usize = 32;

/// `jmp *0(%rip)`, which jumps to the address in the eight bytes after it.
const FAR_JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
/// `push 18(%rip)`. At the start of a slot, it pushes the slot's last word, which holds the
/// return address.
const PUSH_LAST_WORD: [u8; 6] = [0xff, 0x35, SLOT as u8 - 14, 0, 0, 0];

/// An instruction that can be carried out away from its place.
#[derive(Clone)]
pub struct Displaced {
    instruction: Instruction,
    bytes: Vec<u8>,
    /// The offset of its displacement in `bytes`, or its length if it has none.
    displacement_at: usize,
}

/// What an instruction is about to do.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Transfer {
    /// It goes on to the next one, perhaps after a call.
    None,
    Return,
    Jump(u64),
    IndirectJump(u64),
}

impl Displaced {
    /// The instruction that `code`, from `address`, begins with, if it can be displaced.
    pub fn decode(code: &[u8], address: u64) -> Option<Self> {
        let mut decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let can_move = match instruction.flow_control() {
            FlowControl::Next | FlowControl::Return => true,
            FlowControl::Exception => !instruction.is_invalid(),
            FlowControl::UnconditionalBranch => instruction.is_jmp_short_or_near(),
            FlowControl::ConditionalBranch => {
                instruction.is_jcc_short_or_near() || instruction.code() == Code::Jrcxz_rel8_64
            }
            FlowControl::IndirectBranch => instruction.code() == Code::Jmp_rm64,
            FlowControl::IndirectCall => instruction.code() == Code::Call_rm64,
            FlowControl::Call => instruction.is_call_near(),
            FlowControl::Interrupt | FlowControl::XbeginXabortXend => false,
        };
        let offsets = decoder.get_constant_offsets(&instruction);
        can_move.then(|| Self {
            bytes: code[..instruction.len()].to_vec(),
            displacement_at: match offsets.has_displacement() {
                true => offsets.displacement_offset(),
                false => instruction.len(),
            },
            instruction,
        })
    }

    pub fn length(&self) -> usize {
        self.bytes.len()
    }

    pub fn transfer(&self, registers: &Registers, memory: Memory) -> Transfer {
        let instruction = &self.instruction;
        match instruction.flow_control() {
            FlowControl::Return => Transfer::Return,
            FlowControl::IndirectBranch => {
                let value = |register, _, _| registers.operand(register);
                let target = match instruction.op0_kind() {
                    OpKind::Register => registers.operand(instruction.op0_register()),
                    _ => (instruction.virtual_address(0, 0, value))
                        .and_then(|address| memory.read_u64(address)),
                };
                target.map_or(Transfer::None, Transfer::IndirectJump)
            }
            _ if self.is_direct_jump() && self.is_taken(registers) => {
                Transfer::Jump(instruction.near_branch_target())
            }
            _ => Transfer::None,
        }
    }

    fn is_direct_jump(&self) -> bool {
        let flow = self.instruction.flow_control();
        flow == FlowControl::UnconditionalBranch || flow == FlowControl::ConditionalBranch
    }

    fn is_taken(&self, registers: &Registers) -> bool {
        let [carry, parity, zero, sign, overflow] =
            [0, 2, 6, 7, 11].map(|bit| registers.0.eflags >> bit & 1 != 0);
        match self.instruction.condition_code() {
            ConditionCode::None => !self.instruction.is_jcx_short() || registers.0.rcx == 0,
            ConditionCode::o => overflow,
            ConditionCode::no => !overflow,
            ConditionCode::b => carry,
            ConditionCode::ae => !carry,
            ConditionCode::e => zero,
            ConditionCode::ne => !zero,
            ConditionCode::be => carry || zero,
            ConditionCode::a => !carry && !zero,
            ConditionCode::s => sign,
            ConditionCode::ns => !sign,
            ConditionCode::p => parity,
            ConditionCode::np => !parity,
            ConditionCode::l => sign != overflow,
            ConditionCode::ge => sign == overflow,
            ConditionCode::le => zero || sign != overflow,
            ConditionCode::g => !zero && sign == overflow,
        }
    }

    /// Where the thread goes next, if the instruction changes nothing but the instruction
    /// pointer and so need not be run.
    pub fn emulate(&self, registers: &Registers) -> Option<u64> {
        let instruction = &self.instruction;
        if self.is_direct_jump() && self.is_taken(registers) {
            return Some(instruction.near_branch_target());
        }
        let is_idle = matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64);
        (is_idle || self.is_direct_jump()).then(|| instruction.next_ip())
    }

    /// An address that the slot must be within 2 GiB of.
    pub fn anchor(&self) -> Option<u64> {
        (self.instruction.is_ip_rel_memory_operand())
            .then(|| self.instruction.ip_rel_memory_address())
    }

    fn is_call(&self) -> bool {
        self.instruction.mnemonic() == Mnemonic::Call
    }

    /// The contents of a slot at `address`.
    pub fn slot(&self, address: u64) -> Option<[u8; SLOT]> {
        let next = self.instruction.next_ip().to_le_bytes();
        // A call becomes a push and a jump, so that no return address is in a slot.
        let code = if self.instruction.is_call_near() {
            let target = self.instruction.near_branch_target().to_le_bytes();
            [&PUSH_LAST_WORD[..], &FAR_JUMP, &target].concat()
        } else if self.is_call() {
            let jump = self.call_as_jump(address + PUSH_LAST_WORD.len() as u64)?;
            [&PUSH_LAST_WORD[..], &jump].concat()
        } else {
            [&self.moved_to(address)?[..], &FAR_JUMP, &next].concat()
        };
        let mut slot = [super::BREAKPOINT; SLOT];
        slot[SLOT - 8..].copy_from_slice(&next);
        slot[..code.len()].copy_from_slice(&code);
        Some(slot)
    }

    fn moved_to(&self, address: u64) -> Option<Vec<u8>> {
        let mut bytes = self.bytes.clone();
        if let Some(anchor) = self.anchor() {
            let distance = anchor.wrapping_sub(address + bytes.len() as u64) as i64;
            let distance = i32::try_from(distance).ok()?.to_le_bytes();
            bytes[self.displacement_at..][..4].copy_from_slice(&distance);
        }
        Some(bytes)
    }

    /// Turns an indirect call into a jump through the same operand, to run at `address` once
    /// the return address has been pushed.
    fn call_as_jump(&self, address: u64) -> Option<Vec<u8>> {
        let mut bytes = self.moved_to(address)?;
        // The first 0xff is the opcode, since no prefix has that value. Three bits of the
        // next byte select a call (2) or a jump (4).
        let mode = memchr::memchr(0xff, &bytes)? + 1;
        bytes[mode] = bytes[mode] & 0b11_000_111 | 4 << 3;
        if self.instruction.memory_base() == Register::RSP {
            let displacement = self.instruction.memory_displacement32().wrapping_add(8);
            bytes[mode] = 0b10_100_100;
            bytes.truncate(self.displacement_at);
            bytes.extend(displacement.to_le_bytes());
        }
        (PUSH_LAST_WORD.len() + bytes.len() <= SLOT - 8).then_some(bytes)
    }

    /// Moves a thread that is `offset` bytes into the slot to the same point in
    /// the program. True if the instruction is still to be carried out.
    pub fn leave_slot(&self, registers: &mut Registers, offset: u64) -> bool {
        let is_done = offset > 0 && !self.is_call();
        if offset > 0 && self.is_call() {
            registers.0.rsp += 8;
        }
        registers.set_ip(match is_done {
            true => self.instruction.next_ip(),
            false => self.instruction.ip(),
        });
        !is_done
    }
}
