//! Interrupts a thread's `wait4` at a set time, on a signal or from another
//! thread, with no system call for each wait.
//!
//! A flag is set, and a signal ends the wait. One that arrives between the test
//! of the flag and the wait would be missed, so it comes from a timer, which
//! repeats until the flag has been seen.

use super::{checked, signals};
use crate::Wake;
use crate::procfs::signal_bit;
use std::ffi::c_void;
use std::fs::File;
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::Write;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};
use std::{io, ptr};

const REPEAT: Duration = Duration::from_millis(5);

/// Where the signal handler notes the signals that it has caught.
static CATCHER: AtomicPtr<Bell> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// The thread's bell is never freed, since a signal that points to it may arrive at any
    /// time.
    static BELL: io::Result<&'static Bell> = Bell::new();
}

struct Bell {
    timer: AtomicU32,
    rung: AtomicBool,
    woken: AtomicBool,
    nudged: AtomicBool,
    caught: AtomicU64,
    senders: [AtomicU32; 64],
}

impl Bell {
    fn new() -> io::Result<&'static Self> {
        let bell: &Self = Box::leak(Box::new(Self {
            timer: AtomicU32::new(0),
            rung: AtomicBool::new(false),
            woken: AtomicBool::new(false),
            nudged: AtomicBool::new(false),
            caught: AtomicU64::new(0),
            senders: [const { AtomicU32::new(0) }; 64],
        }));
        signals::handle(libc::SIGRTMAX(), on_timer);
        // SAFETY: zeros are a valid `sigevent`, and the kernel's timer id is 32 bits.
        checked(unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = libc::gettid();
            event.sigev_signo = libc::SIGRTMAX();
            event.sigev_value.sival_ptr = ptr::from_ref(bell).cast_mut().cast();
            let (clock, id) = (libc::CLOCK_MONOTONIC, bell.timer.as_ptr());
            libc::syscall(libc::SYS_timer_create, clock, &event, id)
        })?;
        Ok(bell)
    }

    fn schedule(&self, delay: Option<Duration>) {
        let timespec = |time: Duration| libc::timespec {
            tv_sec: time.as_secs().min(i32::MAX as u64) as i64,
            tv_nsec: time.subsec_nanos().into(),
        };
        let setting = libc::itimerspec {
            it_interval: timespec(REPEAT),
            it_value: timespec(delay.map_or(Duration::ZERO, |d| d.max(Duration::from_nanos(1)))),
        };
        let timer = self.timer.load(Relaxed);
        // SAFETY: the setting is valid, and the old one is not asked for.
        unsafe { libc::syscall(libc::SYS_timer_settime, timer, 0, &setting, 0usize) };
    }

    fn ring(&self) {
        self.rung.store(true, SeqCst);
        self.schedule(Some(Duration::ZERO));
    }
}

extern "C" fn on_timer(_: i32, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes valid information, and our timers carry a leaked bell.
    unsafe {
        if (*info).si_code == libc::SI_TIMER {
            let bell: *mut Bell = (*info).si_value().sival_ptr.cast();
            (*bell).rung.store(true, SeqCst);
        }
    }
}

extern "C" fn on_caught(signal: i32, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: a leaked bell is stored before this is installed; the information is valid.
    let (bell, sender) = unsafe { (&*CATCHER.load(SeqCst), (*info).si_pid()) };
    bell.senders[signal as usize - 1].store(sender as u32, SeqCst);
    bell.caught.fetch_or(signal_bit(signal), SeqCst);
    bell.ring();
}

extern "C" fn do_nothing(_: i32, _: *mut libc::siginfo_t, _: *mut c_void) {}

/// Keeps `signal` from having any effect.
pub fn disregard(signal: i32) {
    signals::handle(signal, do_nothing);
}

/// Makes a tracer's wait return [`Wake::Woken`], from any thread.
#[derive(Clone)]
pub struct Waker(&'static Bell);

impl Waker {
    /// Whether a caught signal waits to be reported, so that a blocked write should give way.
    pub fn has_signal(&self) -> bool {
        self.0.caught.load(SeqCst) != 0
    }

    /// Writes to a file that may be a full pipe, for which the tracees would wait too.
    /// Gives the count written, which is short only if a signal ended the wait.
    pub fn write_until_signal(&self, mut file: &File, bytes: &[u8]) -> io::Result<usize> {
        let mut written = 0;
        while written < bytes.len() {
            match file.write(&bytes[written..]) {
                Ok(count) => written += count,
                Err(error) if !matches!(error.kind(), Interrupted | WouldBlock) => {
                    return Err(error);
                }
                Err(_) if self.has_signal() => break,
                // The command may have made a stream that we share non-blocking.
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        Ok(written)
    }

    /// Wakes the tracer now, or in its next wait.
    pub fn wake(&self) {
        self.0.woken.store(true, SeqCst);
        self.0.ring();
    }

    /// The same, but the wait ends with no [`Wake`].
    pub(crate) fn nudge(&self) {
        self.0.nudged.store(true, SeqCst);
        self.0.ring();
    }
}

/// The reasons, other than a tracee, for this thread to stop waiting.
pub struct Alarm {
    bell: &'static Bell,
    deadline: Option<Instant>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        BELL.with(|bell| match bell {
            Ok(bell) => Ok(Self {
                bell,
                deadline: None,
            }),
            Err(error) => Err(error.kind().into()),
        })
    }

    pub fn waker(&self) -> Waker {
        Waker(self.bell)
    }

    pub fn catch(&self, signal: i32) {
        CATCHER.store(ptr::from_ref(self.bell).cast_mut(), SeqCst);
        if !signals::is_ignored(signal) {
            signals::handle(signal, on_caught);
        }
    }

    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline = deadline;
        let delay = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        self.bell.schedule(delay);
    }

    /// A reason to stop waiting, if there is one.
    #[inline]
    pub fn take(&mut self) -> Option<Wake> {
        match self.bell.rung.load(SeqCst) {
            true => self.answer(),
            false => None,
        }
    }

    /// Call it after [`Self::take`].
    pub fn was_nudged(&self) -> bool {
        self.bell.nudged.load(SeqCst) && self.bell.nudged.swap(false, SeqCst)
    }

    #[cold]
    fn answer(&mut self) -> Option<Wake> {
        let bell = self.bell;
        bell.rung.store(false, SeqCst);
        let is_due = self.deadline.is_some_and(|at| at <= Instant::now());
        let caught = bell.caught.load(SeqCst);
        let wake = if caught != 0 {
            let index = caught.trailing_zeros();
            bell.caught.fetch_and(!(1 << index), SeqCst);
            Some(Wake::Signal {
                number: index as i32 + 1,
                sender: bell.senders[index as usize].load(SeqCst),
            })
        } else if bell.woken.swap(false, SeqCst) {
            Some(Wake::Woken)
        } else if is_due {
            self.deadline = None;
            Some(Wake::Timer)
        } else {
            None
        };
        self.set_deadline(self.deadline);
        if bell.caught.load(SeqCst) != 0 || bell.woken.load(SeqCst) {
            bell.rung.store(true, SeqCst);
        }
        wake
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.bell.schedule(None);
    }
}
