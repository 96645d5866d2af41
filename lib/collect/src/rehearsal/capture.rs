//! Keeps a real program's events in memory, to be written to a rehearsal's lanes.

use super::Stamped;
use crate::clock::Origin;
use crate::drain::{Consumer, Drain};
use crate::memory::{Heading, events_before_record};
use crate::reception::Reception;
use crate::recorder::NAP;
use crate::recording::{Plan, Recording};
use anyhow::{Result, ensure};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use trtools_format::pattern::Selection;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::pairing::Stamps;
use trtools_runtime::layout::{Event, VARIABLE};

/// Runs a program that has one thread, with every function enabled. Returns those functions and its events.
pub fn capture(command: &mut Command) -> Result<(SlotCatalog, Vec<Stamped>)> {
    let origin = Origin::now(true);
    let recording = Recording::open(Plan {
        options: origin.option(),
        ..Plan::default()
    })?;
    let mut keeper = Keeper {
        reception: Reception::new(recording),
        catalog: SlotCatalog::new(Selection::from_args(&[], &[])?, Vec::new()),
        events: Vec::new(),
    };
    let clock = origin.calibrate();
    let mut drain = Drain::new(recording.shared, recording.lanes, recording.pool);
    let mut child = command.env(VARIABLE, recording.address()).spawn()?;
    loop {
        let status = child.try_wait()?;
        drain.pass(&clock, &mut keeper);
        if let Some(status) = status {
            ensure!(status.success(), "the program failed: {status}");
            return Ok((keeper.catalog, keeper.events));
        }
        std::thread::sleep(NAP);
    }
}

struct Keeper {
    reception: Reception,
    catalog: SlotCatalog,
    events: Vec<Stamped>,
}

impl Consumer for Keeper {
    fn take(&mut self, _: &Heading, events: &[Event], stamps: Stamps) -> usize {
        let events = &events[..events_before_record(events)];
        self.events.extend(events.iter().map(|event| Stamped {
            time: stamps.time(event),
            word: event.word.load(Relaxed),
            place: event.place.load(Relaxed),
        }));
        events.len()
    }

    fn message(&mut self, heading: &Heading, event: &Event, _: Stamps) {
        if Reception::is_introduction(heading.kind) {
            self.reception.introduce(heading, event, &mut self.catalog);
        } else if Reception::is_request(heading.kind) {
            self.reception.attend(heading, event);
        }
    }
}
