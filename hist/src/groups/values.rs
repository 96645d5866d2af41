//! `--by`: the chosen functions' calls, by an argument, the result or a note.

use super::{Group, Groups, Key, record};
use crate::args::Args;
use crate::reading::Reading;
use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use trtools_analysis::Pending;
use trtools_analysis::{Frame, Observer, Readable, Row, Step};
use trtools_format::annotation::Annotation;
use trtools_format::events::Catalog;
use trtools_format::pattern::Matcher;
use trtools_format::values::pairs;

/// This many values get rows of their own, or fewer if their text passes `MAX_BYTES`.
const MAX_VALUES: usize = 10_000;
const MAX_BYTES: usize = 4 << 20;
/// This many other labels are remembered, for when the one that was asked for is misspelt.
const MAX_LABELS: usize = 100;

/// The indexes of the rows that stand for no one value.
const NO_VALUE: u32 = 0;
const OTHER_VALUES: u32 = 1;

struct Sorter<'a> {
    matcher: Matcher,
    label: &'a str,
    pending: Pending,
    groups: Vec<Group>,
    /// By the value as it is written.
    indexes: FxHashMap<String, u32>,
    bytes: usize,
    other_labels: BTreeSet<String>,
    /// The groups of the current event's values.
    found: Vec<u32>,
    calls: u64,
    /// How many calls had several values, and how many lay inside another chosen call.
    shared: u64,
    nested: u64,
}

#[derive(Clone, Copy, Default)]
struct Call {
    /// For a chosen call, the group that its arguments give it.
    group: Option<u32>,
    is_inside_chosen: bool,
}

impl Sorter<'_> {
    /// Fills `found` from the pending values.
    fn sort_pending(&mut self) {
        self.found.clear();
        for (label, value, written) in pairs(self.pending.text()) {
            if label != self.label {
                if self.indexes.is_empty()
                    && self.other_labels.len() < MAX_LABELS
                    && !self.other_labels.contains(&*label)
                {
                    self.other_labels.insert(label.into_owned());
                }
            } else if let Some(&index) = self.indexes.get(written) {
                self.found.push(index);
            } else if self.indexes.len() < MAX_VALUES && self.bytes < MAX_BYTES {
                let index = self.groups.len() as u32;
                self.bytes += written.len();
                self.indexes.insert(written.to_owned(), index);
                self.groups.push(Group {
                    shown: written.to_owned(),
                    value: Some(value.unquoted().into_owned()),
                    row: Row::default(),
                });
                self.found.push(index);
            } else {
                self.found.push(OTHER_VALUES);
            }
        }
    }

    fn remarks(&self, args: &Args) -> impl Iterator<Item = String> {
        let Self { shared, nested, .. } = *self;
        let (kept, others) = (self.indexes.len(), &self.groups[OTHER_VALUES as usize].row);
        let (slowest, name) = (Readable(others.durations.max()), args.func.join(" "));
        let name = trtools_format::events::one_line(&name);
        let remarks = [
            (others.calls() > 0).then(|| {
                format!(
                    "[other values] Only the first {kept} values have rows. The slowest of the \
                     other calls took {slowest}; --func '{name}' --worst N shows the values of slow calls."
                )
            }),
            (shared > 0).then(|| format!("{shared} calls had several values, and are in the row of each.")),
            (nested > 0).then(|| {
                format!("{nested} calls lay inside others, so their time is in the totals of those too.")
            }),
        ];
        remarks.into_iter().flatten()
    }
}

impl Observer for Sorter<'_> {
    type Data = Call;
    type State = ();
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, step: Step<()>, parent: Option<&Frame<Call>>) -> Call {
        let outer = parent.map_or(Call::default(), |parent| parent.data);
        let group = (self.matcher.matches(step.event.function, step.catalog)).then(|| {
            self.sort_pending();
            self.found.first().copied().unwrap_or(NO_VALUE)
        });
        self.pending.clear();
        Call {
            group,
            is_inside_chosen: outer.is_inside_chosen || outer.group.is_some(),
        }
    }

    #[inline]
    fn end(&mut self, step: Step<()>, frame: &Frame<Call>) {
        if let Some(group) = frame.data.group {
            self.sort_pending();
            if group != NO_VALUE || self.found.is_empty() {
                self.found.push(group);
            }
            self.found.sort_unstable();
            self.found.dedup();
            for &index in &self.found {
                record(&mut self.groups[index as usize].row, frame, step.event, 0);
            }
            self.calls += 1;
            self.shared += u64::from(self.found.len() > 1);
            self.nested += u64::from(frame.data.is_inside_chosen);
        }
        self.pending.clear();
    }

    fn stray(&mut self, _: Step<()>, _: Option<&Frame<Call>>) {
        self.pending.clear();
    }

    fn annotate(
        &mut self,
        annotation: &Annotation,
        _: Option<u32>,
        _: Option<&Frame<Call>>,
        _: &Catalog,
    ) {
        self.pending.add(annotation);
    }
}

pub fn by_value(label: &str, args: &Args) -> Result<Groups> {
    let standing_for = |shown: &str| Group {
        shown: shown.to_owned(),
        value: None,
        row: Row::default(),
    };
    let input = args.input()?;
    let sorter = Sorter {
        matcher: input.matcher(&args.func)?,
        label,
        pending: Pending::default(),
        groups: ["[no value]", "[other values]"].map(standing_for).into(),
        indexes: FxHashMap::default(),
        bytes: 0,
        other_labels: BTreeSet::new(),
        found: Vec::new(),
        calls: 0,
        shared: 0,
        nested: 0,
    };
    let (sorter, reading) = Reading::new(input, sorter)?;
    reading.expect(&sorter.matcher, &args.func)?;
    if sorter.indexes.is_empty() {
        let (name, labels) = (args.func.join(" "), sorter.other_labels.iter());
        let labels = Vec::from_iter(labels.map(|it| trtools_format::events::one_line(it)));
        match labels.is_empty() {
            true => bail!("no call of `{name}` has any value; record them with tracex -A '{name}'"),
            false => bail!(
                "no call of `{name}` has a value `{label}`; they have {}",
                labels.join(", ")
            ),
        }
    }
    let remarks = Vec::from_iter(sorter.remarks(args));
    let is_cut = sorter.groups[OTHER_VALUES as usize].row.calls() > 0;
    if is_cut && (args.json || args.csv) {
        trtools_cli::note(&remarks[0]);
    }
    let key = Key::Value(label.to_owned());
    let mut groups = Groups::new(key, sorter.groups, sorter.calls, &reading, args);
    groups.remarks.extend(remarks);
    groups.summary["cut"] = is_cut.into();
    Ok(groups)
}
