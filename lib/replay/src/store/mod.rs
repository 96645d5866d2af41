//! Where finished chunks go: to the files, or to a ring that keeps the newest.

mod chunk_writer;
mod claim;
mod files;
mod notice;
mod ring;

pub use chunk_writer::Pacing;
pub(crate) use chunk_writer::{ChunkWriter, Outlet};
pub use files::{Destination, Totals};
pub use notice::{Listener, Notice};
pub(crate) use ring::Trigger;

use files::Files;
use ring::Ring;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use trtools_format::demangle::demangle;
use trtools_format::trace::layout::clock_chunk;
use trtools_format::trace::{ChunkBuilder, ChunkHeader, Clock, Effort, FileHeader, Packer};

/// The header for a new recording's files.
pub fn new_header(clock: Clock, start_unix_ns: u64) -> FileHeader {
    FileHeader {
        cpu: 0,
        clock: clock as u32,
        recording: RandomState::new().hash_one(start_unix_ns),
        start_unix_ns,
    }
}

/// Why a snapshot is taken.
pub enum Reason {
    /// `tracex` got SIGUSR1.
    Signal,
    /// The program asked.
    Program,
    /// A call passed its `--slower` limit.
    Slow {
        /// The function's symbol.
        name: String,
        /// The call's number.
        call: u64,
        /// When it began.
        began: u64,
        /// Its nanoseconds.
        took: u64,
    },
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Signal => write!(out, "SIGUSR1"),
            Self::Program => write!(out, "the program asked"),
            Self::Slow {
                name, call, took, ..
            } => {
                write!(
                    out,
                    "{} took {:.3} ms (call {call})",
                    demangle(name),
                    *took as f64 / 1e6
                )
            }
        }
    }
}

/// What `--ring` keeps.
#[derive(Clone, Copy, Debug)]
pub struct RingSize {
    /// How many events.
    pub events: u64,
    /// How many snapshots may be written.
    pub snapshots: u32,
}

struct Chunk {
    cpu: u32,
    header: ChunkHeader,
    bytes: Vec<u8>,
}

/// The chunks under construction, and those that are finished.
pub struct Store {
    builders: Vec<Option<Box<ChunkBuilder>>>,
    packer: Packer,
    effort: Effort,
    destination: Destination,
    header: FileHeader,
    files: Files,
    ring: Option<Ring>,
    listener: Listener,
    /// Called before a chunk is compressed and written, which takes a while. With
    /// [`Self::while_packing`], it is called only once the writing is next.
    pub before_packing: Option<Box<dyn Fn()>>,
    /// Called every few microseconds while a chunk is compressed.
    pub while_packing: Option<Box<dyn Fn()>>,
}

impl Store {
    /// A store whose notices are printed.
    #[deprecated(note = "use `Store::reporting_to`, with `Notice::print`")]
    pub fn new(
        destination: Destination,
        header: FileHeader,
        cpus: usize,
        ring: Option<RingSize>,
    ) -> std::io::Result<Self> {
        Self::reporting_to(Notice::print, destination, header, cpus, ring)
    }

    /// A store for `cpus` CPUs. No file is touched until there is something to write.
    pub fn reporting_to(
        listener: Listener,
        destination: Destination,
        header: FileHeader,
        cpus: usize,
        ring: Option<RingSize>,
    ) -> std::io::Result<Self> {
        Ok(Self {
            builders: std::iter::repeat_with(|| None).take(cpus).collect(),
            packer: Packer::new()?,
            effort: Effort::Full,
            files: Files::new(destination.clone(), header.clone(), listener),
            listener,
            destination,
            header,
            ring: ring.map(Ring::new),
            before_packing: None,
            while_packing: None,
        })
    }

    /// Where it writes.
    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// How many CPUs there can be.
    pub fn cpus(&self) -> usize {
        self.builders.len()
    }

    /// Whether it keeps only the newest events.
    pub fn has_ring(&self) -> bool {
        self.ring.is_some()
    }

    /// Whether its events are stamped by the coarse clock.
    pub fn is_coarse(&self) -> bool {
        self.header.clock == Clock::Coarse as u32
    }

    /// A CPU's chunk under construction.
    #[inline]
    pub fn builder(&mut self, cpu: u32) -> &mut ChunkBuilder {
        self.builders[cpu as usize].get_or_insert_default()
    }

    /// Tells how full the buffers are, from 0 to 1: compression gives way before the program has to wait.
    pub fn set_backlog(&mut self, backlog: f32) {
        self.effort = if backlog > 0.5 {
            Effort::Light
        } else {
            Effort::Full
        };
    }

    /// Finishes a CPU's chunk.
    pub fn finish_chunk(&mut self, cpu: u32) {
        if self.builders[cpu as usize].is_some() {
            let (builder, mut writer) = self.parts(cpu);
            writer.finish(cpu, builder);
        }
    }

