//! One side of a comparison: a trace, its text, or the table that `hist --json` saved.

use crate::args::Args;
use crate::column::{Column, KEYS};
use crate::reading::Reading;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use trtools_analysis::{Input, Profile, Row, Soundness, TextStream, add_label};
use trtools_format::annotation::WAIT;
use trtools_format::events::{Catalog, one_line};
use trtools_format::pattern::Matcher;
use trtools_format::trace::Origin;

/// This much of a file is enough to tell JSON from the text of a trace.
const START: u64 = 4096;
const CURE: &str = "save the whole table, with `hist TRACE --json > FILE`";

/// A function's figures in one run.
#[derive(Clone, Copy)]
pub struct Figures {
    pub calls: u64,
    /// How many of the calls have a duration.
    pub timed: u64,
    /// In the order of [`Column::TIMES`].
    times: [Option<u64>; 6],
}

impl Figures {
    const NOT_CALLED: Self = Self {
        calls: 0,
        timed: 0,
        times: [Some(0); 6],
    };

    /// A column's number, unless the clock stood still in every call. Names have none.
    pub fn get(&self, column: Column) -> Option<u64> {
        match Column::TIMES.iter().position(|&it| it == column) {
            Some(index) => self.times[index],
            None => (column == Column::Calls).then_some(self.calls),
        }
    }
}

/// What a comparison needs of a run.
#[derive(Default)]
pub struct Run {
    /// What messages call it.
    pub name: String,
    /// By label.
    pub functions: BTreeMap<String, Figures>,
    /// The labels of the functions that `--budget` turned off.
    pub turned_off: BTreeSet<String>,
    /// The labels that can't be paired for certain with the earlier run's, each with one that it may have had there.
    pub unpairable: BTreeMap<String, String>,
    pub catalog: Catalog,
    origin: Arc<Origin>,
    pub is_damaged: bool,
    pub unpaired: u64,
    pub lost: u64,
    pub waited: u64,
    pub remarks: Vec<String>,
}

