//! Declarations of types, variables and inlines.

use super::types::{Field, Layout, Record, Type};
use super::variables::spelled;
use super::{Checker, Meaning};
use crate::integer::Int;
use crate::ir::{Scope, Shape};
use crate::source::{Position, Result};
use crate::syntax::ast::{
    self, Declaration, Declarator, Derivation, Name, Specifier, Storage, TypeName,
};

const MAX_TYPE_BYTES: usize = 16 << 20;
const TOO_BIG: &str = "this type is over the limit of 16 MiB";

fn name_of(declarator: &Declarator) -> Result<&Name> {
    if let Some(width) = &declarator.bit_width {
        return width
            .position
            .fail("only a struct's member can be a bit-field");
    }
    let missing = || declarator.position.mistake("a name is needed here");
    declarator.name.as_ref().ok_or_else(missing)
}

impl<'a> Checker<'a> {
    pub(super) fn declaration(&mut self, storage: Storage, it: &'a Declaration) -> Result<()> {
        let base = self.specifier(&it.base)?;
        for declarator in &it.declarators {
            let name = name_of(declarator)?;
            match storage {
                Storage::Variable(scope) => self.declare_variable(scope, base, name, declarator)?,
                Storage::Typedef => {
                    let ty = self.derive(base, &declarator.derivations, name.position)?;
                    let earlier = self.names.typedefs.insert(&name.text, ty);
                    if earlier.is_some_and(|earlier| earlier != ty) {
                        return (name.position).fail("this typedef is already another type");
                    }
                }
            }
        }
        Ok(())
    }

    fn declare_variable(
        &mut self,
        scope: Scope,
        base: Type,
        name: &'a Name,
        declarator: &'a Declarator,
    ) -> Result<()> {
        let at = name.position;
        if let Some(Derivation::Function) = declarator.derivations.last() {
            // Ignore a function's prototype, which comes from a C header.
            return Ok(());
        }
        let (ty, keys) = self.keyed_type(base, declarator)?;
        let keys = keys.iter().map(|key| self.shape(key.1, at));
        let keys = keys.collect::<Result<Vec<Shape>>>()?;
        match self.names.values.get(&(scope, name.text.as_str())) {
            Some(Meaning::Variable(it)) if it.ty == ty && it.keys == keys => Ok(()),
            Some(Meaning::Variable(it)) => {
                let (name, ty) = (spelled(scope, &name.text), self.types.name(it.ty));
                at.fail(format!("{name} is already {ty}, or has other keys"))
            }
            _ => {
                let variable = self.allocate(scope, ty, keys, at)?;
                self.define(scope, &name.text, Meaning::Variable(variable), at)
            }
        }
    }

    pub(super) fn inline(&mut self, inline: &'a ast::Inline) -> Result<()> {
        let TypeName { base, declarator } = &inline.declared;
        let Name { text, position } = name_of(declarator)?;
        let base = self.specifier(base)?;
        let (ty, parameters) = self.keyed_type(base, declarator)?;
        let mut bound = Vec::new();
        for &(name, ty) in &parameters {
            bound.push((name, self.allocate(Scope::Clause, ty, vec![], *position)?));
        }
        // Check the value once here, so that mistakes show even in an inline that is never used.
        let value = &inline.value;
        self.inline_value(ty, bound, value)?;
        let meaning = Meaning::Inline {
            ty,
            parameters,
            value,
        };
        self.define(Scope::Global, text, meaning, *position)
    }

