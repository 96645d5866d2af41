//! Numbers the snapshots, and writes them on a thread of their own, so that the collector goes on watching.

use super::decode::Context;
use super::excerpt::Excerpt;
use super::history::Copied;
use super::run::{Run, count_events};
use super::watch::SlowCall;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use trtools_cli::warn;
use trtools_format::annotation::{Annotation, TRIGGER};
use trtools_replay::store::{Destination, Notice, Reason, RingSize};
use trtools_runtime::layout::Event;

/// How many batches may wait to be written before the collector waits too.
const WAITING: usize = 100;

/// Why a snapshot is taken.
pub enum Trigger {
    /// A signal or the program asked for it.
    Request(Reason),
    /// A call was slow.
    Slow {
        call: Box<SlowCall>,
        /// What is left of its threads' events while it lasted.
        inside: Copied,
        /// The size of a ring that would have lost none of those.
        needed_slots: u64,
    },
}

impl Trigger {
    /// The runs that it brings along.
    pub fn runs(&self) -> Vec<&Run> {
        match self {
            Self::Request(_) => Vec::new(),
            Self::Slow { call, inside, .. } => {
                (inside.runs.iter().chain([&call.entry]).chain(&call.exit)).collect()
            }
        }
    }
}

/// A snapshot that is to be written.
pub struct Order {
    /// The `k` of `OUT.snap<k>`.
    pub number: u32,
    /// The time that it leads up to.
    pub end: u64,
    pub trigger: Trigger,
}

/// The snapshots that fell due together, and so share one copy of the ring.
pub struct Batch {
    pub orders: Vec<Order>,
    pub around: Copied,
    pub context: Context,
}

pub struct Snapshots {
    writer: Writer,
    most: u32,
    keeps_worst: bool,
    /// By number, from 1: the length of the snapshot's slow call, if that was its reason.
    lengths: Vec<Option<u64>>,
    thread: Option<(SyncSender<Batch>, JoinHandle<()>)>,
    /// How many calls there were that may not have been slow.
    doubtful: u64,
    /// How many were not saved, or were replaced.
    pub refused: u32,
}

impl Snapshots {
    pub fn new(out: Destination, size: RingSize, keeps_worst: bool) -> Self {
        Self {
            writer: Writer {
                out,
                events: size.events,
                waiting_events: Arc::default(),
            },
            most: size.snapshots,
            keeps_worst,
            lengths: Vec::new(),
            thread: None,
            doubtful: 0,
            refused: 0,
        }
    }

    /// The number for the snapshot of a slow call, unless it is not to be saved.
    pub fn admit_call(&mut self, call: &SlowCall) -> Option<u32> {
        // A server that catches an exception and then sleeps must not spend every snapshot on that.
        self.doubtful += u64::from(call.is_doubtful);
        if call.is_doubtful && self.doubtful > self.most_doubtful() {
            return None;
        }
        self.admit(Some(call.took_at_least()))
    }

    /// The same for one that was asked for.
    pub fn admit_request(&mut self, reason: &Reason) -> Option<u32> {
        let number = self.admit(None);
        if number.is_none() && matches!(reason, Reason::Signal) {
            warn("SIGUSR1: no more snapshots are saved; raise --max-snapshots");
        }
        number
    }

    /// How many calls that may not have been slow got no snapshot for that reason.
    pub fn doubtful_left_out(&self) -> u64 {
        self.doubtful.saturating_sub(self.most_doubtful())
    }

    fn most_doubtful(&self) -> u64 {
        self.most.div_ceil(10).into()
    }

    /// `took` is the length of the snapshot's slow call.
    fn admit(&mut self, took: Option<u64>) -> Option<u32> {
        if self.lengths.len() < self.most as usize {
            self.lengths.push(took);
            return Some(self.lengths.len() as u32);
        }
        self.refused = self.refused.saturating_add(1);
        if !self.keeps_worst {
            return None;
        }
        let numbered = self.lengths.iter_mut().zip(1..);
        let (mildest, number) =
            (numbered.filter(|(length, _)| length.is_some() && **length < took)).min()?;
        *mildest = took;
        Some(number)
    }

