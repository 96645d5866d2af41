//! Merges short bars into bands.

use super::{Bar, stand_in};
use rustc_hash::FxHashMap;

/// A track, a kind of mark or 0, and a number of grains since time began.
type Cell = (u32, u32, u64);

const RECENT: usize = 64;

/// Bars of a grain or longer stay as they are. The shorter ones of a thread that end in the
/// same grain of time become one band. Bars may come in any order, and may be the
/// bands of a finer sketch.
pub struct Sketch {
    pub bars: Vec<Bar>,
    /// A power of two, in nanoseconds; or 0, which keeps every bar.
    grain: u64,
    /// The index in `bars` of what each cell has.
    cells: FxHashMap<Cell, usize>,
    /// The latest cell of some tracks, which nearly always is the next bar's too.
    recent: [Option<(Cell, usize)>; RECENT],
}

impl Sketch {
    /// With the finest grain that is at least so many nanoseconds.
    pub fn new(grain: u64) -> Self {
        Self {
            bars: Vec::new(),
            grain: match grain {
                0 => 0,
                _ => grain.min(1 << 63).next_power_of_two(),
            },
            cells: FxHashMap::default(),
            recent: [None; RECENT],
        }
    }

    pub fn grain(&self) -> u64 {
        self.grain
    }

    #[inline(always)]
    pub fn add(&mut self, bar: &Bar) {
        if bar.length() >= self.grain && (bar.height == 0 || self.grain == 0) {
            return self.bars.push(*bar);
        }
        let kind = if bar.is_mark() { bar.function } else { 0 };
        let cell = (bar.track, kind, bar.end >> self.grain.trailing_zeros());
        match self.recent[bar.track as usize % RECENT] {
            Some((recent, index)) if recent == cell => merge(&mut self.bars[index], bar),
            _ => self.add_elsewhere(cell, bar),
        }
    }

    #[inline(never)]
    fn add_elsewhere(&mut self, cell: Cell, bar: &Bar) {
        let index = *self.cells.entry(cell).or_insert(self.bars.len());
        self.recent[bar.track as usize % RECENT] = Some((cell, index));
        match self.bars.get_mut(index) {
            Some(band) => merge(band, bar),
            None => self.bars.push(*bar),
        }
    }

    /// Makes the grain at least so many nanoseconds.
    pub fn coarsen(&mut self, grain: u64) {
        if grain > self.grain {
            let finer = std::mem::replace(self, Self::new(grain));
            self.cells.reserve(finer.cells.len());
            finer.bars.iter().for_each(|bar| self.add(bar));
        }
    }

    /// Makes the grain coarser until there are at most `limit` bars, or no grain would help.
    pub fn thin_to(&mut self, limit: usize) {
        let end = self.bars.iter().map(|bar| bar.end).max().unwrap_or(0);
        while self.bars.len() > limit && self.grain <= end.min(1 << 62) {
            self.coarsen((2 * self.grain).max(64));
        }
    }
}

#[inline(always)]
fn merge(band: &mut Bar, bar: &Bar) {
    let count = |bar: &Bar| if bar.height == 0 { 1 } else { bar.call };
    let bottom = |bar: &Bar| bar.row.saturating_add(bar.height.max(1));
    let (row, end_row) = (band.row.min(bar.row), bottom(band).max(bottom(bar)));
    if bar.row < band.row {
        band.function = bar.function;
    } else if bar.row == band.row && bar.function != band.function {
        band.function = stand_in::MIXED;
    }
    (band.call, band.flags) = (count(band) + count(bar), 0);
    (band.row, band.height) = (row, (end_row - row).max(1));
    (band.start, band.end) = (band.start.min(bar.start), band.end.max(bar.end));
}
