//! What the present runtime shares with `tracex`, besides the segment that [`super`] defines.
//!
//! That segment keeps its layout, since programs from release 0.1.0 have it compiled in.
//! Its spare room holds an [`Extension`], which names the [desk](super::desk) and up to three more segments:
//!
//! - The *pool* has each CPU's buffers, as many as the recorder chose. A buffer begins with a
//!   [`Buffer`] and a whole record, and no record straddles two, so each can be read alone.
//!   Old and new runtimes share a [`Lane`]'s owner and epoch, so they can meet in one thread.
//! - The flight recorder's segment is a [`Flight`], and then the *spill ring*, which takes
//!   the records that would otherwise go to the queue.
//! - The [annex](super::annex) has what only some options need, such as the [`OffList`] of `--budget`.
//!
//! A board's collector has only the pool, and [anchors](OPTION_ANCHORED) its stamps.
//!
//! A *ring* of records is like the queue, but its writers never wait: they overwrite the oldest.

use super::*;

layout! {
    /// [`Extension::revision`], and [`Module::layout`] in the present runtime.
    const REVISION: u32 = 2;
    /// [`Shared::layout`] if each [`Lane`] is cut down to its first page, which shuts out release 0.1.0.
    const COMPACT: u32 = 2;
    /// The size of that page.
    const PAGE_BYTES: u32 = 4096;
    /// [`Extension::whereabouts`]: this memory will stay the recording's.
    const SETTLED: u32 = 0;
    /// [`Extension::whereabouts`]: the recording may move to files, so writers count themselves in [`Extension::writers`].
    const MOVABLE: u32 = 1;
    /// [`Extension::whereabouts`]: it is being copied, and writers must wait.
    const MOVING: u32 = 2;
    /// [`Extension::whereabouts`]: it has been copied, and the files are to be had at the door.
    const MOVED: u32 = 3;
    /// [`Shared::options`], beside [`OPTION_NO_COUNTER`]: there is a pool, though the extension has no revision.
    /// Its size is a power of two. Each record in it is an *anchor*: its time is `CLOCK_MONOTONIC`'s, and
    /// its [`Record::state`] is the low half of its CPU's counter then. The events after it have that counter.
    const OPTION_ANCHORED: u32 = 8;
    /// On MIPS, [`PoolLane::epoch`] is the counter from this bit up, so no event is further than that from its anchor.
    const SHORT_EPOCH_SHIFT: u32 = 22;
    /// Entries of [`Extension::writers`].
    const WRITER_COUNTS: u32 = 512;
    /// Where the [`Extension`] is in a [`Shared`].
    const EXTENSION_AT: usize = offset_of!(Shared, rest_of_page);
    /// Records in [`Flight::watched`].
    const WATCHED_RECORDS: u32 = 1 << 16;
    /// Entries of [`Flight::entered`].
    const ENTERED_RECORDS: u32 = 1 << 14;
    /// Entries of an [`OffList`].
    const OFF_ENTRIES: u32 = 1 << 16;
    /// A ring's tickets count up to the last multiple of its length that is at most this, and start again.
    const TICKETS: u32 = 1 << 30;
    /// In a ring, [`Record::state`] has a `SLOT_` constant in this many bits, and the ticket above them.
    const STATE_BITS: u32 = 2;

    /// In an event's word: the function has a `--slower` limit. The hooks test it as the sign.
    const WATCHED: u32 = 1 << 31;
    /// In a watched function's word: from this bit up, the index of its limit in [`Flight::limits`].
    const LIMIT_SHIFT: u32 = 26;
    /// How many such indexes there are.
    const LIMITS: u32 = 16;

    /// [`Record::kind`]: nothing has happened but the wait that the record tells of.
    const RECORD_WAIT: u32 = 107;
    /// [`Record::kind`], in [`Flight::watched`]: a thread has had its first event.
    const RECORD_THREAD_START: u32 = 108;
    /// [`Record::details`], in [`Flight::watched`]: the event begins or ends a call that passed its limit.
    const DETAIL_SLOW: u32 = 1 << 17;
    /// [`Record::details`]: [`Record::spare`] is the order of the thread's previous record, so a missing one shows.
    const DETAIL_CHAINED: u32 = 1 << 18;
    /// [`Record::details`]: [`Record::lost`] is instead how long the thread had just waited for
    /// the collector, in the units of its stamps. A thread that waits loses nothing.
    const DETAIL_WAITED: u32 = 1 << 19;
    /// Such a length has this many significant bits. The bits above them say how far to shift those left.
    const WAIT_DIGITS: u32 = 26;

    ---

    /// What a [`Shared`] says to the present runtime. A recorder that knows nothing of it leaves zeros.
    struct Extension {
        /// [`REVISION`].
        revision: AtomicU32,
        /// The pool's segment.
        pool_segment: AtomicU32,
        /// How many buffers each CPU has in the pool.
        lane_buffers: AtomicU32,
        /// The flight recorder's segment.
        flight_segment: AtomicU32,
        /// The length of the spill ring; 0 unless this is a flight recording.
        spill_records: AtomicU32,
        /// With `--no-children`, the one process that is recorded; else 0.
        only_pid: AtomicU32,
        /// The segment of the [`Desk`](super::desk::Desk).
        desk_segment: AtomicU32,
        /// One more than the segment of the annex; 0 if there is none.
        annex_segment: AtomicU32,
        /// A futex: [`SETTLED`], or one of the three after it.
        whereabouts: AtomicU32,
        /// Whether any module with the runtime of release 0.1.0 has joined.
        has_old_runtime: AtomicU32,
        /// For the follower of system calls: [`SETTLED`] while it writes, [`MOVING`] once it must not, and else [`MOVABLE`].
        follower_gate: AtomicU32,
        /// An anchor may have events after it only if reading its time took fewer ticks than this.
        anchor_slack: AtomicU32,
        /// Separates cache lines.
        apart: [AtomicU32; 29],
        /// How many threads are in the runtime's C code, spread by a hash of their stacks.
        writers: [AtomicU32; WRITER_COUNTS as usize],
    }

    /// A function that is to be turned off. A module knows its own by the first three fields.
    struct OffEntry {
        /// The size of its module's table of names.
        table_bytes: AtomicU32,
        /// The offset of its slot in that table.
        slot: AtomicU32,
        /// What the slot holds.
        word: AtomicU32,
        /// Its bit in the module's bit vector.
        ordinal: AtomicU32,
    }

    /// The functions that `--budget` has turned off. It only grows.
    struct OffList {
        /// How many entries are filled.
        count: AtomicU32,
        /// The functions.
        entries: [OffEntry; OFF_ENTRIES as usize],
    }

    /// The first page of a [`Lane`], as the present runtime sees it.
    struct PoolLane {
        /// [`Lane::owner`]. Here it is the thread's id minus the token, so the two runtimes never append to each other's runs.
        owner: AtomicU64,
        /// [`Lane::cursor`], which only the old runtime moves.
        old_cursor: AtomicU32,
        /// [`Lane::epoch`].
        epoch: AtomicU32,
        /// The offset in the pool at which the latest event ends. At first it is the end of the CPU's buffers.
        cursor: AtomicU64,
        /// How many of the slots that the cursor has passed hold no event.
        overhead: AtomicU64,
        /// Separates cache lines.
        apart0: [AtomicU32; 24],
        /// The low half of [`Shared::now`] if its high half is the lane's epoch, and else 0.
        now: AtomicU32,
        /// Separates cache lines.
        apart1: [AtomicU32; 31],
        /// [`Lane::drained`].
        old_drained: AtomicU32,
        /// Which of the CPU's buffers the collector is reading. Writers stay two behind it, unless in a flight recording.
        reading: AtomicU32,
    }

    /// The first slot of a buffer in the pool.
    struct Buffer {
        /// How many buffers the CPU has begun, with this one. It is written first, so a
        /// reader that finds it unchanged after copying the buffer has a true copy.
        number: AtomicU64,
        /// [`PoolLane::overhead`] when the buffer was begun.
        overhead: AtomicU64,
    }

    /// The rest of the page that a [`Hot`] begins. Only the present runtime fills it in.
    struct HotPool {
        /// The address of the pool.
        pool: AtomicU64,
        /// Its size.
        bytes: AtomicU64,
        /// The distance between two CPUs' [`PoolLane`]s.
        stride: AtomicU64,
        /// The address of the annex's recipes.
        recipes: AtomicU64,
    }

    /// What follows a [`HotPool`] on MIPS, where a table takes fewer instructions than arithmetic and checks.
    struct LaneTable {
        /// Always 0. It serves as the [`PoolLane::owner`] of any CPU that has no lane.
        nobody: AtomicU64,
        /// The address of the pool.
        pool: AtomicU64,
        /// The bits that the offset of a slot in it can have.
        mask: AtomicU64,
        /// By CPU: the address of its [`PoolLane`].
        lanes: [AtomicU64; 256],
    }

    /// The start of the flight recorder's segment.
    struct Flight {
        /// The spill ring's next ticket.
        spill_head: AtomicU32,
        /// How many records have had a message in place of an event.
        messages: AtomicU32,
        /// Separates cache lines.
        apart0: [AtomicU32; 30],
        /// The next ticket of [`Flight::watched`].
        watched_head: AtomicU32,
        /// How many exits have been marked [`DETAIL_SLOW`].
        slow_calls: AtomicU32,
        /// Separates cache lines.
        apart1: [AtomicU32; 30],
        /// The limits of `--slower` in nanoseconds, and then the same in the counter's ticks.
        limits: [AtomicU64; 2 * LIMITS as usize],
        /// By thread id: the id, mixed with the image, of the latest thread to send a [`RECORD_THREAD_START`].
        announced: [AtomicU32; THREAD_SLOTS as usize],
        /// By thread id and limit: the latest entry of a watched function. Only writers use it.
        entered: [Record; ENTERED_RECORDS as usize],
        /// A ring with a copy of each event of a watched function, which the collector reads as they come.
        watched: [Record; WATCHED_RECORDS as usize],
    }
}

const _: () = {
    assert!(EXTENSION_AT + size_of::<Extension>() <= PAGE_BYTES as usize);
    assert!(offset_of!(PoolLane, owner) == offset_of!(Lane, owner));
    assert!(offset_of!(PoolLane, epoch) == offset_of!(Lane, epoch));
    assert!(offset_of!(PoolLane, old_drained) == offset_of!(Lane, drained));
};

/// The length of a wait, from the form that [`DETAIL_WAITED`] gives it.
pub fn wait_from_word(word: u32) -> u64 {
    u64::from(word & ((1 << WAIT_DIGITS) - 1)) << (word >> WAIT_DIGITS)
}

/// The reverse of [`wait_from_word`].
pub fn wait_to_word(length: u64) -> u32 {
    let shift = (u64::BITS - length.leading_zeros()).saturating_sub(WAIT_DIGITS);
    shift << WAIT_DIGITS | (length >> shift) as u32
}
