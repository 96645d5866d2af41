//! Writes the instructions of stubs.

use super::decode::in_full;
use super::jumps::JUMP;
use crate::instruction::{Instruction, Use};
use crate::module::Module;
use crate::planner::Purpose;
use crate::template::{Fixup, Referent, Row, Template};
use iced_x86::{DecoderOptions, OpKind, Register};
use std::ops::Range;

const RED_ZONE: i32 = 128;

const PUSH_RAX: &[u8] = &[0x50];
const PUSH_RCX: &[u8] = &[0x51];
const PUSH_FLAGS: &[u8] = &[0x9c];
const POP_RAX: &[u8] = &[0x58];
const POP_RCX: &[u8] = &[0x59];
const POP_FLAGS: &[u8] = &[0x9d];
const PUSH_NUMBER: &[u8] = &[0x68];
const PUSH_WORD_AT: &[u8] = &[0xff, 0x35];
const TEST_BYTE_AT: &[u8] = &[0xf6, 0x05];
const LOAD_RAX_WITH_ADDRESS: &[u8] = &[0x48, 0x8d, 0x05];
const ADD_TO_RSP: &[u8] = &[0x48, 0x8d, 0xa4, 0x24];
const SWAP_RAX_WITH_TOP: &[u8] = &[0x48, 0x87, 0x04, 0x24];
const COMPARE_RCX_WITH_RAX: &[u8] = &[0x48, 0x39, 0xc1];
const CALL: &[u8] = &[0xe8];
const SHORT_JUMP_IF_ZERO: u8 = 0x74;
const BELOW: u8 = 2;
const ZERO: u8 = 4;

/// Where a stub finds the target of a jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JumpOperand {
    /// In the operand of the computed jump that is at this address.
    Of(u64),
    /// In the register with this number.
    Register(u8),
    /// In the word at this address.
    Word(u64),
    /// It is this address.
    Constant(u64),
}

/// A jump within the stubs, whose target is yet to be given.
#[must_use]
pub struct Pending {
    end: u32,
}

pub struct Assembler<'a> {
    module: &'a Module<'a>,
    purpose: Purpose,
    template: Template,
    original: u64,
    pushed: i32,
}

impl<'a> Assembler<'a> {
    pub fn new(module: &'a Module<'a>, purpose: Purpose) -> Self {
        Self {
            module,
            purpose,
            template: Template::default(),
            original: 0,
            pushed: 0,
        }
    }

    pub fn finish(self) -> Template {
        self.template
    }

    /// Where the next instruction will go.
    pub fn offset(&self) -> u32 {
        self.template.bytes.len() as u32
    }

    /// Says that what follows stands for the instruction at `original`.
    pub fn stand_for(&mut self, original: u64) {
        self.original = original;
        self.grow_stack(0);
    }

    fn grow_stack(&mut self, bytes: i32) {
        self.pushed += bytes;
        let row = Row {
            offset: self.offset(),
            pushed: self.pushed as u32,
            original: self.original,
        };
        match self.template.rows.last_mut() {
            Some(last) if last.offset == row.offset => *last = row,
            Some(last) if (last.pushed, last.original) == (row.pushed, row.original) => {}
            _ => self.template.rows.push(row),
        }
    }

    fn put(&mut self, bytes: &[u8]) {
        self.template.bytes.extend_from_slice(bytes);
    }

    fn put_stacking(&mut self, bytes: &[u8], pushed: i32) {
        self.put(bytes);
        self.grow_stack(pushed);
    }

    /// An instruction that has the distance to `referent` between `head` and `tail`.
    fn put_referring(&mut self, head: &[u8], referent: Referent, tail: &[u8]) {
        self.put(head);
        let offset = self.offset();
        self.put(&[0; 4]);
        self.put(tail);
        self.template.fixups.push(Fixup {
            offset,
            instruction_end: self.offset(),
            referent,
        });
    }

    /// Copies an instruction that is not a direct jump.
    pub fn copy(&mut self, instruction: &Instruction) {
        let bytes = &self.module.bytes_from(instruction.address)[..instruction.length.into()];
        if !matches!(instruction.usage, Use::Access | Use::Address) {
            return self.put(bytes);
        }
        let mut decoder = iced_x86::Decoder::new(64, bytes, DecoderOptions::NONE);
        let decoded = decoder.decode();
        let at = decoder.get_constant_offsets(&decoded).displacement_offset();
        let referent = Referent::File(instruction.operand);
        self.put_referring(&bytes[..at], referent, &bytes[at + 4..]);
    }

    /// A jump to `address` in the file.
    pub fn jump_to(&mut self, address: u64) {
        self.put_referring(&[JUMP], Referent::File(address), &[]);
    }

