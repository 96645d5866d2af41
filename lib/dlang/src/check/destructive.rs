//! The actions that change the process or the machine, which a script must ask for.

use super::Checker;
use super::routines::count_arguments;
use crate::ir::{Action, Destructive, Expr};
use crate::source::{Position, Result};
use crate::syntax::ast;

impl<'a> Checker<'a> {
    /// Checks a call of one. Gives `None` if none has this name.
    #[inline(never)]
    pub(super) fn destructive(
        &mut self,
        name: &str,
        arguments: &'a [ast::Expr],
        at: Position,
    ) -> Result<Option<Action>> {
        const SIGSTOP: u64 = 19;
        let allowed = match name {
            "stop" => 0..=0,
            "raise" | "chill" => 1..=1,
            "copyout" | "copyoutstr" => 3..=3,
            "system" | "freopen" => 1..=usize::MAX,
            _ => return Ok(None),
        };
        if !self.allows_destructive {
            return at.fail(format!(
                "DTrace's destructive action {name}() needs -w, or #pragma D option destructive"
            ));
        }
        count_arguments(name, arguments, allowed, at)?;
        Ok(Some(Action::Destructive(match name {
            "stop" => Destructive::Raise(Expr::Constant(SIGSTOP)),
            "raise" => Destructive::Raise(self.integer(&arguments[0])?),
            "chill" => Destructive::Chill(self.integer(&arguments[0])?),
            "system" | "freopen" => {
                let (format, operands) = self.formatted(&arguments[0], &arguments[1..])?;
                match name {
                    "system" => Destructive::System(format, operands),
                    _ => Destructive::Reopen(format, operands),
                }
            }
            _ => Destructive::Copyout {
                from: self.address(&arguments[0])?,
                to: self.address(&arguments[1])?,
                size: self.integer(&arguments[2])?,
                is_string: name == "copyoutstr",
            },
        })))
    }
}
