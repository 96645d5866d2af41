//! Names that are used above their first assignment.
//!
//! DTrace allows this only in a predicate whose own clause assigns the name.

use super::types::Type;
use super::{Checker, Typed};
use crate::ir::{Expr, Scope};
use crate::source::Result;
use crate::syntax::ast::{self, Item, Kind};
use rustc_hash::FxHashMap;

/// The conditions under which some code runs, each with the truth that it must have.
type Guards<'a> = Vec<(&'a ast::Expr, bool)>;

#[derive(Default)]
pub struct FirstAssignments<'a> {
    /// The first assignment to each variable, or `None` while it is being checked.
    variables: FxHashMap<(Scope, &'a str), Option<&'a ast::Expr>>,
    /// All assignments to each aggregation, since the first may be one that never runs.
    aggregations: FxHashMap<&'a str, Vec<(Guards<'a>, &'a ast::Expr)>>,
    guards: Guards<'a>,
}

impl<'a> FirstAssignments<'a> {
    pub fn new(items: &'a [Item]) -> Self {
        let mut all = Self::default();
        for item in items {
            if let Item::Clause(clause) = item {
                clause.predicate.iter().for_each(|expr| all.visit(expr));
                all.guards = Vec::from_iter(clause.predicate.iter().map(|expr| (expr, true)));
                all.visit_block(&clause.body);
                all.guards.clear();
            }
        }
        all
    }

    fn visit_block(&mut self, block: &'a [ast::Statement]) {
        for statement in block {
            self.visit(&statement.expr);
            for (block, truth) in statement.branches.iter().flatten().zip([true, false]) {
                self.guards.push((&statement.expr, truth));
                self.visit_block(block);
                self.guards.pop();
            }
        }
    }

    fn visit(&mut self, expr: &'a ast::Expr) {
        if let Kind::Choose(operands) = &expr.kind {
            self.visit(&operands[0]);
            for (branch, truth) in operands[1..].iter().zip([true, false]) {
                self.guards.push((&operands[0], truth));
                self.visit(branch);
                self.guards.pop();
            }
            return;
        }
        expr.kind.operands().for_each(|operand| self.visit(operand));
        let target = match &expr.kind {
            Kind::Assign(_, operands) => &operands[0],
            Kind::Step { operand, .. } => operand,
            _ => return,
        };
        match &target.without_keys().0.kind {
            Kind::Variable(scope, name) => {
                self.variables.entry((*scope, name)).or_insert(Some(expr));
            }
            Kind::Aggregation(name) => {
                (self.aggregations.entry(name).or_default()).push((self.guards.clone(), expr));
            }
            _ => {}
        }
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
    /// Checks a variable's first assignment early, for the definition that it makes.
    pub(super) fn look_ahead(&mut self, key: (Scope, &'a str)) -> Result<Ahead> {
        let Some(entry) = self.first_assignments.variables.get_mut(&key) else {
            return Ok(Ahead::NeverAssigned);
        };
        let Some(assignment) = entry.take() else {
            return Ok(Ahead::Provisional(Typed::new(
                Expr::Constant(0),
                Type::LONG,
            )));
        };
        self.early(|it| it.value(assignment))?;
        Ok(Ahead::Defined)
    }

    /// The same for an aggregation, which its first assignment that can run defines. If none can,
    /// the first of all does.
    pub(super) fn look_ahead_for_aggregation(&mut self, name: &str) -> Result<()> {
        let assignments = (self.first_assignments.aggregations.remove(name)).unwrap_or_default();
        // A mistake in a condition is reported when its own clause is checked.
        let mut can_hold = |&(condition, truth): &(&'a ast::Expr, bool)| {
            !(self.early(|it| it.condition(condition))).is_ok_and(|it| it.is_never(truth))
        };
        let live = (assignments.iter()).find(|(guards, _)| guards.iter().all(&mut can_hold));
        if let Some((_, assignment)) = live.or(assignments.first()) {
            self.early(|it| it.value(assignment))?;
        }
        Ok(())
    }

    /// Checks code from elsewhere in the script, free of the present clause's circumstances.
    fn early<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let parameters = std::mem::take(&mut self.parameters);
        let flags = (self.reads_errno, self.is_dead, self.has_only_static_probes);
        (self.is_dead, self.has_only_static_probes) = (false, true);
        let result = check(self);
        self.parameters = parameters;
        (self.reads_errno, self.is_dead, self.has_only_static_probes) = flags;
        result
    }
}
