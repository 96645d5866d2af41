//! Stops a thread each time that it has run for a period.
//!
//! A perf event sends the thread SIGSTOP, which no program can block, and which we then keep from
//! it. The event fires only in user mode. Interrupting the thread from outside would not do, since
//! that cuts a long `read` or `write` short.

use perf_event::events::Software;
use perf_event::{Builder, Counter};
use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

/// The `si_code` of a sample's signal, which no process can send to another.
const POLL_IN: i32 = 1;

/// Samples a thread until it is dropped.
pub struct Sampler(Counter);

impl Sampler {
    pub fn start(tid: u32, period: Duration) -> io::Result<Self> {
        let mut builder = Builder::new(Software::TASK_CLOCK);
        builder.observe_pid(tid as i32).exclude_kernel(true);
        // The kernel takes a period of at most 63 bits.
        let period = i64::try_from(period.as_nanos()).unwrap_or(i64::MAX);
        let mut counter = builder.sample_period(period as u64).build()?;
        let (file, owner) = (counter.as_raw_fd(), [F_OWNER_TID, tid as i32]);
        // SAFETY: `owner` has the layout of `struct f_owner_ex`, and the rest are integers.
        let has_failed = unsafe {
            libc::fcntl(file, F_SETOWN_EX, owner.as_ptr()) < 0
                || libc::fcntl(file, F_SETSIG, libc::SIGSTOP) < 0
                || libc::fcntl(file, libc::F_SETFL, libc::O_ASYNC) < 0
        };
        if has_failed {
            return Err(io::Error::last_os_error());
        }
        counter.enable()?;
        Ok(Self(counter))
    }

    /// The thread's time on a CPU since the start, in the kernel too.
    pub fn cpu_time(&mut self) -> Duration {
        Duration::from_nanos(self.0.read().unwrap_or(0))
    }
}

/// Whether a sampler sent this signal.
pub fn is_sample(signal: &crate::Signal) -> bool {
    (signal.number, signal.code) == (libc::SIGSTOP, POLL_IN)
}