impl Run {
    pub fn open(path: &Path, args: &Args) -> Result<Self> {
        let name = trtools_cli::input_name(path).into_owned();
        let input = if Input::is_text(path) {
            let (stream, mut start) = (TextStream::open(Some(path))?, Vec::new());
            let unreadable = || format!("cannot read {name}");
            ((&stream.file).take(START).read_to_end(&mut start)).with_context(unreadable)?;
            // Any other byte before the brace is a space, or belongs to the encoding.
            if start.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'{') {
                ((&stream.file).read_to_end(&mut start)).with_context(unreadable)?;
                return Self::saved(name.clone(), &start, args).context(name);
            }
            Input::text(stream, start, args.filter()?)
        } else {
            Input::traces_or_text(&[path.to_owned()], args.filter()?)?
        };
        let (profile, reading) = match Reading::new(input, Profile::new(false)) {
            Err(error) if args.view.strict => return Err(error.context(name)),
            outcome => outcome?,
        };
        Ok(Self::of(name, &profile.into_rows(), &reading))
    }

    pub fn of(name: String, rows: &[Row], reading: &Reading) -> Self {
        let function = |row: &Row| {
            let figures = Figures {
                calls: row.calls(),
                timed: row.durations.count(),
                times: Column::TIMES.map(|column| column.time_of(row)),
            };
            (reading.catalog.label(row.function).to_owned(), figures)
        };
        Self {
            name,
            functions: rows.iter().map(function).collect(),
            turned_off: reading.totals.turned_off().keys().cloned().collect(),
            unpairable: BTreeMap::new(),
            catalog: reading.catalog.clone(),
            origin: reading.origin.clone(),
            is_damaged: reading.totals.is_damaged(),
            unpaired: reading.gaps.unpaired(),
            lost: reading.gaps.lost,
            waited: reading.totals.time(&WAIT),
            remarks: reading.totals.remarks().collect(),
        }
    }

    fn saved(name: String, bytes: &[u8], args: &Args) -> Result<Self> {
        let saved: Value = serde_json::from_str(&trtools_cli::decode_text(bytes)?)
            .map_err(|error| anyhow::anyhow!("it is not valid JSON: {error}; {CURE}"))?;
        let Some(rows) = saved["functions"].as_array() else {
            bail!("it has no list of `functions`; {CURE}");
        };
        ensure!(saved["left_out"].is_null(), "it was cut by --top; {CURE}");
        let figure = |key, read: fn(&Value) -> Option<u64>| match &saved[key] {
            Value::Null => Ok(0),
            value => read(value).with_context(|| format!("`{key}` is not a number; {CURE}")),
        };
        let off = saved["off"].as_array().into_iter().flatten();
        let mut run = Self {
            name,
            turned_off: off.filter_map(label_in).collect(),
            is_damaged: !matches!(saved["damaged"], Value::Null | Value::Bool(false)),
            unpaired: figure("unpaired", count)?,
            lost: figure("lost", count)?,
            waited: figure("waited_us", nanoseconds)?,
            ..Self::default()
        };
        for (row, number) in rows.iter().zip(1..) {
            let label = label_in(row);
            let label =
                label.with_context(|| format!("function {number} has no `name`; {CURE}"))?;
            ensure!(
                row["tid"].is_null(),
                "it was made with --per-thread; {CURE}"
            );
            let figures = figures_in(row)
                .map_err(|key| anyhow::anyhow!("`{label}` has no number as `{key}`; {CURE}"))?;
            let twin = run.functions.insert(label.clone(), figures);
            ensure!(twin.is_none(), "it has `{label}` twice; {CURE}");
            add_label(&mut run.catalog, label);
        }
        run.report(args)?;
        Ok(run)
    }

    /// Says of a saved table what reading its trace would have said.
    fn report(&self, args: &Args) -> Result<()> {
        let (Self { name, lost, .. }, scope) = (self, &args.scope);
        if args.view.strict {
            let soundness = Soundness {
                has_events: !self.functions.is_empty(),
                is_damaged: self.is_damaged,
                lost: *lost,
            };
            soundness.check()?;
        }
        if self.is_damaged {
            trtools_cli::warn(format_args!("{name} came from a damaged trace"));
        }
        if *lost > 0 {
            trtools_cli::warn(format_args!("{name}: {lost} events were lost in recording"));
        }
        if !(scope.tid.is_empty() && args.view.hide.is_empty())
            || scope.since.or(scope.until).is_some()
        {
            trtools_cli::note(format_args!(
                "filters don't change {name}, so it must have been saved with the same ones"
            ));
        }
        Ok(())
    }

    pub fn figures(&self, label: &str) -> Figures {
        *self.functions.get(label).unwrap_or(&Figures::NOT_CALLED)
    }

    /// Gives functions new labels. Patterns still match their old names.
    pub fn relabel(&mut self, labels: &BTreeMap<String, String>) {
        for (old, new) in labels {
            let figures = self.functions.remove(old);
            self.functions.extend(figures.map(|it| (new.clone(), it)));
            if self.turned_off.remove(old) {
                self.turned_off.insert(new.clone());
            }
        }
        for known in &mut self.catalog.functions {
            if let Some(new) = labels.get(&known.label) {
                known.label.clone_from(new);
            }
        }
    }

    pub fn matcher(&self, patterns: &[String]) -> Result<Matcher> {
        Matcher::with_origin(patterns, &self.origin)
    }

    /// The labels of the functions that `matcher` chooses, and a complaint for each pattern that matches none.
    pub fn chosen(&self, matcher: &mut Matcher) -> (BTreeSet<&str>, Vec<String>) {
        let indexes = 0..self.catalog.functions.len() as u32;
        let chosen = indexes.filter(|&index| matcher.matches(index, &self.catalog));
        let labels = chosen.map(|index| self.catalog.label(index)).collect();
        (labels, matcher.unmatched(&self.catalog))
    }
}

fn label_in(row: &Value) -> Option<String> {
    let name = row["full_name"].as_str().or(row["name"].as_str())?;
    Some(one_line(name.trim_matches(' ')).into_owned())
}

/// An error is the key whose value is missing or wrong.
fn figures_in(row: &Value) -> Result<Figures, &'static str> {
    let calls = count(&row["calls"]).ok_or("calls")?;
    let mut figures = Figures {
        calls,
        timed: calls.saturating_sub(count(&row["stalled"]).unwrap_or(0)),
        times: [None; 6],
    };
    if figures.timed > 0 {
        for (time, &key) in figures.times.iter_mut().zip(&KEYS[1..]) {
            *time = Some(nanoseconds(&row[key]).ok_or(key)?);
        }
    }
    Ok(figures)
}

/// Tools that rewrite JSON may spell a whole number as `12.0` or `1e3`.
fn count(value: &Value) -> Option<u64> {
    let whole = value.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0);
    value.as_u64().or(whole.map(|it| it as u64))
}

fn nanoseconds(micros: &Value) -> Option<u64> {
    let micros = micros.as_f64().filter(|it| *it >= 0.0)?;
    Some((micros * 1000.0).round() as u64)
}
