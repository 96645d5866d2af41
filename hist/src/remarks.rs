//! The notes under a table or a histogram.

use crate::reading::Reading;
use trtools_analysis::{Readable, Row};
use trtools_format::events::Catalog;

/// All that there is to say under a table of these rows.
pub fn on_rows<'a>(rows: impl Iterator<Item = &'a Row> + Clone, reading: &Reading) -> Vec<String> {
    let sum = |count: fn(&Row) -> u64| rows.clone().map(count).sum();
    let mut remarks = on_cuts(sum(|row| row.tails), sum(|row| row.unwinds));
    remarks.extend(on_clock(&reading.catalog, sum(|row| row.stalled), "calls"));
    remarks.extend(on_turned_off(reading.totals.turned_off().len()));
    remarks.extend(reading.totals.remarks());
    remarks
}

/// What to say of calls whose time was cut.
pub fn on_cuts(tails: u64, unwinds: u64) -> Vec<String> {
    let tail = format!(
        "[tail] {tails} calls jumped to an untraced function, at once or by way of other tail calls, \
         and its time is left out. \
         Build with -fno-optimize-sibling-calls to count it, or record with --libcalls or a wider --patch."
    );
    let unwind = format!(
        "[unwind] {unwinds} calls never returned (longjmp, an exception, the end of a thread), \
         so their times are upper bounds."
    );
    (tails > 0)
        .then_some(tail)
        .into_iter()
        .chain((unwinds > 0).then_some(unwind))
        .collect()
}

/// What to say of functions that `--budget` turned off, given how many.
pub fn on_turned_off(count: usize) -> Vec<String> {
    let remark = format!(
        "[cut short] tracex --budget turned off {count} functions. \
         Their later calls are missing, and that time counts as their callers' own."
    );
    Vec::from_iter((count > 0).then_some(remark))
}

/// What to say of one of them, which went off at `time`.
pub fn on_one_turned_off(label: &str, time: u64) -> String {
    let time = Readable(time);
    format!(
        "[cut short] tracex --budget turned off {label} after {time}, so its later calls are missing."
    )
}

/// What to say of the coarse clock, given how many calls or pairs it could not time.
pub fn on_clock(catalog: &Catalog, stalled: u64, noun: &str) -> Vec<String> {
    let coarse = "The clock was coarse: each time is within a few microseconds.".to_owned();
    let untimed = format!(
        "[stalled] {stalled} {noun} began or ended while the clock stood still, and are in none of the times."
    );
    (catalog.is_coarse.then_some(coarse).into_iter())
        .chain((stalled > 0).then_some(untimed))
        .collect()
}
