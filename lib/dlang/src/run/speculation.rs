//! Output that is held back until the script commits or discards it.

use super::Budget;
use crate::print::Line;

#[derive(Default)]
pub struct Speculations {
    /// The buffer for id `n` is at index `n - 1`, and is `None` if that id is free.
    buffers: Vec<Option<(Vec<Line>, Budget)>>,
    /// Calls of `speculation` that found no buffer.
    pub failures: u64,
    pub drops: u64,
}

impl Speculations {
    /// A new id, or 0 if `most` are in use.
    pub fn open(&mut self, most: usize) -> u64 {
        let index = self.buffers.iter().position(Option::is_none);
        let index = index.unwrap_or(self.buffers.len());
        if index >= most {
            self.failures += 1;
            return 0;
        }
        (self.buffers).resize_with(self.buffers.len().max(index + 1), || None);
        self.buffers[index] = Some(Default::default());
        index as u64 + 1
    }

    fn slot(&mut self, id: u64) -> Option<&mut Option<(Vec<Line>, Budget)>> {
        self.buffers.get_mut(id.checked_sub(1)? as usize)
    }

    pub fn is_open(&mut self, id: u64) -> bool {
        self.slot(id).is_some_and(|slot| slot.is_some())
    }

    pub fn add(&mut self, id: u64, line: Line, cap: usize) {
        if let Some(Some((lines, budget))) = self.slot(id) {
            match budget.take(size_of::<Line>() + line.text.len(), cap) {
                true => lines.push(line),
                false => self.drops += 1,
            }
        }
    }

    /// Frees a buffer, and gives what it held.
    pub fn close(&mut self, id: u64) -> Vec<Line> {
        self.slot(id).and_then(Option::take).unwrap_or_default().0
    }
}
