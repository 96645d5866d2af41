//! Keeps lists of bars in a few bytes each. Past a limit they go to a file with no name,
//! so memory doesn't grow with the trace.

use super::Bar;
use anyhow::{Context, Result};
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};
use tempfile::SpooledTempFile;
use trtools_format::varint::{put, take, take_bytes};

const BYTES_IN_MEMORY: usize = 32 << 20;
const TROUBLE: &str =
    "cannot keep the overview in a temporary file; set TMPDIR to a folder with room";

pub struct Shelf {
    file: Mutex<SpooledTempFile>,
    size: u64,
}

/// Where a list is.
#[derive(Clone, Copy)]
pub struct Spot {
    offset: u64,
    bytes: usize,
}

impl Shelf {
    pub fn new() -> Self {
        Self {
            file: Mutex::new(SpooledTempFile::new(BYTES_IN_MEMORY)),
            size: 0,
        }
    }

    /// Stores bars by track, so that a reader can pass over the threads that are out of sight.
    pub fn store(&mut self, bars: &mut [Bar]) -> Result<Spot> {
        bars.sort_by_key(|bar| bar.track);
        let (mut bytes, mut group) = (Vec::new(), Vec::new());
        for bars in bars.chunk_by(|one, next| one.track == next.track) {
            let mut last = Bar::default();
            for bar in bars {
                put(&mut group, fold(bar.end.wrapping_sub(last.end)));
                put(&mut group, bar.length());
                put(&mut group, bar.function.into());
                put(&mut group, bar.row.into());
                put(
                    &mut group,
                    u64::from(bar.height) << 5 | u64::from(bar.flags),
                );
                last.end = bar.end;
                if bar.height == 0 {
                    put(&mut group, fold(bar.call.wrapping_sub(last.call)));
                    last.call = bar.call;
                } else {
                    put(&mut group, bar.call);
                }
            }
            put(&mut bytes, bars[0].track.into());
            put(&mut bytes, group.len() as u64);
            bytes.append(&mut group);
        }
        let file = self.file.get_mut().unwrap_or_else(PoisonError::into_inner);
        let offset = self.size;
        file.seek(SeekFrom::Start(offset)).context(TROUBLE)?;
        file.write_all(&bytes).context(TROUBLE)?;
        let bytes = bytes.len();
        self.size += bytes as u64;
        Ok(Spot { offset, bytes })
    }

    /// Shows `visit` the bars of the tracks that are wanted.
    pub fn load(
        &self,
        spot: Spot,
        is_wanted: impl Fn(u32) -> bool,
        visit: impl FnMut(&Bar),
    ) -> Result<()> {
        let mut bytes = vec![0; spot.bytes];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(spot.offset)).context(TROUBLE)?;
        file.read_exact(&mut bytes).context(TROUBLE)?;
        drop(file);
        decode(&bytes, is_wanted, visit).context(TROUBLE)
    }
}

fn decode(
    mut bytes: &[u8],
    is_wanted: impl Fn(u32) -> bool,
    mut visit: impl FnMut(&Bar),
) -> Option<()> {
    while !bytes.is_empty() {
        let (track, group) = (take(&mut bytes)? as u32, &mut take_bytes(&mut bytes)?);
        if !is_wanted(track) {
            continue;
        }
        let (mut end, mut number) = (0u64, 0u64);
        while !group.is_empty() {
            end = end.wrapping_add(unfold(take(group)?));
            let (start, function, row) = (end - take(group)?, take(group)?, take(group)?);
            let (shape, mut call) = (take(group)?, take(group)?);
            let height = (shape >> 5) as u32;
            if height == 0 {
                number = number.wrapping_add(unfold(call));
                call = number;
            }
            visit(&Bar {
                start,
                end,
                call,
                function: function as u32,
                track,
                row: row as u32,
                height,
                flags: shape as u8 & 31,
            });
        }
    }
    Some(())
}

/// Moves a difference's sign to its lowest bit.
fn fold(difference: u64) -> u64 {
    difference << 1 ^ (difference.cast_signed() >> 63).cast_unsigned()
}

fn unfold(folded: u64) -> u64 {
    folded >> 1 ^ (folded & 1).wrapping_neg()
}
