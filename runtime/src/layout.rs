//! The one definition of the memory that a program shares with `tracex`. The
//! runtime's C structures and assembly offsets are generated from it.
//!
//! A recording is a System V segment: a [`Shared`], then a [`Lane`] for each CPU.
//! Threads append to their CPU's lane in restartable sequences. Those that
//! can't, and messages to the collector, use the one [`Shared::queue`].
//! That is all that programs from release 0.1.0 use, so it never changes; [`pool`] has what later ones add.
//! Either side may die or scribble at any time, so every field is atomic.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// A type that C can declare.
trait CType {
    fn declare(name: &str) -> String;
}

impl CType for AtomicU32 {
    fn declare(name: &str) -> String {
        format!("u32 {name}")
    }
}

impl CType for AtomicU64 {
    fn declare(name: &str) -> String {
        format!("u64 {name}")
    }
}

impl<T: CType, const N: usize> CType for [T; N] {
    fn declare(name: &str) -> String {
        T::declare(&format!("{name}[{N}]"))
    }
}

/// Marks structures for which any bytes are a valid value.
pub trait Plain: private::Sealed {}

mod private {
    pub trait Sealed {}
}

impl private::Sealed for AtomicU32 {}
impl Plain for AtomicU32 {}
impl private::Sealed for AtomicU64 {}
impl Plain for AtomicU64 {}

