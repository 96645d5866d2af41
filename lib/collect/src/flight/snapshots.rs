//! Numbers the snapshots, and writes them on a thread of their own, so that the collector goes on watching.

use super::decode::Contents;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use trtools_cli::warn;
use trtools_replay::store::{Destination, Notice, Reason};

/// How many snapshots may wait to be written. Each holds about as much memory as the ring.
const WAITING: usize = 3;

/// A snapshot that is to be written.
pub struct Snapshot {
    /// The `k` of `OUT.snap<k>`.
    pub number: u32,
    pub reason: Reason,
    pub contents: Contents,
    /// What to warn of once it is written.
    pub shortfall: Option<String>,
}

pub struct Snapshots {
    out: Destination,
    most: u32,
    keeps_worst: bool,
    /// By number, from 1: the length of the snapshot's slow call, if that was its reason.
    lengths: Vec<Option<u64>>,
    writer: Option<(SyncSender<Snapshot>, JoinHandle<()>)>,
    /// How many were not saved, or were replaced.
    pub refused: u32,
}

impl Snapshots {
    pub fn new(out: Destination, most: u32, keeps_worst: bool) -> Self {
        Self {
            out,
            most,
            keeps_worst,
            lengths: Vec::new(),
            writer: None,
            refused: 0,
        }
    }

    /// The number for a new snapshot, unless it is not to be saved. `took` is the length of its slow call.
    pub fn admit(&mut self, took: Option<u64>) -> Option<u32> {
        if self.lengths.len() < self.most as usize {
            self.lengths.push(took);
            return Some(self.lengths.len() as u32);
        }
        self.refused = self.refused.saturating_add(1);
        let slow = self
            .lengths
            .iter_mut()
            .zip(1..)
            .filter(|(length, _)| length.is_some());
        let (mildest, number) =
            (slow.filter(|(length, _)| self.keeps_worst && **length < took)).min()?;
        *mildest = took;
        Some(number)
    }

    /// Has a snapshot written. It waits only if several are waiting already.
    pub fn save(&mut self, snapshot: Snapshot) {
        if self.writer.is_none() {
            self.writer = self.start_writer().ok();
        }
        match &self.writer {
            Some((sender, _)) => drop(sender.send(snapshot)),
            None => write(snapshot, &self.out),
        }
    }

    /// Waits until all have been written.
    pub fn finish(&mut self) {
        if let Some((sender, thread)) = self.writer.take() {
            drop(sender);
            if let Err(panic) = thread.join() {
                std::panic::resume_unwind(panic);
            }
        }
    }

    fn start_writer(&self) -> io::Result<(SyncSender<Snapshot>, JoinHandle<()>)> {
        let ((sender, receiver), out) = (sync_channel(WAITING), self.out.clone());
        let work = move || receiver.into_iter().for_each(|it| write(it, &out));
        Ok((
            sender,
            std::thread::Builder::new()
                .name("snapshots".into())
                .spawn(work)?,
        ))
    }
}

fn write(mut snapshot: Snapshot, out: &Destination) {
    let destination = out.snapshot(snapshot.number);
    // The snapshot that it replaces may have files for other CPUs.
    destination.clear();
    let (totals, number) = match snapshot.contents.write(destination.clone()) {
        Ok(written) => written,
        Err(error) => return warn(format_args!("cannot write {destination}: {error}")),
    };
    if let Reason::Slow { call, .. } = &mut snapshot.reason {
        *call = number;
    }
    Notice::print(Notice::Saved {
        reason: &snapshot.reason,
        events: totals.events,
        destination: &destination,
    });
    snapshot.shortfall.into_iter().for_each(warn);
}
