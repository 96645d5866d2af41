//! What a clause reads of its thread, so that a probe can capture that and let the thread go on.

use crate::Program;
use crate::integer::Operator;
use crate::ir::{Action, Builtin, Clause, Expr, REGISTERS, Routine, Statement};
use std::collections::BTreeSet;

/// All that some clauses can ask of a [`Firing`](crate::Firing), beyond its ids, time, CPU and `errno`.
#[derive(Debug, Default, PartialEq)]
pub struct Needs {
    /// The numbers of the arguments.
    pub arguments: BTreeSet<usize>,
    /// Whether they read the general registers.
    pub has_registers: bool,
    /// The process's memory.
    pub copies: Vec<Copied>,
}

/// Memory that an argument points to.
#[derive(Debug, PartialEq)]
pub struct Copied {
    /// The argument's number.
    pub argument: usize,
    /// What is added to it.
    pub offset: i32,
    /// How much is read there.
    pub extent: Extent,
}

/// How much memory is read.
#[derive(Debug, PartialEq)]
pub enum Extent {
    /// A C string, to at most so many bytes.
    Text(usize),
    /// So many bytes.
    Bytes(usize),
    /// At most as many bytes as the argument with this number says.
    Argument(usize),
}

/// The error is what a clause does that can't be done later.
type Outcome = Result<(), &'static str>;

impl Program {
    /// What the clauses of these [`Self::descriptions`] need, or why their thread must be stopped.
    pub fn needs(
        &self,
        descriptions: impl Iterator<Item = usize> + Clone,
    ) -> Result<Needs, String> {
        let mut survey = Survey {
            needs: Needs::default(),
            string_size: self.options().language.string_size,
        };
        for clause in &self.code.clauses {
            let is_chosen = descriptions
                .clone()
                .any(|it| clause.descriptions.contains(&it));
            let mut own = self.descriptions()[clause.descriptions.clone()].iter();
            let outcome = if is_chosen {
                survey.clause(clause)
            } else if own.any(|it| it.matches_special("ERROR")) {
                // It runs in the firing that failed, but has arguments of its own.
                let mut of_error = Survey {
                    needs: Needs::default(),
                    ..survey
                };
                let outcome = of_error.clause(clause);
                survey.needs.has_registers |= of_error.needs.has_registers;
                outcome.and(
                    of_error
                        .needs
                        .copies
                        .first()
                        .map_or(Ok(()), |_| Err(COMPUTED)),
                )
            } else {
                continue;
            };
            let place = || self.locate(self.descriptions()[clause.descriptions.start].position);
            outcome.map_err(|what| format!("the clause at {} {what}", place()))?;
        }
        Ok(survey.needs)
    }
}

const COMPUTED: &str = "copies memory whose address or size is not an argument or a constant";
const STACK: &str = "reads the stack";

struct Survey {
    needs: Needs,
    string_size: usize,
}

impl Survey {
    fn clause(&mut self, clause: &Clause) -> Outcome {
        self.all(clause.predicate.iter().map(|it| &it.1))?;
        self.block(&clause.body)
    }

    fn block(&mut self, statements: &[Statement]) -> Outcome {
        statements.iter().try_for_each(|statement| {
            self.expr(&statement.expr)?;
            statement
                .branches
                .iter()
                .flatten()
                .try_for_each(|it| self.block(it))
        })
    }

