//! What a `siginfo_t` says.

use super::decode::{number, number_at};
use super::types::Type;
use super::{Value, signal_code_name};

impl Value {
    /// The members of a `siginfo_t` that its signal and code give a meaning.
    pub(super) fn signal_info(bytes: &[u8]) -> Self {
        let [signal, code] = [0, 8].map(|offset| number_at(bytes, offset, 4) as i32);
        let (pid, uid) = (("si_pid", 16, Type::Int), ("si_uid", 20, Type::Id));
        let value = ("si_value", 24, Type::LongHex);
        let own: &[_] = match (signal, code) {
            (0, _) | (_, libc::SI_KERNEL) => &[],
            (_, libc::SI_USER | libc::SI_TKILL) => &[pid, uid],
            (_, libc::SI_TIMER) => &[("si_overrun", 20, Type::Int), value],
            (libc::SIGIO, 1..) | (_, libc::SI_SIGIO) => &[("si_fd", 24, Type::Int)],
            (_, ..0) => &[pid, uid, value],
            (libc::SIGCHLD, libc::CLD_EXITED) => &[pid, uid, ("si_status", 24, Type::Int)],
            (libc::SIGCHLD, _) => &[pid, uid, ("si_status", 24, Type::Signal)],
            (libc::SIGSYS, _) => &[("si_syscall", 24, Type::Int)],
            (libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE | libc::SIGTRAP, _) => {
                &[("si_addr", 16, Type::Pointer)]
            }
            _ => &[],
        };
        let code = match signal_code_name(signal, code) {
            Some(name) => Self::Names(name.into()),
            None => Self::Signed(code.into()),
        };
        let mut members = vec![
            ("si_signo", number(Type::Signal, signal as u64)),
            ("si_code", code),
        ];
        members.extend(
            (own.iter())
                .map(|&(name, offset, kind)| (name, number(kind, number_at(bytes, offset, 8)))),
        );
        Self::Record(members)
    }
}
