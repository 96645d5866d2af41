//! `--syscalls`: a second process follows the programs with ptrace, and adds their
//! system calls to the recording as a writer would.
//!
//! As a process of its own, it leaves `tracex` the command's ordinary parent, and
//! the kernel lets the programs go however it ends.

#[cfg(target_arch = "x86_64")]
mod follow;
#[cfg(target_arch = "x86_64")]
mod queue;

use crate::drain::Heading;
use crate::recording::Recording;
use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use trtools_replay::calls::SYSCALL_SOURCE;
use trtools_replay::pairing::{Replay, Stamps};
use trtools_runtime::layout::*;

/// Makes `tracex` the follower. Its value is the recording's segment, and `p` if it attaches.
const VARIABLE: &str = "TRTOOLS_FOLLOW_SYSCALLS";
/// In the number that a record carries: the call is a 32-bit program's.
const IS_32_BIT: u32 = 1 << 31;

/// The follower, as `tracex` sees it. It reads a process id, answers once it has
/// attached, and goes on until its input ends.
pub struct Follower(Child);

impl Follower {
    /// Starts it, for a command or else for a process that is running.
    pub fn start(recording: Recording, attaches: bool) -> Result<Self> {
        ensure!(
            cfg!(target_arch = "x86_64"),
            "--syscalls works only on x86_64"
        );
        let mode = if attaches { "p" } else { "" };
        let child = Command::new("/proc/self/exe")
            .arg0("syscall-follower")
            .env(VARIABLE, format!("{}{mode}", recording.segment.id()))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        Ok(Self(child.context(
            "cannot start the follower of system calls; is /proc mounted?",
        )?))
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// Has it follow a process. Returns false if it can't, and has said why.
    pub fn attach(&mut self, pid: u32) -> bool {
        let (Some(ask), Some(answer)) = (&mut self.0.stdin, &mut self.0.stdout) else {
            return false;
        };
        ask.write_all(&pid.to_ne_bytes()).is_ok() && answer.read_exact(&mut [0]).is_ok()
    }

    /// Lets the programs go. `drain` is called meanwhile, as it may be waiting for room.
    pub fn stop(mut self, mut drain: impl FnMut()) {
        drop(self.0.stdin.take());
        while let Ok(None) = self.0.try_wait() {
            drain();
        }
        if self.0.wait().is_ok_and(|status| status.code().is_none()) {
            trtools_cli::warn("the follower of system calls was killed, so later ones are missing");
        }
    }
}

/// Runs the follower, if that is what this process was started as.
pub fn follow_if_asked() -> Option<ExitCode> {
    #[cfg(target_arch = "x86_64")]
    if let Ok(value) = std::env::var(VARIABLE) {
        let segment = value.trim_end_matches('p').parse().ok()?;
        return Some(trtools_cli::run("tracex", || {
            follow::run(segment, value.ends_with('p'))
        }));
    }
    None
}

/// Turns the follower's records into calls.
#[derive(Default)]
pub struct Syscalls {
    /// By a call's number: its slot, as the catalog gives it.
    slots: FxHashMap<u32, u32>,
}

impl Syscalls {
    /// Takes a record, if it is one of the follower's.
    pub fn take(&mut self, heading: &Heading, event: &Event, stamps: Stamps, replay: &mut Replay) {
        let (id, place) = (heading.writer.id, event.place.load(Relaxed));
        let kind = match heading.kind {
            RECORD_SYSCALL_ENTRY => ENTER,
            RECORD_SYSCALL_EXIT => EXIT,
            RECORD_THREAD_END => return replay.end_observed(id.pid, id.tid, stamps.time(event)),
            RECORD_THREAD_NAME => {
                let name = [heading.writer.thread_pointer, place]
                    .map(u64::to_ne_bytes)
                    .concat();
                return replay.name_thread(id, &crate::lane::name(&name));
            }
            _ => return,
        };
        let slot = self.slot(event.word.load(Relaxed), replay);
        let event = Event {
            place: place.into(),
            time: event.time.load(Relaxed).into(),
            word: (slot + kind).into(),
        };
        replay.take_observed(&heading.writer, heading.lost, event, stamps);
    }

    fn slot(&mut self, number: u32, replay: &mut Replay) -> u32 {
        // A program that tries every number must not fill the memory.
        const MOST: usize = 10_000;
        let is_known = self.slots.len() < MOST || self.slots.contains_key(&number);
        let number = if is_known { number } else { !IS_32_BIT };
        *(self.slots.entry(number))
            .or_insert_with(|| replay.catalog.add_observed(SYSCALL_SOURCE, &name(number)))
    }
}

fn name(number: u32) -> String {
    #[cfg(target_arch = "x86_64")]
    return follow::name(number);
    #[cfg(not(target_arch = "x86_64"))]
    number.to_string()
}
