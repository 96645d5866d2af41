//! A thread's general registers, and the calling conventions.

use crate::{Abi, Call, Memory};
use iced_x86::Register;

/// The bytes below the stack pointer that a function may be using.
const RED_ZONE: u64 = 128;
const TRAP_FLAG: u64 = 1 << 8;

/// A stopped thread's general registers.
#[derive(Clone, Copy)]
pub struct Registers(pub(crate) libc::user_regs_struct);

impl Registers {
    /// The instruction pointer.
    pub fn ip(&self) -> u64 {
        self.0.rip
    }

    /// The stack pointer.
    pub fn sp(&self) -> u64 {
        self.0.rsp
    }

    /// A function's or system call's result, as it returns.
    pub fn result(&self) -> u64 {
        self.0.rax
    }

    /// An integer or pointer argument, at a function's entry.
    pub fn argument(&self, index: usize, memory: Memory) -> Option<u64> {
        let r = &self.0;
        match [r.rdi, r.rsi, r.rdx, r.rcx, r.r8, r.r9].get(index) {
            Some(&value) => Some(value),
            None => memory.read_u64(r.rsp.wrapping_add(8 * (index as u64 - 5))),
        }
    }

    /// Where a function will return to, at its entry or exit.
    pub fn return_address(&self, memory: Memory) -> Option<u64> {
        memory.read_u64(self.0.rsp)
    }

    /// What the stack pointer will be once it has returned.
    pub fn sp_after_return(&self) -> u64 {
        self.0.rsp.wrapping_add(8)
    }

    /// The register of that name: `rax`, `r8`, `rip`, `eflags`.
    pub fn by_name(&self, name: &str) -> Option<u64> {
        const NAMES: &str = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip";
        let r = &self.0;
        let others = [
            ("eflags", r.eflags),
            ("cs", r.cs),
            ("ss", r.ss),
            ("ds", r.ds),
            ("es", r.es),
            ("fs", r.fs),
            ("gs", r.gs),
            ("fs_base", r.fs_base),
            ("gs_base", r.gs_base),
        ];
        (NAMES.split(' ').zip(self.in_dwarf_order()).chain(others))
            .find_map(|(known, value)| (known == name).then_some(value))
    }

    /// A general register or a part of one, by its name in assembly: `rax`, `r8d`, `sil`, `ah`.
    pub(crate) fn part_by_name(&self, name: &str) -> Option<u64> {
        let (whole, shift, bits) = match name.as_bytes() {
            [b'r', b'0'..=b'9', .., b'd'] => (name[..name.len() - 1].to_owned(), 0, 32),
            [b'r', b'0'..=b'9', .., b'w'] => (name[..name.len() - 1].to_owned(), 0, 16),
            [b'r', b'0'..=b'9', .., b'b'] => (name[..name.len() - 1].to_owned(), 0, 8),
            [b'r', ..] => (name.to_owned(), 0, 64),
            [b'e', ..] => (format!("r{}", &name[1..]), 0, 32),
            [b'a'..=b'd', b'h'] => (format!("r{}x", &name[..1]), 8, 8),
            [b'a'..=b'd', b'l'] => (format!("r{}x", &name[..1]), 0, 8),
            [_, _, b'l'] => (format!("r{}", &name[..2]), 0, 8),
            _ => (format!("r{name}"), 0, 16),
        };
        Some(self.by_name(&whole)? >> shift & u64::MAX >> (64 - bits))
    }

    #[rustfmt::skip]
    pub(crate) fn in_dwarf_order(&self) -> [u64; 17] {
        let r = &self.0;
        [r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp,
         r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip]
    }

