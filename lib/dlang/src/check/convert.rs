//! Conversions: those that a context implies, and casts.

use super::types::Type;
use super::{Checker, Typed};
use crate::integer::{Int, Operator};
use crate::ir::{Expr, Operand, Routine, Shape};
use crate::source::{Position, Result};
use crate::syntax::ast;

/// A binary operation, folded to a constant if it can be.
pub fn binary(operator: Operator, int: Int, left: Expr, right: Expr) -> Expr {
    if let (Expr::Constant(left), Expr::Constant(right)) = (&left, &right)
        && let Some(result) = operator.apply(int, *left, *right)
    {
        return Expr::Constant(result);
    }
    Expr::Binary(operator, int, Box::new([left, right]))
}

pub fn choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    match condition {
        Expr::Constant(0) => otherwise,
        Expr::Constant(_) => then,
        _ => Expr::Choose(Box::new([condition, then, otherwise])),
    }
}

/// Compares with zero, to give 0 or 1.
pub fn against_zero(operator: Operator, expr: Expr) -> Expr {
    binary(operator, Int::LONG, expr, Expr::Constant(0))
}

impl Typed {
    pub(super) fn is_null(&self) -> bool {
        matches!(self.expr, Expr::Constant(0)) && self.ty.scalar().is_some()
    }

    /// An integer or address as an `int`.
    pub(super) fn converted(self, int: Int) -> Expr {
        match self.expr {
            Expr::Constant(value) => Expr::Constant(int.wrap(value)),
            expr if int.bytes == 8 || self.ty == Type::Int(int) => expr,
            expr => Expr::Convert(int, Box::new(expr)),
        }
    }
}

impl<'a> Checker<'a> {
    /// Says that a value is not what its place needs.
    pub(super) fn mismatch<T>(&self, found: Type, wanted: &str, at: Position) -> Result<T> {
        let hint = match found {
            Type::Void => return at.fail(format!("this has no value, and {wanted} is needed")),
            Type::Float(_) => return at.fail("D has no floating-point arithmetic"),
            Type::Int(Int::LONG | Int::ULONG) if wanted.contains("string") => {
                "; for a string in the process, write copyinstr(ADDRESS)"
            }
            Type::Pointer(_) if wanted.contains("string") => "; convert it with stringof()",
            Type::Int(Int::LONG | Int::ULONG) if wanted.contains("pointer") => {
                "; for memory in the process, write (TYPE *)copyin(ADDRESS, SIZE)"
            }
            _ => "",
        };
        let found = self.types.name(found);
        at.fail(format!("{wanted} is needed here, not {found}{hint}"))
    }

    /// An expression that is not zero when `expr` is true. A string is true
    /// unless it is empty.
    pub(super) fn condition(&mut self, expr: &'a ast::Expr) -> Result<Expr> {
        let value = self.value(expr)?;
        match value.ty {
            Type::Int(_) | Type::Pointer(_) | Type::Array { .. } => Ok(value.expr),
            Type::String => Ok(Expr::Call(Routine::Strlen, vec![value.expr])),
            other => self.mismatch(other, "a condition", expr.position),
        }
    }

    pub(super) fn int_of(&self, value: &Typed, at: Position) -> Result<Int> {
        match value.ty {
            Type::Int(int) => Ok(int),
            other => self.mismatch(other, "an integer", at),
        }
    }

    pub(super) fn integer(&mut self, expr: &'a ast::Expr) -> Result<Expr> {
        let value = self.value(expr)?;
        self.int_of(&value, expr.position)?;
        Ok(value.expr)
    }

    /// An integer, or the address that a pointer, array or string stands for.
    pub(super) fn address(&mut self, expr: &'a ast::Expr) -> Result<Expr> {
        let value = self.value(expr)?;
        match value.ty.scalar().is_some() || self.types.target(value.ty).is_some() {
            true => Ok(value.expr),
            false => self.mismatch(value.ty, "an address", expr.position),
        }
    }

    pub(super) fn constant(&mut self, expr: &'a ast::Expr) -> Result<i64> {
        match self.integer(expr)? {
            Expr::Constant(value) => Ok(value as i64),
            _ => expr.position.fail("a constant is needed here"),
        }
    }

    pub(super) fn string_constant(&mut self, expr: &'a ast::Expr) -> Result<Vec<u8>> {
        match self.value(expr)?.expr {
            Expr::Literal(index) => Ok(self.code.literals[index].clone()),
            _ => (expr.position).fail("a string in double quotes is needed here"),
        }
    }

    pub(super) fn is_stringlike(&self, value: &Typed) -> bool {
        self.types.is_text(value.ty) || value.is_null()
    }

