//! Makes a stopped thread run a little code for us, while the others run on.

use super::{Current, Tracer, interruptions};
use crate::procfs::signal_bit;
use crate::sys::ptrace::{self, Restart, SignalInfo, Stop, VectorState};
use crate::sys::{process, sampler};
use crate::{Registers, Signal};
use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

/// Signals that are never blocked in a borrowed thread. If an instruction raises one of
/// these while it is blocked, the kernel resets the program's handler.
const FAULTS: u64 = signal_bit(SIGBUS)
    | signal_bit(SIGFPE)
    | signal_bit(SIGILL)
    | signal_bit(SIGSEGV)
    | signal_bit(SIGSYS);

/// The current thread, borrowed, with its signals held back until this is dropped.
///
/// It must have stopped outside any system call. A method gives `None` if it died.
pub(crate) struct Remote<'a> {
    tracer: &'a mut Tracer,
    tid: u32,
    mask: u64,
    /// Signals that could not be blocked, to be sent again.
    deferred: Vec<i32>,
    missed_a_pause: bool,
}

/// Where a borrowed thread stopped.
pub(crate) enum Halt {
    Syscall,
    Fault(Signal),
}

impl Tracer {
    /// Returns once these threads have stopped. Their stops are reported later.
    pub(crate) fn hold(&mut self, tids: &[u32]) {
        for &tid in tids {
            if self.is_alive(tid) && !self.waiter.has(tid) {
                ptrace::interrupt(tid);
                let stop = self.waiter.wait_for(tid);
                if matches!(stop, Stop::Paused | Stop::Syscall) {
                    interruptions::undo(tid);
                }
                self.waiter.put_back(tid, stop);
            }
        }
    }

    /// Whether the current thread can run code for us. It can't in the middle of a system call.
    pub(crate) fn can_borrow(&self) -> bool {
        self.current.is_some_and(|it| it.is_between_calls())
    }

    /// Reports no other thread until this one has stopped again. The caller must know that
    /// it soon will.
    pub(crate) fn serve_next(&mut self, tid: u32) {
        self.waiter.favour(tid);
    }
}

impl<'a> Remote<'a> {
    pub fn borrow(tracer: &'a mut Tracer) -> Option<Self> {
        let tid = tracer.current?.tid;
        let mask = ptrace::signal_mask(tid)?;
        ptrace::set_signal_mask(tid, mask | !FAULTS);
        Some(Self {
            tracer,
            tid,
            mask,
            deferred: Vec::new(),
            missed_a_pause: false,
        })
    }

    /// Unblocks SIGTRAP, as is needed before the thread is single-stepped or may hit a
    /// breakpoint.
    pub fn allow_traps(&mut self) {
        ptrace::set_signal_mask(self.tid, (self.mask | !FAULTS) & !signal_bit(SIGTRAP));
    }

    /// Runs the thread until its own code stops it.
    pub fn run(&mut self, how: Restart) -> Option<Halt> {
        let mut signal = 0;
        loop {
            match self.advance(how, std::mem::take(&mut signal))? {
                Stop::Syscall => return Some(Halt::Syscall),
                Stop::Signal(libc::SIGSTOP) => signal = libc::SIGSTOP,
                Stop::Signal(number) => match SignalInfo::of(self.tid)?.decode() {
                    fault if fault.is_fault() || fault.code > 0 => return Some(Halt::Fault(fault)),
                    _ => self.deferred.push(number),
                },
                Stop::Paused | Stop::Group(_) => self.missed_a_pause = true,
                _ => {}
            }
        }
    }

    fn advance(&mut self, how: Restart, signal: i32) -> Option<Stop> {
        self.tracer.current.take()?;
        ptrace::restart(self.tid, how, signal);
        let stop = self.tracer.waiter.wait_for(self.tid);
        if matches!(
            stop,
            Stop::Ended(_) | Stop::Exiting | Stop::Departed | Stop::Exec
        ) {
            self.tracer.waiter.put_back(self.tid, stop);
            return None;
        }
        self.tracer.current = Some(Current::new(self.tid, stop));
        // A sample of code that runs for us is dropped.
        if stop == Stop::Signal(libc::SIGSTOP)
            && sampler::is_sample(&SignalInfo::of(self.tid)?.decode())
        {
            return self.advance(how, 0);
        }
        Some(stop)
    }

