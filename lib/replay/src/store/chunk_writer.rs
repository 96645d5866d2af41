//! Compresses finished chunks, and sends them on. Each thread that pairs events has a writer of its own.

use super::{Chunk, Files, Reason, Ring, Trigger};
use trtools_format::trace::{ChunkBuilder, Effort, Packer};

/// For a caller that can't be away for as long as a chunk takes.
#[derive(Clone, Copy, Default)]
pub struct Pacing<'a> {
    /// As [`Store::before_packing`](super::Store::before_packing).
    pub before_packing: Option<&'a dyn Fn()>,
    /// As [`Store::while_packing`](super::Store::while_packing).
    pub while_packing: Option<&'a dyn Fn()>,
}

/// The part of a store that all its writers share.
#[derive(Clone, Copy)]
pub(crate) struct Outlet<'a> {
    pub(super) files: &'a Files,
    pub(super) effort: Effort,
}

impl<'a> Outlet<'a> {
    pub(crate) fn writer(self, packer: &'a mut Packer, pacing: Pacing<'a>) -> ChunkWriter<'a> {
        ChunkWriter {
            outlet: self,
            packer,
            pacing,
            ring: None,
        }
    }
}

pub(crate) struct ChunkWriter<'a> {
    outlet: Outlet<'a>,
    packer: &'a mut Packer,
    pacing: Pacing<'a>,
    pub(super) ring: Option<&'a mut Ring>,
}

impl ChunkWriter<'_> {
    /// Finishes the chunk that `builder` holds for `cpu`, unless it is empty.
    pub(crate) fn finish(&mut self, cpu: u32, builder: &mut ChunkBuilder) {
        if builder.is_empty() {
            return;
        }
        let (tick, mut notify) = (self.pacing.while_packing, self.pacing.before_packing.iter());
        if tick.is_none() {
            notify.by_ref().for_each(|notify| notify());
        }
        let (header, bytes) = builder.finish_ticking(self.packer, self.outlet.effort, tick);
        notify.for_each(|notify| notify());
        let chunk = Chunk { cpu, header, bytes };
        match &mut self.ring {
            Some(ring) => ring.add(chunk),
            None => self.outlet.files.write(&chunk),
        }
    }

    /// As [`Store::ask_for_snapshot`](super::Store::ask_for_snapshot).
    pub(crate) fn ask_for_snapshot(&mut self, reason: Reason, trigger: Trigger) {
        if let Some(ring) = &mut self.ring {
            ring.ask(reason, Some(trigger));
        }
    }
}