    pub(super) fn string_of(&self, value: Typed, at: Position) -> Result<Expr> {
        match self.is_stringlike(&value) {
            true if value.is_null() => Ok(value.expr),
            true => self.stringof(value, at),
            false => self.mismatch(value.ty, "a string", at),
        }
    }

    pub(super) fn stringof(&self, value: Typed, at: Position) -> Result<Expr> {
        let most = match value.ty {
            Type::String => return Ok(value.expr),
            // In C, a length of 0 or 1 marks an array of unknown length, so it sets no limit.
            Type::Array { size, .. } if size > 1 => size as u64,
            Type::Array { .. } | Type::Pointer(_) | Type::Int(_) => u64::MAX,
            other => return self.mismatch(other, "an address", at),
        };
        let arguments = vec![value.expr, Expr::Constant(most)];
        Ok(Expr::Call(Routine::Stringof, arguments))
    }

    /// Converts as an assignment does.
    pub(super) fn assigned(&self, value: Typed, ty: Type, at: Position) -> Result<Expr> {
        match (ty, value.ty) {
            (Type::Int(int), Type::Int(_)) => Ok(value.converted(int)),
            (Type::String, _) => self.string_of(value, at),
            (Type::Pointer(_), from) if self.types.target(from).is_some() || value.is_null() => {
                Ok(value.expr)
            }
            (Type::Record(_) | Type::Array { .. }, _) if value.is_null() => Ok(Expr::Zeros),
            (Type::Record(_) | Type::Array { .. }, from) if from == ty => Ok(value.expr),
            (_, from) => self.mismatch(from, &self.types.name(ty), at),
        }
    }

    /// A value to print, or to use as a key.
    pub(super) fn operand(&mut self, expr: &'a ast::Expr) -> Result<Operand> {
        let value = self.value(expr)?;
        self.operand_of(value, expr.position)
    }

    pub(super) fn operand_of(&self, value: Typed, at: Position) -> Result<Operand> {
        let shape = self.shape(value.ty, at)?;
        let expr = match shape {
            Shape::String => self.stringof(value, at)?,
            _ => value.expr,
        };
        Ok(Operand { expr, shape })
    }

    pub(super) fn shape(&self, ty: Type, at: Position) -> Result<Shape> {
        Ok(match ty {
            Type::Int(int) => Shape::Int(int),
            Type::Pointer(_) => Shape::Int(Int::ULONG),
            _ if self.types.target(ty) == Some(Type::Int(Int::CHAR)) => Shape::String,
            Type::Array { .. } | Type::Record(_) => Shape::Bytes(self.size(ty, at)?),
            Type::Stack => Shape::Stack,
            Type::Symbol => Shape::Symbol,
            _ => return self.mismatch(ty, "a value", at),
        })
    }

    /// Checks keys, whose types must suit those of the first use.
    pub(super) fn keys(
        &mut self,
        keys: &'a [ast::Expr],
        first: Option<&[Shape]>,
        at: Position,
    ) -> Result<Vec<Operand>> {
        let Some(first) = first else {
            return keys.iter().map(|key| self.operand(key)).collect();
        };
        if first.len() != keys.len() {
            let (first, now) = (first.len(), keys.len());
            return at.fail(format!(
                "this was first used with {first} keys, and here has {now}"
            ));
        }
        let mut operands = Vec::new();
        for (key, &shape) in keys.iter().zip(first) {
            let value = self.value(key)?;
            let (ty, at) = (value.ty, key.position);
            let operand = if shape == Shape::String && self.is_stringlike(&value) {
                let expr = self.string_of(value, at)?;
                Operand { expr, shape }
            } else {
                self.operand_of(value, at)?
            };
            if !operand.shape.suits(shape) {
                return self.mismatch(ty, &format!("as in its first use, {}", shape.name()), at);
            }
            operands.push(operand);
        }
        Ok(operands)
    }

    pub(super) fn cast(
        &mut self,
        name: &'a ast::TypeName,
        operand: &'a ast::Expr,
        at: Position,
    ) -> Result<Typed> {
        let (ty, value) = (self.type_name(name)?, self.value(operand)?);
        let is_word = value.ty.scalar().is_some() || self.types.target(value.ty).is_some();
        let expr = match ty {
            Type::Void => self.discard(value, operand)?,
            Type::Float(_) => return self.mismatch(ty, "an integer", at),
            Type::Int(int) if is_word => value.converted(int),
            Type::Pointer(_) if is_word => value.expr,
            Type::String if value.is_null() => value.expr,
            Type::String => self.stringof(value, at)?,
            _ if ty == value.ty => value.expr,
            _ => {
                let (from, to) = (self.types.name(value.ty), self.types.name(ty));
                return at.fail(format!("{from} cannot be cast to {to}"));
            }
        };
        Ok(Typed::new(expr, ty))
    }
}
