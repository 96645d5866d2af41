//! Where a program asks `tracex` for things: the *desk*, which is a segment, and the *door*.
//!
//! A process that has the desk mapped needs no right, descriptor or namespace to use it, so it can
//! still load a library after it has dropped root or entered a sandbox.
//!
//! The door is for a new program that can't attach the segments. It is an abstract socket named
//! [`DOOR_PREFIX`] and eight hex digits, which takes a [`Knock`] and answers with a file for each `PART_`.

use super::*;

/// What the name of a door begins with.
pub const DOOR_PREFIX: &str = "trtools-";

layout! {
    /// The segment that begins with a [`Shared`].
    const PART_FIRST: u32 = 0;
    /// The [`Desk`].
    const PART_DESK: u32 = 1;
    /// The pool.
    const PART_POOL: u32 = 2;
    /// The flight recorder's segment.
    const PART_FLIGHT: u32 = 3;
    /// The [`Annex`](super::annex::Annex).
    const PART_ANNEX: u32 = 4;
    /// How many parts there are. The door gives the first in place of one that the recording lacks.
    const PARTS: u32 = 5;

    /// Entries of [`Desk::booths`].
    const BOOTHS: u32 = 8;
    /// The size of [`Booth::piece`].
    const PIECE_BYTES: u32 = 32 << 10;
    /// Entries of [`Desk::identities`]; a power of two.
    const IDENTITIES: u32 = 1 << 15;
    /// How many neighbouring entries a thread's identity may be in.
    const IDENTITY_PROBES: u32 = 16;
    /// In [`Identity::pid`]: the process is in the PID namespace of `tracex`.
    const NATIVE: u32 = 1 << 31;
    /// Linux gives no id this high. Those from here on are made up, for threads that `tracex` could not identify.
    const MADE_UP: u32 = 1_000_000_000;

    /// [`Record::kind`]: the [`Booth`] that the event's word numbers wants an answer. Any other number says that all are taken.
    const RECORD_BOOTH: u32 = 109;
    /// [`Record::kind`]: the [`Identity`] that the event's word numbers wants an answer. The record has the thread's
    /// own ids, and the event's place is where its process keeps its birth number, or 0.
    const RECORD_WHO: u32 = 110;
    /// [`Record::kind`]: a thread has a new name, in the thread pointer and the event's place.
    /// The event's word is 0 for the writer itself, and else the id that the process knows the thread by.
    const RECORD_RENAME: u32 = 111;
    /// [`Record::kind`]: the event's word is one of the `TROUBLE_` constants.
    const RECORD_TROUBLE: u32 = 112;

    /// [`Record::kind`]: a patched module has joined. Its traits are the event's word, and its process's name is as in a [`RECORD_RENAME`].
    const RECORD_PATCHED: u32 = 113;
    /// [`Record::kind`]: a thread waits for the patcher. The event's word is one of the `ERRAND_` constants.
    const RECORD_ERRAND: u32 = 114;
    /// A record's kind: its process is about to change its user.
    const RECORD_NEW_USER: u32 = 115;
    /// The dynamic loader has changed its list of modules.
    const ERRAND_LOADED: u32 = 0;
    /// The thread is about to call `execve`.
    const ERRAND_EXEC: u32 = 1;
    /// Entries of [`Desk::errands`].
    const ERRANDS: u32 = 1 << 10;

    /// [`Knock::plea`]: no trouble; the process wants the files.
    const LET_ME_IN: u32 = 0;
    /// The recording does not fit the process's address space.
    const TROUBLE_NO_ROOM: u32 = 1;
    /// The process is set-uid or set-gid, or has file capabilities.
    const TROUBLE_PRIVILEGED: u32 = 2;
    /// The pool does not fit, so events go to the queue.
    const TROUBLE_NO_POOL: u32 = 3;
    /// The process has no restartable sequences.
    const TROUBLE_NO_RSEQ: u32 = 4;
    /// It may have children that share its memory, so the kernel is asked who writes each event.
    const TROUBLE_HIDDEN_CHILDREN: u32 = 5;
    /// The recording could not be kept out of an `mlockall`.
    const TROUBLE_LOCKED: u32 = 6;
    /// A thread goes by made-up ids.
    const TROUBLE_MADE_UP: u32 = 7;
    /// An event was written to memory that the recording had left.
    const TROUBLE_LEFT_BEHIND: u32 = 8;
    /// The process has a runtime that does not know this recording's layout.
    const TROUBLE_OTHER_RELEASE: u32 = 9;
    /// The process has too few free descriptors for the files.
    const TROUBLE_NO_FILES: u32 = 10;
    /// The process is about to enter strict seccomp mode, and so has stopped recording.
    const TROUBLE_STRICT: u32 = 11;

    /// [`Module::cautions`]: the process locks all its memory.
    const CAUTION_LOCKS_MEMORY: u32 = 2;
    /// [`Module::cautions`]: a seccomp filter may forbid system calls that the runtime can do without.
    const CAUTION_SANDBOXED: u32 = 4;
    /// [`Module::cautions`]: the segments are out of reach, so go straight to the door.
    const CAUTION_OUTSIDE: u32 = 8;

    ---

    /// What a process says at the door.
    struct Knock {
        /// The recording's cookie.
        cookie: AtomicU32,
        /// [`LET_ME_IN`], or one of the `TROUBLE_` constants.
        plea: AtomicU32,
    }

    /// Where a module introduces itself. The table of names goes to `tracex` a piece at a time.
    /// The answer to the last piece, and to each later question, is a piece of the filled-in table and the mask.
    struct Booth {
        /// The thread that is using it; 0 for none.
        holder: AtomicU32,
        /// How many questions it has had answered.
        turn: AtomicU32,
        /// The introduction. Its `answer` is cleared before each question.
        hello: Hello,
        /// The piece.
        piece: [AtomicU32; PIECE_BYTES as usize / 4],
    }

    /// A thread's ids as `tracex` sees them. The thread takes an entry and asks; `tracex` answers, and frees it once the thread has ended.
    struct Identity {
        /// Its process's birth number; 0 if the entry is free.
        birth: AtomicU32,
        /// The id that the thread knows itself by.
        own_tid: AtomicU32,
        /// The answer: its process.
        pid: AtomicU32,
        /// A futex: 0, and then the answer.
        tid: AtomicU32,
    }

    /// The desk's segment.
    struct Desk {
        /// The latest birth number. Each process takes one when it joins or is forked.
        births: AtomicU32,
        /// Set when a thread has given up waiting for its identity, and cleared when `tracex` is back.
        is_unattended: AtomicU32,
        /// Futexes, by thread id: the thread that waits for the patcher, until `tracex` clears it.
        errands: [AtomicU32; ERRANDS as usize],
        /// For introductions.
        booths: [Booth; BOOTHS as usize],
        /// By a hash of the birth number and the thread's own id.
        identities: [Identity; IDENTITIES as usize],
        /// By the same hash: the hash of the latest thread whose name has been looked at.
        named: [AtomicU32; THREAD_SLOTS as usize],
    }
}
