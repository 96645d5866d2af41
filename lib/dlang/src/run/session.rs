//! A running program: its enabled probes, and what happens when one fires.

use super::Fault;
use super::actions::Pending;
use super::aggregation::{Aggregations, Sink};
use super::builtins::{KnownName, Moment};
use super::evaluate::{Evaluator, Failure};
use super::memory::Memory;
use super::printer::Printer;
use super::speculation::Speculations;
use crate::description::SPECIAL_PROBES;
use crate::options::size_text;
use crate::print::{Line, Page};
use crate::source::Position;
use crate::{Firing, Needs, Options, Probe, Program};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{self, Write};

/// The number of a probe in a session, as the `ID` column shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProbeId(pub u32);

impl ProbeId {
    const BEGIN: Self = Self(1);
    const END: Self = Self(2);
    const ERROR: Self = Self(3);

    fn index(self) -> usize {
        self.0 as usize - 1
    }
}

/// The link between a probe and one description that matches it.
struct Enabling {
    description: usize,
    clause: usize,
    /// DTrace's "enabled probe ID".
    id: u32,
}

/// What clauses read and change.
pub(super) struct State {
    pub options: Options,
    pub target: u32,
    pub memory: Memory,
    pub aggregations: Aggregations,
    pub speculations: Speculations,
    pub exit_status: Option<u8>,
    /// How many firings there have been.
    pub firings: u64,
    pub moment: Moment,
    pub known_name: KnownName,
    /// The text that `strtok` has yet to split.
    pub tokens: Vec<u8>,
    /// The output of this firing.
    pub lines: Vec<Line>,
    pub notices: Vec<String>,
    /// The first statement in which an `int` overflowed.
    pub first_overflow: Option<Position>,
}

/// A program that is running.
pub struct Session {
    program: Program,
    /// The probes, each with its enablings in the order of the program.
    probes: Vec<(Probe, Vec<Enabling>)>,
    ids: FxHashMap<Probe, ProbeId>,
    enablings: u32,
    state: State,
    page: Page,
    /// The file that `freopen` has sent the output to.
    reopened: Option<File>,
    /// Which of the two memory caps have been reported as reached.
    reported: [bool; 2],
}

impl Session {
    /// Starts with `BEGIN`, `END` and `ERROR` enabled. `target` is `$target`.
    pub fn new(program: Program, target: u32) -> Self {
        let (code, options) = (&program.code, program.options().clone());
        let language = &options.language;
        let state = State {
            memory: Memory::new(code, language.string_size, language.scratch_size),
            aggregations: Aggregations::new(code),
            speculations: Speculations::default(),
            options,
            target,
            exit_status: None,
            firings: 0,
            moment: Moment::default(),
            known_name: KnownName::default(),
            tokens: Vec::new(),
            lines: Vec::new(),
            notices: program.warnings(),
            first_overflow: None,
        };
        let mut session = Self {
            program,
            probes: Vec::new(),
            ids: FxHashMap::default(),
            enablings: 0,
            state,
            page: Page::default(),
            reopened: None,
            reported: [false; 2],
        };
        for name in SPECIAL_PROBES {
            let descriptions = session.program.descriptions();
            let matches = |index: &usize| descriptions[*index].matches_special(name);
            let matching: Vec<_> = (0..descriptions.len()).filter(matches).collect();
            session.enable(Probe::outside_code("dtrace", name), &matching);
        }
        session
    }

    /// The program that it runs.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Ties a probe to the descriptions that match it, given as indices into
    /// [`Program::descriptions`]. The same names give the same id again.
    pub fn enable(&mut self, probe: Probe, descriptions: &[usize]) -> ProbeId {
        let id = *self.ids.entry(probe).or_insert_with_key(|probe| {
            self.probes.push((probe.clone(), Vec::new()));
            ProbeId(self.probes.len() as u32)
        });
        let (enablings, clauses) = (&mut self.probes[id.index()].1, &self.program.code.clauses);
        for &description in descriptions {
            if let Err(at) = enablings.binary_search_by_key(&description, |it| it.description) {
                self.enablings += 1;
                let enabling = Enabling {
                    description,
                    clause: clauses.partition_point(|it| it.descriptions.end <= description),
                    id: self.enablings,
                };
                enablings.insert(at, enabling);
            }
        }
        id
    }

    /// The probes that have clauses.
    pub fn probes(&self) -> impl Iterator<Item = (ProbeId, &Probe)> {
        let all = (1..).map(ProbeId).zip(&self.probes);
        all.filter_map(|(id, (probe, enablings))| (!enablings.is_empty()).then_some((id, probe)))
    }

    /// The names of a probe.
    pub fn probe(&self, id: ProbeId) -> &Probe {
        &self.probes[id.index()].0
    }

    /// What its clauses need, or why its thread must be stopped for them.
    pub fn needs(&self, id: ProbeId) -> Result<Needs, String> {
        (self.program).needs(self.probes[id.index()].1.iter().map(|it| it.description))
    }

    /// Fires `BEGIN`.
    pub fn begin(&mut self, firing: &mut dyn Firing, out: &mut dyn Write) -> io::Result<()> {
        self.fire(ProbeId::BEGIN, firing, out)
    }

