//! Stops a process for a moment, to change it. The process runs on if the visitor dies at any point.

use crate::sys::ptrace::{self, Restart, Stop, SyscallStop};
use crate::tracer::interruptions;
use crate::x86_64::detour;
use crate::{Call, Memory, Registers, procfs};
use rustc_hash::FxHashSet;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

const OPTIONS: i32 = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC;

/// One thread that is stopped, and perhaps the rest of its process too. They go on when this is dropped.
///
/// It needs a thread of ours to itself. That thread should end soon after an error, since
/// nothing else lets go of a thread that would not stop.
pub struct Visit {
    tid: u32,
    stopped: FxHashSet<u32>,
}

/// What the visited thread has come to.
pub enum Step {
    /// A system call's entry.
    Entry(Call),
    /// Its exit.
    Exit,
    /// A new program. The exit of `execve` comes next.
    Exec,
}

fn ended() -> io::Error {
    io::Error::from_raw_os_error(libc::ESRCH)
}

impl Visit {
    /// Stops a thread, and waits for that no longer than `patience`.
    pub fn begin(tid: u32, patience: Duration) -> io::Result<Self> {
        let mut visit = Self {
            tid,
            stopped: FxHashSet::default(),
        };
        visit.stop(vec![tid], Instant::now() + patience)?;
        visit.registers(tid).map(|_| visit)
    }

    /// The first thread that was stopped.
    pub fn tid(&self) -> u32 {
        self.tid
    }

    /// The threads that are stopped.
    pub fn threads(&self) -> impl Iterator<Item = u32> {
        self.stopped.iter().copied()
    }

    /// Stops the process's other threads.
    pub fn stop_all(&mut self, patience: Duration) -> io::Result<()> {
        let (deadline, mut seen) = (Instant::now() + patience, self.stopped.clone());
        // A thread that is still running may start another.
        loop {
            let mut new = procfs::threads(self.tid);
            new.retain(|&tid| seen.insert(tid));
            if new.is_empty() {
                return Ok(());
            }
            self.stop(new, deadline)?;
        }
    }

    fn stop(&mut self, tids: Vec<u32>, deadline: Instant) -> io::Result<()> {
        const SHORTEST_NAP: Duration = Duration::from_micros(10);
        const LONGEST_NAP: Duration = Duration::from_millis(1);
        let (mut awaited, mut refusal) = (FxHashSet::default(), Ok(()));
        for tid in tids {
            match ptrace::seize(tid, OPTIONS) {
                Ok(()) => {
                    ptrace::interrupt(tid);
                    awaited.insert(tid);
                }
                Err(_) if procfs::has_ended(tid) => {}
                Err(cause) => refusal = Err(cause),
            }
        }
        let mut nap = SHORTEST_NAP;
        while !awaited.is_empty() {
            match ptrace::wait(false)? {
                Some((tid, Stop::Signal(signal))) => {
                    interruptions::undo(tid);
                    ptrace::interrupt(tid);
                    ptrace::restart(tid, Restart::Continue, signal);
                }
                Some((tid, Stop::Ended(_))) => {
                    awaited.remove(&tid);
                    self.stopped.remove(&tid);
                }
                Some((tid, stop)) => {
                    interruptions::undo(tid);
                    awaited.remove(&tid);
                    self.stopped.insert(tid);
                    if stop == Stop::Exec {
                        return Err(ErrorKind::Interrupted.into());
                    }
                    nap = SHORTEST_NAP;
                }
                None if Instant::now() > deadline => return Err(ErrorKind::TimedOut.into()),
                None => {
                    // The end of a process's first thread is not reported while others run.
                    awaited.retain(|&tid| nap < LONGEST_NAP || !procfs::has_ended(tid));
                    std::thread::sleep(nap);
                    nap = LONGEST_NAP.min(nap * 3 / 2);
                }
            }
        }
        refusal
    }

    /// A stopped thread's registers.
    pub fn registers(&self, tid: u32) -> io::Result<Registers> {
        ptrace::registers(tid).ok_or_else(ended)
    }

    /// Has a stopped thread go on at another address.
    pub fn divert(&self, tid: u32, address: u64) -> io::Result<()> {
        let mut registers = self.registers(tid)?;
        registers.set_ip(address);
        ptrace::set_registers(tid, &registers);
        Ok(())
    }

    /// Whether the first thread runs x86_64 code.
    pub fn is_64_bit(&self) -> bool {
        self.registers(self.tid).is_ok_and(|it| it.is_64_bit())
    }

    /// Runs the first thread to its next step. Its signals are delivered on the way.
    pub fn step(&mut self) -> io::Result<Step> {
        let (mut how, mut signal) = (Restart::ToSyscall, 0);
        loop {
            ptrace::restart(self.tid, how, signal);
            (how, signal) = match self.wait()? {
                Stop::Syscall => {
                    return Ok(match ptrace::syscall_stop(self.tid)? {
                        SyscallStop::Entry(call) => Step::Entry(call),
                        SyscallStop::Exit(_) => Step::Exit,
                    });
                }
                Stop::Exec => return Ok(Step::Exec),
                Stop::Signal(signal) => (Restart::ToSyscall, signal),
                Stop::Group(_) => (Restart::Listen, 0),
                _ => (Restart::ToSyscall, 0),
            };
        }
    }