    /// The type of an element, and the names and types of its keys.
    fn keyed_type(
        &mut self,
        base: Type,
        declarator: &'a Declarator,
    ) -> Result<(Type, Vec<(&'a str, Type)>)> {
        let (derivations, keys) = match &declarator.derivations[..] {
            [rest @ .., Derivation::Keys(keys)] => (rest, &keys[..]),
            all => (all, &[][..]),
        };
        let ty = self.derive(base, derivations, declarator.position)?;
        let keys = keys.iter().map(|key| {
            let name = key.declarator.name.as_ref();
            Ok((name.map_or("", |name| &name.text), self.declared_type(key)?))
        });
        Ok((ty, keys.collect::<Result<_>>()?))
    }

    pub(super) fn declared_type(&mut self, name: &'a TypeName) -> Result<Type> {
        let base = self.specifier(&name.base)?;
        self.derive(base, &name.declarator.derivations, name.declarator.position)
    }

    pub(super) fn type_name(&mut self, name: &'a TypeName) -> Result<Type> {
        match &name.declarator.name {
            Some(name) => name.position.fail("only a type belongs here, with no name"),
            None => self.declared_type(name),
        }
    }

    fn derive(&mut self, mut ty: Type, steps: &'a [Derivation], at: Position) -> Result<Type> {
        for step in steps {
            ty = match step {
                Derivation::Pointer => self.types.pointer_to(ty),
                Derivation::Function => Type::Void,
                Derivation::Keys(_) => {
                    return at.fail("only a variable can be an associative array");
                }
                Derivation::Array(length) => {
                    let length = length.as_ref().map_or(Ok(0), |it| self.constant(it))?;
                    let Ok(length) = usize::try_from(length) else {
                        return at.fail("an array's length cannot be negative");
                    };
                    let size = self.size(ty, at)?.saturating_mul(length);
                    if size > MAX_TYPE_BYTES {
                        return at.fail(TOO_BIG);
                    }
                    let element = self.types.keep(ty);
                    Type::Array { element, size }
                }
            };
        }
        Ok(ty)
    }

    fn specifier(&mut self, specifier: &'a Specifier) -> Result<Type> {
        Ok(match specifier {
            Specifier::Void => Type::Void,
            Specifier::String => Type::String,
            Specifier::Int(int) => Type::Int(*int),
            Specifier::Float(size) => Type::Float(*size),
            Specifier::Typedef(Name { text, position }) => {
                let mut scopes = [&self.names, &self.predefined].into_iter();
                let unknown = || position.mistake(format!("`{text}` is no type; typedef it above"));
                *(scopes.find_map(|names| names.typedefs.get(text.as_str()))).ok_or_else(unknown)?
            }
            Specifier::Enum(constants) => self.enumeration(constants)?,
            Specifier::Record {
                is_union,
                tag,
                members,
            } => {
                let index = self.record_index(*is_union, tag.as_ref(), members.is_some())?;
                if let Some(members) = members {
                    self.types.records[index].layout = Some(self.lay_out(members, *is_union)?);
                }
                Type::Record(index)
            }
        })
    }

    fn enumeration(&mut self, constants: &'a [(Name, Option<ast::Expr>)]) -> Result<Type> {
        let mut next = 0;
        for (name, given) in constants {
            let value = given.as_ref().map_or(Ok(next), |it| self.constant(it))?;
            if i32::try_from(value).is_err() && u32::try_from(value).is_err() {
                return name
                    .position
                    .fail("an enum's constant must fit in an `int`");
            }
            let meaning = Meaning::Constant(Int::INT.wrap(value as u64));
            self.define(Scope::Global, &name.text, meaning, name.position)?;
            next = value + 1;
        }
        Ok(Type::INT)
    }

    fn record_index(
        &mut self,
        is_union: bool,
        tag: Option<&'a Name>,
        defines: bool,
    ) -> Result<usize> {
        let keyword = if is_union { "union" } else { "struct" };
        let name = format!("{keyword} {}", tag.map_or("{...}", |tag| &tag.text));
        let fresh = self.types.records.len();
        if let Some(tag) = tag {
            let predefined = self.predefined.tags.get(&name).filter(|_| !defines);
            match self.names.tags.get(&name).or(predefined) {
                None => self.names.tags.insert(name.clone(), fresh),
                Some(&index) if defines && self.types.records[index].layout.is_some() => {
                    return tag.position.fail(format!("`{name}` is already defined"));
                }
                Some(&index) => return Ok(index),
            };
        }
        self.types.records.push(Record { name, layout: None });
        Ok(fresh)
    }

    fn lay_out(&mut self, members: &'a [Declaration], is_union: bool) -> Result<Layout> {
        let mut layout = Layout::default();
        for declaration in members {
            let base = self.specifier(&declaration.base)?;
            if let (Specifier::Record { tag: None, .. }, []) =
                (&declaration.base, &declaration.declarators[..])
            {
                self.embed(&mut layout, base, is_union);
            }
            for declarator in &declaration.declarators {
                let member = layout.place(&self.field(base, declarator)?, is_union);
                if layout.size() > MAX_TYPE_BYTES {
                    return declarator.position.fail(TOO_BIG);
                }
                if let Some(name) = &declarator.name
                    && layout.members.insert(name.text.clone(), member).is_some()
                {
                    return name.position.fail("another member has this name");
                }
            }
        }
        Ok(layout)
    }

    /// Adds a struct or union with no name, whose members count as the outer one's.
    fn embed(&self, outer: &mut Layout, ty: Type, is_union: bool) {
        let Type::Record(index) = ty else { return };
        let Some(inner) = &self.types.records[index].layout else {
            return;
        };
        let field = Field {
            ty,
            size: inner.size(),
            alignment: self.types.alignment(ty),
            bit_width: None,
            is_padding: false,
        };
        let start = outer.place(&field, is_union).offset;
        for (name, mut member) in inner.members.clone() {
            member.offset += start;
            outer.members.insert(name, member);
        }
    }

    fn field(&mut self, base: Type, declarator: &'a Declarator) -> Result<Field> {
        let at = declarator.position;
        let ty = self.derive(base, &declarator.derivations, at)?;
        let size = self.size(ty, at)?;
        let is_padding = declarator.name.is_none();
        let bit_width = match (&declarator.bit_width, ty) {
            (None, _) => name_of(declarator).map(|_| None)?,
            (Some(width), Type::Int(int)) => {
                let (bits, least) = (self.constant(width)?, i64::from(!is_padding));
                if !(least..=int.bits().into()).contains(&bits) {
                    return (width.position).fail(format!("this takes 1 to {} bits", int.bits()));
                }
                Some(bits as usize)
            }
            (Some(_), _) => return self.mismatch(ty, "for a bit-field, an integer", at),
        };
        Ok(Field {
            ty,
            size,
            alignment: self.types.alignment(ty),
            bit_width,
            is_padding,
        })
    }
}