    /// A jump to `address` in the file, on the condition of `branch`.
    pub fn branch_to(&mut self, branch: &Instruction, address: u64) {
        let head = [0x0f, 0x80 | self.condition(branch)];
        self.put_referring(&head, Referent::File(address), &[]);
    }

    pub fn jump(&mut self) -> Pending {
        self.put(&[JUMP, 0, 0, 0, 0]);
        Pending { end: self.offset() }
    }

    /// A jump that is taken when `branch` would be.
    pub fn jump_with(&mut self, branch: &Instruction) -> Pending {
        self.jump_if(self.condition(branch))
    }

    /// A jump that is taken when `branch` would not be.
    pub fn jump_unless(&mut self, branch: &Instruction) -> Pending {
        self.jump_if(self.condition(branch) ^ 1)
    }

    fn jump_if(&mut self, condition: u8) -> Pending {
        self.put(&[0x0f, 0x80 | condition, 0, 0, 0, 0]);
        Pending { end: self.offset() }
    }

    fn condition(&self, branch: &Instruction) -> u8 {
        // The decoder numbers conditions as the opcodes do, but from 1.
        in_full(self.module, branch.address).condition_code() as u8 - 1
    }

    /// Makes `jump` go to `offset` in the stubs.
    pub fn aim(&mut self, jump: Pending, offset: u32) {
        let field = &mut self.template.bytes[jump.end as usize - 4..jump.end as usize];
        field.copy_from_slice(&offset.wrapping_sub(jump.end).to_le_bytes());
    }

    /// Makes `jump` go to the next instruction.
    pub fn land(&mut self, jump: Pending) {
        self.aim(jump, self.offset());
    }

    /// Sets the zero flag if a function's bit is clear, or in a plan for probes if the slot is zero.
    fn test(&mut self, function: u32, slot: u32) {
        const COMPARE_WORD_AT: &[u8] = &[0x48, 0x83, 0x3d];
        let bit = function + 1;
        match self.purpose {
            Purpose::Calls => {
                self.put_referring(TEST_BYTE_AT, Referent::Mask(bit / 8), &[1 << (bit % 8)])
            }
            Purpose::Probes => self.put_referring(COMPARE_WORD_AT, Referent::Slot(slot), &[0]),
        }
    }

    /// Skips the few instructions that `write` adds, unless `function` is enabled.
    fn if_enabled(&mut self, function: u32, slot: u32, write: impl FnOnce(&mut Self)) {
        self.test(function, slot);
        self.put(&[SHORT_JUMP_IF_ZERO, 0]);
        let end = self.offset();
        write(self);
        self.template.bytes[end as usize - 1] = (self.offset() - end) as u8;
    }

    fn push_word(&mut self, referent: Referent) {
        self.put_referring(PUSH_WORD_AT, referent, &[]);
        self.grow_stack(8);
    }

    fn call(&mut self, hook: Referent, popped: i32) {
        let is_for_probes = self.purpose == Purpose::Probes;
        self.put_referring(
            CALL,
            if is_for_probes {
                Referent::ExitHook
            } else {
                hook
            },
            &[],
        );
        self.grow_stack(-popped);
    }

    /// Moves the stack pointer down, and leaves the flags alone.
    fn reserve(&mut self, bytes: i32) {
        self.put(ADD_TO_RSP);
        self.put_stacking(&(-bytes).to_le_bytes(), bytes);
    }

    /// Passes `slot` to `hook` if `function` is enabled. This changes the flags and the red zone.
    pub fn record(&mut self, function: u32, slot: u32, hook: Referent) {
        self.if_enabled(function, slot, |it| {
            it.push_word(Referent::Slot(slot));
            it.call(hook, 8);
        });
    }

    /// Records an entry at the function's first `call`, which has come here, and goes on to the callee.
    /// Before the call, the function had `pushed` some bytes.
    pub fn record_late_entry(&mut self, function: u32, slot: u32, call: &Instruction, pushed: u32) {
        const JUMP_THROUGH_WORD_AT: &[u8] = &[0xff, 0x25];
        self.stand_for(call.address);
        self.grow_stack(8);
        self.if_enabled(function, slot, |it| {
            if it.purpose == Purpose::Calls {
                it.put(PUSH_NUMBER);
                it.put_stacking(&(pushed + 8).to_le_bytes(), 8);
            }
            it.push_word(Referent::Slot(slot));
            it.call(Referent::LateEntryHook, it.pushed - 8);
        });
        match call.usage {
            Use::Target => self.jump_to(call.operand),
            _ => self.put_referring(JUMP_THROUGH_WORD_AT, Referent::File(call.operand), &[]),
        }
        self.pushed = 0;
    }

    /// As [`Self::record`], for a jump whose target is passed too.
    pub fn record_jump(&mut self, function: u32, slot: u32, target: JumpOperand) {
        self.if_enabled(function, slot, |it| it.call_jump_hook(slot, target));
    }

