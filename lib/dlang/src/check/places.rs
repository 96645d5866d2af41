//! Objects in memory: finding, reading and writing them.

use super::convert::binary;
use super::operators::operation_type;
use super::types::{Member, Type};
use super::{Checker, Typed};
use crate::integer::{Int, Operator};
use crate::ir::{Cell, Expr};
use crate::source::{Position, Result};
use crate::syntax::ast::{self, Kind, Unary};

pub struct Place {
    pub address: Expr,
    pub ty: Type,
    pub bit_field: Option<Cell>,
}

impl Place {
    pub fn new(address: Expr, ty: Type) -> Self {
        Self {
            address,
            ty,
            bit_field: None,
        }
    }

    /// A member of the struct or union at `record`.
    pub fn of_member(record: Expr, member: Member) -> Self {
        let offset = Expr::Constant(member.offset as u64);
        Self {
            address: binary(Operator::Add, Int::ULONG, record, offset),
            ty: member.ty,
            bit_field: member.bit_field,
        }
    }

    fn cell(&self) -> Option<Cell> {
        self.bit_field.or(self.ty.scalar().map(Cell::from))
    }

    /// The type of what is read here: a narrow bit-field is an `int`.
    fn value_type(&self) -> Type {
        match self.bit_field {
            Some(cell) if cell.width < 32 => Type::INT,
            _ => self.ty,
        }
    }
}

/// What an expression names.
pub enum Found {
    Place(Place),
    Value(Typed),
}

