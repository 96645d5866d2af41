//! `--syscalls`: a second process follows the programs with ptrace, and adds their
//! system calls to the recording as a writer would.
//!
//! As a process of its own, it leaves `tracex` the command's ordinary parent, and
//! the kernel lets the programs go however it ends.

#[cfg(target_arch = "x86_64")]
mod follow;

use anyhow::{Context, Result, ensure};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use trtools_collect::Recording;

/// Makes `tracex` the follower. Its value is the recording's segment and door, with a colon between, and `p` if it attaches.
const VARIABLE: &str = "TRTOOLS_FOLLOW_SYSCALLS";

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
            .env(
                VARIABLE,
                format!(
                    "{}:{}{mode}",
                    recording.segment.id(),
                    recording.door().unwrap_or(0)
                ),
            )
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
        let (segment, door) = value.trim_end_matches('p').split_once(':')?;
        let (segment, door) = (
            segment.parse().ok()?,
            door.parse().ok().filter(|&it| it != 0),
        );
        return Some(trtools_cli::run("tracex", || {
            follow::run(segment, door, value.ends_with('p'))
        }));
    }
    None
}

/// The name of the call that a record's number stands for.
pub fn name(number: u32) -> String {
    #[cfg(target_arch = "x86_64")]
    return follow::name(number);
    #[cfg(not(target_arch = "x86_64"))]
    number.to_string()
}