macro_rules! layout {
    (
        $($(#[$const_doc:meta])* const $const:ident: $const_type:ty = $value:expr;)*
        ---
        $($(#[$doc:meta])* struct $name:ident {
            $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
        })*
    ) => {
        $($(#[$const_doc])* pub const $const: $const_type = $value;)*
        $(
            $(#[$doc])*
            #[repr(C)]
            pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }
            impl private::Sealed for $name {}
            impl Plain for $name {}
            impl CType for $name {
                fn declare(name: &str) -> String {
                    format!("struct {} {name}", stringify!($name).to_lowercase())
                }
            }
        )*

        /// The constants and structures, in C.
        pub(crate) fn in_c() -> String {
            let mut c = String::new();
            $(c += &format!("#define {} {:#x}u\n", stringify!($const), $const);)*
            $(
                let name = stringify!($name).to_lowercase();
                c += &format!("struct {name} {{\n");
                $(c += &format!("\t{};\n", <$type>::declare(stringify!($field)));)*
                c += &format!(
                    "}};\n_Static_assert(sizeof(struct {name}) == {}, \"layout\");\n",
                    size_of::<$name>()
                );
            )*
            c
        }

        /// The constants, sizes and offsets, as the assembler's local symbols.
        #[allow(dead_code, reason = "the hooks use nothing of some layouts")]
        pub(crate) fn in_assembly() -> String {
            let mut text = String::new();
            $(text += &format!(".set .L{}, {:#x}\n", stringify!($const), $const);)*
            $(
                let name = stringify!($name).to_lowercase();
                text += &format!(".set .L{name}_size, {}\n", size_of::<$name>());
                $(text += &format!(
                    ".set .L{name}_{}, {}\n",
                    stringify!($field),
                    offset_of!($name, $field)
                );)*
            )*
            text
        }
    };
}

/// The environment variable that names the recording, as `SEGMENT:COOKIE:DOOR:NETWORK` in decimal.
/// The last two are [`Module::door`] and [`Module::network`], and may be missing.
pub const VARIABLE: &str = "TRTOOLS_RECORDING";

layout! {
    /// Begins a [`Shared`] and a [`Module`].
    const MAGIC: u32 = u32::from_le_bytes(*b"trrt");
    /// The version of this file's structures. Any other would begin [`Shared`] with the same four words.
    const LAYOUT: u32 = 1;
    /// The size of a module's bit vector.
    const MASK_BYTES: usize = 512 << 10;
    /// A writer checks for room once a buffer.
    const BUFFER_BYTES: u32 = 64 << 10;
    /// A CPU's buffers, used in a circle.
    const LANE_BYTES: u32 = 64 * BUFFER_BYTES;
    /// Records in the queue; a power of two.
    const QUEUE_RECORDS: u32 = 1 << 15;
    /// Entries of [`Shared::threads`]; a power of two.
    const THREAD_SLOTS: u32 = 1 << 16;
    /// Entries of [`Shared::homes`].
    const HOMES: u32 = 1 << 10;

    /// [`Shared::options`]: never wait for room.
    const OPTION_DROP: u32 = 1;
    /// [`Shared::options`]: the cycle counter is not to be trusted.
    const OPTION_NO_COUNTER: u32 = 2;
    /// [`Shared::collector`]: the bits that hold a thread id.
    const COLLECTOR_ALIVE: u32 = 0x3fff_ffff;
    /// [`Shared::doorbell`]: the collector will look again in a moment.
    const NAPPING: u32 = 1;
    /// [`Shared::doorbell`]: the collector won't look again for a while.
    const ASLEEP: u32 = 2;

    /// The low bits of an event's word. Above them is the index of a function,
    /// or for `TAIL` of a jump; index 0 is a function that is not enabled.
    /// A hook adds its own constant to the slot that the site passes.
    const KIND_BITS: u32 = 2;
    /// A function began. `_trentry` adds this.
    const ENTER: u32 = 0;
    /// It returned. `_trexit` adds this.
    const EXIT: u32 = 1;
    /// It jumped to a symbol: the slot was one less.
    const TAIL: u32 = 2;
    /// It jumped through a pointer. `_trjump` adds this.
    const JUMP: u32 = 3;
    /// The low bits of [`Event::place`], which are those of the stack pointer.
    const STACK_BITS: u32 = 40;
    /// The word of an event that gives the thread's signal stack, if that lies inside another
    /// stack. It has the start in place of the stack pointer, and above that the size, or 0 for none.
    const SIGNAL_STACK: u32 = 0x3fff_fffa;
    /// The bytes that such a size counts in.
    const SIGNAL_STACK_UNIT: u32 = 16;

    /// [`Record::kind`]: an event. No hook makes this word, so in a lane it marks a record.
    const RECORD_EVENT: u32 = TAIL;
    /// [`Record::kind`]: a [`Hello`] waits in the segment that the event's word names.
    const RECORD_HELLO: u32 = 100;
    /// [`Record::kind`]: the program asks for a snapshot.
    const RECORD_SNAPSHOT: u32 = 101;
    /// [`Record::kind`]: the process has paused its recording.
    const RECORD_PAUSE: u32 = 102;
    /// [`Record::kind`], from `tracex --syscalls`: the system call that the event's word numbers began.
    const RECORD_SYSCALL_ENTRY: u32 = 103;
    /// [`Record::kind`], likewise: it returned.
    const RECORD_SYSCALL_EXIT: u32 = 104;
    /// [`Record::kind`], likewise: a new thread's name is in the thread pointer and the event's place.
    const RECORD_THREAD_NAME: u32 = 105;
    /// [`Record::kind`], likewise: the thread has ended.
    const RECORD_THREAD_END: u32 = 106;
    /// [`Record::details`]: the low bits are the CPU.
    const DETAIL_CPU: u32 = 0xffff;
    /// [`Record::details`]: the time is `CLOCK_MONOTONIC`'s, not the counter's.
    const DETAIL_NANOSECONDS: u32 = 1 << 16;
    /// [`Record::details`]: from this bit up, how often the process has resumed recording.
    const DETAIL_RESUMES_SHIFT: u32 = 20;

    /// [`Record::state`]: the slot is ready for the ticket that the upper bits give.
    const SLOT_FREE: u32 = 0;
    /// [`Record::state`]: a writer is filling it.
    const SLOT_WRITING: u32 = 1;
    /// [`Record::state`]: it can be read.
    const SLOT_DONE: u32 = 2;
    /// [`Record::state`]: the collector went on without it. The slot is not used
    /// again until its writer, which may only be stopped, frees it and retries.
    const SLOT_PASSED: u32 = 3;

    /// [`Hello::answer`]: the table and mask are filled in.
    const ANSWER_TRACE: u32 = 1;
    /// [`Hello::answer`]: the module is not to be traced.
    const ANSWER_IGNORE: u32 = 2;
    /// [`Module::cautions`]: some thread's own storage may be another's, or nothing.
    const CAUTION_HIDDEN_CHILDREN: u32 = 1;

    ---

    /// What a hook writes.
    struct Event {
        /// The address of the function's return address. Above [`STACK_BITS`] are
        /// the low bits of where an `ENTER`'s hook returns, or a `JUMP`'s target.
        place: AtomicU64,
        /// The clock's low half. The record before it has the high half.
        time: AtomicU32,
        /// What happened, and where; see [`KIND_BITS`].
        word: AtomicU32,
    }

    /// An event with all that identifies it. In a lane, the events that follow
    /// are of the same thread.
    struct Record {
        /// The clock's high half.
        epoch: AtomicU32,
        /// From [`Shared::sequence`]: a lane's record takes a number, a queue's reads it.
        order: AtomicU32,
        /// For the queue: the ticket's lap, and one of the `SLOT_` constants. See also [`pool::OPTION_ANCHORED`].
        state: AtomicU32,
        /// One of the `RECORD_` constants, where an [`Event`] has its word.
        kind: AtomicU32,
        /// The thread.
        tid: AtomicU32,
        /// Its process.
        pid: AtomicU32,
        /// Random at each `exec`, and kept by `fork`.
        image: AtomicU32,
        /// How many events the thread dropped just before this one.
        lost: AtomicU32,
        /// No stack spans this address. 0 if unknown.
        thread_pointer: AtomicU64,
        /// See the `DETAIL_` constants.
        details: AtomicU32,
        /// See [`pool::DETAIL_CHAINED`].
        spare: AtomicU32,
        /// The event.
        event: Event,
    }

    /// What a thread remembers between events. Threads may share one, by the low
    /// bits of their ids. The runtime has no thread-local storage of its own,
    /// which could keep a library from loading.
    struct Thread {
        /// One more than the CPU whose lane it may own.
        lane: AtomicU32,
        /// The order of its latest record.
        order: AtomicU32,
        /// Events dropped and not yet reported.
        lost: AtomicU32,
        /// Its id, as of the latest drop.
        tid: AtomicU32,
    }

    /// One CPU's buffers.
    struct Lane {
        /// The thread that may append without a record: its id plus its process's token.
        owner: AtomicU64,
        /// The bytes written so far, modulo 2^32.
        cursor: AtomicU32,
        /// The latest record's epoch.
        epoch: AtomicU32,
        /// Keeps the collector's word off the writers' cache lines.
        apart: [AtomicU32; 60],
        /// The bytes read so far.
        drained: AtomicU32,
        /// Up to a page.
        rest_of_page: [AtomicU32; 959],
        /// The buffers.
        events: [Event; LANE_BYTES as usize / 16],
    }

    /// The start of a recording's segment.
    struct Shared {
        /// [`MAGIC`].
        magic: AtomicU32,
        /// Random; it tells this segment from a later one with the same id.
        cookie: AtomicU32,
        /// [`LAYOUT`].
        layout: AtomicU32,
        /// A process whose runtime has another layout leaves its id here.
        mismatched: AtomicU32,
        /// The collector's thread id, as a robust futex: the kernel clears it
        /// if the collector dies, and the collector when it has finished.
        collector: AtomicU32,
        /// See the `OPTION_` constants.
        options: AtomicU32,
        /// How many lanes follow.
        cpus: AtomicU32,
        /// Separates cache lines.
        apart0: [AtomicU32; 25],
        /// With `--clock coarse`: a recent value of the counter, to stamp events with. Else 0.
        now: AtomicU64,
        /// Separates cache lines.
        apart1: [AtomicU32; 30],
        /// Orders records, so that a thread's events keep their order across CPUs.
        sequence: AtomicU32,
        /// The next ticket of the queue.
        queue_head: AtomicU32,
        /// Separates cache lines.
        apart2: [AtomicU32; 30],
        /// The next ticket to be read.
        queue_tail: AtomicU32,
        /// A futex that the collector sleeps on: 0, [`NAPPING`] or [`ASLEEP`].
        doorbell: AtomicU32,
        /// A futex that writers set to 1 and sleep on until there is room.
        waiting: AtomicU32,
        /// Up to a page.
        rest_of_page: [AtomicU32; 925],
        /// By image: where a process keeps its state, for its other modules to find.
        homes: [AtomicU64; HOMES as usize],
        /// By thread id.
        threads: [Thread; THREAD_SLOTS as usize],
        /// Records from threads that can't use a lane, and messages.
        queue: [Record; QUEUE_RECORDS as usize],
    }

    /// A module's introduction, in a segment of its own. The table of names
    /// follows it, and then room for the mask. The collector fills in the table's
    /// slots and the mask, and the module copies both back.
    struct Hello {
        /// A futex: 0, then one of the `ANSWER_` constants.
        answer: AtomicU32,
        /// The recording's cookie.
        cookie: AtomicU32,
        /// The size of the table.
        table_bytes: AtomicU32,
        /// The answer: the size of the mask.
        mask_bytes: AtomicU32,
        /// The answer: for [`Module::cautions`].
        cautions: AtomicU32,
        /// Where a 32-bit program has this segment; else 0. An emulator shifts all its addresses.
        narrow_place: AtomicU32,
        /// The address of its [`Module`].
        address: AtomicU64,
        /// The kernel's name for the process.
        name: [AtomicU32; 4],
    }

    /// An executable's or library's own state. `tracex -p` finds it by its first
    /// three fields, and sets it up from outside.
    struct Module {
        /// [`MAGIC`].
        magic: AtomicU32,
        /// [`LAYOUT`].
        layout: AtomicU32,
        /// Its own address, from its first constructor to its last destructor.
        address: AtomicU64,
        /// The address of its table of names.
        table: AtomicU64,
        /// The end of the table.
        table_end: AtomicU64,
        /// The address of its bit vector.
        mask: AtomicU64,
        /// What the hooks read of the process, once the module has joined the recording; else 0.
        hot: AtomicU64,
        /// The recording's segment.
        segment: AtomicU32,
        /// The recording's cookie; 0 for none.
        cookie: AtomicU32,
        /// How much of the bit vector is in use.
        mask_bytes: AtomicU32,
        /// See the `CAUTION_` constants.
        cautions: AtomicU32,
        /// The number in the name of the recording's [door](desk); 0 for none. Release 0.1.0 lacks this and the rest.
        door: AtomicU32,
        /// The low half of the cookie of the network namespace that the door is in; 0 if unknown.
        network: AtomicU32,
        /// From `tracex -p`: the process's id, if `tracex` knows it by the same one; else 0.
        native_pid: AtomicU32,
        /// For a patched module, the traits that a table of names would have; else 0.
        traits: AtomicU32,
    }

    /// What the hooks read of their process. It has a page to itself, which the
    /// kernel wipes in a forked child, so a child never writes as its parent.
    struct Hot {
        /// The offset of the rseq area from the thread pointer; 0 stops the fast path.
        rseq: AtomicU64,
        /// The offset of the thread's id from the thread pointer.
        tid: AtomicU64,
        /// Added to a thread's id, it makes [`Lane::owner`].
        token: AtomicU64,
        /// The address of the first lane.
        lanes: AtomicU64,
        /// How many there are.
        cpus: AtomicU32,
        /// The process's id; 0 until it is known.
        pid: AtomicU32,
        /// Whether the C library's copy of the thread id is the parent's, as after a raw `clone`.
        stale_tid: AtomicU32,
        /// Unused.
        spare: AtomicU32,
        /// By thread id: how many calls that may start a child in this memory are under way.
        spawning: [AtomicU32; 256],
    }
}

pub mod agent;
pub mod annex;
pub mod capture;
pub mod desk;
pub mod kernel;
pub mod pool;
pub mod values;