    /// A CPU's chunk under construction, and what finishes it.
    pub(crate) fn parts(&mut self, cpu: u32) -> (&mut ChunkBuilder, ChunkWriter<'_>) {
        let outlet = Outlet {
            files: &self.files,
            effort: self.effort,
        };
        let pacing = Pacing {
            before_packing: self.before_packing.as_deref(),
            while_packing: self.while_packing.as_deref(),
        };
        let mut writer = outlet.writer(&mut self.packer, pacing);
        writer.ring = self.ring.as_mut();
        (self.builders[cpu as usize].get_or_insert_default(), writer)
    }

    /// Every CPU's chunk under construction, and the way to the files.
    pub(crate) fn share(&mut self) -> (&mut [Option<Box<ChunkBuilder>>], Outlet<'_>) {
        debug_assert!(self.ring.is_none());
        let outlet = Outlet {
            files: &self.files,
            effort: self.effort,
        };
        (&mut self.builders, outlet)
    }

    /// Finishes every CPU's chunk. In a ring, that is a place to cut at.
    fn finish_chunks(&mut self) {
        for cpu in 0..self.cpus() {
            self.finish_chunk(cpu as u32);
        }
        if let Some(ring) = &mut self.ring {
            ring.end_generation();
        }
    }

    /// Call between runs: lets a ring forget in steps that are small beside its size.
    pub fn age_ring(&mut self) {
        let Some(ring) = &self.ring else { return };
        let building: usize = self
            .builders
            .iter()
            .flatten()
            .map(|builder| builder.events())
            .sum();
        if ring.is_generation_due(building as u64) {
            self.finish_chunks();
        }
    }

    /// Writes what there is, so that little is missing if `tracex` is killed.
    pub fn flush(&mut self, now: u64, monotonic_ns: u64) {
        if self.ring.is_none()
            && self
                .builders
                .iter()
                .flatten()
                .any(|builder| !builder.is_empty())
        {
            self.finish_chunks();
            self.files.write_to_all(&clock_chunk(now, monotonic_ns));
        }
    }

    /// As [`Self::flush`], but leaves the chunks that began less than `age` before the
    /// latest event. A busy CPU soon fills its own.
    pub fn flush_older(&mut self, age: u64, now: u64, monotonic_ns: u64) {
        let latest = self
            .builders
            .iter()
            .flatten()
            .map(|builder| builder.time())
            .max();
        let time = latest.unwrap_or(0).min(now).saturating_sub(age);
        for cpu in 0..self.cpus() {
            if (self.builders[cpu].as_ref()).is_some_and(|builder| builder.first_time() <= time) {
                self.finish_chunk(cpu as u32);
            }
        }
        self.files.write_to_all(&clock_chunk(now, monotonic_ns));
    }

    /// Notes that a snapshot is wanted. Without a ring, everything is kept anyway.
    pub fn ask_for_snapshot(&mut self, reason: Reason) {
        if let Some(ring) = &mut self.ring {
            ring.ask(reason, None);
        }
    }

    /// Whether [`Self::take_snapshots`] has any to take.
    pub fn wants_snapshot(&self) -> bool {
        self.ring.as_ref().is_some_and(Ring::is_asked)
    }

    /// Writes the snapshots that were asked for.
    pub fn take_snapshots(&mut self, now: u64) {
        self.finish_chunks();
        let Some(ring) = &mut self.ring else { return };
        for (number, reason, trigger) in ring.take_requests() {
            let destination = self.destination.snapshot(number);
            let files = Files::new(destination.clone(), self.header.clone(), self.listener);
            if let (Reason::Slow { name, .. }, Some(trigger)) = (&reason, trigger) {
                files.write(&ring.trigger_chunk(trigger, name, &mut self.packer));
            }
            ring.chunks().for_each(|chunk| files.write(chunk));
            (self.listener)(Notice::Saved {
                reason: &reason,
                events: files.finish(now).events,
                destination: &destination,
            });
            if matches!(reason, Reason::Slow { began, .. } if began <= ring.forgotten_until()) {
                (self.listener)(Notice::CallTooOld);
            }
        }
        ring.trim();
    }

    /// Writes the rest, and ends the files.
    pub fn finish(mut self, now: u64, monotonic_ns: u64) -> Totals {
        self.effort = Effort::Full;
        self.take_snapshots(now);
        for chunk in self.ring.iter().flat_map(Ring::chunks) {
            self.files.write(chunk);
        }
        self.files.write_to_all(&clock_chunk(now, monotonic_ns));
        let mut totals = self.files.finish(now);
        if let Some(ring) = self.ring {
            ring.add_forgotten(&mut totals);
        }
        totals
    }
}
