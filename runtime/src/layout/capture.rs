//! The memory through which probes that capture inside a process reach `truss`, `tracer` or `trpid`.
//!
//! A *pool* is a [`Board`], and then a buffer for each of its lanes. Each thread has a lane, to which
//! it appends records. A record is its size in words with its point's number above that, its stamp,
//! the CPU, the registers that its [`Recipe`] names, and then pieces of memory. A piece is an
//! address, a length in bytes, and those bytes, padded to a word.

use super::*;

layout! {
    /// How many threads can have a lane.
    const LANES: u32 = 2048;
    /// The words in a lane's circle; a power of two.
    const LANE_WORDS: u32 = 1 << 15;
    /// The longest record. A buffer has this much after its circle, so that no record is split.
    const RECORD_WORDS: u32 = 5 << 10;
    /// The words of a record before its registers.
    const HEADING_WORDS: u32 = 3;
    /// Entries of [`Board::hints`].
    const HINTS: u32 = 1 << 12;
    /// The bits of [`Board::keeper`] that hold a thread id.
    const KEEPER_BITS: u32 = 0x3fff_ffff;
    /// The general registers, which go by their DWARF numbers.
    const REGISTERS: u32 = 16;
    /// System calls with this number or a higher one count as one.
    const LAST_CALL: u32 = 511;

    /// [`Lane::wants`]: the thread waits for room.
    const WANTS_ROOM: u32 = 1;
    /// It waits for the tracer to stop it, and to serve its probe from outside.
    const WANTS_TRACER: u32 = 2;

    /// In place of a recipe's offset: record nothing.
    const NO_RECIPE: u32 = 0;
    /// Summon the tracer.
    const SUMMON: u32 = 1;
    /// Follow the first recipe of the system call that is about to be made.
    const BEFORE_CALL: u32 = 2;
    /// Follow the second recipe of the one that has returned.
    const AFTER_CALL: u32 = 3;

    /// [`Step::action`]: copy the bytes.
    const COPY_BYTES: u32 = 0;
    /// Copy them as far as a zero.
    const COPY_TEXT: u32 = 1;
    /// They are an array of `struct iovec`. Copy that, and what each points to.
    const COPY_VECTORS: u32 = 2;
    /// The same for an array of `struct mmsghdr`, or for one `struct msghdr`.
    const COPY_MESSAGES: u32 = 3;
    /// [`Step::count`]: there is one unit.
    const ONE: u32 = 0xff;
    /// Added to a register's number there: it holds an `int`, and a negative one counts as 0.
    const AS_INT: u32 = 0x100;

    ---

    /// One thread's records.
    struct Lane {
        /// Its thread pointer, mixed with [`Home::salt`]; 0 if no thread may write here.
        key: AtomicU64,
        /// How many words have been written.
        head: AtomicU64,
        /// The writer's copy of `tail`, which saves it a cache miss.
        known_tail: AtomicU64,
        /// One more than the number of the system call whose entry has been recorded; else 0.
        open_call: AtomicU32,
        /// One of the `WANTS_` constants, or 0. The writer sleeps on it.
        wants: AtomicU32,
        /// Set while its thread's hooks are to do nothing.
        is_muted: AtomicU32,
        /// Fills the writer's cache line.
        spare: [AtomicU32; 7],
        /// How many words have been read.
        tail: AtomicU64,
        /// Fills the reader's.
        more_spare: [AtomicU64; 7],
    }

    /// The start of a pool.
    struct Board {
        /// A robust futex with the id of a thread of the tracer's. Once that is gone, hooks do nothing.
        keeper: AtomicU32,
        /// Whether stamps are of the cycle counter. Otherwise they are `CLOCK_MONOTONIC`.
        uses_counter: AtomicU32,
        /// No later lane has ever had a thread.
        lanes_used: AtomicU32,
        /// Fills the cache line that every hook reads.
        spare: [AtomicU32; 13],
        /// Set while the tracer must be woken to look at the lanes.
        is_asleep: AtomicU32,
        /// Grows to wake it.
        bell: AtomicU32,
        /// Set by a thread that finds no lane. It then waits as for [`WANTS_TRACER`].
        has_stranger: AtomicU32,
        /// Fills their cache line.
        more_spare: [AtomicU32; 13],
        /// By the hash of a key, the lane that last had it.
        hints: [AtomicU32; HINTS as usize],
        /// The lanes.
        lanes: [Lane; LANES as usize],
    }

    /// The hook's variable `_trhome`.
    struct Home {
        /// The pool's address.
        board: AtomicU64,
        /// Tells a forked child's threads from its parent's.
        salt: AtomicU64,
        /// The address from which recipes' offsets count, in bytes. It begins with two offsets for each system call.
        recipes: AtomicU64,
    }

    /// What to record at a point. Its steps follow it.
    struct Recipe {
        /// A bit for each register.
        registers: AtomicU32,
        /// How many steps it has.
        steps: AtomicU32,
    }

    /// Memory to copy, as far as it can be read.
    struct Step {
        /// One of the `COPY_` constants.
        action: AtomicU32,
        /// The register that has the address.
        base: AtomicU32,
        /// A signed number to add to that.
        offset: AtomicU32,
        /// The register that has the number of units, or [`ONE`].
        count: AtomicU32,
        /// The bytes in a unit.
        unit: AtomicU32,
        /// The most bytes to copy.
        most: AtomicU32,
        /// The same for each buffer that a vector points to.
        most_data: AtomicU32,
    }

    /// What the hook keeps on the stack.
    struct Frame {
        /// What the lane's head becomes when the record is complete; 0 until it nearly is.
        new_head: AtomicU64,
        /// The flags as `lahf` gives them, with the overflow flag in the lowest bit.
        flags: AtomicU64,
        /// The registers, as they will be when the hook has returned.
        registers: [AtomicU64; REGISTERS as usize],
        /// The return address, in the stub.
        back: AtomicU64,
        /// The point's number, and above it its recipe's offset.
        slot: AtomicU64,
    }
}
