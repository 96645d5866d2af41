//! What the slicer knows of one thread.

use super::Bar;
use std::ops::Range;
use trtools_format::events::Event;

/// Only so many rows can be part of a trunk.
const TRUNK_ROWS: usize = 32;
/// A call of a trunk lacks at most one part in this many of its thread's life.
const TRUNK_SLACK: u64 = 20;

/// One thread's rows.
#[derive(Clone)]
pub struct Lane {
    /// The bars that have not ended, outermost first.
    pub open: Vec<Bar>,
    /// The thread under its latest name.
    pub thread: Option<u32>,
    /// The rows that have had a bar.
    pub rows: Range<u32>,
    /// A row, less the recorded depth. It is unknown just after the stack was rearranged.
    pub(super) offset: Option<i64>,
    pub(super) first_time: Option<u64>,
    pub(super) latest_time: u64,
    /// That of its latest event but for switches and faults, which go on while its own are being lost.
    pub(super) latest_own_time: u64,
    /// How many of the open bars have been resumed since the thread last left a stack.
    pub(super) resumed: usize,
    /// The length of the longest bar on each of the first rows.
    longest: [u64; TRUNK_ROWS],
}

impl Default for Lane {
    fn default() -> Self {
        Self {
            open: Vec::new(),
            thread: None,
            rows: Range {
                start: u32::MAX,
                end: 0,
            },
            offset: Some(0),
            first_time: None,
            latest_time: 0,
            latest_own_time: 0,
            resumed: 0,
            longest: [0; TRUNK_ROWS],
        }
    }
}

impl Lane {
    /// How many of its first rows have a call that lasts for nearly all of its life, as a thread's start-up code does.
    pub fn trunk(&self) -> usize {
        let life = (self.first_time).map_or(0, |first| self.latest_time.saturating_sub(first));
        let rows = self.longest.iter().skip(self.rows.start as usize);
        rows.take_while(|&&length| length > 0 && length >= life - life / TRUNK_SLACK)
            .count()
    }

    #[inline(always)]
    pub(super) fn note(&mut self, event: &Event, is_from_kernel: &[bool]) {
        (self.thread, self.latest_time) = (Some(event.thread), event.time);
        if is_from_kernel.get(event.function as usize) != Some(&true) {
            self.latest_own_time = event.time;
        }
    }

    /// Drops the innermost bar, which has been given its end.
    #[inline(always)]
    pub(super) fn retire(&mut self) {
        if let Some(bar) = self.open.last()
            && let Some(longest) = self.longest.get_mut(bar.row as usize)
        {
            *longest = bar.length().max(*longest);
        }
        self.open.pop();
    }

    pub(super) fn next_row(&self) -> u32 {
        self.open.last().map_or(0, |bar| bar.row.saturating_add(1))
    }

    #[inline(always)]
    pub(super) fn row_of(&self, event: &Event) -> u32 {
        match self.offset {
            Some(offset) => (i64::from(event.depth) + offset).clamp(0, u32::MAX.into()) as u32,
            None => self.next_row(),
        }
    }

    #[inline(always)]
    pub(super) fn occupy(&mut self, bar: &Bar) {
        if !self.rows.contains(&bar.row) {
            self.rows = self.rows.start.min(bar.row)..self.rows.end.max(bar.row.saturating_add(1));
            self.first_time.get_or_insert(bar.start);
        }
    }
}
