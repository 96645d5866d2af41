//! Actions. What they print or change takes effect once their clause has ended
//! without a fault; only updates of aggregations are at once.

use super::aggregation::Sink;
use super::destructive::Errand;
use super::evaluate::Evaluator;
use super::printer::Printer;
use super::{Fault, Outcome};
use crate::ir::{Action, Destructive};
use crate::print::{Format, Line, hex_dump, print_traced};
use std::io;

/// What the current clause has recorded.
#[derive(Default)]
pub struct Pending<'a> {
    /// Whether the probe's line is printed.
    pub has_line: bool,
    text: Vec<u8>,
    /// The postponed effects, each with the offset in `text` at which it happened.
    effects: Vec<(usize, Effect<'a>)>,
    speculation: Option<u64>,
}

impl Pending<'_> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_line && self.effects.is_empty()
    }
}

enum Effect<'a> {
    Printa(Option<&'a Format>, &'a [usize]),
    Clear(usize),
    Trunc(usize, i64),
    Normalize(usize, i64),
    SetOption(&'a str),
    Commit(u64),
    Discard(u64),
    Exit(u8),
    Errand(Errand),
}

impl<'a> Evaluator<'a> {
    #[inline(never)]
    pub fn act(&mut self, action: &'a Action) -> Outcome<()> {
        let effect = match action {
            Action::Aggregate {
                aggregation,
                keys,
                value,
                weight,
            } => {
                self.state.aggregations.keys.clear();
                for key in keys {
                    let key = self.datum(key)?;
                    self.state.aggregations.keys.push(key);
                }
                let sample = [self.value(value)? as i64, self.value(weight)? as i64];
                let cap = self.state.options.language.aggregations_size;
                let function = &self.code.aggregations[*aggregation].function;
                (self.state.aggregations).add(*aggregation, function, sample, cap);
                return Ok(());
            }
            Action::Trace(operand) => {
                let (datum, options) = (self.datum(operand)?, &self.state.options);
                print_traced(&mut self.pending.text, &datum, operand.shape, options);
                None
            }
            Action::Tracemem {
                address,
                size,
                limit,
            } => {
                let (address, mut size) = (self.value(address)?, self.value(size)?);
                if let Some(limit) = limit
                    && let limit @ 1.. = self.value(limit)?
                {
                    size = size.min(limit);
                }
                // Stop at the object's end. DTrace requires a constant size, so scripts often
                // ask for more than they copied.
                let bytes = self.state.memory.rest(address)?;
                hex_dump(
                    &mut self.pending.text,
                    &bytes[..bytes.len().min(size as usize)],
                );
                None
            }
            Action::Printf(format, operands) => {
                let data = self.data(operands)?;
                let values = data.iter().zip(operands.iter().map(|it| it.shape));
                format.print(&mut self.pending.text, values, &[], &self.state.options);
                None
            }
            Action::Speculate(id) => {
                let id = self.value(id)?;
                if !self.state.speculations.is_open(id) {
                    return Err(Fault::NoSpeculation);
                }
                self.pending.speculation = Some(id);
                None
            }
            Action::Printa(format, indices) => Some(Effect::Printa(format.as_ref(), indices)),
            Action::Clear(index) => Some(Effect::Clear(*index)),
            Action::Trunc(index, count) => Some(Effect::Trunc(*index, self.value(count)? as i64)),
            Action::Normalize(index, divisor) => match self.value(divisor)? {
                0 => return Err(Fault::DivideByZero),
                divisor => Some(Effect::Normalize(*index, divisor as i64)),
            },
            Action::SetOption(setting) => Some(Effect::SetOption(setting)),
            Action::Commit(id) => Some(Effect::Commit(self.value(id)?)),
            Action::Discard(id) => Some(Effect::Discard(self.value(id)?)),
            Action::Exit(status) => Some(Effect::Exit(self.value(status)? as u8)),
            Action::Destructive(action) => match (self.destroy(action)?, action) {
                // In DTrace it is a subroutine, which gets no line.
                (_, Destructive::Copyout { .. }) => return Ok(()),
                (errand, _) => errand.map(Effect::Errand),
            },
        };
        let pending = &mut self.pending;
        pending.has_line |= !matches!(effect, Some(Effect::Commit(_) | Effect::Discard(_)));
        (pending.effects).extend(effect.map(|effect| (pending.text.len(), effect)));
        Ok(())
    }

    /// Carries out what the clause recorded. The firing's lines so far go to `printer` before an
    /// errand, and when `printa` has more text than should be kept.
    pub fn finish(self, printer: &mut Printer) -> io::Result<()> {
        let (state, pending, code) = (self.state, self.pending, self.code);
        let may_show_cpu = !state.options.quiet
            || state.options.flow_indent
            || (pending.effects.iter()).any(|(_, it)| matches!(it, Effect::SetOption(_)));
        let mut line = Line {
            probe: self.probe.0,
            tid: self.firing.tid(),
            cpu: match pending.has_line && may_show_cpu {
                true => state.moment.cpu(self.firing),
                false => 0,
            },
            firing: state.firings,
            text: Vec::new(),
            is_unfinished: false,
        };
        let (mut text, mut done) = (Vec::new(), 0);
        for (at, effect) in pending.effects {
            text.extend(&pending.text[done..at]);
            done = at;
            let aggregations = &mut state.aggregations;
            match effect {
                Effect::Printa(format, indices) => {
                    let spill = &mut |text: &mut Vec<u8>| {
                        if pending.speculation.is_some() {
                            // Text past the speculation's size will be dropped whatever it is.
                            text.truncate(state.options.language.speculation_size + 1);
                            return Ok(());
                        }
                        state.lines.push(line.unfinished(text));
                        printer.write(&std::mem::take(&mut state.lines), &state.options)
                    };
                    let sink = &mut Sink {
                        text: &mut text,
                        spill,
                    };
                    aggregations.printa(sink, code, indices, format, &state.options)?;
                }
                Effect::Clear(index) => aggregations.clear(index),
                Effect::Trunc(index, count) => aggregations.truncate(code, index, count),
                Effect::Normalize(index, divisor) => aggregations.normalize(index, divisor),
                Effect::SetOption(setting) => {
                    state.options.set(setting).expect("the checker tried it");
                    state.memory.scratch_size = state.options.language.scratch_size;
                }
                Effect::Commit(id) => state.lines.extend(state.speculations.close(id)),
                Effect::Discard(id) => drop(state.speculations.close(id)),
                Effect::Exit(status) => state.exit_status = Some(status),
                Effect::Errand(errand) => {
                    if pending.speculation.is_none() {
                        state.lines.push(line.unfinished(&mut text));
                    }
                    printer.write(&std::mem::take(&mut state.lines), &state.options)?;
                    state.notices.extend(printer.run(errand)?);
                }
            }
        }
        if !pending.has_line {
            return Ok(());
        }
        text.extend(&pending.text[done..]);
        line.text = text;
        match pending.speculation {
            Some(id) => (state.speculations).add(id, line, state.options.language.speculation_size),
            None => state.lines.push(line),
        }
        Ok(())
    }
}
