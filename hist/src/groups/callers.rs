//! `--callers`: who calls the chosen functions.

use super::{Group, Groups, Key, record};
use crate::args::Args;
use crate::reading::Reading;
use anyhow::Result;
use rustc_hash::FxHashMap;
use trtools_analysis::{Frame, Observer, Row, Step};
use trtools_format::pattern::Matcher;

const NO_CALLER: &str = "[no traced caller]";

/// By row, all the time that calls on one stack have added to its total. What this gains during
/// a call is the part of that call that has been counted, so recursion is counted once.
type Counted = FxHashMap<u32, u64>;

struct Callers {
    matcher: Matcher,
    /// The calls with no caller, and then those of each function by its identity.
    rows: Vec<Row>,
}

#[derive(Clone, Copy)]
struct Call {
    row: u32,
    /// [`Counted`] at its beginning. While it is suspended, what that has gained since.
    counted: u64,
}

impl Observer for Callers {
    /// Only a chosen call has one.
    type Data = Option<Call>;
    type State = Counted;
    const RESUMED_CALLS: usize = 16;

    #[inline]
    fn begin(&mut self, step: Step<Counted>, parent: Option<&Frame<Self::Data>>) -> Self::Data {
        (self.matcher.matches(step.event.function, step.catalog)).then(|| {
            let row = parent.map_or(0, |parent| parent.function + 1);
            let counted = step.state.get(&row).copied().unwrap_or(0);
            Call { row, counted }
        })
    }

    #[inline]
    fn end(&mut self, step: Step<Counted>, frame: &Frame<Self::Data>) {
        let Some(call) = frame.data else { return };
        if self.rows.len() <= call.row as usize {
            self.rows.resize_with(call.row as usize + 1, Row::default);
        }
        let (row, counted) = (
            &mut self.rows[call.row as usize],
            step.state.entry(call.row).or_default(),
        );
        let before = row.total;
        record(row, frame, step.event, counted.wrapping_sub(call.counted));
        *counted = counted.wrapping_add(row.total - before);
    }

    fn suspend(&mut self, step: Step<Counted>, frame: &mut Frame<Self::Data>) {
        if let Some(Call { row, counted }) = &mut frame.data {
            *counted = step.state.get(row).unwrap_or(&0).wrapping_sub(*counted);
        }
    }

    fn resume(&mut self, step: Step<Counted>, frame: &mut Frame<Self::Data>) {
        self.suspend(step, frame);
    }
}

pub fn by_caller(args: &Args) -> Result<Groups> {
    let input = args.input()?;
    let callers = Callers {
        matcher: input.matcher(&args.func)?,
        rows: Vec::new(),
    };
    let (Callers { matcher, rows }, reading) = Reading::new(input, callers)?;
    reading.expect(&matcher, &args.func)?;
    let has_orphans = rows.first().is_some_and(|row| row.calls() > 0);
    let calls = rows.iter().map(Row::calls).sum();
    let labels = reading.catalog.functions.iter().map(|it| &it.label[..]);
    let groups = [NO_CALLER].into_iter().chain(labels).zip(rows);
    let groups = groups.map(|(label, row)| Group {
        shown: label.to_owned(),
        value: None,
        row,
    });
    let mut groups = Groups::new(Key::Caller, groups.collect(), calls, &reading, args);
    let remark =
        format!("{NO_CALLER} The caller has no trace points, or began before the input does.");
    groups.remarks.extend(has_orphans.then_some(remark));
    Ok(groups)
}
