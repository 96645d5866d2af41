//! `@name[keys] = function(...)`, and `printa`.

use super::routines::count_arguments;
use super::types::Type;
use super::{Checker, Typed};
use crate::ir::{Action, Aggregation, Expr, Function, Shape};
use crate::print::{Format, Scale, Wants};
use crate::source::{Position, Result};
use crate::syntax::ast::{self, Kind};
use std::ops::RangeInclusive;

pub const NOT_A_VALUE: &str =
    "an aggregation cannot be read; assign count(), sum() or the like to it, or printa() it";

/// How many arguments an aggregating function takes.
pub fn arity(function: &str) -> Option<RangeInclusive<usize>> {
    Some(match function {
        "count" => 0..=0,
        "sum" | "avg" | "min" | "max" | "stddev" => 1..=1,
        "quantize" => 1..=2,
        "lquantize" => 3..=5,
        "llquantize" => 5..=6,
        _ => return None,
    })
}

impl<'a> Checker<'a> {
    /// Checks an assignment to an aggregation. Gives `None` if `target` is not one.
    #[inline(never)]
    pub(super) fn aggregate(
        &mut self,
        target: &'a ast::Expr,
        source: &'a ast::Expr,
    ) -> Result<Option<Typed>> {
        let (whole, keys) = target.without_keys();
        let Kind::Aggregation(name) = &whole.kind else {
            return Ok(None);
        };
        let (function, value, weight) = self.aggregating_call(source)?;
        // Scripts choose among an aggregation's forms with constants, so only the chosen one counts.
        if self.is_dead {
            self.keys(keys, None, target.position)?;
            return Ok(Some(Typed::new(Expr::Constant(0), Type::Void)));
        }
        let earlier = self.aggregations.get(name.as_str());
        let shapes = earlier.map(|&index| self.code.aggregations[index].keys.clone());
        let keys = self.keys(keys, shapes.as_deref(), target.position)?;

        let all = &mut self.code.aggregations;
        let aggregation = *self.aggregations.entry(name).or_insert(all.len());
        match all.get_mut(aggregation) {
            None => {
                let keys = keys.iter().map(|key| key.shape).collect();
                all.push(Aggregation { function, keys });
            }
            Some(earlier) if earlier.function != function => {
                return source.position.fail(format!(
                    "@{name} was first given another function, or other bounds; use a new name"
                ));
            }
            // A key is printed as the widest of the types that it is given.
            Some(earlier) => {
                for (shape, key) in earlier.keys.iter_mut().zip(&keys) {
                    if let (Shape::Int(old), Shape::Int(new)) = (*shape, key.shape)
                        && old != new
                    {
                        *shape = Shape::Int(old.common(new));
                    }
                }
            }
        }
        let action = Action::Aggregate {
            aggregation,
            keys,
            value,
            weight,
        };
        Ok(Some(action.into()))
    }

    /// The function, its value and its weight.
    fn aggregating_call(&mut self, call: &'a ast::Expr) -> Result<(Function, Expr, Expr)> {
        let at = call.position;
        let (name, arguments) = match &call.kind {
            Kind::Call(name, arguments) => (name.as_str(), &arguments[..]),
            _ => ("", &[][..]),
        };
        let Some(allowed) = arity(name) else {
            return at.fail(
                "an aggregation takes count(), sum(), avg(), min(), max(), stddev(), \
                 quantize(), lquantize() or llquantize()",
            );
        };
        count_arguments(name, arguments, allowed.clone(), at)?;
        let mut or_one = |argument: Option<&'a ast::Expr>| match argument {
            Some(argument) => self.integer(argument),
            None => Ok(Expr::Constant(1)),
        };
        let value = or_one(arguments.first())?;
        let is_weighted = name.ends_with("quantize") && arguments.len() == *allowed.end();
        let weight = or_one(arguments.last().filter(|_| is_weighted))?;
        let bounds = &arguments[..arguments.len() - usize::from(is_weighted)];
        let bounds = bounds.iter().skip(1).map(|bound| self.constant(bound));
        let histogram = |scale: std::result::Result<Scale, &str>| {
            (scale.map(Function::Histogram)).map_err(|message| at.mistake(message))
        };
        let function = match (name, &bounds.collect::<Result<Vec<_>>>()?[..]) {
            ("count", _) => Function::Count,
            ("sum", _) => Function::Sum,
            ("avg", _) => Function::Average,
            ("min", _) => Function::Minimum,
            ("max", _) => Function::Maximum,
            ("stddev", _) => Function::Deviation,
            (_, &[low, high]) => histogram(Scale::linear(low, high, 1))?,
            (_, &[low, high, step]) => histogram(Scale::linear(low, high, step))?,
            (_, &[factor, low, high, steps]) => {
                histogram(Scale::log_linear(factor, low, high, steps))?
            }
            _ => Function::Histogram(Scale::PowersOfTwo),
        };
        Ok((function, value, weight))
    }

    /// An aggregation as an action's argument.
    pub(super) fn aggregation(&mut self, expr: &'a ast::Expr) -> Result<usize> {
        let Kind::Aggregation(name) = &expr.kind else {
            return (expr.position).fail("an aggregation is needed here, such as @name");
        };
        if !self.aggregations.contains_key(name.as_str()) {
            self.look_ahead_for_aggregation(name)?;
        }
        let unknown = || format!("@{name} is unknown: nothing assigns to it");
        let index = self.aggregations.get(name.as_str()).copied();
        index.ok_or_else(|| expr.position.mistake(unknown()))
    }

    pub(super) fn printa(&mut self, arguments: &'a [ast::Expr]) -> Result<Action> {
        let (format, named) = match arguments {
            [first, rest @ ..]
                if !rest.is_empty() && !matches!(first.kind, Kind::Aggregation(_)) =>
            {
                (Some(self.format(first)?), rest)
            }
            _ => (None, arguments),
        };
        let indices = named.iter().map(|name| self.aggregation(name));
        let indices = indices.collect::<Result<Vec<_>>>()?;
        if self.is_dead {
            return Ok(Action::Printa(None, indices[..1].to_vec()));
        }
        let keys = &self.code.aggregations[indices[0]].keys;
        for (name, &index) in named.iter().zip(&indices) {
            let others = &self.code.aggregations[index].keys;
            if others.len() != keys.len() || !keys.iter().zip(others).all(|(a, b)| a.suits(*b)) {
                return (name.position).fail("aggregations that print together need like keys");
            }
        }
        if let Some(format) = &format {
            check_printa_format(format, keys, arguments[0].position)?;
        }
        Ok(Action::Printa(format, indices))
    }
}

fn check_printa_format(format: &Format, keys: &[Shape], at: Position) -> Result<()> {
    if format.aggregated().any(|wants| wants != Wants::Integer) {
        return at.fail("an aggregation's value is an integer; print it with %@d");
    }
    for (index, (letter, wants)) in format.wants().enumerate() {
        let Some(&key) = keys.get(index) else {
            let count = keys.len();
            return at.fail(format!(
                "no key is left for %{letter}: the aggregation has {count}, and its value is %@d"
            ));
        };
        if !wants.accepts(key) {
            let (number, key, wanted) = (index + 1, key.name(), wants.name());
            return at.fail(format!(
                "key {number} is {key}, and %{letter} prints {wanted}"
            ));
        }
    }
    Ok(())
}
