//! The bytes of a trace file. Every number is little-endian.

/// The first bytes of a trace file.
pub const FILE_MAGIC: [u8; 8] = *b"\x89trtools";
/// The format version that is written.
pub const VERSION: u32 = 1;
/// The first bytes of a chunk; a reader looks for them after damage.
pub const CHUNK_MAGIC: [u8; 4] = *b"\x89chk";
/// The most entries that a chunk's `CODES` section has.
pub const MAX_CHUNK_CODES: usize = 1 << 18;
/// The most bytes in a chunk's payload, or in one of its sections once unpacked.
pub const MAX_CHUNK_BYTES: usize = 16 << 20;

/// Kinds of chunk. A reader skips any other.
pub mod chunk {
    /// Events, in sections.
    pub const EVENTS: u32 = 1;
    /// The last chunk of a whole file: the recording's CPU numbers, as varints.
    pub const END: u32 = 2;
    /// `CLOCK_MONOTONIC` in nanoseconds at the chunk's `first_time`, as a varint.
    pub const CLOCK: u32 = 3;
    /// Records for the recording's [`Origin`](crate::trace::Origin).
    pub const ORIGIN: u32 = 4;
}

/// Sections of an `EVENTS` chunk, each a tag byte, a codec byte, its unpacked
/// and stored lengths as `u32`, and its bytes. A reader skips any other tag.
pub mod section {
    /// The paths of modules, as strings.
    pub const MODULES: u8 = 1;
    /// For each function: name, source, flags, ordinal, module index.
    pub const FUNCTIONS: u8 = 2;
    /// For each thread: tid, pid, name.
    pub const THREADS: u8 = 3;
    /// A `u16` for each entry; see [`super::code`].
    pub const CODES: u8 = 4;
    /// A byte for each entry: nanoseconds since the one before, or `LONG_DELTA`.
    pub const DELTAS: u8 = 5;
    /// A varint for each `LONG_DELTA`.
    pub const LONG_DELTAS: u8 = 6;
    /// The varints that some codes take.
    pub const OPERANDS: u8 = 7;
    /// What the items in `VALUES` mean; see [`crate::values::Shape`].
    pub const SHAPES: u8 = 8;
    /// Groups of values. Each is the distance to its entry, the index of its shape, a count and that many items.
    pub const VALUES: u8 = 9;

    /// Codec: the bytes as they are.
    pub const PLAIN: u8 = 0;
    /// Codec: one Zstandard frame.
    pub const ZSTD: u8 = 1;

    /// The delta byte that defers to `LONG_DELTAS`.
    pub const LONG_DELTA: u8 = 255;
    /// Function flag: another function has the same name.
    pub const SHARES_NAME: u64 = 1;
}

/// Entries of the `CODES` section. Codes 0 to 2 are the values of
/// [`super::Ending`]: they end the innermost open call that began in this run.
pub mod code {
    /// Ends a call that began before this run, which has no call open.
    /// Operands: ending, function index, call number, depth. The run goes on at that depth.
    pub const END_EARLIER: u16 = 3;
    /// Starts a run. Operands: thread index, order, next call, depth.
    pub const RUN: u16 = 4;
    /// The thread lost events, and its open calls will not be ended. Operand:
    /// how many, or 0 where the program paused the recording. A run follows.
    pub const LOST: u16 = 5;
    /// A remark, which holds one [`crate::annotation::Annotation`]. Operands: kind,
    /// length, that many bytes. A reader skips the kinds that it doesn't know.
    pub const REMARK: u16 = 6;
    /// A kind of remark: the coarse clock stood still between two times, given as varints.
    /// An event stamped from the first up to the second happened at some time between them.
    pub const STALL: u64 = 1;
    /// A kind of remark: a thread waited for the recorder. Its varints are the thread's id and two times.
    pub const WAIT: u64 = 2;
    /// A kind of remark, with the same varints: the flight recorder overwrote the thread's events
    /// between the two times. Then come a count, and the numbers of that many open calls that get no end.
    pub const GAP: u64 = 3;
    /// A kind of remark: a function was turned off. It has a time, and the function's symbol, source and flags.
    pub const OFF: u64 = 4;
    /// A kind of remark, with the varints of a wait: the thread went to another stack. Then comes 0 for its
    /// own, 1 for one with no open call, or one more than the number of that stack's innermost call.
    pub const SWITCH: u64 = 6;
    /// A kind of remark, with the varints of a wait: a call that was ended at the first time returned at the second.
    pub const DOUBT: u64 = 7;
    /// A kind of remark: the values of the event that follows, as a string.
    pub const VALUES: u64 = 5;
    /// A kind of remark, with a time and a string: why a snapshot was taken.
    pub const TRIGGER: u64 = 8;
    /// A kind of remark, with a time and a string: a note that is on no call's last line.
    pub const NOTE: u64 = 9;
    /// A kind of remark, with a time and a string: the kernel lost records of switches or faults.
    pub const UNSEEN: u64 = 10;
    /// A kind of remark, with a time and a string: context switches are recorded.
    pub const SCHED: u64 = 12;
    /// This code plus a function's index enters that function.
    pub const ENTER: u16 = 8;
}

