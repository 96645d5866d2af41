//! Starts the command. The standard library's way needs sockets, which a small kernel may lack.

use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

/// A process that has not been waited for.
pub struct Child(i32);

impl Child {
    /// Returns once the program has replaced the child, or has failed to.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let (mut failures, mut far_end) = io::pipe()?;
        // SAFETY: the child only allocates, which glibc and musl allow there, and runs the program.
        let pid = match unsafe { libc::fork() } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => {
                let number = command.exec().raw_os_error().unwrap_or(libc::EINVAL);
                let _ = far_end.write_all(&number.to_ne_bytes());
                // SAFETY: it ends the process, without the parent's destructors.
                unsafe { libc::_exit(127) }
            }
            pid => pid,
        };
        drop(far_end);
        let mut number = [0; 4];
        if failures.read_exact(&mut number).is_err() {
            return Ok(Self(pid));
        }
        Self(pid).wait(0);
        Err(io::Error::from_raw_os_error(i32::from_ne_bytes(number)))
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.0 as u32
    }

    /// Its status, if it has ended.
    pub fn try_wait(&mut self) -> Option<ExitStatus> {
        self.wait(libc::WNOHANG)
    }

    fn wait(&mut self, options: i32) -> Option<ExitStatus> {
        let mut status = 0;
        // SAFETY: the pointer is valid for the call.
        let found = unsafe { libc::waitpid(self.0, &mut status, options) };
        (found == self.0).then(|| ExitStatus::from_raw(status))
    }
}
