//! Stops a process's threads, and finds where they will go on.

use super::NAME;
use anyhow::{Result, anyhow};
use byteorder::{ByteOrder, NativeEndian};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use trtools_collect::outside::Memory;
use trtools_probe::Visit;
use trtools_procfs as procfs;

/// How long the threads get to stop, at each try. One that waits for a disk or for a `vfork`
/// child can't, and all the others are held up meanwhile.
const PATIENCE: [Duration; 4] = [
    Duration::from_millis(100),
    Duration::from_millis(300),
    Duration::from_secs(1),
    Duration::from_secs(5),
];
pub const LONGEST_PATIENCE: Duration = PATIENCE[PATIENCE.len() - 1];

/// Whether a thread has given up its memory. That shows even if we may not look inside it.
pub fn has_ended(tid: u32) -> bool {
    procfs::status_field(tid, "VmSize").is_none()
}

/// Whether an error means only that the process, or the recording, has ended.
pub fn is_an_end(error: &anyhow::Error, tid: u32) -> bool {
    let code = error.downcast_ref().and_then(io::Error::raw_os_error);
    code == Some(libc::ESRCH) || has_ended(tid) || error.is::<std::sync::mpsc::RecvError>()
}

/// Runs `attempt`, which visits the process, until it no longer fails for a reason that may pass.
pub fn persist<T: Send>(tid: u32, attempt: impl Fn(Duration) -> Result<T> + Sync) -> Result<T> {
    const FEWEST_TRIES: u32 = 5;
    let (began, mut timeouts, mut tries) = (Instant::now(), 0, 0);
    loop {
        tries += 1;
        // When its thread ends, the kernel lets go of any that would not stop.
        let patience = PATIENCE[timeouts];
        let error = match std::thread::scope(|scope| scope.spawn(|| attempt(patience)).join()) {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(error)) => error,
            Err(_) => return Err(anyhow!("the patcher has a fault")),
        };
        let kind = error.downcast_ref().map(io::Error::kind);
        let is_early = began.elapsed() < LONGEST_PATIENCE || tries < FEWEST_TRIES;
        match kind {
            Some(ErrorKind::TimedOut) if timeouts + 1 < PATIENCE.len() => timeouts += 1,
            Some(ErrorKind::TimedOut) => {
                return Err(anyhow!("one of its threads is stuck in the kernel"));
            }
            // The program has mapped something where a region was to go, or a thread has ended.
            Some(ErrorKind::AlreadyExists | ErrorKind::Interrupted) if is_early => {}
            _ if is_refusal(&error) && is_early && is_held_by_patcher(tid) => {}
            _ if is_refusal(&error) => return Err(anyhow!(procfs::why_untraceable(tid))),
            _ => return Err(error),
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn is_refusal(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(io::Error::raw_os_error);
    matches!(code, Some(libc::EPERM | libc::EACCES))
}

/// Whether a patcher has any of the process's threads, or whoever had one has let go.
fn is_held_by_patcher(tid: u32) -> bool {
    let tracer = procfs::threads(tid).into_iter().find_map(procfs::tracer_of);
    match tracer.and_then(|tracer| procfs::status_field(tracer, "Name")) {
        Some(name) => name.as_bytes() == NAME.to_bytes(),
        None => procfs::open_memory(tid).is_ok(),
    }
}

/// The stopped threads of a process.
pub struct Threads {
    /// Each thread's id and instruction pointer.
    pub running_at: Vec<(u32, u64)>,
    stacks: Vec<Vec<u64>>,
}

impl Threads {
    pub fn read(visit: &Visit, memory: &Memory) -> Result<Self> {
        /// A fiber's stack may be part of a huge heap.
        const LONGEST_STACK: u64 = 8 << 20;
        let mappings = procfs::mappings(visit.tid())?;
        let (mut running_at, mut stacks) = (Vec::new(), Vec::new());
        for tid in visit.threads() {
            let registers = visit.registers(tid)?;
            running_at.push((tid, registers.ip()));
            let top = registers.sp() & !7;
            let around = mappings.get(mappings.partition_point(|it| it.range.end <= top));
            let bytes = around.map_or(0, |it| LONGEST_STACK.min(it.range.end - top));
            let bytes = memory.read(top, bytes).unwrap_or_default();
            stacks.push(bytes.chunks_exact(8).map(NativeEndian::read_u64).collect());
        }
        Ok(Self { running_at, stacks })
    }

    /// Every word on their stacks.
    pub fn stack_words(&self) -> impl Iterator<Item = u64> {
        self.stacks.iter().flatten().copied()
    }

    /// The words that look like the place where a signal interrupted a thread.
    pub fn interrupted_at(&self) -> impl Iterator<Item = u64> {
        /// In a signal's frame, the flags and then this selector follow the address.
        const CODE_SEGMENT: u16 = 0x33;
        let triples = self.stacks.iter().flat_map(|stack| stack.windows(3));
        triples
            .filter(|it| it[2] as u16 == CODE_SEGMENT)
            .map(|it| it[0])
    }
}