/// Where a recording's times came from. They are stored as nanoseconds either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The processor's cycle counter.
    Counter = 0,
    /// `CLOCK_MONOTONIC`.
    Monotonic = 1,
    /// The counter as the collector published it, every few microseconds.
    Coarse = 2,
}

/// The start of a trace file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileHeader {
    /// The CPU whose events the file holds.
    pub cpu: u32,
    /// A [`Clock`], as its number: a later release may add others.
    pub clock: u32,
    /// Random, and the same in all files of one recording.
    pub recording: u64,
    /// Time zero, in nanoseconds since 1970.
    pub start_unix_ns: u64,
}

impl FileHeader {
    /// Its size in the file.
    pub const BYTES: usize = 40;

    /// The bytes that begin the file.
    pub fn encode(&self) -> Vec<u8> {
        with_checksum(&[
            &FILE_MAGIC,
            &VERSION.to_le_bytes(),
            &self.cpu.to_le_bytes(),
            &self.recording.to_le_bytes(),
            &self.start_unix_ns.to_le_bytes(),
            &self.clock.to_le_bytes(),
        ])
    }
}

/// What a reader can know of a chunk without reading its payload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChunkHeader {
    /// One of [`chunk`].
    pub kind: u32,
    /// How many calls begin, plus how many end.
    pub events: u32,
    /// The sum of its `LOST` entries.
    pub lost: u64,
    /// The time of its first entry, from which the deltas count.
    pub first_time: u64,
    /// The time of its last entry.
    pub last_time: u64,
}

impl ChunkHeader {
    /// Its size in the file, with the payload's length and both checksums.
    pub const BYTES: usize = 48;

    /// The whole chunk.
    pub fn encode(&self, payload: &[u8]) -> Vec<u8> {
        let mut bytes = with_checksum(&[
            &CHUNK_MAGIC,
            &self.kind.to_le_bytes(),
            &(payload.len() as u32).to_le_bytes(),
            &self.events.to_le_bytes(),
            &self.lost.to_le_bytes(),
            &self.first_time.to_le_bytes(),
            &self.last_time.to_le_bytes(),
            &crc32fast::hash(payload).to_le_bytes(),
        ]);
        bytes.extend_from_slice(payload);
        bytes
    }
}

/// An `END` chunk.
pub fn end_chunk(time: u64, cpus: &[u32]) -> Vec<u8> {
    varint_chunk(chunk::END, time, cpus.iter().map(|&cpu| cpu.into()))
}

/// A `CLOCK` chunk.
pub fn clock_chunk(time: u64, monotonic_ns: u64) -> Vec<u8> {
    varint_chunk(chunk::CLOCK, time, [monotonic_ns])
}

fn varint_chunk(kind: u32, time: u64, values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut payload = Vec::new();
    for value in values {
        crate::varint::put(&mut payload, value);
    }
    let header = ChunkHeader {
        kind,
        first_time: time,
        last_time: time,
        ..ChunkHeader::default()
    };
    header.encode(&payload)
}

fn with_checksum(fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = fields.concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}
