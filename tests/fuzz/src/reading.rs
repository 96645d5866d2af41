//! Reads a trace to its end, and checks what it gave.

use std::collections::HashMap;
use trtools_analysis::{Profile, Stacks};
use trtools_format::events::{Catalog, Event, Kind, Source};
use trtools_format::trace::{Reader, Recording, Start};

/// All that a source gives, unless it fails.
pub struct Reading {
    pub events: Vec<Event>,
    pub catalog: Catalog,
    pub warnings: Vec<String>,
}

impl Reading {
    pub fn of(mut source: impl Source) -> Option<Self> {
        let (mut events, mut warnings, mut more) = (Vec::new(), Vec::new(), true);
        while more {
            let mut batch = Vec::new();
            more = source.read(&mut batch, &mut warnings).ok()?;
            events.append(&mut batch);
        }
        let catalog = source.catalog().clone();
        Some(Self {
            events,
            catalog,
            warnings,
        })
    }

    /// Reads what the project's own code wrote, which must be sound and in order.
    pub fn of_recorded(recording: Recording) -> Self {
        let reading = Self::of(Reader::new(recording, Start::At(0), true).unwrap()).unwrap();
        assert_eq!(reading.warnings, [""; 0]);
        assert!(reading.events.is_sorted_by_key(|event| event.time));
        reading.check_pairing();
        reading
    }

    /// The beginnings and ends of calls.
    pub fn calls(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(|event| event.kind != Kind::Lost)
    }

    /// How many events it says are missing.
    pub fn lost(&self) -> u64 {
        let gaps = self.events.iter().filter(|event| event.kind == Kind::Lost);
        gaps.map(|gap| gap.call).sum()
    }

    /// Checks that each call has a number of its own, and ends once at most, as it began.
    pub fn check_numbers(&self) {
        let mut open = HashMap::new();
        let shown = |event: &Event| (self.catalog.identity(event.function), event.depth);
        for event in self.calls().filter(|event| event.kind == Kind::Enter) {
            assert_eq!(open.insert(event.call, shown(event)), None);
        }
        for event in self.calls().filter(|it| it.kind.is_end() && it.call != 0) {
            assert_eq!(open.remove(&event.call), Some(shown(event)));
        }
    }

    /// Pairs the events as `hist` does, and checks that each is counted once.
    pub fn check_pairing(&self) {
        let mut stacks = Stacks::new(Profile::new(false));
        stacks.feed(&self.events, &self.catalog);
        let gaps = stacks.finish(&self.catalog);
        let rows = stacks.observer.into_rows();
        let paired: u64 = rows.iter().map(|row| row.calls()).sum();
        let ends = self.events.iter().filter(|event| event.kind.is_end());
        assert_eq!(paired + gaps.unbegun, ends.count() as u64);
        for row in rows {
            let buckets = row.durations.buckets(24);
            let counted: u64 = buckets.iter().map(|bucket| bucket.count).sum();
            assert_eq!(counted, row.durations.count());
            assert!(row.durations.median() <= row.durations.percentile(99));
        }
    }
}
