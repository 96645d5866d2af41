//! Statements and expressions.

use super::actions::Pending;
use super::dynamic::LARGEST_KEPT;
use super::memory::Space;
use super::session::State;
use super::{Fault, Outcome};
use crate::ir::{Builtin, Clause, Code, Expr, Operand, Scope, Shape, Statement};
use crate::print::Datum;
use crate::source::Position;
use crate::{Firing, Probe, ProbeId};

/// Runs one clause in one firing.
pub struct Evaluator<'a> {
    pub code: &'a Code,
    pub state: &'a mut State,
    pub firing: &'a mut dyn Firing,
    pub probe: (ProbeId, &'a Probe),
    pub enabling: u32,
    /// In `ERROR`, the values of `arg0` and the rest, which replace the firing's.
    pub arguments: Option<&'a [u64]>,
    pub pending: Pending<'a>,
    pub has_overflowed: bool,
}

/// A fault, and where it was.
pub struct Failure {
    pub fault: Fault,
    /// The number of the action that failed, or 0 for the predicate.
    pub action: usize,
    pub position: Position,
}

impl<'a> Evaluator<'a> {
    #[inline(always)]
    pub fn clause(&mut self, clause: &'a Clause) -> Result<(), Failure> {
        if let Some((position, predicate)) = &clause.predicate
            && self.step(predicate, 0, *position)? == 0
        {
            return Ok(());
        }
        self.pending.has_line = clause.body.is_empty();
        self.block(&clause.body)
    }

