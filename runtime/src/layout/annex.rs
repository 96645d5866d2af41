//! The *annex*: a segment that a recording has only with `--budget`, `-A`, `--sched` or `--faults`.

use super::desk::PARTS;
use super::pool::OffList;
use super::values::{RECIPES, Recipe, STEPS, Step};
use super::*;

layout! {
    /// Entries of [`Annex::waits`].
    const WAITS: u32 = 1 << 12;
    /// Entries of [`Annex::addresses`].
    const ADDRESSES: u32 = 1 << 10;

    ---

    /// A stretch in which a thread waits for `tracex`.
    struct Wait {
        /// The thread.
        tid: AtomicU32,
        /// Whether the stamps are `CLOCK_MONOTONIC`'s, and not the counter's.
        is_monotonic: AtomicU32,
        /// The stamp at its start.
        from: AtomicU64,
        /// The stamp at its end; 0 until then.
        to: AtomicU64,
    }

    /// Where a process has the recording.
    struct Addresses {
        /// The process.
        pid: AtomicU64,
        /// By `PART_` constant.
        starts: [AtomicU64; PARTS as usize],
    }

    /// The segment.
    struct Annex {
        /// For `--budget`.
        off_list: OffList,
        /// How many waits have begun.
        waits_begun: AtomicU32,
        /// The latest of them, in a circle.
        waits: [Wait; WAITS as usize],
        /// By process id.
        addresses: [Addresses; ADDRESSES as usize],
        /// The steps of all captures.
        steps: [Step; STEPS as usize],
        /// For the functions that have values.
        recipes: [Recipe; RECIPES as usize],
    }
}
