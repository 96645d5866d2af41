//! The requests of `ptrace(2)`, and `wait4`.
//!
//! Any request on a stopped thread can fail, because SIGKILL ends a stop. The
//! thread's death is then reported by a later wait.

use super::checked;
use crate::{Abi, Call, Registers, Signal, Status};
use std::{io, ptr};

pub const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
const X32_BIT: u64 = 0x4000_0000;

/// What a wait reports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Ended(Status),
    /// At a system call's entry or exit.
    Syscall,
    Seccomp,
    Signal(i32),
    /// Stopped by job control.
    Group(i32),
    /// New, interrupted by us, or continued after a group stop.
    Paused,
    Spawned,
    Exec,
    Exiting,
    /// It was at [`Self::Exiting`], and has been resumed.
    Departed,
}

impl Stop {
    fn decode(status: i32) -> Self {
        if libc::WIFEXITED(status) {
            return Self::Ended(Status::Code(libc::WEXITSTATUS(status) as u8));
        } else if libc::WIFSIGNALED(status) {
            let (signal, core) = (libc::WTERMSIG(status), libc::WCOREDUMP(status));
            return Self::Ended(Status::Killed { signal, core });
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::Syscall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_SECCOMP, _) => Self::Seccomp,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Self::Exiting,
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Paused,
            (libc::PTRACE_EVENT_STOP, signal) => Self::Group(signal),
            _ => Self::Spawned,
        }
    }
}

/// The next stop of one of this thread's tracees; without `block`, none may be ready.
pub fn wait(block: bool) -> io::Result<Option<(u32, Stop)>> {
    let flags = libc::__WALL | libc::__WNOTHREAD | if block { 0 } else { libc::WNOHANG };
    let mut status = 0;
    // SAFETY: the status is valid for the call, and usage is not asked for.
    let tid = checked(unsafe { libc::wait4(-1, &mut status, flags, ptr::null_mut()) })?;
    Ok((tid != 0).then(|| (tid as u32, Stop::decode(status))))
}

/// A request whose arguments are not pointers into this process.
fn plain(request: u32, tid: u32, data: usize) -> io::Result<()> {
    // SAFETY: the callers' requests take `data` as a number.
    checked(unsafe { libc::ptrace(request, tid, 0usize, data) }).map(drop)
}

/// A request that fills in a `T`.
///
/// # Safety
/// `T` must be plain data, as large as what the request writes.
unsafe fn fetch<T>(request: u32, tid: u32, address: usize) -> Option<T> {
    // SAFETY: as the caller promises.
    unsafe {
        let mut value: T = std::mem::zeroed();
        (libc::ptrace(request, tid, address, &raw mut value) >= 0).then_some(value)
    }
}

/// A request that reads a `T`.
///
/// # Safety
/// `T` must be as large as what the request reads.
unsafe fn store<T>(request: u32, tid: u32, address: usize, value: &T) {
    // SAFETY: as the caller promises.
    unsafe { libc::ptrace(request, tid, address, ptr::from_ref(value)) };
}

pub fn registers(tid: u32) -> Option<Registers> {
    // SAFETY: the request writes a `user_regs_struct`.
    unsafe { fetch(libc::PTRACE_GETREGS, tid, 0) }.map(Registers)
}

impl Registers {
    #[inline]
    pub(crate) fn zeroed() -> Self {
        // SAFETY: the structure is all integers.
        Self(unsafe { std::mem::zeroed() })
    }
}

pub fn set_registers(tid: u32, registers: &Registers) {
    // SAFETY: the request reads a `user_regs_struct`.
    unsafe { store(libc::PTRACE_SETREGS, tid, 0, &registers.0) }
}

/// A thread's floating-point and vector registers.
pub struct VectorState(Vec<u8>);

impl VectorState {
    pub fn of(tid: u32) -> Option<Self> {
        let mut state = Self(vec![0; 1 << 15]);
        let length = state.transfer(libc::PTRACE_GETREGSET, tid)?;
        state.0.truncate(length);
        Some(state)
    }

    pub fn restore(mut self, tid: u32) {
        self.transfer(libc::PTRACE_SETREGSET, tid);
    }

    fn transfer(&mut self, request: u32, tid: u32) -> Option<usize> {
        const NT_X86_XSTATE: usize = 0x202;
        let mut span = libc::iovec {
            iov_base: self.0.as_mut_ptr().cast(),
            iov_len: self.0.len(),
        };
        // SAFETY: the kernel stays within the span.
        let result = unsafe { libc::ptrace(request, tid, NT_X86_XSTATE, &raw mut span) };
        (result == 0).then_some(span.iov_len)
    }
}

pub fn signal_mask(tid: u32) -> Option<u64> {
    // SAFETY: the request writes as many bytes as are passed.
    unsafe { fetch(libc::PTRACE_GETSIGMASK, tid, 8) }
}

pub fn set_signal_mask(tid: u32, mask: u64) {
    // SAFETY: the request reads as many bytes as are passed.
    unsafe { store(libc::PTRACE_SETSIGMASK, tid, 8, &mask) }
}

/// The address of the thread's area for restartable sequences, if it has one.
pub fn rseq_area(tid: u32) -> Option<u64> {
    // SAFETY: the request writes no more than the size that is passed, and the address comes first.
    unsafe { fetch::<u64>(libc::PTRACE_GET_RSEQ_CONFIGURATION, tid, 8) }.filter(|&area| area != 0)
}