    /// Runs a probe's clauses, unless the script has called `exit`.
    pub fn fire(
        &mut self,
        probe: ProbeId,
        firing: &mut dyn Firing,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let spilled = self.run_clauses(probe, firing, None, out);
        self.report_full_caps();
        let state = &mut self.state;
        state.memory.end_firing();
        state.moment = Moment::default();
        state.tokens.clear();
        state.firings += 1;
        if state.lines.is_empty() {
            return spilled;
        }
        let mut printer = Printer {
            page: &mut self.page,
            out,
            reopened: &mut self.reopened,
            probe: &|id| &self.probes[id.index()].0,
        };
        let result = printer.write(&state.lines, &state.options);
        state.lines.clear();
        spilled.and(result)
    }

    fn run_clauses(
        &mut self,
        id: ProbeId,
        firing: &mut dyn Firing,
        arguments: Option<&[u64]>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let outlasts_exit = matches!(id, ProbeId::END | ProbeId::ERROR);
        for index in 0..self.probes[id.index()].1.len() {
            if self.state.exit_status.is_some() && !outlasts_exit {
                break;
            }
            let (probe, enablings) = &self.probes[id.index()];
            let (enabling, code) = (&enablings[index], &self.program.code);
            let mut evaluator = Evaluator {
                code,
                state: &mut self.state,
                firing,
                probe: (id, probe),
                enabling: enabling.id,
                arguments,
                pending: Pending::default(),
                has_overflowed: false,
            };
            match evaluator.clause(&code.clauses[enabling.clause]) {
                Ok(()) if evaluator.pending.is_empty() => {}
                Ok(()) => evaluator.finish(&mut Printer {
                    page: &mut self.page,
                    out,
                    reopened: &mut self.reopened,
                    probe: &|id| &self.probes[id.index()].0,
                })?,
                Err(it) if id == ProbeId::ERROR || matches!(it.fault, Fault::NoSpeculation) => {}
                Err(failure) => self.fail(id, enabling.id, &failure, firing, out)?,
            }
        }
        Ok(())
    }

    fn fail(
        &mut self,
        id: ProbeId,
        enabling: u32,
        failure: &Failure,
        firing: &mut dyn Firing,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let place = match failure.action {
            0 => "predicate".to_owned(),
            number => format!("action #{number}"),
        };
        self.state.notices.push(format!(
            "error on enabled probe ID {enabling} (ID {}: {}): {} in {place} at {}{}",
            id.0,
            self.probes[id.index()].0,
            failure.fault.description(),
            self.program.locate(failure.position),
            failure.fault.advice(),
        ));
        let [kind, value] = failure.fault.kind_and_value();
        // arg3 is an offset in DTrace's byte code, where -1 means unknown.
        let arguments = [
            0,
            enabling.into(),
            failure.action as u64,
            u64::MAX,
            kind,
            value,
        ];
        self.run_clauses(ProbeId::ERROR, firing, Some(&arguments), out)
    }

    /// Says at once that results are incomplete; the counts come at the end.
    fn report_full_caps(&mut self) {
        let state = &mut self.state;
        let language = &state.options.language;
        let caps = [
            (
                &state.memory.dynamic.budget,
                "dynvarsize",
                language.variables_size,
            ),
            (
                &state.aggregations.budget,
                "aggsize",
                language.aggregations_size,
            ),
        ];
        for ((budget, option, cap), reported) in caps.into_iter().zip(&mut self.reported) {
            if budget.drops > 0 && !std::mem::replace(reported, true) {
                state.notices.push(format!(
                    "{option}={} is used up, and new keys are lost; raise it with -x {option}=SIZE",
                    size_text(cap)
                ));
            }
        }
    }

    /// The status that the script gave to `exit`.
    #[inline]
    pub fn exit_status(&self) -> Option<u8> {
        self.state.exit_status
    }

    /// Frees what belongs to a thread, whose id may be used again.
    pub fn thread_ended(&mut self, tid: u32) {
        self.state.memory.dynamic.thread_ended(tid);
        self.page.thread_ended(tid);
    }

    /// Fires `END`, and adds the counts of drops to the notices.
    pub fn end(&mut self, firing: &mut dyn Firing, out: &mut dyn Write) -> io::Result<()> {
        let result = self.fire(ProbeId::END, firing, out);
        let state = &mut self.state;
        // Constants that overflow have had their warning.
        if let Some(position) =
            (state.first_overflow).filter(|_| self.program.code.overflows.is_empty())
        {
            state.notices.push(format!(
                "warning: {}: an `int` overflowed here, as in C; cast an operand to `long`",
                self.program.locate(position)
            ));
        }
        for (count, what) in [
            (state.memory.dynamic.budget.drops, "dynamic variable drop"),
            (state.aggregations.budget.drops, "aggregation drop"),
            (state.speculations.drops, "speculative drop"),
            (state.speculations.failures, "failed speculation"),
        ] {
            if count > 0 {
                let plural = if count == 1 { "" } else { "s" };
                state.notices.push(format!("{count} {what}{plural}"));
            }
        }
        result
    }

    /// Ends the last line, and prints the aggregations that `printa` never did.
    pub fn print_aggregations(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let (state, code) = (&self.state, &self.program.code);
        let out: &mut dyn Write = match &mut self.reopened {
            Some(file) => file,
            None => out,
        };
        let (remaining, mut text) = (state.aggregations.remaining(), Vec::new());
        if self.page.is_mid_line || !remaining.is_empty() {
            text.push(b'\n');
        }
        let sink = &mut Sink {
            text: &mut text,
            spill: &mut |text| out.write_all(&std::mem::take(text)),
        };
        for index in remaining {
            (state.aggregations).print_rows(sink, code, &[index], None, &state.options)?;
        }
        out.write_all(&text)
    }

    /// The warnings, and the messages about faults and drops, since the last call.
    #[inline]
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.state.notices)
    }
}