    /// A register's part in an address: its value, or a segment's base.
    pub(super) fn operand(&self, register: Register) -> Option<u64> {
        const DWARF_NUMBERS: [usize; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
        match register {
            Register::FS => Some(self.0.fs_base),
            Register::GS => Some(self.0.gs_base),
            _ if register.is_segment_register() => Some(0),
            _ if register.is_gpr() => {
                Some(self.in_dwarf_order()[DWARF_NUMBERS[register.full_register().number()]])
            }
            _ => None,
        }
    }

    /// Sets the general register with this DWARF number.
    #[inline]
    #[rustfmt::skip]
    pub(crate) fn set(&mut self, number: u32, value: u64) {
        let r = &mut self.0;
        *match number {
            0 => &mut r.rax, 1 => &mut r.rdx, 2 => &mut r.rcx, 3 => &mut r.rbx,
            4 => &mut r.rsi, 5 => &mut r.rdi, 6 => &mut r.rbp, 7 => &mut r.rsp,
            8 => &mut r.r8, 9 => &mut r.r9, 10 => &mut r.r10, 11 => &mut r.r11,
            12 => &mut r.r12, 13 => &mut r.r13, 14 => &mut r.r14, _ => &mut r.r15,
        } = value;
    }

    /// Sets the flags of arithmetic from what `lahf` and `seto %al` gave.
    pub(crate) fn set_status_flags(&mut self, ax: u16) {
        const LOW_FLAGS: u64 = 0xd5;
        const OVERFLOW_BIT: u32 = 11;
        let kept = self.0.eflags & !(LOW_FLAGS | 1 << OVERFLOW_BIT);
        self.0.eflags = kept | u64::from(ax >> 8) & LOW_FLAGS | u64::from(ax & 1) << OVERFLOW_BIT;
    }

    /// Whether the program has set the trap flag.
    pub(crate) fn is_stepping(&self) -> bool {
        self.0.eflags & TRAP_FLAG != 0
    }

    pub(crate) fn set_stepping(&mut self, is_stepping: bool) {
        self.0.eflags = self.0.eflags & !TRAP_FLAG | if is_stepping { TRAP_FLAG } else { 0 };
    }

    pub(crate) fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// These registers, as they will be after the `ret` that is next.
    pub(crate) fn after_return(mut self, memory: Memory) -> Self {
        (self.0.rip, self.0.rsp) = (
            self.return_address(memory).unwrap_or(0),
            self.sp_after_return(),
        );
        self
    }

    pub(crate) fn is_64_bit(&self) -> bool {
        const USER_CODE_SEGMENT: u64 = 0x33;
        self.0.cs == USER_CODE_SEGMENT
    }

    pub(crate) fn set_result(&mut self, value: u64) {
        self.0.rax = value;
    }

    pub(crate) fn set_ip(&mut self, address: u64) {
        self.0.rip = address;
    }

    /// The address of the breakpoint that has just trapped.
    pub(crate) fn breakpoint_address(&self) -> u64 {
        self.0.rip.wrapping_sub(1)
    }

    /// The address of the instruction that made the current system call.
    pub(crate) fn syscall_address(&self) -> u64 {
        self.0.rip.wrapping_sub(super::SYSCALL.len() as u64)
    }

    /// The number of the system call that the thread is in or was interrupted in.
    pub(crate) fn syscall_number(&self) -> i64 {
        self.0.orig_rax as i64
    }

    /// That call, with its arguments, taking it for a 64-bit one.
    pub(crate) fn syscall(&self) -> Call {
        let r = &self.0;
        Call {
            abi: Abi::X86_64,
            number: r.orig_rax,
            args: [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9],
            ip: r.rip,
            sp: r.rsp,
        }
    }

    /// At a system call's entry, replaces the call with another, and gives the number that
    /// it had.
    pub(crate) fn replace_syscall(&mut self, number: i64) -> u64 {
        std::mem::replace(&mut self.0.orig_rax, number as u64)
    }

    /// An aligned place for `size` bytes that the thread is not using.
    pub(crate) fn free_stack(&self, size: u64) -> u64 {
        self.0.rsp.wrapping_sub(RED_ZONE + size) & !15
    }

    /// These registers, changed to go on at `address` and restart no system call.
    pub(crate) fn diverted(mut self, address: u64) -> Self {
        (self.0.rip, self.0.orig_rax) = (address, u64::MAX);
        self
    }

    pub(crate) fn for_syscall(self, gate: u64, number: i64, args: [u64; 6]) -> Self {
        let mut r = self.diverted(gate).0;
        r.rax = number as u64;
        [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9] = args;
        Self(r)
    }

    /// These registers, changed to call `function`. The caller must store the return address
    /// at the new stack pointer.
    pub(crate) fn for_call(self, function: u64) -> Self {
        const DIRECTION_FLAG: u64 = 1 << 10;
        let mut r = self.diverted(function).0;
        r.rsp = self.free_stack(0).wrapping_sub(8);
        r.eflags &= !DIRECTION_FLAG;
        Self(r)
    }
}
