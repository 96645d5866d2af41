//! Says how a slow call's wait on a futex ended.

use super::futex::{Outcome, Wait};
use super::verdict::chain;
use crate::report::micros;
use crate::screen::Screen;
use serde_json::{Value, json};
use trtools_analysis::Readable;
use trtools_format::events::{Catalog, one_line};
use trtools_format::text::Micros;

/// A wait, with the names looked up.
pub struct Waking {
    address: String,
    length: u64,
    /// Its word in JSON, and what to say if there is no waker.
    outcome: (&'static str, &'static str),
    waker: Option<Waker>,
}

struct Waker {
    tid: u32,
    name: String,
    time: u64,
    /// The labels of its innermost open calls, outermost first.
    functions: Vec<String>,
}

impl Waking {
    pub fn new(wait: &Wait, catalog: &Catalog) -> Self {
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

    pub fn describe(&self) -> String {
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

    pub fn json(&self, screen: &Screen) -> Value {
        let waker = self.waker.as_ref().map(|waker| {
            json!({
                "tid": waker.tid,
                "thread": waker.name,
                "time_us": micros(waker.time),
                "functions": Value::from_iter(waker.functions.iter().map(|it| screen.name(it))),
            })
        });
        json!({
            "address": self.address,
            "duration_us": micros(self.length),
            "outcome": self.outcome.0,
            "waker": waker,
        })
    }
}
