//! The CPU time of a command, and how much of it is its first process's own.

#![allow(
    unsafe_code,
    reason = "rustix has neither getrusage nor the clock of another process"
)]

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use std::process::{Child, ExitStatus};

/// Seconds on a CPU, in user space and in the kernel.
#[derive(Clone, Copy)]
pub struct CpuTime {
    /// Of the process and all that it waited for, such as a tracer and its program.
    pub all: f64,
    /// Of the process's own threads, such as the tracer's.
    pub own: f64,
}

/// Waits for a child. No other child may be waited for meanwhile.
pub fn wait(mut child: Child) -> (ExitStatus, CpuTime) {
    let before = of_ended_children();
    // A process keeps its clock until it is reaped. The times in /proc are in steps of 10 ms.
    let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pid(Pid::from_child(&child)), unreaped).unwrap();
    let own = of_process(child.id());
    let status = child.wait().unwrap();
    let all = of_ended_children() - before;
    (status, CpuTime { all, own })
}

fn of_process(pid: u32) -> f64 {
    let mut clock = 0;
    // SAFETY: zeros are a valid `timespec`, and each call writes only to the variable that it is given.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        assert_eq!(
            libc::clock_getcpuclockid(pid as libc::pid_t, &raw mut clock),
            0
        );
        assert_eq!(libc::clock_gettime(clock, &raw mut time), 0);
        time
    };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn of_ended_children() -> f64 {
    // SAFETY: zeros are a valid `rusage`, and the call writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage), 0);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}
