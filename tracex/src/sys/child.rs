//! Starts the command. The standard library's way needs sockets, which a small kernel may lack.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

/// A process that has not been waited for.
pub struct Child(i32);

/// A process that will run a command when it is released, and end if it is dropped.
pub struct Held {
    child: Child,
    gate: PipeWriter,
    failures: PipeReader,
}

impl Held {
    /// Forks. The command will start with the signal state and streams that we were given.
    /// Where Yama lets only ancestors trace a process, `tracer` may too.
    pub fn new(command: &mut Command, tracer: Option<u32>) -> io::Result<Self> {
        // SAFETY: it makes only calls that are safe after `fork`.
        unsafe {
            command.pre_exec(|| {
                trtools_inherited::restore_inherited_state();
                Ok(())
            })
        };
        let ((mut released, gate), (mut failures, mut failing)) = (io::pipe()?, io::pipe()?);
        // SAFETY: the child only allocates, which glibc and musl allow there, and runs the program.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            0 => {
                drop(gate);
                if let Some(tracer) = tracer {
                    // SAFETY: no pointers.
                    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(tracer)) };
                    let _ = failing.write_all(&[0]);
                }
                if released.read_exact(&mut [0]).is_ok() {
                    let number = command.exec().raw_os_error().unwrap_or(libc::EINVAL);
                    let _ = failing.write_all(&number.to_ne_bytes());
                }
                // SAFETY: it ends the process, without the parent's destructors.
                unsafe { libc::_exit(127) }
            }
            pid => {
                drop(failing);
                if tracer.is_some() {
                    failures.read_exact(&mut [0])?;
                }
                Ok(Self {
                    child: Child(pid),
                    gate,
                    failures,
                })
            }
        }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Returns once the program has replaced the process, or has failed to.
    pub fn release(mut self) -> io::Result<Child> {
        // If it has been killed, its status will say so.
        let _ = self.gate.write_all(&[0]);
        let mut number = [0; 4];
        if self.failures.read_exact(&mut number).is_err() {
            trtools_inherited::release_inherited_files(&[libc::STDERR_FILENO]);
            return Ok(self.child);
        }
        self.child.wait(0);
        Err(io::Error::from_raw_os_error(i32::from_ne_bytes(number)))
    }
}

impl Child {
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
