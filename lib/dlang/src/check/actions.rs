//! The actions: calls that record or print, and have no value.

use super::routines::count_arguments;
use super::types::Type;
use super::{Checker, Typed};
use crate::Options;
use crate::integer::Int;
use crate::ir::{Action, Expr, Operand, Routine, Shape};
use crate::print::{Format, Wants};
use crate::source::{Position, Result};
use crate::syntax::ast;

impl From<Action> for Typed {
    fn from(action: Action) -> Self {
        Self::new(Expr::Action(Box::new(action)), Type::Void)
    }
}

impl<'a> Checker<'a> {
    /// Checks a call of an action. Gives `None` if no action has this name.
    #[inline(never)]
    pub(super) fn action(
        &mut self,
        name: &str,
        arguments: &'a [ast::Expr],
        at: Position,
    ) -> Result<Option<Action>> {
        let allowed = match name {
            "trace" | "exit" | "clear" | "denormalize" | "speculate" | "commit" | "discard" => {
                1..=1
            }
            "trunc" | "setopt" => 1..=2,
            "normalize" => 2..=2,
            "tracemem" => 2..=3,
            "printf" | "printa" => 1..=usize::MAX,
            _ => return self.destructive(name, arguments, at),
        };
        count_arguments(name, arguments, allowed, at)?;
        let first = &arguments[0];
        let optional = |checker: &mut Self, index: usize| {
            (arguments.get(index).map(|it| checker.integer(it))).transpose()
        };
        Ok(Some(match name {
            "trace" => Action::Trace(self.operand(first)?),
            "tracemem" => Action::Tracemem {
                address: self.address(first)?,
                size: self.integer(&arguments[1])?,
                limit: optional(self, 2)?,
            },
            "printf" => {
                let (format, operands) = self.formatted(first, &arguments[1..])?;
                Action::Printf(format, operands)
            }
            "printa" => self.printa(arguments)?,
            "clear" => Action::Clear(self.aggregation(first)?),
            "trunc" => Action::Trunc(
                self.aggregation(first)?,
                optional(self, 1)?.unwrap_or(Expr::Constant(0)),
            ),
            "normalize" | "denormalize" => Action::Normalize(
                self.aggregation(first)?,
                optional(self, 1)?.unwrap_or(Expr::Constant(1)),
            ),
            "setopt" => self.setopt(arguments)?,
            "speculate" => Action::Speculate(self.integer(first)?),
            "commit" => Action::Commit(self.integer(first)?),
            "discard" => Action::Discard(self.integer(first)?),
            _ => Action::Exit(self.integer(first)?),
        }))
    }

    pub(super) fn format(&mut self, expr: &'a ast::Expr) -> Result<Format> {
        let format = Format::parse(&self.string_constant(expr)?);
        format.map_err(|message| expr.position.mistake(message))
    }

    /// A format, and the values for it.
    pub(super) fn formatted(
        &mut self,
        text: &'a ast::Expr,
        arguments: &'a [ast::Expr],
    ) -> Result<(Format, Vec<Operand>)> {
        let format = self.format(text)?;
        if format.aggregated().next().is_some() {
            return text.position.fail("only printa() takes the `@` flag");
        }
        let (wanted, given) = (format.wants().count(), arguments.len());
        if wanted != given {
            let at = arguments.get(wanted).unwrap_or(text).position;
            return at.fail(format!(
                "the format takes {wanted} values, and is given {given}"
            ));
        }
        let mut operands = Vec::new();
        for ((letter, wants), argument) in format.wants().zip(arguments) {
            let (value, at) = (self.value(argument)?, argument.position);
            let ty = value.ty;
            let operand = match wants {
                Wants::Text if self.is_stringlike(&value) => Operand {
                    expr: self.string_of(value, at)?,
                    shape: Shape::String,
                },
                Wants::Float => {
                    operands.push(self.float_operand(value, at)?);
                    continue;
                }
                Wants::Symbol if ty.scalar().is_some() => Operand {
                    expr: Expr::Call(Routine::Uaddr, vec![value.expr]),
                    shape: Shape::Symbol,
                },
                _ => self.operand_of(value, at)?,
            };
            if !wants.accepts(operand.shape) {
                return self.mismatch(ty, &format!("for %{letter}, {}", wants.name()), at);
            }
            operands.push(operand);
        }
        Ok((format, operands))
    }

    /// The bits of a `float` or `double`, as an integer of its size.
    pub(super) fn float_operand(&self, value: Typed, at: Position) -> Result<Operand> {
        let int = match value.ty {
            Type::Float(4) => Int::UINT,
            Type::Float(8) => Int::ULONG,
            Type::Float(_) => return at.lacks("printing of a `long double`"),
            other => return self.mismatch(other, Wants::Float.name(), at),
        };
        Ok(Operand {
            expr: Expr::Load(int.into(), Box::new(value.expr)),
            shape: Shape::Int(int),
        })
    }

    fn setopt(&mut self, arguments: &'a [ast::Expr]) -> Result<Action> {
        let parts = arguments.iter().map(|it| self.string_constant(it));
        let setting = parts.collect::<Result<Vec<_>>>()?.join(&b'=');
        let setting = String::from_utf8_lossy(&setting).into_owned();
        let at = arguments[0].position;
        (Options::default().set(&setting)).map_err(|message| at.mistake(message))?;
        if setting.starts_with("strsize") {
            return at.fail("strsize cannot change once the script runs; use #pragma D option");
        }
        Ok(Action::SetOption(setting))
    }
}
