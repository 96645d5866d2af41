//! What a kernel shares with `tracex`, besides a [`Lane`](super::Lane) for each CPU.
//!
//! The device's memory is the [`Counters`], the lanes, and a word for each task id.
//! A kernel can't wait, so the recorder chooses how many buffers a lane has.
//! In a lane, each task's turn begins with a [`Record`](super::Record), whose event has only
//! a time, and then the task's name.

use super::*;

layout! {
    /// Changes whenever anything in this file does, except [`Description::layout`].
    const KERNEL_LAYOUT: u32 = 2;
    /// The bytes of a task's name.
    const NAME_BYTES: usize = 16;
    /// [`Record::details`](super::Record::details): the task has ended.
    const DETAIL_ENDED: u32 = 1 << 17;
    /// A CPU's idle task has this id plus the CPU's number, which no other task can have.
    const IDLE_TID: u32 = 9_000_000;
    /// In a task's word: how many events it has dropped and not yet reported.
    const TASK_LOST: u32 = 0x7fff_ffff;
    /// In a task's word: it is the command, or descends from it.
    const TASK_OF_COMMAND: u32 = 1 << 31;
    /// [`Plan::options`], beside `OPTION_NO_COUNTER`: keep only the command's tasks.
    const OPTION_ONLY_COMMAND: u32 = 1 << 8;

    /// The fewest bytes of buffers in a lane.
    const SMALLEST_LANE: u32 = 4 * BUFFER_BYTES;
    /// The most.
    const LARGEST_LANE: u32 = 1 << 30;

    /// The `ioctl` that fills in a [`Description`].
    const DESCRIBE: u32 = 0x7401;
    /// The `ioctl` that makes the memory, with so many bytes of buffers in a lane: a power of two.
    const RESERVE: u32 = 0x7406;
    /// The `ioctl` that takes a [`Plan`], and starts recording.
    const START: u32 = 0x7402;
    /// The `ioctl` that stops recording. The lanes don't change after it.
    const STOP: u32 = 0x7403;
    /// The `ioctl` that sleeps until a lane is filling or a module comes, for at most so many milliseconds.
    const AWAIT: u32 = 0x7404;
    /// The `ioctl` that ends the sleep.
    const ROUSE: u32 = 0x7405;
    /// The `ioctl` that fills in a [`Loadable`] for the first module that has trace points, from
    /// the given number on. It copies the table only if that fits. A kernel that can't load
    /// modules doesn't know this call.
    const READ_MODULE: u32 = 0x7407;
    /// The `ioctl` that takes a [`Loadable`] with its slots filled in, and lets the module run.
    /// Before [`START`] it ignores the bit vector.
    const FILL_MODULE: u32 = 0x7408;

    ---

    /// The running kernel. Reading the device gives its table of names.
    struct Description {
        /// [`KERNEL_LAYOUT`], with the lanes' own version in the upper half.
        layout: AtomicU32,
        /// How many lanes there are.
        cpus: AtomicU32,
        /// How many task ids there can be; the idle tasks' words follow theirs.
        tids: AtomicU32,
        /// The linker's digest of `vmlinux`, filled out with zeros.
        build_id: [AtomicU32; 5],
        /// The distances from `_text` to `_trentry`, `_etext`, `_trmask` and `_end`.
        landmarks: [AtomicU64; 4],
        /// The most memory that [`RESERVE`] would take now.
        spare_memory: AtomicU64,
        /// Room for later versions, which must not write more than this one.
        unused: [AtomicU64; 7],
    }

    /// What to record.
    struct Plan {
        /// The address of the table of names, with its slots filled in.
        table: AtomicU64,
        /// The address of the bit vector.
        mask: AtomicU64,
        /// Its size.
        mask_bytes: AtomicU32,
        /// See the `OPTION_` constants.
        options: AtomicU32,
        /// A process that is part of the recorder, besides the caller's; 0 for none.
        helper: AtomicU32,
        /// The command's process, which has no other thread yet.
        command: AtomicU32,
    }

    /// A loadable module.
    struct Loadable {
        /// The address of its table of names.
        table: AtomicU64,
        /// The address of the bits to set for it.
        mask: AtomicU64,
        /// The size of the table.
        table_bytes: AtomicU32,
        /// The size of the bit vector.
        mask_bytes: AtomicU32,
        /// Each load gets a higher one.
        number: AtomicU32,
        /// Its name, filled out with zeros.
        name: [AtomicU32; 15],
    }

    /// The start of the device's memory.
    struct Counters {
        /// Orders records, so that a task's events keep their order across CPUs.
        sequence: AtomicU32,
        /// How many of the command's tasks have not ended.
        living: AtomicU32,
        /// How many modules have begun to run before their slots were filled in.
        missed_modules: AtomicU32,
        /// Up to a page.
        rest_of_page: [AtomicU32; 1021],
    }
}

/// The former name of [`Counters`].
#[deprecated(note = "use `Counters`")]
pub type Board = Counters;

/// What [`Description::layout`] holds in a kernel of this release.
pub const VERSION: u32 = LAYOUT << 16 | KERNEL_LAYOUT;
/// What it holds in one from before modules were traced, which can still be recorded.
pub const VERSION_WITHOUT_MODULES: u32 = LAYOUT << 16 | 1;