impl Found {
    pub fn load(self) -> Typed {
        match self {
            Self::Value(value) => value,
            Self::Place(place) => match (place.cell(), place.value_type()) {
                (Some(cell), ty) => Typed::new(Expr::Load(cell, Box::new(place.address)), ty),
                (None, ty) => Typed::new(place.address, ty),
            },
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    /// A variable that does not exist is created with this type, if one is given.
    Write(Option<Type>),
}

impl Access {
    /// The access to a whole struct or array that is implied by this access to one of its parts.
    pub fn to_whole(self) -> Self {
        match self {
            Self::Read => Self::Read,
            Self::Write(_) => Self::Write(None),
        }
    }
}

impl<'a> Checker<'a> {
    pub(super) fn read(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        Ok(self.find_kind(expr, Access::Read)?.load())
    }

    fn find(&mut self, expr: &'a ast::Expr, access: Access) -> Result<Found> {
        self.descend(expr, |checker| checker.find_kind(expr, access))
    }

    fn find_kind(&mut self, expr: &'a ast::Expr, access: Access) -> Result<Found> {
        let at = expr.position;
        match &expr.kind {
            Kind::Variable(scope, name) => self.variable(*scope, name, &[], access, at),
            Kind::Index(array, keys) => match &array.kind {
                Kind::Variable(scope, name) if self.takes_keys(*scope, name, access)? => {
                    self.variable(*scope, name, keys, access, at)
                }
                _ => self.subscript(array, keys, access, at),
            },
            Kind::Member {
                object,
                member,
                is_arrow,
            } => match self.library_member(object, member)? {
                Some(value) => Ok(Found::Value(value)),
                None => self.member(object, member, *is_arrow, access),
            },
            Kind::Unary(Unary::Dereference, pointer) => {
                let pointer = self.find(pointer, access.to_whole())?.load();
                self.dereference(pointer, at).map(Found::Place)
            }
            _ => self.value_of_kind(expr).map(Found::Value),
        }
    }

    fn dereference(&self, pointer: Typed, at: Position) -> Result<Place> {
        match self.types.target(pointer.ty) {
            Some(Type::Void) => at.fail("a `void *` points to no type; cast it, as in *(int *)p"),
            Some(ty) => Ok(Place::new(pointer.expr, ty)),
            None => self.mismatch(pointer.ty, "a pointer", at),
        }
    }

    fn subscript(
        &mut self,
        array: &'a ast::Expr,
        keys: &'a [ast::Expr],
        access: Access,
        at: Position,
    ) -> Result<Found> {
        let array = self.find(array, access.to_whole())?.load();
        let Some(element) = self.types.target(array.ty) else {
            return self.mismatch(array.ty, "an array or pointer", at);
        };
        let [key] = keys else {
            return at.fail("this is no associative array, and takes one subscript");
        };
        let index = self.value(key)?;
        if let (Type::Array { size, .. }, Expr::Constant(index)) = (array.ty, &index.expr)
            && let length @ 2.. = size / self.size(element, at)?.max(1)
            && *index >= length as u64
        {
            return (key.position).fail(format!("this array has only {length} elements"));
        }
        let address = self.advance(array, Operator::Add, index, key.position)?;
        Ok(Found::Place(Place::new(address.expr, element)))
    }

    fn member(
        &mut self,
        object: &'a ast::Expr,
        name: &ast::Name,
        is_arrow: bool,
        access: Access,
    ) -> Result<Found> {
        let object = match &object.kind {
            Kind::Translate(..) if access != Access::Read => {
                return name.position.fail("this cannot be assigned to");
            }
            Kind::Translate(ty, operand) => {
                self.translate(ty, operand, Some(name), object.position)?
            }
            _ => self.find(object, access.to_whole())?.load(),
        };
        let record = match (object.ty, is_arrow) {
            (Type::Record(_), true) => return name.position.fail("this is no pointer; write `.`"),
            (Type::Pointer(_), false) => {
                return name.position.fail("this is a pointer; write `->`");
            }
            (_, true) => self.dereference(object, name.position)?,
            (ty, false) => Place::new(object.expr, ty),
        };
        let member = self.member_of(record.ty, name)?;
        Ok(Found::Place(Place::of_member(record.address, member)))
    }

    pub(super) fn member_of(&self, ty: Type, name: &ast::Name) -> Result<Member> {
        let Type::Record(index) = ty else {
            return self.mismatch(ty, "a struct or union", name.position);
        };
        self.size(ty, name.position)?;
        let layout = self.types.records[index].layout.as_ref();
        let member = layout.and_then(|layout| layout.members.get(&name.text));
        member.copied().ok_or_else(|| {
            let message = format!("{} has no member `{}`", self.types.name(ty), name.text);
            name.position.mistake(message)
        })
    }

    pub(super) fn offset_of(&mut self, ty: &'a ast::TypeName, name: &ast::Name) -> Result<Typed> {
        let ty = self.type_name(ty)?;
        let member = self.member_of(ty, name)?;
        if member.bit_field.is_some() {
            return name.position.fail("a bit-field has no offset in bytes");
        }
        Ok(Typed::new(Expr::Constant(member.offset as u64), Type::SIZE))
    }

    pub(super) fn address_of(&mut self, operand: &'a ast::Expr, at: Position) -> Result<Typed> {
        match self.find(operand, Access::Read)? {
            Found::Place(place) if matches!(place.address, Expr::Element { .. }) => {
                at.fail("`self->` variables and elements of associative arrays have no address")
            }
            Found::Place(place) if place.bit_field.is_none() => {
                Ok(Typed::new(place.address, self.types.pointer_to(place.ty)))
            }
            _ => at.fail("this has no address"),
        }
    }

    fn place(&mut self, expr: &'a ast::Expr, new_type: Type) -> Result<Place> {
        match self.find(expr, Access::Write(Some(new_type)))? {
            Found::Place(place) => Ok(place),
            Found::Value(_) => expr.position.fail("this cannot be assigned to"),
        }
    }

    pub(super) fn assignment(
        &mut self,
        [target, source]: &'a [ast::Expr; 2],
        at: Position,
    ) -> Result<Typed> {
        if let Some(action) = self.aggregate(target, source)? {
            return Ok(action);
        }
        let value = self.value(source)?;
        if self.types.size(value.ty).is_none() {
            return self.mismatch(value.ty, "a value that can be stored", source.position);
        }
        let place = self.place(target, value.ty)?;
        self.store(place, value, at)
    }

    pub(super) fn store(&self, place: Place, value: Typed, at: Position) -> Result<Typed> {
        let ty = place.value_type();
        let is_string = ty == Type::String || value.ty == Type::String && self.types.is_text(ty);
        let expr = match place.cell() {
            Some(cell) => Expr::Store {
                cell,
                value: Box::new(self.assigned(value, place.ty, at)?),
                address: Box::new(place.address),
            },
            None => Expr::Copy {
                from: Box::new(self.assigned(
                    value,
                    if is_string { Type::String } else { ty },
                    at,
                )?),
                to: Box::new(place.address),
                size: self.size(ty, at)?,
                is_string,
            },
        };
        Ok(Typed::new(expr, ty))
    }

    /// `target op= source`, or with no source `++` or `--`.
    pub(super) fn update(
        &mut self,
        operator: Operator,
        target: &'a ast::Expr,
        source: Option<&'a ast::Expr>,
        yields_old: bool,
        at: Position,
    ) -> Result<Typed> {
        let value = match source {
            Some(source) => self.value(source)?,
            None => Typed::new(Expr::Constant(1), Type::INT),
        };
        let right = self.int_of(&value, source.map_or(at, |source| source.position))?;
        let place = self.place(target, Type::LONG)?;
        let (ty, cell) = (place.value_type(), place.cell());
        let (cell, int, value) = match (ty, cell, operator) {
            (Type::Int(left), Some(cell), _) => {
                (cell, operation_type(operator, [left, right]), value.expr)
            }
            (Type::Pointer(_), Some(cell), Operator::Add | Operator::Subtract) => {
                (cell, Int::ULONG, self.scaled(ty, value, at)?)
            }
            _ => return self.mismatch(ty, "an integer", target.position),
        };
        let expr = Expr::Update {
            cell,
            address: Box::new(place.address),
            operator,
            int,
            value: Box::new(value),
            yields_old,
        };
        Ok(Typed::new(expr, ty))
    }
}
