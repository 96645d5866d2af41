//! `--fail-if`: the functions that passed a limit. What can't be judged is an error, never a pass.

use super::{Rule, Run};
use crate::args::Args;
use crate::column::Column;
use crate::report::micros;
use crate::screen::Screen;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};
use trtools_analysis::Readable;
use trtools_format::events::one_line;

/// The rules, and who broke them.
pub struct Gate<'a> {
    rules: &'a [Rule],
    is_short: bool,
    offenders: Vec<Offender<'a>>,
}

struct Offender<'a> {
    name: String,
    rule: &'a Rule,
    /// Only for a limit on growth.
    before: Option<u64>,
    after: u64,
}

impl<'a> Gate<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self {
            rules: &args.fail_if,
            is_short: args.view.short,
            offenders: Vec::new(),
        }
    }

    pub fn judge(&mut self, before: Option<&Run>, after: &Run) -> Result<()> {
        for rule in self.rules {
            let context = || format!("--fail-if '{}'", one_line(&rule.text));
            let before = before.filter(|_| rule.is_on_growth());
            (self.apply(rule, before, after)).with_context(context)?;
        }
        let runs = before.into_iter().chain([after]);
        let labels = runs.flat_map(|run| run.functions.keys().map(String::as_str));
        if self.is_short && !self.offenders.is_empty() {
            let screen = Screen::new(labels, true);
            for offender in &mut self.offenders {
                offender.name = screen.name(&offender.name).to_owned();
            }
        }
        Ok(())
    }

    fn apply(&mut self, rule: &'a Rule, before: Option<&Run>, after: &Run) -> Result<()> {
        let mut matcher = after.matcher(std::slice::from_ref(&rule.pattern))?;
        let (labels, complaints) = after.chosen(&mut matcher);
        let doubts = matcher.doubts(&after.catalog).into_iter();
        let doubts = BTreeMap::from_iter(doubts.map(|(at, why)| (after.catalog.label(at), why)));
        let unknown_file = |label: &str| {
            let (name, why) = (&after.name, &doubts[label]);
            anyhow!("in {name}, the file of `{label:.200}` is unknown: {why}")
        };
        if labels.iter().all(|label| doubts.contains_key(label))
            && let Some(label) = labels.first()
        {
            return Err(unknown_file(label));
        }
        // A function that was renamed, or is no longer traced, must not pass for that.
        if let Some(complaint) = complaints.first() {
            bail!("in {}, {complaint}", after.name);
        }
        if let Some(before) = before {
            ensure!(!before.functions.is_empty(), "{} has no calls", before.name);
        }
        let figure = |run: &Run, label: &str| {
            let name = &run.name;
            ensure!(
                !run.turned_off.contains(label),
                "tracex --budget turned `{label}` off in {name}; record it without --budget"
            );
            (run.figures(label).get(rule.column)).with_context(|| {
                format!("`{label}` has no times in {name}, because the clock stalled")
            })
        };
        // Nothing, if the function has no figure to be judged by.
        let judgement = |label: &str| {
            let new = figure(after, label)?;
            let old = before.map(|run| figure(run, label)).transpose()?;
            let is_in = |run: &Run| run.functions.contains_key(label);
            let has_figures = is_in(after) && (rule.column.is_sum() || before.is_none_or(is_in));
            anyhow::Ok(has_figures.then(|| (old, new, rule.is_broken(old.unwrap_or(0), new))))
        };
        let ended = labels.iter().any(|&it| after.functions.contains_key(it));
        let (mut judged, earlier_offenders) = (false, self.offenders.len());
        for &label in &labels {
            let judgement = judgement(label)?;
            if let Some((before, old)) = before.zip(after.unpairable.get(label)) {
                ensure!(
                    matches!(judgement, Some((_, _, false))),
                    "`{label:.200}` can't be paired with its calls in {}, which has `{old:.200}`; \
                     save a new baseline with `hist TRACE --json`, or give a limit without `+`",
                    before.name
                );
            }
            if let Some((before, after, is_broken)) = judgement {
                judged = true;
                let name = label.to_owned();
                (self.offenders).extend(is_broken.then_some(Offender {
                    name,
                    rule,
                    before,
                    after,
                }));
            }
        }
        // A pass must also hold for every function that the pattern may have missed.
        let may_offend =
            |label: &&&str| !matches!(judgement(label), Ok(None | Some((_, _, false))));
        if self.offenders.len() == earlier_offenders
            && let Some(label) = doubts.keys().find(may_offend)
        {
            return Err(unknown_file(label));
        }
        ensure!(ended, "no such call both began and ended in {}", after.name);
        if let Some(before) = before {
            ensure!(judged, "{} has no such call to compare with", before.name);
        }
        Ok(())
    }

    /// The members that it adds to the JSON object.
    pub fn summary(&self) -> Value {
        match self.rules {
            [] => json!({}),
            _ => json!({"offenders": Value::from_iter(self.offenders.iter().map(Offender::json))}),
        }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for rule in self.rules {
            let text = one_line(&rule.text);
            let offenders = self
                .offenders
                .iter()
                .filter(|it| std::ptr::eq(it.rule, rule));
            if offenders.clone().next().is_none() {
                writeln!(out, "# Passed '{text}'")?;
            }
            for offender in offenders {
                writeln!(out, "# Failed '{text}': {}", offender.describe())?;
            }
        }
        Ok(())
    }

    /// What to say on standard error, if any rule was broken.
    pub fn complaint(&self) -> Option<String> {
        let offenders = trtools_cli::first_few(self.offenders.iter().map(Offender::describe));
        (!self.offenders.is_empty()).then(|| format!("--fail-if: {offenders}"))
    }
}

impl Offender<'_> {
    fn describe(&self) -> String {
        let show = |amount: u64| match self.rule.column {
            Column::Calls => amount.to_string(),
            _ => Readable(amount).to_string(),
        };
        let (name, column, after) = (&self.name, self.rule.column.word(), show(self.after));
        match self.before {
            None => format!("{name} has {column} {after}"),
            Some(0) => format!("{name} grew in {column} from 0 to {after}"),
            Some(before) => {
                let percent = (self.after - before) as f64 * 100.0 / before as f64;
                let decimals = (1.0 - percent.log10().floor()).max(0.0) as usize;
                let before = show(before);
                format!("{name} grew in {column} from {before} to {after} (+{percent:.decimals$}%)")
            }
        }
    }

    fn json(&self) -> Value {
        let show = |amount: u64| match self.rule.column {
            Column::Calls => amount.into(),
            _ => micros(amount),
        };
        json!({
            "name": self.name,
            "rule": self.rule.text,
            "column": self.rule.column.word(),
            "before": self.before.map(show),
            "after": show(self.after),
        })
    }
}
