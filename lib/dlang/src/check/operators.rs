//! The operators that have no side effects.

use super::convert::{against_zero, binary, choose};
use super::types::Type;
use super::{Checker, Typed};
use crate::integer::{Int, Operator};
use crate::ir::{Expr, Routine};
use crate::source::{Position, Result};
use crate::syntax::ast::{self, Binary, Unary};

impl<'a> Checker<'a> {
    pub(super) fn unary(
        &mut self,
        operator: Unary,
        operand: &'a ast::Expr,
        at: Position,
    ) -> Result<Typed> {
        let (operator, constant) = match operator {
            Unary::Plus => (Operator::Multiply, 1),
            Unary::Minus => (Operator::Multiply, u64::MAX),
            Unary::Complement => (Operator::Xor, u64::MAX),
            Unary::Not => {
                let expr = against_zero(Operator::Equal, self.condition(operand)?);
                return Ok(Typed::new(expr, Type::INT));
            }
            Unary::Stringof => {
                let value = self.value(operand)?;
                return Ok(Typed::new(self.stringof(value, at)?, Type::String));
            }
            Unary::AddressOf => return self.address_of(operand, at),
            Unary::Dereference | Unary::SizeOf => unreachable!("these have methods of their own"),
        };
        let value = self.value(operand)?;
        let int = self.int_of(&value, operand.position)?.promoted();
        let expr = binary(operator, int, value.expr, Expr::Constant(constant));
        Ok(Typed::new(expr, Type::Int(int)))
    }

    pub(super) fn size(&self, ty: Type, at: Position) -> Result<usize> {
        self.types.size(ty).ok_or_else(|| {
            let name = self.types.name(ty);
            at.mistake(match ty {
                Type::Record(_) => format!("{name} is not defined; declare its members above"),
                _ => format!("{name} has no size"),
            })
        })
    }

    pub(super) fn size_of(&self, ty: Type, at: Position) -> Result<Typed> {
        let size = self.size(ty, at)?;
        Ok(Typed::new(Expr::Constant(size as u64), Type::SIZE))
    }

    pub(super) fn size_of_value(&mut self, operand: &'a ast::Expr) -> Result<Typed> {
        if let ast::Kind::String(text) = &operand.kind {
            return Ok(Typed::new(
                Expr::Constant(text.len() as u64 + 1),
                Type::SIZE,
            ));
        }
        let ty = self.value(operand)?.ty;
        self.size_of(ty, operand.position)
    }

    pub(super) fn binary(
        &mut self,
        operator: Binary,
        [left, right]: &'a [ast::Expr; 2],
        at: Position,
    ) -> Result<Typed> {
        match operator {
            Binary::Arithmetic(operator) => {
                let values = [self.value(left)?, self.value(right)?];
                self.operation(operator, values, [left.position, right.position], at)
            }
            Binary::Comma => {
                let (first, last) = (self.effect(left)?, self.value(right)?);
                Ok(Typed::new(Expr::Sequence(vec![first, last.expr]), last.ty))
            }
            _ => Ok(logical(
                operator,
                self.condition(left)?,
                self.condition(right)?,
            )),
        }
    }

    #[inline(never)]
    fn operation(
        &mut self,
        operator: Operator,
        [left, right]: [Typed; 2],
        [left_at, right_at]: [Position; 2],
        at: Position,
    ) -> Result<Typed> {
        let is_address = |value: &Typed| self.types.target(value.ty).is_some();
        match (operator, is_address(&left), is_address(&right)) {
            (_, false, false) => {}
            _ if operator.is_comparison() => {
                return self.compare_addresses(operator, [left, right], [left_at, right_at]);
            }
            (Operator::Add | Operator::Subtract, true, false) => {
                return self.advance(left, operator, right, at);
            }
            (Operator::Add, false, true) => return self.advance(right, operator, left, at),
            (Operator::Add, true, true) if left.ty == Type::String => {
                return at.fail("`+` does not join strings; write strjoin(a, b)");
            }
            (Operator::Subtract, true, true) => return self.distance(left, right, at),
            _ => {}
        }
        let ints = [self.int_of(&left, left_at)?, self.int_of(&right, right_at)?];
        let int = match (operator, &right.expr, operation_type(operator, ints)) {
            // C gives `1 << 40` no meaning, and DTrace computes it in 64 bits.
            (Operator::ShiftLeft, Expr::Constant(32..64), int) => Int::new(8, int.signed),
            (.., int) => int,
        };
        if let (Expr::Constant(left), Expr::Constant(right)) = (&left.expr, &right.expr)
            && operator.overflows(int, *left, *right)
        {
            self.code.overflows.insert(at);
        }
        let ty = match operator.is_comparison() {
            true => Type::INT,
            false => Type::Int(int),
        };
        Ok(Typed::new(binary(operator, int, left.expr, right.expr), ty))
    }