    fn wait(&mut self) -> io::Result<Stop> {
        loop {
            match ptrace::wait(true)? {
                Some((tid, Stop::Ended(_))) if tid == self.tid => return Err(ended()),
                // It takes its process's id.
                Some((tid, Stop::Exec)) => {
                    (self.tid, self.stopped) = (tid, FxHashSet::from_iter([tid]));
                    return Ok(Stop::Exec);
                }
                Some((tid, stop)) if tid == self.tid => return Ok(stop),
                _ => {}
            }
        }
    }

    /// Writes even to code, and even where the kernel forbids that through `/proc`. It is slow.
    pub fn poke(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        const WORD: usize = size_of::<u64>();
        let skipped = address as usize % WORD;
        let start = address - skipped as u64;
        let mut span = vec![0; (skipped + bytes.len()).next_multiple_of(WORD)];
        if !Memory::of(self.tid).read_exact(start, &mut span) {
            return Err(io::Error::from_raw_os_error(libc::EFAULT));
        }
        let old = span.clone();
        span[skipped..][..bytes.len()].copy_from_slice(bytes);
        let words = span.as_chunks::<WORD>().0.iter().zip(old.chunks(WORD));
        for (at, (new, _)) in
            ((start..).step_by(WORD).zip(words)).filter(|(_, (new, old))| new != old)
        {
            ptrace::poke(self.tid, at, u64::from_ne_bytes(*new))?;
        }
        Ok(())
    }

    /// Has the first thread make a system call. It must not be at another's entry.
    pub fn syscall(&mut self, number: i64, args: [u64; 6]) -> io::Result<u64> {
        let (tid, place) = (self.tid, self.spare_code()?);
        let mut saved = self.registers(tid)?;
        if let Some(abort) = ptrace::rseq_area(tid).and_then(|area| self.abort_of(area, saved.ip()))
        {
            saved.set_ip(abort);
        }
        let mask = ptrace::signal_mask(tid).ok_or_else(ended)?;
        self.poke(place, &detour::code(&saved, mask))?;
        ptrace::set_registers(tid, &saved.for_syscall(place, number, args));
        // A seccomp filter may raise SIGSYS, and if that is blocked the kernel drops its handler.
        ptrace::set_signal_mask(tid, mask | !procfs::signal_bit(libc::SIGSYS));
        let result = self.run_syscall();
        ptrace::set_signal_mask(tid, mask);
        ptrace::set_registers(tid, &saved);
        self.poke(place, &[0; detour::BYTES])?;
        match result? {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            result => Ok(result as u64),
        }
    }

    fn run_syscall(&mut self) -> io::Result<i64> {
        let (mut stops, mut signal) = (0, 0);
        while stops < 2 {
            ptrace::restart(self.tid, Restart::ToSyscall, std::mem::take(&mut signal));
            match self.wait()? {
                Stop::Syscall => stops += 1,
                Stop::Signal(libc::SIGSTOP) => signal = libc::SIGSTOP,
                Stop::Signal(_) | Stop::Exec => return Err(ErrorKind::PermissionDenied.into()),
                _ => {}
            }
        }
        Ok(self.registers(self.tid)?.result() as i64)
    }

    /// Where the kernel would send a thread that is inside a restartable sequence. It forgets that after a detour.
    fn abort_of(&self, rseq_area: u64, ip: u64) -> Option<u64> {
        let word = |address: u64, index: u64| {
            Memory::of(self.tid).read_u64(address.wrapping_add(8 * index))
        };
        let sequence = word(rseq_area, 1)?;
        (ip.wrapping_sub(word(sequence, 1)?) < word(sequence, 2)?).then(|| word(sequence, 3))?
    }

    /// Room for a detour, in the padding at the end of the vDSO or of some other code.
    fn spare_code(&self) -> io::Result<u64> {
        let mut mappings = procfs::mappings(self.tid)?;
        mappings.retain(procfs::Mapping::is_code);
        mappings.sort_by_key(|it| it.path.as_os_str() != "[vdso]");
        let is_spare = |&place: &u64| {
            let mut bytes = [0; detour::BYTES];
            Memory::of(self.tid).read_exact(place, &mut bytes)
                && (bytes == [0; detour::BYTES] || bytes.starts_with(&detour::START))
        };
        (mappings
            .iter()
            .map(|it| it.range.end - detour::BYTES as u64))
        .find(is_spare)
        .ok_or_else(|| io::Error::other("its code has no padding"))
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        for &tid in &self.stopped {
            ptrace::restart(tid, Restart::Detach, 0);
        }
    }
}
