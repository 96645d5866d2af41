//! A filter that stops a process only at the selected system calls.

use super::ptrace::AUDIT_ARCH_X86_64;
use crate::{Abi, Call, Syscalls};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use libc::{SECCOMP_RET_ALLOW as ALLOW, SECCOMP_RET_TRACE as TRACE};

pub struct Filter(Vec<libc::sock_filter>);

/// Whether the call may give its process another filter.
pub fn is_installation(call: &Call) -> bool {
    let by_prctl = (libc::SYS_prctl, libc::PR_SET_SECCOMP);
    let by_seccomp = (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER as i32);
    let what = (call.number as i64, call.args[0] as i32);
    call.abi == Abi::X86_64 && (what == by_prctl || what == by_seccomp)
}

impl Filter {
    pub fn new(selected: &Syscalls) -> Self {
        const NUMBER: u32 = 0;
        const ARCH: u32 = 4;
        const FIRST_ARGUMENT: u32 = 16;
        let step = |code: u32, jt, jf, k| libc::sock_filter {
            code: code as u16,
            jt,
            jf,
            k,
        };
        let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset);
        let answer = |action| step(BPF_RET | BPF_K, 0, 0, action);
        let skip =
            |value, if_equal, if_not| step(BPF_JMP | BPF_JEQ | BPF_K, if_equal, if_not, value);
        let (numbers, listed, others) = match selected {
            Syscalls::None => (None, TRACE, ALLOW),
            Syscalls::All => (None, ALLOW, TRACE),
            Syscalls::Only(numbers) => (Some(numbers), TRACE, ALLOW),
            Syscalls::Except(numbers) => (Some(numbers), ALLOW, TRACE),
        };
        // The kernel runs this once for each number and remembers those allowed,
        // so a plain list is as fast as a search tree.
        let mut program = vec![
            load(ARCH),
            skip(AUDIT_ARCH_X86_64, 1, 0),
            answer(others),
            load(NUMBER),
            // This may stand for a selected call, and the tracer knows which.
            skip(libc::SYS_restart_syscall as u32, 4, 0),
            // The calls of `is_installation` always stop.
            skip(libc::SYS_seccomp as u32, 3, 0),
            skip(libc::SYS_prctl as u32, 0, 4),
            load(FIRST_ARGUMENT),
            skip(libc::PR_SET_SECCOMP as u32, 0, 1),
            answer(TRACE),
            load(NUMBER),
        ];
        for &number in numbers.into_iter().flatten() {
            program.extend([skip(number as u32, 0, 1), answer(listed)]);
        }
        program.push(answer(others));
        Self(program)
    }

    /// Applies it to this process, if the kernel allows. Safe to call after `fork`.
    pub fn install(&self) {
        let program = libc::sock_fprog {
            len: self.0.len() as u16,
            filter: self.0.as_ptr().cast_mut(),
        };
        // Without the flag, some kernels slow the process down with Spectre mitigations.
        let (mode, flags) = (
            libc::SECCOMP_SET_MODE_FILTER,
            libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW,
        );
        // SAFETY: the program is valid, and the kernel only reads it.
        unsafe {
            if libc::syscall(libc::SYS_seccomp, mode, flags, &program) != 0
                && *libc::__errno_location() == libc::EACCES
            {
                // An unprivileged tracer makes set-id bits void in any case.
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
                libc::syscall(libc::SYS_seccomp, mode, flags, &program);
            }
        }
    }
}
