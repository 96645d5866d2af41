//! What the slicer knows of one thread.

use super::Bar;
use std::ops::Range;
use trtools_format::events::Event;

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
    /// How many of the open bars have been resumed since the thread last left a stack.
    pub(super) resumed: usize,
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
            resumed: 0,
        }
    }
}

impl Lane {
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
