//! From the tree to the typed form: names, types and C's conversions.

mod actions;
mod aggregations;
mod builtins;
mod convert;
mod declare;
mod destructive;
mod forward;
mod operators;
mod outline;
mod places;
mod routines;
mod translators;
mod types;
mod variables;

use crate::ir::{self, Expr, Scope};
use crate::source::Result;
use crate::syntax::ast::{self, Item, Kind, Unary};
use crate::{MAX_NESTING, Options};
use forward::FirstAssignments;
use rustc_hash::FxHashMap;
use translators::Translator;
use types::{Type, Types};

/// The most expressions in a script, since inlines that use other inlines can grow exponentially.
const MAX_EXPRESSIONS: usize = 2_000_000;

/// Checks a script's items. Those of `prelude` are a scope around them.
pub fn check(prelude: &[Item], items: &[Item], options: &Options) -> Result<ir::Code> {
    let mut checker = Checker::default();
    checker.types.string_size = options.language.string_size;
    checker.allows_destructive = options.language.destructive;
    prelude.iter().try_for_each(|item| checker.item(item))?;
    checker.predefined = std::mem::take(&mut checker.names);
    checker.first_assignments = FirstAssignments::new(items);
    items.iter().try_for_each(|item| checker.item(item))?;
    Ok(checker.code)
}

/// An expression and its type.
struct Typed {
    expr: Expr,
    ty: Type,
}

impl Typed {
    fn new(expr: Expr, ty: Type) -> Self {
        Self { expr, ty }
    }
}

#[derive(Clone)]
enum Meaning<'a> {
    Constant(u64),
    Inline {
        ty: Type,
        parameters: Vec<(&'a str, Type)>,
        value: &'a ast::Expr,
    },
    Variable(Variable),
}

#[derive(Clone)]
struct Variable {
    /// The index in [`ir::Code::variables`].
    index: usize,
    ty: Type,
    /// The shapes of the keys; empty unless it is an associative array.
    keys: Vec<ir::Shape>,
}

#[derive(Default)]
struct Names<'a> {
    values: FxHashMap<(Scope, &'a str), Meaning<'a>>,
    typedefs: FxHashMap<&'a str, Type>,
    /// By `struct tag` or `union tag`.
    tags: FxHashMap<String, usize>,
}

#[derive(Default)]
struct Checker<'a> {
    code: ir::Code,
    types: Types,
    names: Names<'a>,
    predefined: Names<'a>,
    first_assignments: FirstAssignments<'a>,
    /// The parameters of the inline that is being expanded.
    parameters: Vec<(&'a str, Variable)>,
    aggregations: FxHashMap<&'a str, usize>,
    translators: Vec<Translator<'a>>,
    literals: FxHashMap<&'a [u8], usize>,
    /// The size of all variables that are not dynamic.
    static_bytes: usize,
    /// The current nesting and the expressions so far, both with inlines expanded.
    depth: usize,
    expressions: usize,
    /// The statements so far in this clause.
    statements: usize,
    allows_destructive: bool,
    reads_errno: bool,
    has_only_static_probes: bool,
    /// Whether a constant condition keeps the code that is being checked from ever running.
    is_dead: bool,
}

impl<'a> Checker<'a> {
    fn item(&mut self, item: &'a Item) -> Result<()> {
        match item {
            Item::Clause(clause) => self.clause(clause),
            Item::Declaration(storage, declaration) => self.declaration(*storage, declaration),
            Item::Inline(inline) => self.inline(inline),
            Item::Translator(translator) => self.translator(translator),
        }
    }

    fn clause(&mut self, clause: &'a ast::Clause) -> Result<()> {
        (self.statements, self.reads_errno) = (0, false);
        self.has_only_static_probes = clause.descriptions.iter().all(|it| it.is_static());
        let predicate = match &clause.predicate {
            Some(expr) => Some((expr.position, self.condition(expr)?)),
            None => None,
        };
        let always = Expr::Constant(1);
        let condition = predicate.as_ref().map_or(&always, |(_, expr)| expr);
        let body = self.branch(condition, true, |it| it.block(&clause.body))?;
        let descriptions = &mut self.code.descriptions;
        let first = descriptions.len();
        descriptions.extend_from_slice(&clause.descriptions);
        self.code.clauses.push(ir::Clause {
            descriptions: first..descriptions.len(),
            predicate,
            body,
            reads_errno: self.reads_errno,
        });
        Ok(())
    }