    fn call_jump_hook(&mut self, slot: u32, target: JumpOperand) {
        let before = self.pushed;
        if self.purpose == Purpose::Calls {
            self.push_target(target);
        }
        self.push_word(Referent::Slot(slot));
        self.call(Referent::JumpHook, self.pushed - before);
    }

    /// The same, unless the target is `inside` the function. Then nothing is changed.
    pub fn record_jump_if_leaving(
        &mut self,
        function: u32,
        slot: u32,
        target: JumpOperand,
        inside: impl Iterator<Item = Range<u64>>,
    ) {
        self.reserve(RED_ZONE);
        for push in [PUSH_FLAGS, PUSH_RAX, PUSH_RCX] {
            self.put_stacking(push, 8);
        }
        let saved = self.pushed;
        self.test(function, slot);
        let mut stays = vec![self.jump_if(ZERO)];
        self.push_target(target);
        self.put_stacking(POP_RCX, -8);
        for range in inside {
            let below = self.jump_if_below(range.start);
            stays.push(self.jump_if_below(range.end));
            self.land(below);
        }
        self.restore();
        self.call_jump_hook(slot, target);
        let done = self.jump();
        self.grow_stack(saved);
        stays.into_iter().for_each(|jump| self.land(jump));
        self.restore();
        self.land(done);
    }

    fn jump_if_below(&mut self, address: u64) -> Pending {
        self.put_referring(LOAD_RAX_WITH_ADDRESS, Referent::File(address), &[]);
        self.put(COMPARE_RCX_WITH_RAX);
        self.jump_if(BELOW)
    }

    fn restore(&mut self) {
        for pop in [POP_RCX, POP_RAX, POP_FLAGS] {
            self.put_stacking(pop, -8);
        }
        self.reserve(-RED_ZONE);
    }

    fn push_target(&mut self, target: JumpOperand) {
        match target {
            JumpOperand::Register(number) => self.push_register(number),
            JumpOperand::Word(address) => self.push_word(Referent::File(address)),
            JumpOperand::Constant(address) => {
                self.put_stacking(PUSH_RAX, 8);
                self.put_referring(LOAD_RAX_WITH_ADDRESS, Referent::File(address), &[]);
                self.put(SWAP_RAX_WITH_TOP);
            }
            JumpOperand::Of(address) => {
                let jump = in_full(self.module, address);
                if jump.op0_kind() == OpKind::Register {
                    self.push_register(jump.op0_register().number() as u8);
                } else {
                    self.push_memory_operand(&jump);
                }
            }
        }
    }

    fn push_register(&mut self, number: u8) {
        self.put_stacking(&[0x40 | number >> 3, 0x50 | number & 7], 8);
    }

    /// Always uses the longest form, in which any operand can be written.
    fn push_memory_operand(&mut self, jump: &iced_x86::Instruction) {
        const NO_INDEX: u8 = 4;
        const NO_BASE: u8 = 5;
        match jump.segment_prefix() {
            Register::FS => self.put(&[0x64]),
            Register::GS => self.put(&[0x65]),
            _ => {}
        }
        let (base, index) = (jump.memory_base(), jump.memory_index());
        if base == Register::RIP {
            return self.push_word(Referent::File(jump.memory_displacement64()));
        }
        if base.is_gpr32() || index.is_gpr32() {
            self.put(&[0x67]);
        }
        let number = |it: Register| (it != Register::None).then(|| it.number() as u8);
        let mode = if base == Register::None { 0x34 } else { 0xb4 };
        let shift = if base == Register::RSP {
            self.pushed
        } else {
            0
        };
        let (base, index) = (
            number(base).unwrap_or(NO_BASE),
            number(index).unwrap_or(NO_INDEX),
        );
        let scale = jump.memory_index_scale().trailing_zeros() as u8;
        let prefix = 0x40 | (index >> 3) << 1 | base >> 3;
        self.put(&[prefix, 0xff, mode, scale << 6 | (index & 7) << 3 | base & 7]);
        let displacement = jump.memory_displacement32().wrapping_add_signed(shift);
        self.put_stacking(&displacement.to_le_bytes(), 8);
    }

    /// Passes `number` to `hook`, or in a plan for probes the slot with that number. This changes the red zone.
    pub fn pass(&mut self, number: u32, hook: Referent) {
        if self.purpose == Purpose::Probes {
            self.push_word(Referent::Slot(number));
        } else {
            self.put(PUSH_NUMBER);
            self.put_stacking(&number.to_le_bytes(), 8);
        }
        self.call(hook, 8);
    }

    /// The same, but it changes nothing if the hook doesn't.
    pub fn pass_in_mid_function(&mut self, number: u32, hook: Referent) {
        self.reserve(RED_ZONE);
        self.pass(number, hook);
        self.reserve(-RED_ZONE);
    }
}
