//! The actions that change the process or the machine.

use super::builtins::Moment;
use super::evaluate::Evaluator;
use super::{Fault, Outcome};
use crate::ir::Destructive;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::process::Command;
use std::time::Duration;

/// DTrace's own limit.
const LONGEST_CHILL: Duration = Duration::from_millis(500);

/// What is done outside the process once its clause has ended, in order with the output.
pub enum Errand {
    System(OsString),
    Reopen(OsString),
}

impl<'a> Evaluator<'a> {
    /// Carries out an action on the process, or gives the errand that it stands for.
    pub(super) fn destroy(&mut self, action: &'a Destructive) -> Outcome<Option<Errand>> {
        match action {
            Destructive::Raise(signal) => {
                let signal = i32::try_from(self.value(signal)?).ok();
                let signal = signal.filter(|it| (1..=64).contains(it));
                if !signal.is_some_and(|it| self.firing.raise(it)) {
                    return Err(Fault::IllegalOperation);
                }
            }
            Destructive::Chill(nanoseconds) => {
                let time = Duration::from_nanos(self.value(nanoseconds)?);
                if time > LONGEST_CHILL {
                    return Err(Fault::IllegalOperation);
                }
                std::thread::sleep(time);
                self.state.moment = Moment::now();
            }
            Destructive::Copyout {
                from,
                to,
                size,
                is_string,
            } => {
                let (from, to) = (self.value(from)?, self.value(to)?);
                let (size, memory) = (self.value(size)? as usize, &self.state.memory);
                let mut bytes = match is_string {
                    true => [memory.string(from)?, b"\0"].concat(),
                    false => memory.bytes(from, size)?.to_vec(),
                };
                bytes.truncate(size);
                if !self.firing.write(to, &bytes) {
                    return Err(Fault::BadProcessAddress(to));
                }
            }
            Destructive::System(format, operands) | Destructive::Reopen(format, operands) => {
                let (data, mut text) = (self.data(operands)?, Vec::new());
                let values = data.iter().zip(operands.iter().map(|it| it.shape));
                format.print(&mut text, values, &[], &self.state.options);
                return Ok(Some(match action {
                    Destructive::System(..) => Errand::System(OsString::from_vec(text)),
                    _ => Errand::Reopen(OsString::from_vec(text)),
                }));
            }
        }
        Ok(None)
    }
}

/// Runs a shell's command, and waits for it. As in DTrace, its status is not looked at.
pub fn system(command: &OsString) -> io::Result<()> {
    let status = Command::new("/bin/sh").arg("-c").arg(command).status();
    status.map(drop)
}