    fn block(&mut self, statements: &'a [ast::Statement]) -> Result<Vec<ir::Statement>> {
        let mut checked = Vec::new();
        for statement in statements {
            self.statements += 1;
            let number = self.statements;
            let (expr, branches) = match &statement.branches {
                None => (self.effect(&statement.expr)?, None),
                Some([then, otherwise]) => {
                    let condition = self.condition(&statement.expr)?;
                    let then = self.branch(&condition, true, |it| it.block(then))?;
                    let otherwise = self.branch(&condition, false, |it| it.block(otherwise))?;
                    (condition, Some([then, otherwise]))
                }
            };
            checked.push(ir::Statement {
                number,
                position: statement.position,
                expr,
                branches,
            });
        }
        Ok(checked)
    }

    /// Checks code that runs only when `condition` has this `truth`.
    fn branch<T>(
        &mut self,
        condition: &Expr,
        truth: bool,
        check: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.is_dead;
        self.is_dead |= condition.is_never(truth);
        let result = check(self);
        self.is_dead = outer;
        result
    }

    /// An expression whose value is not used. A stack or symbol alone is printed.
    fn effect(&mut self, expr: &'a ast::Expr) -> Result<Expr> {
        let value = self.value(expr)?;
        self.discard(value, expr)
    }

    fn discard(&mut self, value: Typed, source: &ast::Expr) -> Result<Expr> {
        if !matches!(value.ty, Type::Stack | Type::Symbol) {
            return Ok(value.expr);
        }
        let operand = self.operand_of(value, source.position)?;
        Ok(Expr::Action(Box::new(ir::Action::Trace(operand))))
    }

    /// Runs `check` one level of nesting deeper, within the limit.
    fn descend<T>(
        &mut self,
        expr: &ast::Expr,
        check: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expressions += 1;
        if self.expressions > MAX_EXPRESSIONS {
            return expr.position.fail(format!(
                "with its inlines expanded, the script has over {MAX_EXPRESSIONS} expressions"
            ));
        }
        if self.depth > MAX_NESTING {
            return expr.position.too_deep();
        }
        self.depth += 1;
        let result = check(self);
        self.depth -= 1;
        result
    }

    fn value(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        self.descend(expr, |checker| checker.value_of_kind(expr))
    }

    fn value_of_kind(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        let at = expr.position;
        match &expr.kind {
            Kind::Integer(value, int) => Ok(Typed::new(Expr::Constant(*value), Type::Int(*int))),
            Kind::String(bytes) => Ok(self.literal(bytes)),
            Kind::Target => Ok(Typed::new(Expr::Builtin(ir::Builtin::Target), Type::INT)),
            Kind::Variable(..)
            | Kind::Index(..)
            | Kind::Member { .. }
            | Kind::Unary(Unary::Dereference, _) => self.read(expr),
            Kind::Aggregation(_) => at.fail(aggregations::NOT_A_VALUE),
            Kind::Unary(Unary::SizeOf, operand) => self.size_of_value(operand),
            Kind::Unary(operator, operand) => self.unary(*operator, operand, at),
            Kind::Binary(operator, operands) => self.binary(*operator, operands, at),
            Kind::Assign(None, operands) => self.assignment(operands, at),
            Kind::Assign(Some(operator), operands) => {
                self.update(*operator, &operands[0], Some(&operands[1]), false, at)
            }
            Kind::Step {
                operator,
                is_postfix,
                operand,
            } => self.update(*operator, operand, None, *is_postfix, at),
            Kind::Choose(operands) => self.choice(operands, at),
            Kind::Cast(name, operand) => self.cast(name, operand, at),
            Kind::Translate(name, operand) => self.translate(name, operand, None, at),
            Kind::SizeOfType(name) => self.type_name(name).and_then(|ty| self.size_of(ty, at)),
            Kind::OffsetOf(name, member) => self.offset_of(name, member),
            Kind::Call(name, arguments) => self.call(name, arguments, at),
        }
    }

    fn literal(&mut self, bytes: &'a [u8]) -> Typed {
        let index = *self.literals.entry(bytes).or_insert_with(|| {
            self.code.literals.push(bytes.to_vec());
            self.code.literals.len() - 1
        });
        Typed::new(Expr::Literal(index), Type::String)
    }
}