    fn block(&mut self, statements: &'a [Statement]) -> Result<(), Failure> {
        for statement in statements {
            let value = self.step(&statement.expr, statement.number, statement.position)?;
            if let Some(branches) = &statement.branches {
                self.block(&branches[usize::from(value == 0)])?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn step(&mut self, expr: &'a Expr, action: usize, position: Position) -> Result<u64, Failure> {
        let outcome = self.value(expr);
        if self.has_overflowed {
            self.state.first_overflow.get_or_insert(position);
        }
        let cap = self.state.options.language.variables_size;
        self.state.memory.dynamic.end_statement(cap);
        outcome.map_err(|fault| Failure {
            fault,
            action,
            position,
        })
    }

    /// A constant costs no call.
    #[inline(always)]
    pub fn value(&mut self, expr: &'a Expr) -> Outcome<u64> {
        match expr {
            Expr::Constant(value) => Ok(*value),
            _ => self.compute(expr),
        }
    }

    /// The same for an expression that is most often a variable.
    #[inline(always)]
    fn address(&mut self, expr: &'a Expr) -> Outcome<u64> {
        match expr {
            Expr::Variable(index) => Ok(Space::Variable.address(*index)),
            Expr::Element {
                variable,
                keys,
                create,
            } => self.element(*variable, keys, *create),
            _ => self.compute(expr),
        }
    }

    fn compute(&mut self, expr: &'a Expr) -> Outcome<u64> {
        match expr {
            Expr::Constant(value) => Ok(*value),
            Expr::Literal(index) => Ok(Space::Literal.address(*index)),
            Expr::Zeros => Ok(Space::Zeros.address(0)),
            Expr::Variable(_) | Expr::Element { .. } => self.address(expr),
            Expr::Builtin(Builtin::Timestamp) => Ok(self.state.moment.timestamp(self.firing)),
            Expr::Builtin(builtin) => self.builtin(*builtin),
            Expr::Load(cell, address) => {
                let address = self.address(address)?;
                self.state.memory.load(address, *cell)
            }
            Expr::Store {
                cell,
                address,
                value,
            } => {
                let (value, address) = (self.value(value)?, self.address(address)?);
                self.state.memory.store(address, *cell, value)
            }
            Expr::Update {
                cell,
                address,
                operator,
                int,
                value,
                yields_old,
            } => {
                let (value, address) = (self.value(value)?, self.address(address)?);
                let old = self.state.memory.load(address, *cell)?;
                let new = operator
                    .apply(*int, old, value)
                    .ok_or(Fault::DivideByZero)?;
                let new = self.state.memory.store(address, *cell, new)?;
                Ok(if *yields_old { old } else { new })
            }
            Expr::Copy {
                to,
                from,
                size,
                is_string,
            } => {
                let (from, to) = (self.value(from)?, self.value(to)?);
                self.state.memory.copy(to, from, *size, *is_string)?;
                Ok(to)
            }
            Expr::Convert(int, value) => Ok(int.wrap(self.value(value)?)),
            Expr::Binary(operator, int, operands) => {
                let (left, right) = (self.value(&operands[0])?, self.value(&operands[1])?);
                self.has_overflowed |= operator.overflows(*int, left, right);
                operator.apply(*int, left, right).ok_or(Fault::DivideByZero)
            }
            Expr::Choose(operands) => match self.value(&operands[0])? {
                0 => self.value(&operands[2]),
                _ => self.value(&operands[1]),
            },
            Expr::Sequence(steps) => steps.iter().try_fold(0, |_, step| self.value(step)),
            Expr::Call(routine, arguments) => {
                let mut values = [0; 3];
                for (value, argument) in values.iter_mut().zip(arguments) {
                    *value = self.value(argument)?;
                }
                self.call(*routine, &values[..arguments.len()])
            }
            Expr::Action(action) => self.act(action).map(|()| 0),
        }
    }

    pub fn datum(&mut self, operand: &'a Operand) -> Outcome<Datum> {
        let value = self.value(&operand.expr)?;
        let memory = &self.state.memory;
        let bytes = match operand.shape {
            Shape::Int(_) => return Ok(Datum::Number(value)),
            Shape::String => memory.string(value)?,
            Shape::Bytes(size) => memory.bytes(value, size)?,
            Shape::Stack | Shape::Symbol => memory.text(value)?,
        };
        Ok(Datum::Bytes(bytes.to_vec()))
    }

    pub fn data(&mut self, operands: &'a [Operand]) -> Outcome<Vec<Datum>> {
        operands.iter().map(|operand| self.datum(operand)).collect()
    }

    #[inline(always)]
    fn element(&mut self, index: usize, keys: &'a [Operand], create: bool) -> Outcome<u64> {
        let variable = &self.code.variables[index];
        let slot = if keys.is_empty()
            && variable.scope == Scope::Thread
            && variable.size <= LARGEST_KEPT
        {
            let (tid, dynamic) = (self.firing.tid(), &mut self.state.memory.dynamic);
            match create {
                true => Some(dynamic.open_kept(tid, index, variable.size)),
                false => dynamic.find_kept(tid, index),
            }
        } else {
            self.keyed_slot(index, keys, create)?
        };
        Ok(slot.map_or(Space::Zeros.address(0), |slot| Space::Element.address(slot)))
    }

    #[inline(never)]
    fn keyed_slot(
        &mut self,
        index: usize,
        keys: &'a [Operand],
        create: bool,
    ) -> Outcome<Option<usize>> {
        let mut key = Vec::with_capacity(64);
        key.extend((index as u32).to_le_bytes());
        for operand in keys {
            match self.datum(operand)? {
                Datum::Number(number) => key.extend(number.to_le_bytes()),
                // A NUL ends the key unambiguously: a string holds none, and other data has a
                // fixed size.
                Datum::Bytes(bytes) => key.extend(bytes.into_iter().chain([0])),
            }
        }
        let variable = &self.code.variables[index];
        let owner = (variable.scope == Scope::Thread).then(|| self.firing.tid());
        let dynamic = &mut self.state.memory.dynamic;
        Ok(match create {
            true => Some(dynamic.open(owner, &key, variable.size)),
            false => dynamic.find(owner, &key),
        })
    }
}
