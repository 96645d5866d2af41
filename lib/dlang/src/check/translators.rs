//! Translators, which show a value of one type as a struct of another, and `xlate`.

use super::places::Place;
use super::types::Type;
use super::{Checker, Typed};
use crate::ir::{Expr, Scope};
use crate::source::{Position, Result};
use crate::syntax::ast;

#[derive(Clone, Copy)]
pub struct Translator<'a> {
    output: Type,
    input: Type,
    source: &'a ast::Translator,
}

impl<'a> Checker<'a> {
    pub(super) fn translator(&mut self, source: &'a ast::Translator) -> Result<()> {
        let at = source.output.declarator.position;
        let translator = Translator {
            output: self.type_name(&source.output)?,
            input: self.declared_type(&source.input)?,
            source,
        };
        if !matches!(translator.output, Type::Record(_)) {
            return self.mismatch(translator.output, "a struct or union", at);
        }
        let types = |it: &Translator| (it.output, it.input);
        if (self.translators.iter()).any(|other| types(other) == types(&translator)) {
            return at.fail("there is already a translator between these types");
        }
        // Check the members once here, so that mistakes show even if it is never used.
        self.apply(
            translator,
            Typed::new(Expr::Zeros, translator.input),
            None,
            at,
        )?;
        self.translators.push(translator);
        Ok(())
    }

    /// `xlate <TYPE> (operand)`. If just one member is `wanted`, the others are not evaluated.
    #[inline(never)]
    pub(super) fn translate(
        &mut self,
        name: &'a ast::TypeName,
        operand: &'a ast::Expr,
        wanted: Option<&ast::Name>,
        at: Position,
    ) -> Result<Typed> {
        let (ty, value) = (self.type_name(name)?, self.value(operand)?);
        let output = self.types.target(ty).unwrap_or(ty);
        let candidates = || self.translators.iter().filter(|it| it.output == output);
        let converts = |it: &&Translator| {
            let stand_in = if value.is_null() {
                Expr::Constant(0)
            } else {
                Expr::Zeros
            };
            (self.assigned(Typed::new(stand_in, value.ty), it.input, at)).is_ok()
        };
        let exact = candidates().find(|it| it.input == value.ty);
        let Some(&translator) = exact.or_else(|| candidates().find(converts)) else {
            let (from, to) = (self.types.name(value.ty), self.types.name(output));
            return at.fail(format!(
                "there is no translator from {from} to {to}; define it above"
            ));
        };
        let mut members = translator.source.members.iter();
        if let Some(name) = wanted.filter(|it| !members.any(|(name, _)| name.text == it.text)) {
            return name
                .position
                .fail("the translator gives this member no value");
        }
        Ok(Typed::new(self.apply(translator, value, wanted, at)?, ty))
    }

    /// Fills a struct of its own, and yields its address. Members without a value stay zero.
    fn apply(
        &mut self,
        Translator {
            output,
            input,
            source,
        }: Translator<'a>,
        value: Typed,
        wanted: Option<&ast::Name>,
        at: Position,
    ) -> Result<Expr> {
        let parameter = self.allocate(Scope::Clause, input, Vec::new(), at)?;
        let result = self.allocate(Scope::Clause, output, Vec::new(), at)?.index;
        let place = Place::new(Expr::Variable(parameter.index), input);
        let mut steps = vec![self.store(place, value, at)?.expr];
        let name = source.input.declarator.name.as_ref();
        let parameters = vec![(name.map_or("", |it| &it.text), parameter)];
        for (name, expr) in &source.members {
            if wanted.is_none_or(|it| it.text == name.text) {
                let member = self.member_of(output, name)?;
                let value = self.value_with(parameters.clone(), expr)?;
                let place = Place::of_member(Expr::Variable(result), member);
                steps.push(self.store(place, value, expr.position)?.expr);
            }
        }
        steps.push(Expr::Variable(result));
        Ok(Expr::Sequence(steps))
    }
}
