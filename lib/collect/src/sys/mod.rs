//! The system calls that the standard library lacks. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

pub mod network;
pub mod segment;

use rustix::thread::futex;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps while `word` holds `value`, for at most `limit`.
pub fn futex_wait(word: &AtomicU32, value: u32, limit: Duration) {
    // However it ends, the caller looks again.
    let _ = futex::wait(
        word,
        futex::Flags::empty(),
        value,
        limit.try_into().ok().as_ref(),
    );
}

/// Wakes all that sleep on `word`, in any process.
pub fn futex_wake(word: &AtomicU32) {
    let _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
}

/// Whether a thread exists. It may be a zombie.
pub fn thread_exists(pid: u32, tid: u32) -> bool {
    // SAFETY: no pointers; signal 0 is only a test.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, 0) };
    result == 0 || io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
}

/// The nanoseconds for which all the threads of a process have run.
pub fn cpu_time(pid: u32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: the pointers are valid for the calls, and the structure is all integers.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_getcpuclockid(pid as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0)
            .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

/// Has a perf event write its records to the buffer of another.
pub fn send_records_to(event: &impl AsRawFd, other: RawFd) -> io::Result<()> {
    const SET_OUTPUT: libc::Ioctl = libc::_IO(b'$' as u32, 5);
    // SAFETY: no pointers.
    match unsafe { libc::ioctl(event.as_raw_fd(), SET_OUTPUT, other) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The descriptor of a perf event's buffer.
pub fn descriptor_of(sampler: &perf_event::Sampler) -> BorrowedFd<'_> {
    // SAFETY: the sampler owns it, and is borrowed for as long.
    unsafe { BorrowedFd::borrow_raw(sampler.as_raw_fd()) }
}

/// The cycle counter as the hooks read it, which is without waiting; 0 where we know of none.
pub fn counter_unordered() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86_64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// The cycle counter, once earlier instructions are done; `None` where we know of none.
pub fn counter() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86_64 processor has both instructions.
    return Some(unsafe {
        std::arch::x86_64::_mm_lfence();
        std::arch::x86_64::_rdtsc()
    });
    #[cfg(not(target_arch = "x86_64"))]
    None
}
