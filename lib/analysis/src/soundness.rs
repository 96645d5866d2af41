//! `--strict`: whether a trace is fit to be judged by.

use anyhow::{Result, ensure};
use trtools_format::events::{Event, Kind};

/// What has been seen of a trace's faults.
#[derive(Clone, Copy, Debug, Default)]
pub struct Soundness {
    /// Whether any event passed the filters.
    pub has_events: bool,
    /// Whether any part of it had to be skipped, or is missing.
    pub is_damaged: bool,
    /// How many events the recorder lost.
    pub lost: u64,
}

impl Soundness {
    /// Takes note of a batch before it is filtered, and of the warnings that reading it gave.
    pub(crate) fn add(&mut self, events: &[Event], warnings: &[String]) {
        self.is_damaged |= !warnings.is_empty();
        let losses = events.iter().filter(|event| event.kind == Kind::Lost);
        self.lost = losses.fold(self.lost, |sum, loss| sum.saturating_add(loss.call));
    }

    /// Fails if there is any fault.
    pub fn check(self) -> Result<()> {
        ensure!(!self.is_damaged, "--strict: the trace is damaged");
        let lost = self.lost;
        ensure!(lost == 0, "--strict: {lost} events were lost in recording");
        ensure!(
            self.has_events,
            "--strict: the trace has no events, or none that pass the filters"
        );
        Ok(())
    }
}
