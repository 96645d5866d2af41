//! When each open call began.

use rustc_hash::FxHashMap;

/// With more open calls than this, the older half is forgotten.
const MAX_OPEN_CALLS: usize = 800_000;
const RECENT: usize = 1024;

/// A map from call numbers to times. Most calls end before the next thousand
/// begin, so they live only in a small table that needs no hashing.
pub struct OpenCalls {
    recent: Box<[(u64, u64); RECENT]>,
    older: FxHashMap<u64, u64>,
    has_overflowed: bool,
}

impl OpenCalls {
    pub fn new() -> Self {
        Self {
            recent: Box::new([(0, 0); RECENT]),
            older: FxHashMap::default(),
            has_overflowed: false,
        }
    }

    /// A call's place in the small table. For a beginning the place must be free,
    /// and for an end it must hold this call.
    #[inline(always)]
    pub fn usual_slot(&mut self, call: u64, begins: bool) -> Option<&mut (u64, u64)> {
        let slot = &mut self.recent[call as usize % RECENT];
        (slot.0 == std::hint::select_unpredictable(begins, 0, call) && call != 0).then_some(slot)
    }

    #[inline]
    pub fn begin(&mut self, call: u64, time: u64) {
        let evicted = std::mem::replace(&mut self.recent[call as usize % RECENT], (call, time));
        if evicted.0 != 0 {
            self.keep_longer(evicted);
        }
    }

    #[cold]
    fn keep_longer(&mut self, (call, time): (u64, u64)) {
        if self.older.len() >= MAX_OPEN_CALLS {
            if !std::mem::replace(&mut self.has_overflowed, true) {
                trtools_analysis::warn_of_open_calls(MAX_OPEN_CALLS);
            }
            let mut times: Vec<u64> = self.older.values().copied().collect();
            let middle = *times.select_nth_unstable(MAX_OPEN_CALLS / 2).1;
            self.older.retain(|_, time| *time > middle);
        }
        self.older.insert(call, time);
    }

    /// Removes a call, and returns when it began.
    #[inline]
    pub fn end(&mut self, call: u64) -> Option<u64> {
        match &mut self.recent[call as usize % RECENT] {
            slot if slot.0 == call && call != 0 => Some(std::mem::take(slot).1),
            _ => self.older.remove(&call),
        }
    }
}
