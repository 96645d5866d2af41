//! What names stand for: variables, enum constants and inlines.

use super::forward::Ahead;
use super::places::{Access, Found, Place};
use super::types::Type;
use super::{Checker, Meaning, Typed, Variable, builtins};
use crate::ir::{self, Expr, Operand, Scope, Shape};
use crate::source::{Position, Result};
use crate::syntax::ast;

/// The most bytes for global and clause-local variables together.
const MAX_STATIC_BYTES: usize = 64 << 20;

/// A name as a script writes it.
pub fn spelled(scope: Scope, name: &str) -> String {
    let prefix = match scope {
        Scope::Global => "",
        Scope::Thread => "self->",
        Scope::Clause => "this->",
    };
    format!("`{prefix}{name}`")
}

impl<'a> Checker<'a> {
    fn meaning(&self, scope: Scope, name: &'a str) -> Option<Meaning<'a>> {
        let mut parameters = self.parameters.iter();
        if let Some((_, parameter)) = parameters.find(|it| scope == Scope::Global && it.0 == name) {
            return Some(Meaning::Variable(parameter.clone()));
        }
        let scopes = [&self.names, &self.predefined];
        (scopes.iter()).find_map(|names| names.values.get(&(scope, name)).cloned())
    }

    /// Whether `name[...]` holds keys, and not an index into an array or pointer.
    pub(super) fn takes_keys(
        &mut self,
        scope: Scope,
        name: &'a str,
        access: Access,
    ) -> Result<bool> {
        if access == Access::Read && self.meaning(scope, name).is_none() {
            self.look_ahead((scope, name))?;
        }
        Ok(match self.meaning(scope, name) {
            Some(Meaning::Variable(variable)) => !variable.keys.is_empty(),
            Some(Meaning::Inline { parameters, .. }) => !parameters.is_empty(),
            Some(Meaning::Constant(_)) => false,
            None => scope != Scope::Global || builtins::variable(name).is_none(),
        })
    }

    pub(super) fn variable(
        &mut self,
        scope: Scope,
        name: &'a str,
        keys: &'a [ast::Expr],
        access: Access,
        at: Position,
    ) -> Result<Found> {
        match self.meaning(scope, name) {
            Some(Meaning::Variable(variable)) => {
                let keys = self.keys(keys, Some(&variable.keys), at)?;
                Ok(Found::Place(self.place_of(&variable, keys, access)))
            }
            Some(Meaning::Constant(value)) => {
                Ok(Found::Value(Typed::new(Expr::Constant(value), Type::INT)))
            }
            Some(Meaning::Inline {
                ty,
                parameters,
                value,
            }) => (self.expand(ty, &parameters, value, keys, at)).map(Found::Value),
            None => self.undeclared(scope, name, keys, access, at),
        }
    }

    fn undeclared(
        &mut self,
        scope: Scope,
        name: &'a str,
        keys: &'a [ast::Expr],
        access: Access,
        at: Position,
    ) -> Result<Found> {
        if scope == Scope::Global
            && let Some(value) = self.builtin(name, keys, access, at)?
        {
            return Ok(Found::Value(value));
        }
        let Access::Write(Some(ty)) = access else {
            return match (access, self.look_ahead((scope, name))?) {
                (_, Ahead::Defined) => self.variable(scope, name, keys, access, at),
                (Access::Read, Ahead::Provisional(value)) => Ok(Found::Value(value)),
                _ => at.fail(format!(
                    "{} is unknown: nothing declares it or assigns to it",
                    spelled(scope, name)
                )),
            };
        };
        let checked = self.keys(keys, None, at)?;
        // Checking the keys may have defined the variable, if they mention it.
        if self.meaning(scope, name).is_some() {
            return self.variable(scope, name, keys, access, at);
        }
        let shapes = checked.iter().map(|key| key.shape).collect();
        let variable = self.allocate(scope, ty, shapes, at)?;
        self.define(scope, name, Meaning::Variable(variable.clone()), at)?;
        Ok(Found::Place(self.place_of(&variable, checked, access)))
    }

    fn place_of(&self, variable: &Variable, keys: Vec<Operand>, access: Access) -> Place {
        let address = match self.code.variables[variable.index].is_dynamic {
            false => Expr::Variable(variable.index),
            true => Expr::Element {
                variable: variable.index,
                keys,
                create: access != Access::Read,
            },
        };
        Place::new(address, variable.ty)
    }

    pub(super) fn allocate(
        &mut self,
        scope: Scope,
        ty: Type,
        keys: Vec<Shape>,
        at: Position,
    ) -> Result<Variable> {
        if scope == Scope::Clause && !keys.is_empty() {
            return at.fail("an associative array is global or `self->`, not `this->`");
        }
        let size = self.size(ty, at)?;
        let is_dynamic = scope == Scope::Thread || !keys.is_empty();
        self.static_bytes += if is_dynamic { 0 } else { size };
        if self.static_bytes > MAX_STATIC_BYTES {
            return at.fail("global and `this->` variables take more than the limit of 64 MiB");
        }
        let index = self.code.variables.len();
        self.code.variables.push(ir::Variable {
            scope,
            size,
            is_dynamic,
        });
        Ok(Variable { index, ty, keys })
    }

    pub(super) fn define(
        &mut self,
        scope: Scope,
        name: &'a str,
        meaning: Meaning<'a>,
        at: Position,
    ) -> Result<()> {
        if scope == Scope::Global && builtins::is_reserved(name) {
            return at.fail(format!("`{name}` is built in; choose another name"));
        }
        match self.names.values.insert((scope, name), meaning) {
            Some(_) => at.fail(format!("{} is already defined", spelled(scope, name))),
            None => Ok(()),
        }
    }

    /// An inline's value, with its arguments first stored in variables of their own.
    fn expand(
        &mut self,
        ty: Type,
        parameters: &[(&'a str, Type)],
        value: &'a ast::Expr,
        arguments: &'a [ast::Expr],
        at: Position,
    ) -> Result<Typed> {
        if parameters.len() != arguments.len() {
            return at.fail(format!("this inline takes {} keys", parameters.len()));
        }
        let (mut steps, mut bound) = (Vec::new(), Vec::new());
        for (&(name, ty), argument) in parameters.iter().zip(arguments) {
            let variable = self.allocate(Scope::Clause, ty, Vec::new(), at)?;
            let place = Place::new(Expr::Variable(variable.index), ty);
            let given = self.value(argument)?;
            steps.push(self.store(place, given, argument.position)?.expr);
            bound.push((name, variable));
        }
        let mut expr = self.inline_value(ty, bound, value)?;
        if !steps.is_empty() {
            steps.push(expr);
            expr = Expr::Sequence(steps);
        }
        Ok(Typed::new(expr, ty))
    }

    pub(super) fn inline_value(
        &mut self,
        ty: Type,
        parameters: Vec<(&'a str, Variable)>,
        value: &'a ast::Expr,
    ) -> Result<Expr> {
        let checked = self.value_with(parameters, value)?;
        self.assigned(checked, ty, value.position)
    }

    /// Checks an expression that has these parameters, and no others.
    pub(super) fn value_with(
        &mut self,
        parameters: Vec<(&'a str, Variable)>,
        value: &'a ast::Expr,
    ) -> Result<Typed> {
        let outer = std::mem::replace(&mut self.parameters, parameters);
        let checked = self.value(value);
        self.parameters = outer;
        checked
    }
}
