//! `print`, which shows a value member by member. It becomes a `printf`.

use super::places::{Found, Place};
use super::types::{Member, Type};
use super::{Checker, Typed};
use crate::integer::Int;
use crate::ir::{Action, Expr, Operand, Scope};
use crate::print::Format;
use crate::source::{Position, Result};
use crate::syntax::ast;

/// The most values that one `print` shows, and the deepest that they nest.
const MAX_VALUES: usize = 10_000;
const MAX_DEPTH: usize = 50;

/// A format and its values, as they are put together.
struct Outline {
    /// The variable that holds the object, or if `is_indirect` its address.
    variable: usize,
    is_indirect: bool,
    format: String,
    operands: Vec<Operand>,
    values: usize,
    at: Position,
}

impl<'a> Checker<'a> {
    #[inline(never)]
    pub(super) fn print(&mut self, argument: &'a ast::Expr) -> Result<Typed> {
        let (value, at) = (self.value(argument)?, argument.position);
        // One port of DTrace takes the object, and another its address.
        let ty = match (value.ty, self.types.target(value.ty)) {
            (Type::Pointer(_), Some(record @ Type::Record(_))) => record,
            (ty, _) => ty,
        };
        self.size(ty, at)?;
        let holder = ty.scalar().map_or(Type::SIZE, |_| ty);
        let variable = self.allocate(Scope::Clause, holder, Vec::new(), at)?.index;
        let place = Place::new(Expr::Variable(variable), holder);
        let store = self.store(place, Typed::new(value.expr, holder), at)?.expr;
        let mut outline = Outline {
            variable,
            is_indirect: ty.scalar().is_none(),
            format: self.types.name(ty).replace('`', "") + " ",
            operands: Vec::new(),
            values: 0,
            at,
        };
        let (offset, bit_field) = (0, None);
        self.outline(
            &mut outline,
            Member {
                ty,
                offset,
                bit_field,
            },
            0,
        )?;
        let format =
            Format::parse((outline.format + "\n").as_bytes()).map_err(|it| at.mistake(it))?;
        let print = Typed::from(Action::Printf(format, outline.operands)).expr;
        Ok(Typed::new(Expr::Sequence(vec![store, print]), Type::Void))
    }

    /// Adds a part of the object, whose offset counts from the whole object's start.
    fn outline(&self, outline: &mut Outline, part: Member, depth: usize) -> Result<()> {
        let at = outline.at;
        outline.values += 1;
        if outline.values > MAX_VALUES || depth > MAX_DEPTH {
            return at.fail("this is too large for print(); print some of its members");
        }
        let inner = |member: Member| Member {
            offset: part.offset + member.offset,
            ..member
        };
        match (part.ty, self.types.target(part.ty)) {
            (Type::Record(index), _) => {
                let layout = self.types.records[index].layout.iter();
                let mut members = Vec::from_iter(layout.flat_map(|it| &it.members));
                members.sort_by_key(|&(name, it)| {
                    (
                        it.offset * 8 + it.bit_field.map_or(0, |it| it.shift as usize),
                        name,
                    )
                });
                outline.format += "{\n";
                let indent = "    ".repeat(depth);
                for (name, &member) in members {
                    outline.format += &format!("{indent}    {name} = ");
                    self.outline(outline, inner(member), depth + 1)?;
                    outline.format += "\n";
                }
                outline.format += &format!("{indent}}}");
            }
            (Type::Array { size, .. }, Some(ty)) if ty != Type::Int(Int::CHAR) => {
                outline.format += "[";
                for offset in (0..size).step_by(self.size(ty, at)?.max(1)) {
                    outline.format += if offset == 0 { " " } else { ", " };
                    let bit_field = None;
                    self.outline(
                        outline,
                        inner(Member {
                            ty,
                            offset,
                            bit_field,
                        }),
                        depth + 1,
                    )?;
                }
                outline.format += " ]";
            }
            (Type::Array { size: 0, .. }, _) => outline.format += "[ ]",
            _ => {
                let value = Found::Place(Place::of_member(outline.address(), part)).load();
                let (conversion, operand) = match part.ty {
                    Type::Float(_) => ("%g", self.float_operand(value, at)?),
                    Type::Pointer(_) => (
                        "%#x",
                        self.operand_of(Typed::new(value.expr, Type::SIZE), at)?,
                    ),
                    Type::Int(_) => ("%d", self.operand_of(value, at)?),
                    _ => ("\"%S\"", self.operand_of(value, at)?),
                };
                outline.format += conversion;
                outline.operands.push(operand);
            }
        }
        Ok(())
    }
}

impl Outline {
    fn address(&self) -> Expr {
        let variable = Expr::Variable(self.variable);
        match self.is_indirect {
            true => Expr::Load(Int::ULONG.into(), Box::new(variable)),
            false => variable,
        }
    }
}