    fn all<'a>(&mut self, parts: impl IntoIterator<Item = &'a Expr>) -> Outcome {
        parts.into_iter().try_for_each(|it| self.expr(it))
    }

    fn expr(&mut self, expr: &Expr) -> Outcome {
        match expr {
            Expr::Constant(_) | Expr::Literal(_) | Expr::Zeros | Expr::Variable(_) => Ok(()),
            Expr::Builtin(builtin) => self.builtin(*builtin),
            Expr::Element { keys, .. } => self.all(keys.iter().map(|it| &it.expr)),
            Expr::Load(_, part) | Expr::Convert(_, part) => self.expr(part),
            Expr::Store { address, value, .. } | Expr::Update { address, value, .. } => {
                self.all([&**address, value])
            }
            Expr::Copy { to, from, .. } => self.all([&**to, from]),
            Expr::Binary(_, _, parts) => self.all(&**parts),
            Expr::Choose(parts) => self.all(&**parts),
            Expr::Sequence(parts) => self.all(parts),
            Expr::Call(routine, arguments) => self
                .all(arguments)
                .and_then(|()| self.call(*routine, arguments)),
            Expr::Action(action) => self.action(action),
        }
    }

    fn builtin(&mut self, builtin: Builtin) -> Outcome {
        use Builtin::*;
        match builtin {
            Argument(index) => _ = self.needs.arguments.insert(index),
            Target | Pid | Tid | Cpu | Errno | Timestamp | WallTimestamp | ExecName => {}
            ProbeId | EnablingId | ProbeProvider | ProbeModule | ProbeFunction | ProbeName => {}
            Caller | StackDepth => return Err(STACK),
            CpuTimestamp => return Err("reads vtimestamp"),
            ParentPid | Uid | Gid | EffectiveUid | EffectiveGid | ArgumentCount | ExecArguments
            | WorkingDirectory => {
                return Err("reads a fact about the process that may change");
            }
        }
        Ok(())
    }

    fn call(&mut self, routine: Routine, arguments: &[Expr]) -> Outcome {
        use Routine::*;
        match (routine, arguments) {
            (Copyinstr, [address, ..]) => self.copy(address, Extent::Text(self.string_size)),
            (Copyin | Copyinto, [address, size, ..]) => {
                self.copy(address, extent(size).ok_or(COMPUTED)?)
            }
            (Register, &[Expr::Constant(index)]) if !is_special(index) => {
                self.needs.has_registers = true;
                Ok(())
            }
            (Register, _) => Err("reads the flags or a segment register"),
            (Copyinstr | Copyin | Copyinto, _) => Err(COMPUTED),
            (Ustack, _) => Err(STACK),
            (Uaddr | Ufunc | Umod, _) => Err("names an address, whose module may be unloaded"),
            (File(_), _) => Err("reads fds[]"),
            (Progenyof, _) => Err("calls progenyof()"),
            (
                Alloca | Bcopy | Stringof | Compare | Strlen | Strjoin | Strchr | Strrchr | Strstr
                | Strtok,
                _,
            )
            | (
                Substr | Index | Rindex | Toupper | Tolower | Lltostr | Strtoll | Basename
                | Dirname,
                _,
            )
            | (Cleanpath | InetNtop | SwapBytes | Rand | Speculation, _) => Ok(()),
        }
    }

    fn copy(&mut self, address: &Expr, extent: Extent) -> Outcome {
        let (argument, offset) = pointer(address).ok_or(COMPUTED)?;
        self.needs.copies.push(Copied {
            argument,
            offset,
            extent,
        });
        Ok(())
    }

    fn action(&mut self, action: &Action) -> Outcome {
        match action {
            Action::Trace(operand) => self.expr(&operand.expr),
            Action::Tracemem {
                address,
                size,
                limit,
            } => self.all([address, size].into_iter().chain(limit)),
            Action::Printf(_, operands) => self.all(operands.iter().map(|it| &it.expr)),
            Action::Aggregate {
                keys,
                value,
                weight,
                ..
            } => self.all(keys.iter().map(|it| &it.expr).chain([value, weight])),
            Action::Printa(..) | Action::Clear(_) | Action::SetOption(_) => Ok(()),
            Action::Trunc(_, part) | Action::Normalize(_, part) => self.expr(part),
            Action::Speculate(part) | Action::Commit(part) | Action::Discard(part) => {
                self.expr(part)
            }
            Action::Exit(_) => Err("calls exit()"),
            Action::Destructive(_) => Err("has a destructive action"),
        }
    }
}

/// The flags and the segment registers come last in `uregs[]`.
fn is_special(register: u64) -> bool {
    REGISTERS[..=register as usize].contains(&"eflags")
}

/// The argument and the offset whose sum an address is.
fn pointer(address: &Expr) -> Option<(usize, i32)> {
    match address {
        Expr::Builtin(Builtin::Argument(index)) => Some((*index, 0)),
        Expr::Convert(int, inner) if int.bytes == 8 => pointer(inner),
        Expr::Binary(Operator::Add, int, parts) if int.bytes == 8 => {
            let ((argument, offset), more) = (pointer(&parts[0])?, constant(&parts[1])?);
            Some((
                argument,
                offset.checked_add((more as i64).try_into().ok()?)?,
            ))
        }
        _ => None,
    }
}

fn constant(expr: &Expr) -> Option<u64> {
    match expr {
        Expr::Constant(value) => Some(*value),
        Expr::Convert(int, inner) => Some(int.wrap(constant(inner)?)),
        _ => None,
    }
}

/// A bound on a size.
fn extent(size: &Expr) -> Option<Extent> {
    match (constant(size), size) {
        (Some(bytes), _) => Some(Extent::Bytes(bytes as usize)),
        (_, Expr::Builtin(Builtin::Argument(index))) => Some(Extent::Argument(*index)),
        // Cutting a size short makes it smaller, or so large that the script can't copy it.
        (_, Expr::Convert(_, inner)) => extent(inner),
        _ => None,
    }
}
