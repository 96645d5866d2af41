//! Names what one part of a slow call's extra time went to.

use super::explain::mean;
use super::extra::{Culprit, Part};
use super::futex::{Outcome, Wait};
use super::roles::{self, FUTEX};
use super::verdict::chain;
use crate::Readable;
use trtools_format::demangle::short_name;
use trtools_format::events::Catalog;

/// A fault has no length in a trace. It takes a microsecond or so, and several in a virtual machine,
/// so faults that come at least this often, in nanoseconds, explain the time around them.
const FAULT_INTERVAL: i64 = 10_000;
/// A path is shown with this many of its functions.
const SHOWN_FUNCTIONS: usize = 5;
/// This many of a path's last functions say what it waited for.
const TELLING_FUNCTIONS: usize = 3;

/// One cause, ready to print.
pub struct Cause {
    /// Its word in JSON, and in the table of snapshots.
    pub word: &'static str,
    /// The labels on the path that has the time.
    pub path: Vec<String>,
    /// The extra time there.
    pub time: u64,
    /// A sentence or two.
    pub text: String,
}

impl Cause {
    /// `wait` is the call's longest on a futex. Without `has_sched`, a sleep looks like work.
    pub(super) fn new(
        part: Part,
        culprit: &Culprit,
        wait: Option<&Wait>,
        has_sched: bool,
        catalog: &Catalog,
    ) -> Self {
        let path = Vec::from_iter(
            culprit
                .path
                .iter()
                .map(|&it| roles::label(it, catalog).to_owned()),
        );
        let time = culprit.time.max(0).cast_unsigned();
        let (length, last) = (
            Readable(time),
            path.last().map_or(String::new(), |it| short_name(it)),
        );
        let callees = if culprit.is_spread {
            " and its callees"
        } else {
            ""
        };
        let mut place = chain(&path, SHOWN_FUNCTIONS) + callees;
        let waiting = what_it_waited_for(&path, wait).filter(|_| !culprit.is_spread);
        let faults = culprit.faults;
        let (word, what) = match (part, waiting) {
            (Part::Blocked, Some((word, what))) => (word, format!("{what}. It was blocked for")),
            (Part::Running, Some((word, what))) if !has_sched => {
                (word, format!("{what}. It spent"))
            }
            (Part::Blocked, None) if last.starts_with("sys:") => {
                if ["sys:wait4", "sys:waitid", "sys:vfork"].contains(&&*last) {
                    place += "; that includes any time that tracex took to patch the child, which --no-children avoids";
                }
                ("blocked", format!("waiting in {last}. It was blocked for"))
            }
            (Part::Blocked, None) => {
                place += "; with --why, the trace shows any system call there";
                (
                    "blocked",
                    "a sleep, a lock or I/O. It was blocked for".to_owned(),
                )
            }
            (Part::Running, _) if faults > 0 && culprit.time / faults <= FAULT_INTERVAL => {
                ("faults", format!("page faults. There were {faults} within"))
            }
            (Part::Running, _) => {
                if let (calls @ 2.., typical) = culprit.calls
                    && typical > 0.0
                    && calls as f64 >= 2.0 * typical
                {
                    place += &format!(", with {calls} calls (typically {})", mean(typical));
                }
                match has_sched {
                    true => ("work", format!("work in {last}. It ran for")),
                    false => (
                        "unknown",
                        format!("time in {last}, on or off the CPU. It spent"),
                    ),
                }
            }
            (Part::Preempted, _) => (
                "preempted",
                "a rival for the CPU. It was preempted for".to_owned(),
            ),
            (Part::Recorder, _) => (
                "recorder",
                "the recorder was behind. It waited for tracex for".to_owned(),
            ),
            (Part::Overwritten, _) => (
                "overwritten",
                "unknown; raise --ring. The flight recorder overwrote".to_owned(),
            ),
            (Part::Suspended, _) => (
                "suspended",
                "other coroutines. It was suspended for".to_owned(),
            ),
        };
        Self {
            word,
            text: format!("{what} {length} in {place}."),
            path,
            time,
        }
    }
}

/// A word and a phrase, if the end of the path shows a sleep or a wait for another thread.
fn what_it_waited_for(
    path: &[String],
    wait: Option<&Wait>,
) -> Option<(&'static str, &'static str)> {
    let names = path
        .iter()
        .rev()
        .take(TELLING_FUNCTIONS)
        .map(|it| short_name(it).to_lowercase());
    let names = Vec::from_iter(names);
    let last = names
        .first()?
        .trim_start_matches("sys:")
        .trim_start_matches('_');
    if [
        "sleep",
        "usleep",
        "nanosleep",
        "clock_nanosleep",
        "thrd_sleep",
    ]
    .contains(&last)
    {
        return Some(("sleep", "a sleep"));
    }
    let has = |words: &[&str]| {
        names
            .iter()
            .any(|name| words.iter().any(|word| name.contains(word)))
    };
    if names[0] != FUTEX
        && !["pthread_", "lll_lock_wait", "sem_wait"]
            .iter()
            .any(|it| last.starts_with(it))
    {
        return None;
    }
    let is_lock = has(&["mutex", "rwlock", "lll_lock"]) || wait.is_some_and(|it| it.is_for_lock);
    Some(match wait.map(Wait::outcome) {
        Some(Outcome::TimedOut) => ("timeout", "a wait that timed out"),
        _ if is_lock && !has(&["pthread_cond", "condition_variable", "condvar"]) => {
            ("lock", "a held lock")
        }
        _ => ("thread", "a wait for another thread"),
    })
}
