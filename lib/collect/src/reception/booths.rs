//! The collector's side of the booths, through which a module's table of names passes a piece at a time.

use super::greeting::{Introduction, Newcomer, copy_in, copy_out};
use crate::recording::Recording;
use anyhow::{Result, ensure};
use std::sync::atomic::Ordering::SeqCst;
use trtools_procfs as procfs;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::pairing::ThreadId;
use trtools_runtime::layout::desk::{BOOTHS, Booth, MADE_UP, PIECE_BYTES};

/// How far the module in a booth has got.
enum Stage {
    /// It has sent this much of its table.
    Sending(Vec<u8>),
    /// It is being given the filled-in table and the mask, and has had so many pieces.
    Receiving(Vec<u8>, usize),
}

pub struct Booths {
    recording: Recording,
    stages: [Stage; BOOTHS as usize],
}

impl Booths {
    pub fn new(recording: Recording) -> Self {
        Self {
            recording,
            stages: std::array::from_fn(|_| Stage::Sending(Vec::new())),
        }
    }

    /// Answers the question in a booth. Returns the newcomer when that was the last piece of its table.
    pub fn answer(
        &mut self,
        id: ThreadId,
        number: u32,
        catalog: &mut SlotCatalog,
    ) -> Result<Option<Newcomer>> {
        let Some(booth) = self.recording.desk.booths.get(number as usize) else {
            self.free_abandoned();
            return Ok(None);
        };
        // The question of a thread that was killed may come after its booth has been freed.
        if booth.holder.load(SeqCst) != id.tid {
            return Ok(None);
        }
        let introduction = Introduction {
            hello: &booth.hello,
            segment: self.recording.desk_segment,
            pid: id.pid,
        };
        if self.recording.leaves_out(id.pid) {
            introduction.reply(false);
            return Ok(None);
        }
        let stage = &mut self.stages[number as usize];
        if booth.turn.fetch_add(1, SeqCst) == 0 {
            *stage = Stage::Sending(Vec::new());
        }
        let result = stage.advance(booth, &introduction, self.recording, catalog);
        introduction.reply(result.is_ok());
        result
    }

    fn free_abandoned(&self) {
        for booth in &self.recording.desk.booths {
            if let holder @ 1..MADE_UP = booth.holder.load(SeqCst)
                && procfs::has_ended(holder)
            {
                let _ = booth.holder.compare_exchange(holder, 0, SeqCst, SeqCst);
            }
        }
    }
}

impl Stage {
    fn advance(
        &mut self,
        booth: &Booth,
        introduction: &Introduction,
        recording: Recording,
        catalog: &mut SlotCatalog,
    ) -> Result<Option<Newcomer>> {
        const PIECE: usize = PIECE_BYTES as usize;
        let mut newcomer = None;
        if let Self::Sending(table) = self {
            let bytes = booth.hello.table_bytes.load(SeqCst) as usize;
            ensure!(
                bytes > table.len() && bytes.is_multiple_of(4),
                "its introduction is damaged"
            );
            table.extend(copy_out(&booth.piece[..PIECE.min(bytes - table.len()) / 4]));
            if table.len() == bytes {
                let (answer, new) = introduction.admit(std::mem::take(table), catalog)?;
                let table = recording.table_for(&answer, introduction.pid, catalog);
                *self = Self::Receiving([&table[..], &answer.mask[..]].concat(), 0);
                newcomer = Some(new);
            }
        }
        if let Self::Receiving(answer, pieces) = self {
            copy_in(
                &booth.piece,
                answer.chunks(PIECE).nth(*pieces).unwrap_or_default(),
            );
            *pieces += 1;
        }
        Ok(newcomer)
    }
}