    /// How many events have been copied, and not yet written.
    pub fn waiting_events(&self) -> u64 {
        self.writer.waiting_events.load(Relaxed)
    }

    /// Has a batch written.
    pub fn save(&mut self, batch: Batch) {
        (self.writer.waiting_events).fetch_add(count_events(&batch.around.runs), Relaxed);
        if self.thread.is_none() {
            self.thread = self.writer.clone().start().ok();
        }
        match &self.thread {
            Some((sender, _)) => drop(sender.send(batch)),
            None => self.writer.write_batch(batch),
        }
    }

    /// Waits until all have been written.
    pub fn finish(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            if let Err(panic) = thread.join() {
                std::panic::resume_unwind(panic);
            }
        }
    }
}

#[derive(Clone)]
struct Writer {
    out: Destination,
    /// How many events a snapshot is to have.
    events: u64,
    waiting_events: Arc<AtomicU64>,
}

impl Writer {
    fn start(self) -> io::Result<(SyncSender<Batch>, JoinHandle<()>)> {
        let (sender, receiver) = sync_channel(WAITING);
        let work = move || receiver.into_iter().for_each(|it| self.write_batch(it));
        let thread = std::thread::Builder::new().name("snapshots".into());
        Ok((sender, thread.spawn(work)?))
    }

    fn write_batch(&self, batch: Batch) {
        for order in batch.orders {
            let destination = self.out.snapshot(order.number);
            // The snapshot that it replaces may have files for other CPUs.
            destination.clear();
            if let Err(error) =
                self.write(order, batch.around.clone(), &batch.context, &destination)
            {
                warn(format_args!("cannot write {destination}: {error}"));
            }
        }
        (self.waiting_events).fetch_sub(count_events(&batch.around.runs), Relaxed);
    }

    fn write(
        &self,
        order: Order,
        around: Copied,
        context: &Context,
        destination: &Destination,
    ) -> io::Result<()> {
        let (slow, needed_slots, mut reason) = match order.trigger {
            Trigger::Request(reason) => (None, 0, reason),
            Trigger::Slow {
                call,
                inside,
                needed_slots,
            } => {
                let reason = Reason::Slow {
                    name: context.catalog.functions[call.function as usize]
                        .name
                        .clone(),
                    call: 0,
                    began: call.entry.began(),
                    took: call.took(),
                };
                (Some((*call, inside)), needed_slots, reason)
            }
        };
        let unwound = (slow.as_ref().map(|(call, _)| call)).filter(|call| call.last_seen.is_some());
        let at_least = unwound.map(SlowCall::took_at_least);
        let trigger = match (&reason, &slow) {
            (Reason::Slow { name, .. }, Some((call, _))) => {
                format!("{} {name}", call.last_thread().1)
            }
            (Reason::Signal, _) => "signal".into(),
            _ => "requested".into(),
        };
        let trigger = Annotation::on_moment(&TRIGGER, order.end, &trigger);
        let excerpt = Excerpt::new(around, order.end, self.events, slow);
        let (missing, has_older) = (excerpt.missing, excerpt.times.start > 0);
        let cause = match excerpt.lacks_beginning {
            true => "began before the oldest event in the ring",
            false => "lost later events to the ring",
        };
        let (totals, number) = context.write(excerpt, &[], Some(trigger), destination.clone())?;
        if let Reason::Slow { call, .. } = &mut reason {
            *call = number;
        }
        Notice::print(Notice::Saved {
            reason: &reason,
            events: totals.events,
            destination,
        });
        if let Some(at_least) = at_least {
            warn(format_args!(
                "that call never returned, so its time is an upper bound; it was last seen after {:.3} ms",
                at_least as f64 / 1e6
            ));
        }
        if let Some(missing) = missing {
            let bytes = needed_slots * size_of::<Event>() as u64;
            warn(format_args!(
                "that call {cause}, so {:.3} ms of its inside \
                 is marked as a gap; --ring {}M would have held it",
                missing as f64 / 1e6,
                (bytes + bytes / 8).div_ceil(1 << 20),
            ));
        } else if has_older && totals.events < self.events / 2 {
            warn("that snapshot is short, because tracex was stopped or busy when it fell due");
        }
        Ok(())
    }
}
