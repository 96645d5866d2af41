//! Says how a slow call's wait on a futex ended.

use super::futex::{Outcome, Wait};
use super::verdict::chain;
use crate::Readable;
use trtools_format::events::{Catalog, one_line};
use trtools_format::text::Micros;

/// A wait, with the names looked up.
pub struct Waking {
    /// The futex's, in hexadecimal.
    pub address: String,
    /// How long it took.
    pub length: u64,
    /// Its word in JSON, and what to say if there is no waker.
    pub outcome: (&'static str, &'static str),
    /// Who ended it.
    pub waker: Option<Waker>,
}

/// A thread that ended another's wait.
pub struct Waker {
    /// Its id.
    pub tid: u32,
    /// Its name.
    pub name: String,
    /// When it did so.
    pub time: u64,
    /// The labels of its innermost open calls, outermost first.
    pub functions: Vec<String>,
}

impl Waking {
    pub(super) fn new(wait: &Wait, catalog: &Catalog) -> Self {
        let mut waker = None;
        let outcome = match wait.outcome() {
            Outcome::WokenBy(wake) => {
                let thread = catalog.thread(wake.thread);
                let labels = wake.callers.iter().map(|&it| catalog.label(it).to_owned());
                waker = Some(Waker {
                    tid: thread.tid,
                    name: one_line(&thread.name).trim_end().to_owned(),
                    time: wake.start,
                    functions: labels.collect(),
                });
                ("woken", "")
            }
            Outcome::TimedOut => ("timed_out", "timed out; no thread woke it"),
            Outcome::Interrupted => (
                "interrupted",
                "was ended by a signal or an error; no thread woke it",
            ),
            Outcome::Unknown => (
                "unknown",
                "has no waker in the trace; that may be a thread's exit, or another process",
            ),
        };
        Self {
            address: format!("{:#x}", wait.address),
            length: wait.length,
            outcome,
            waker,
        }
    }

    /// The thread that ended it, if that is known.
    pub fn waker(&self) -> Option<String> {
        let Waker { tid, name, .. } = self.waker.as_ref()?;
        Some(match name.is_empty() {
            true => format!("thread {tid}"),
            false => format!("thread {tid} ({name})"),
        })
    }

    pub(super) fn describe(&self) -> String {
        let wait = format!(
            "wait of {} on futex {}",
            Readable(self.length),
            self.address
        );
        let (Some(waker), Some(thread)) = (&self.waker, self.waker()) else {
            return format!("Its {wait} {}.", self.outcome.1);
        };
        let place = match waker.functions.is_empty() {
            true => "with no traced call open".to_owned(),
            false => format!("in {}", chain(&waker.functions, waker.functions.len())),
        };
        let time = Micros(waker.time);
        format!("Woken by {thread}, {place}. That was at {time}, after a {wait}.")
    }
}