    fn compare_addresses(
        &self,
        operator: Operator,
        [left, right]: [Typed; 2],
        [left_at, right_at]: [Position; 2],
    ) -> Result<Typed> {
        let expr = if left.ty == Type::String || right.ty == Type::String {
            let strings = vec![
                self.string_of(left, left_at)?,
                self.string_of(right, right_at)?,
            ];
            against_zero(operator, Expr::Call(Routine::Compare, strings))
        } else {
            for (value, at) in [(&left, left_at), (&right, right_at)] {
                if self.types.target(value.ty).is_none() {
                    self.int_of(value, at)?;
                }
            }
            binary(operator, Int::ULONG, left.expr, right.expr)
        };
        Ok(Typed::new(expr, Type::INT))
    }

    /// The size of what a pointer points to.
    fn stride(&self, pointer: Type, at: Position) -> Result<Expr> {
        match self.types.target(pointer).filter(|ty| *ty != Type::Void) {
            Some(target) => Ok(self.size_of(target, at)?.expr),
            None => at.fail("`void *` allows no arithmetic; cast it first, as in (char *)p + 1"),
        }
    }

    /// The size in bytes of `count` elements of the type that `pointer` points to.
    pub(super) fn scaled(&self, pointer: Type, count: Typed, at: Position) -> Result<Expr> {
        self.int_of(&count, at)?;
        let stride = self.stride(pointer, at)?;
        Ok(binary(Operator::Multiply, Int::LONG, count.expr, stride))
    }

    pub(super) fn advance(
        &self,
        pointer: Typed,
        operator: Operator,
        count: Typed,
        at: Position,
    ) -> Result<Typed> {
        let bytes = self.scaled(pointer.ty, count, at)?;
        let expr = binary(operator, Int::ULONG, pointer.expr, bytes);
        Ok(Typed::new(expr, decayed(pointer.ty)))
    }

    fn distance(&self, left: Typed, right: Typed, at: Position) -> Result<Typed> {
        if self.types.target(left.ty) != self.types.target(right.ty) {
            return self.mismatch(right.ty, &self.types.name(left.ty), at);
        }
        let stride = self.stride(left.ty, at)?;
        let bytes = binary(Operator::Subtract, Int::LONG, left.expr, right.expr);
        let expr = binary(Operator::Divide, Int::LONG, bytes, stride);
        Ok(Typed::new(expr, Type::LONG))
    }

    pub(super) fn choice(&mut self, operands: &'a [ast::Expr; 3], at: Position) -> Result<Typed> {
        let condition = self.condition(&operands[0])?;
        let values = [
            self.branch(&condition, true, |it| it.value(&operands[1]))?,
            self.branch(&condition, false, |it| it.value(&operands[2]))?,
        ];
        self.unite(condition, values, operands, at)
    }

    #[inline(never)]
    fn unite(
        &mut self,
        condition: Expr,
        [then, otherwise]: [Typed; 2],
        [_, then_source, otherwise_source]: &'a [ast::Expr; 3],
        at: Position,
    ) -> Result<Typed> {
        let ty = match (decayed(then.ty), decayed(otherwise.ty)) {
            (Type::Int(a), Type::Int(b)) => Type::Int(a.common(b)),
            (Type::Stack, Type::Stack) | (Type::Symbol, Type::Symbol) => then.ty,
            // Allow `verbose ? printf(...) : 1;`, which older scripts use in place of `if`.
            (Type::Void | Type::Stack | Type::Symbol, _)
            | (_, Type::Void | Type::Stack | Type::Symbol) => Type::Void,
            (Type::String, _) | (_, Type::String) => Type::String,
            (Type::Int(_), ty @ Type::Pointer(_)) | (ty, _) => ty,
        };
        let mut branch = |value, source: &ast::Expr| match ty {
            Type::Void => self.discard(value, source),
            Type::Stack | Type::Symbol => Ok(value.expr),
            Type::Float(_) => self.mismatch(ty, "an integer", at),
            _ => self.assigned(value, ty, source.position),
        };
        let then = branch(then, then_source)?;
        let otherwise = branch(otherwise, otherwise_source)?;
        Ok(Typed::new(choose(condition, then, otherwise), ty))
    }
}

/// The type that C computes in.
pub fn operation_type(operator: Operator, [left, right]: [Int; 2]) -> Int {
    match operator {
        Operator::ShiftLeft | Operator::ShiftRight => left.promoted(),
        _ => left.common(right),
    }
}

fn decayed(ty: Type) -> Type {
    match ty {
        Type::Array { element, .. } => Type::Pointer(element),
        _ => ty,
    }
}

fn logical(operator: Binary, left: Expr, right: Expr) -> Typed {
    let truth = |expr| against_zero(Operator::NotEqual, expr);
    let expr = match operator {
        Binary::And => choose(left, truth(right), Expr::Constant(0)),
        Binary::Or => choose(left, Expr::Constant(1), truth(right)),
        _ => binary(Operator::Xor, Int::INT, truth(left), truth(right)),
    };
    Typed::new(expr, Type::INT)
}