pub fn poke(tid: u32, address: u64, word: u64) -> io::Result<()> {
    // SAFETY: the address is the thread's, and the word is passed as a number.
    checked(unsafe { libc::ptrace(libc::PTRACE_POKEDATA, tid, address, word) }).map(drop)
}

pub fn seize(tid: u32, options: i32) -> io::Result<()> {
    plain(libc::PTRACE_SEIZE, tid, options as usize)
}

pub fn interrupt(tid: u32) {
    let _ = plain(libc::PTRACE_INTERRUPT, tid, 0);
}

/// How a stop ends.
#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Restart {
    Continue = libc::PTRACE_CONT,
    ToSyscall = libc::PTRACE_SYSCALL,
    Step = libc::PTRACE_SINGLESTEP,
    /// Stay stopped by job control, but tell of SIGCONT.
    Listen = libc::PTRACE_LISTEN,
    Detach = libc::PTRACE_DETACH,
}

/// Ends a stop, delivering `signal` unless it is 0. False if the thread was killed meanwhile.
pub fn restart(tid: u32, how: Restart, signal: i32) -> bool {
    plain(how as u32, tid, signal as usize).is_ok()
}

/// The new thread's id at [`Stop::Spawned`], or the former one at [`Stop::Exec`].
pub fn related_tid(tid: u32) -> Option<u32> {
    // SAFETY: the request writes one word.
    let id = unsafe { fetch::<u64>(libc::PTRACE_GETEVENTMSG, tid, 0) }?;
    // If the thread was killed meanwhile, the word is its exit status and not an id.
    SignalInfo::of(tid).map(|_| id as u32)
}

/// Where in a system call a thread has stopped.
#[derive(Clone, Copy)]
pub enum SyscallStop {
    Entry(Call),
    Exit(i64),
}

pub fn syscall_stop(tid: u32) -> io::Result<SyscallStop> {
    /// The kernel's `ptrace_syscall_info`; at an exit, `value` is the result.
    #[repr(C)]
    struct Info {
        op: u8,
        arch: u32,
        ip: u64,
        sp: u64,
        value: u64,
        args: [u64; 6],
    }
    // SAFETY: the request writes no more than the size that is passed.
    let info = unsafe { fetch::<Info>(libc::PTRACE_GET_SYSCALL_INFO, tid, size_of::<Info>()) }
        .ok_or_else(io::Error::last_os_error)?;
    match info.op {
        libc::PTRACE_SYSCALL_INFO_EXIT => return Ok(SyscallStop::Exit(info.value as i64)),
        // It was killed since it reported, and has moved on to its last stop.
        libc::PTRACE_SYSCALL_INFO_NONE => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
        _ => {}
    }
    let abi = match info.arch {
        AUDIT_ARCH_X86_64 if info.value & !(X32_BIT - 1) == X32_BIT => Abi::X32,
        AUDIT_ARCH_X86_64 => Abi::X86_64,
        _ => Abi::I386,
    };
    Ok(SyscallStop::Entry(Call {
        abi,
        number: info.value,
        args: info.args,
        ip: info.ip,
        sp: info.sp,
    }))
}

/// The kernel's description of a signal.
#[derive(Clone, Copy)]
pub struct SignalInfo(libc::siginfo_t);

impl SignalInfo {
    /// Describes the signal at which the thread has stopped. Gives `None` if the thread has
    /// been killed since, and has moved on to its last stop.
    pub fn of(tid: u32) -> Option<Self> {
        const LAST_STOP: (i32, i32) = (libc::SIGTRAP, libc::PTRACE_EVENT_EXIT << 8 | libc::SIGTRAP);
        // SAFETY: the request writes a `siginfo_t`.
        let info: libc::siginfo_t = unsafe { fetch(libc::PTRACE_GETSIGINFO, tid, 0) }?;
        ((info.si_signo, info.si_code) != LAST_STOP).then_some(Self(info))
    }

    /// Replaces the description of the signal at which the thread has stopped with this one.
    pub fn apply(&self, tid: u32) {
        // SAFETY: the request reads a `siginfo_t`.
        unsafe { store(libc::PTRACE_SETSIGINFO, tid, 0, &self.0) }
    }

    pub fn decode(&self) -> Signal {
        use libc::{
            SI_QUEUE, SI_TKILL, SI_USER, SIGBUS, SIGCHLD, SIGFPE, SIGILL, SIGSEGV, SIGTRAP,
        };
        let (number, code) = (self.0.si_signo, self.0.si_code);
        let is_sent = matches!(code, SI_USER | SI_QUEUE | SI_TKILL) || number == SIGCHLD;
        let is_fault = code > 0 && matches!(number, SIGILL | SIGTRAP | SIGBUS | SIGFPE | SIGSEGV);
        // SAFETY: every member of the union is plain data.
        let (pid, uid, address) = unsafe { (self.0.si_pid(), self.0.si_uid(), self.0.si_addr()) };
        Signal {
            number,
            code,
            sender: is_sent.then_some((pid as u32, uid)),
            address: is_fault.then_some(address as u64),
        }
    }
}
