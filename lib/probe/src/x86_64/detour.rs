//! Code that makes one system call for a tracer, and then puts its thread back as it was.
//! The tracer does that itself, so all but the first instruction runs only if the tracer dies.

use super::{Registers, SYSCALL};

/// How every detour begins: `syscall`, and `mov $SYS_rt_sigprocmask, %eax`.
pub const START: [u8; 7] = [SYSCALL[0], SYSCALL[1], 0xb8, 14, 0, 0, 0];
/// The length of a detour.
pub const BYTES: usize = 144;

/// The detour for a thread that has these registers and this mask of signals. It changes no flag.
pub fn code(registers: &Registers, mask: u64) -> Vec<u8> {
    const RESTORE_MASK: [u8; 25] = [
        0xbf, 2, 0, 0, 0, // mov $SIG_SETMASK, %edi
        0x48, 0x8d, 0x35, 117, 0, 0, 0, // lea mask(%rip), %rsi
        0xba, 0, 0, 0, 0, // mov $0, %edx
        0x41, 0xba, 8, 0, 0, 0, // mov $8, %r10d
        SYSCALL[0], SYSCALL[1],
    ];
    const JUMP_TO_NEXT_WORD: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
    let r = restarted(registers);
    let mut code = [&START[..], &RESTORE_MASK].concat();
    let changed = [
        (0, r.rax),
        (1, r.rcx),
        (2, r.rdx),
        (6, r.rsi),
        (7, r.rdi),
        (8, r.r8),
        (9, r.r9),
        (10, r.r10),
        (11, r.r11),
    ];
    for (number, value) in changed {
        // movabs $value, register
        code.extend([0x48 | number >> 3, 0xb8 | number & 7]);
        code.extend(value.to_le_bytes());
    }
    code.extend(JUMP_TO_NEXT_WORD);
    code.extend([r.rip, mask].into_iter().flat_map(u64::to_le_bytes));
    code
}

/// The registers as the kernel would leave them, if it is to restart a system call.
fn restarted(registers: &Registers) -> libc::user_regs_struct {
    const ERESTART_RESTARTBLOCK: i64 = -516;
    let mut r = registers.0;
    r.rax = match r.rax as i64 {
        _ if registers.syscall_number() < 0 => return r,
        -514..=-512 => r.orig_rax,
        ERESTART_RESTARTBLOCK => libc::SYS_restart_syscall as u64,
        _ => return r,
    };
    r.rip = registers.syscall_address();
    r
}
