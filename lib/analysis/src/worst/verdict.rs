//! What ends a slow call's tree: where its extra time went, and why.

use super::cause::Cause;
use super::extra::{Extra, Part};
use super::roles::Roles;
use super::waking::Waking;
use super::{Class, SlowCall, explain};
use crate::Readable;
use std::cmp::Reverse;
use trtools_format::demangle::short_name;
use trtools_format::events::{Catalog, Kind};

/// Extra time or a wait counts if it is one part in this many of the time around it.
const NOTED_SHARE: i64 = 10;
/// A further cause is named if it has one part in this many of the extra time.
const CAUSE_SHARE: i64 = 4;

/// The words for each of [`Part::ALL`] in text, and its key in JSON.
const PARTS: [(&str, &str); 6] = [
    ("running", "running_us"),
    ("blocked", "blocked_us"),
    ("preempted", "preempted_us"),
    ("waiting for tracex", "waited_us"),
    ("overwritten", "overwritten_us"),
    ("suspended", "suspended_us"),
];

/// A slow call's extra time, divided and explained.
pub struct Verdict {
    /// The length of a typical call, unless none is clearly shorter. All the time is extra then.
    pub typical: Option<u64>,
    /// By how much the call is longer.
    pub extra: i64,
    parts: [i64; 6],
    has_sched: bool,
    /// Whether some of the call's switches or faults may be missing.
    is_unseen: bool,
    is_unwound: bool,
    /// Its own, and the mean of typical calls; if the trace has any.
    pub faults: Option<(u64, f64)>,
    /// At least one, the largest first.
    pub causes: Vec<Cause>,
    /// The longest first.
    pub wakings: Vec<Waking>,
}

impl Verdict {
    pub(super) fn new(slow: &SlowCall, typical: &Class, roles: &Roles, catalog: &Catalog) -> Self {
        let (nothing, mut extra) = (Class::new(), Extra::new(slow, typical));
        let has_typical =
            typical.calls > 0 && extra.total() > slow.duration.cast_signed() / NOTED_SHARE;
        if !has_typical {
            extra = Extra::new(slow, &nothing);
        }
        let (total, parts) = (extra.total(), extra.parts());
        let began = slow.end.time.saturating_sub(slow.duration);
        let is_unseen = roles.has_sched && !roles.has_all_sched
            || (roles.unseen.iter()).any(|it| it.start < slow.end.time && began < it.end);
        let has_all_sched = roles.has_sched && !is_unseen;
        let waits = (slow.waits.iter()).filter(|wait| wait.has_blocked || !has_all_sched);
        let mut order = Part::ALL;
        order.sort_by_key(|&part| Reverse(parts[part as usize]));
        let is_cause =
            |&part: &Part| part == order[0] || parts[part as usize] > total / CAUSE_SHARE;
        let causes = order.into_iter().filter(is_cause).map(|part| {
            let mut culprit = extra.culprit(part);
            if part == Part::Suspended {
                culprit.time = parts[part as usize];
            }
            Cause::new(part, &culprit, waits.clone().next(), has_all_sched, catalog)
        });
        let causes = Vec::from_iter(causes);
        let noted = waits
            .enumerate()
            .filter(|(rank, wait)| *rank == 0 || wait.length.cast_signed() >= total / NOTED_SHARE);
        Self {
            typical: has_typical.then(|| typical.duration / typical.calls),
            extra: total,
            parts,
            has_sched: roles.has_sched,
            is_unseen,
            is_unwound: slow.end.kind == Kind::Unwind,
            faults: roles.has_faults.then(|| extra.faults()),
            wakings: noted.map(|(_, wait)| Waking::new(wait, catalog)).collect(),
            causes,
        }
    }

    fn split(&self) -> String {
        let amount = |time: i64| {
            let sign = if time < 0 { "-" } else { "" };
            match time {
                0 => "0".to_owned(),
                _ => format!("{sign}{}", Readable(time.unsigned_abs())),
            }
        };
        let mut parts = Vec::new();
        for ((part, time), (mut words, _)) in Part::ALL.into_iter().zip(self.parts).zip(PARTS) {
            let is_shown = match part {
                Part::Running | Part::Recorder => true,
                Part::Blocked | Part::Preempted => self.has_sched,
                Part::Overwritten | Part::Suspended => time != 0,
            };
            if part == Part::Running && (!self.has_sched || self.is_unseen) {
                words = "on or off the CPU";
            }
            parts.extend(is_shown.then(|| format!("{} {words}", amount(time))));
        }
        let (extra, parts) = (amount(self.extra), parts.join(", "));
        let faults = self.faults.map_or(String::new(), |(faults, typical)| {
            let plural = if faults == 1 { "" } else { "s" };
            let typically =
                (typical > 0.0).then(|| format!(" (typically {})", explain::mean(typical)));
            format!(
                "; {faults} page fault{plural}{}",
                typically.unwrap_or_default()
            )
        });
        match self.typical {
            Some(_) => format!("{extra} more than a typical call: {parts}{faults}."),
            None => format!(
                "no typical call is much shorter, so this is all its {extra}: {parts}{faults}."
            ),
        }
    }

    /// The verdict in words.
    pub fn sentences(&self) -> Vec<String> {
        let mut lines = vec![format!("Verdict: {}", self.split())];
        for (rank, cause) in self.causes.iter().enumerate() {
            let heading = if rank == 0 { "Cause" } else { "Also" };
            lines.push(format!("{heading}: {}", cause.text));
        }
        lines.extend(self.wakings.iter().map(Waking::describe));
        lines.extend((!self.has_sched).then(|| NO_SCHED.to_owned()));
        lines.extend(self.is_unseen.then(|| UNSEEN.to_owned()));
        lines.extend(self.is_unwound.then(|| UNWOUND.to_owned()));
        lines
    }

    /// The extra time of each sort, if that is known, with its key in JSON.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, Option<i64>)> {
        PARTS.into_iter().enumerate().map(|(index, (_, key))| {
            let is_known = self.has_sched && !self.is_unseen || index > Part::Preempted as usize;
            (key, is_known.then_some(self.parts[index]))
        })
    }

    /// Whether the trace has time off the CPU.
    pub fn has_sched(&self) -> bool {
        self.has_sched
    }
}

const UNSEEN: &str = "The kernel's records are missing for part of this call, or may have been \
    filtered out, so work there looks the same as a sleep or a wait for a CPU.";

const UNWOUND: &str = "It never returned, so the last of that time may have come after an exception, \
    a longjmp or the end of its thread.";

/// What to say of a trace without time off the CPU.
pub const NO_SCHED: &str = "The trace has no sched: calls, so work looks the same as a sleep or a wait \
    for a CPU. Recording a program with --sched or --why would tell, if no filter hid those calls.";

/// A path of labels for a sentence, as `a > b > c`. If it has over `most`, its middle is left out.
pub fn chain(path: &[String], most: usize) -> String {
    let mut names = Vec::from_iter(path.iter().map(|label| short_name(label)));
    if names.len() > most.max(2) {
        names.splice(1..names.len() + 1 - most.max(2), ["..".to_owned()]);
    }
    names.join(" > ")
}
