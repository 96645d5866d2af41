//! Names that are used above their first assignment.
//!
//! DTrace allows this only in a predicate whose own clause assigns the name.

use super::types::Type;
use super::{Checker, Typed};
use crate::ir::{Expr, Scope};
use crate::source::Result;
use crate::syntax::ast::{self, Item, Kind};
use rustc_hash::FxHashMap;

/// The scope and name of a variable, or with no scope the name of an aggregation.
type Key<'a> = (Option<Scope>, &'a str);

/// The first assignment to each name, or `None` while it is being checked.
#[derive(Default)]
pub struct FirstAssignments<'a>(FxHashMap<Key<'a>, Option<&'a ast::Expr>>);

impl<'a> FirstAssignments<'a> {
    pub fn new(items: &'a [Item]) -> Self {
        let mut all = Self::default();
        for item in items {
            if let Item::Clause(clause) = item {
                clause.predicate.iter().for_each(|expr| all.visit(expr));
                all.visit_block(&clause.body);
            }
        }
        all
    }

    fn visit_block(&mut self, block: &'a [ast::Statement]) {
        for statement in block {
            self.visit(&statement.expr);
            (statement.branches.iter().flatten()).for_each(|block| self.visit_block(block));
        }
    }

    fn visit(&mut self, expr: &'a ast::Expr) {
        expr.kind.operands().for_each(|operand| self.visit(operand));
        let target = match &expr.kind {
            Kind::Assign(_, operands) => &operands[0],
            Kind::Step { operand, .. } => operand,
            _ => return,
        };
        let key = match &target.without_keys().0.kind {
            Kind::Variable(scope, name) => (Some(*scope), name.as_str()),
            Kind::Aggregation(name) => (None, name.as_str()),
            _ => return,
        };
        self.0.entry(key).or_insert(Some(expr));
    }
}

/// What looking ahead for a name found.
pub enum Ahead {
    NeverAssigned,
    /// The name is defined now.
    Defined,
    /// The name is used inside its own first assignment, as in `n = n + 1`. A zero stands in
    /// for it, since that also suits a string or a pointer.
    Provisional(Typed),
}

impl<'a> Checker<'a> {
    /// Checks a name's first assignment early, for the definition that it makes.
    pub(super) fn look_ahead(&mut self, key: Key<'a>) -> Result<Ahead> {
        let Some(entry) = self.first_assignments.0.get_mut(&key) else {
            return Ok(Ahead::NeverAssigned);
        };
        let Some(assignment) = entry.take() else {
            return Ok(Ahead::Provisional(Typed::new(
                Expr::Constant(0),
                Type::LONG,
            )));
        };
        let outer = (std::mem::take(&mut self.parameters), self.reads_errno);
        self.value(assignment)?;
        (self.parameters, self.reads_errno) = outer;
        Ok(Ahead::Defined)
    }
}