    /// Makes a system call through the `syscall` instruction at `gate`.
    pub fn syscall(mut self, gate: u64, number: i64, args: [u64; 6]) -> Option<i64> {
        let saved = ptrace::registers(self.tid)?;
        ptrace::set_registers(self.tid, &saved.for_syscall(gate, number, args));
        self.run(Restart::ToSyscall)?;
        let result = match self.run(Restart::ToSyscall)? {
            Halt::Syscall => ptrace::registers(self.tid)?.result() as i64,
            Halt::Fault(_) => -i64::from(libc::EFAULT),
        };
        self.put_back(&saved)?;
        Some(result)
    }

    /// Calls a function of no arguments, which returns to the `syscall` instruction
    /// at `gate`. `write` stores a word; `pass` gets the thread past a breakpoint.
    pub fn call(
        mut self,
        function: u64,
        gate: u64,
        write: impl FnOnce(u64, u64) -> Option<()>,
        mut pass: impl FnMut(&mut Registers) -> bool,
    ) -> Option<u64> {
        let (saved, vectors) = (ptrace::registers(self.tid)?, VectorState::of(self.tid)?);
        let mut registers = saved.for_call(function);
        write(registers.sp(), gate)?;
        self.allow_traps();
        let result = loop {
            ptrace::set_registers(self.tid, &registers);
            let halt = self.run(Restart::ToSyscall)?;
            registers = ptrace::registers(self.tid)?;
            match halt {
                Halt::Syscall if registers.syscall_address() == gate => {
                    // The function has returned to the gate, where the kernel takes its
                    // result for the number of a system call. Replace that with a harmless
                    // call.
                    let result = registers.replace_syscall(libc::SYS_getpid);
                    ptrace::set_registers(self.tid, &registers);
                    self.run(Restart::ToSyscall)?;
                    break Some(result);
                }
                Halt::Syscall => {}
                Halt::Fault(fault) if fault.number == SIGTRAP && pass(&mut registers) => {}
                Halt::Fault(_) => break None,
            }
        };
        vectors.restore(self.tid);
        self.put_back(&saved)?;
        result
    }

    /// Restores the registers and leaves the thread paused. When it is resumed from a pause,
    /// the kernel restarts any system call that it was in when we borrowed it.
    fn put_back(&mut self, registers: &Registers) -> Option<()> {
        ptrace::set_registers(self.tid, registers);
        self.missed_a_pause = false;
        loop {
            ptrace::interrupt(self.tid);
            if let Stop::Paused | Stop::Group(_) = self.advance(Restart::Continue, 0)? {
                return Some(());
            }
        }
    }

    /// Makes a paused thread get this SIGTRAP when it is resumed.
    pub fn raise_trap(mut self, signal: &SignalInfo) -> Option<()> {
        self.allow_traps();
        process::signal_thread(self.tid, SIGTRAP);
        loop {
            match self.advance(Restart::Continue, 0)? {
                Stop::Signal(SIGTRAP) => break,
                Stop::Signal(other) => self.deferred.push(other),
                _ => self.missed_a_pause = true,
            }
        }
        self.substitute(signal);
        Some(())
    }

    /// Runs a thread that has stopped at this signal to the entry of its next system call,
    /// which must be at hand. The kernel queues the signal again, since it is blocked meanwhile.
    pub fn postpone(mut self, mut signal: i32) -> Option<()> {
        ptrace::set_signal_mask(self.tid, u64::MAX);
        loop {
            match self.advance(Restart::ToSyscall, std::mem::take(&mut signal))? {
                Stop::Syscall => return Some(()),
                Stop::Signal(unblockable) => signal = unblockable,
                _ => self.missed_a_pause = true,
            }
        }
    }

    /// Makes a thread that has stopped at a signal get this signal in its place.
    pub fn substitute(&mut self, signal: &SignalInfo) {
        signal.apply(self.tid);
        let stop = Stop::Signal(signal.decode().number);
        self.tracer.current = Some(Current::new(self.tid, stop));
    }
}

impl Drop for Remote<'_> {
    fn drop(&mut self) {
        if self.tracer.current.is_none() {
            return;
        }
        ptrace::set_signal_mask(self.tid, self.mask);
        for &signal in &self.deferred {
            process::signal_thread(self.tid, signal);
        }
        if self.missed_a_pause {
            ptrace::interrupt(self.tid);
        }
    }
}
