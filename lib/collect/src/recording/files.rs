//! The recording as files, for programs that can't attach its segments.
//!
//! With privilege, a segment can be opened as a file. Without, the recording must first
//! *move*: each segment is copied to a new file, and every process maps that in its place.

use super::Recording;
use crate::sys::{self, segment::Segment};
use rustix::fs::{FlockOperation, MemfdFlags, SealFlags, fcntl_add_seals, flock, memfd_create};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};
use trtools_cli::warn;
use trtools_procfs as procfs;
use trtools_runtime::layout::desk::{PART_FIRST, PART_POOL, PARTS};
use trtools_runtime::layout::pool::*;
use trtools_runtime::layout::{Lane, Shared};

/// The files of a recording, and what it left behind if it moved.
#[derive(Default)]
pub struct Files {
    /// By `PART_` constant, once there are any.
    parts: OnceLock<Vec<Option<File>>>,
    left: OnceLock<Left>,
    /// A process that could not follow a move.
    pinned_by: OnceLock<u32>,
}

/// The segments that a recording has moved out of. The first tells latecomers so.
struct Left {
    segments: Vec<Segment>,
    /// A sum of the cursors that were copied. It changes if a thread writes here after all.
    cursors: u64,
    queue_head: u32,
}

impl Recording {
    /// Opens the segments as files, if this process may.
    pub(super) fn open_files(&self) {
        let open = |segment: &Segment| procfs::open_own_mapping(segment.pages());
        let parts = self.parts().map(|part| part.map(open).transpose());
        if let Ok(parts) = parts.into_iter().collect() {
            self.files.parts.get_or_init(|| parts);
        }
    }

    /// Whether the recording can be handed out as it is.
    pub fn has_files(&self) -> bool {
        self.files.parts.get().is_some()
    }

    pub(super) fn whereabouts(&self) -> u32 {
        if self.has_files() { SETTLED } else { MOVABLE }
    }

    /// Notes a process whose runtime can't follow a move.
    pub(crate) fn pin(&self, pid: u32) {
        self.files.pinned_by.get_or_init(|| pid);
    }

    /// A file for each part, for one process. Its mapping of the first holds a lock, which shows that it is in use.
    pub(crate) fn lend_files(&self) -> io::Result<Vec<File>> {
        let parts = self.files.parts.get().ok_or(io::ErrorKind::NotFound)?;
        let first = procfs::reopen(self.first_file().ok_or(io::ErrorKind::NotFound)?)?;
        flock(&first, FlockOperation::LockShared)?;
        let lend = |(part, file): (usize, &Option<File>)| match file {
            Some(file) if part != PART_FIRST as usize => file.try_clone(),
            _ => first.try_clone(),
        };
        parts.iter().enumerate().map(lend).collect()
    }

    fn first_file(&self) -> Option<&File> {
        self.files.parts.get()?[PART_FIRST as usize].as_ref()
    }

    pub(super) fn is_any_file_lent(&self) -> bool {
        self.first_file().is_some_and(|file| {
            let is_locked = flock(file, FlockOperation::NonBlockingLockExclusive).is_err();
            let _ = flock(file, FlockOperation::Unlock);
            is_locked
        })
    }

    /// Whether a mapping of some process is of this recording's first part.
    pub(crate) fn is_mapped_at(&self, mapping: &procfs::Mapping) -> bool {
        let path = mapping.path.as_os_str().as_encoded_bytes();
        let is_file = |file: &File| file.metadata().is_ok_and(|it| it.ino() == mapping.inode);
        path.starts_with(b"/SYSV") && mapping.inode == u64::from(self.segment.id())
            || path.starts_with(b"/memfd:trtools") && self.first_file().is_some_and(is_file)
    }

    /// Moves the recording to files, unless it has them. `drain` is called while writers finish.
    pub fn move_to_files(&self, mut drain: impl FnMut()) -> anyhow::Result<()> {
        /// A writer that stays longer is dead or stopped.
        const PATIENCE: Duration = Duration::from_millis(200);
        if self.has_files() {
            return Ok(());
        }
        let refuse_if_pinned = || match self.files.pinned_by.get() {
            Some(pid) => anyhow::bail!(
                "process {pid} is emulated or has the runtime of release 0.1.0, and could not follow"
            ),
            None => Ok(()),
        };
        refuse_if_pinned()?;
        let extension = self.extension;
        let mut wait_until = |is_done: &dyn Fn() -> bool| {
            let began = Instant::now();
            while !is_done() && began.elapsed() < PATIENCE {
                drain();
                std::thread::sleep(Duration::from_micros(200));
            }
        };
        // Release 0.1.0 knows nothing of moves, but stays away from this layout.
        self.shared.layout.store(COMPACT, SeqCst);
        extension.whereabouts.store(MOVING, SeqCst);
        wait_until(&|| extension.writers.iter().all(|it| it.load(SeqCst) == 0));
        // It goes last, since a writer may be stopped until its system call has been recorded.
        let gate = &extension.follower_gate;
        wait_until(&|| {
            gate.compare_exchange(MOVABLE, MOVING, SeqCst, SeqCst)
                .is_ok()
        });
        self.disown_lanes();
        // A hook that had already found itself the owner is a few instructions from its end.
        std::thread::sleep(Duration::from_millis(2));
        drain();
        let result = refuse_if_pinned().and_then(|()| Ok(self.copy_to_files()?));
        if result.is_err() {
            gate.store(MOVABLE, SeqCst);
        }
        self.write_header();
        sys::futex_wake(&extension.whereabouts);
        result
    }

    fn copy_to_files(&self) -> io::Result<()> {
        let cursors = self.cursors(self.segment);
        let queue_head = self.shared.queue_head.load(SeqCst);
        let mut files = Vec::new();
        for (segment, part) in self.parts().into_iter().zip(0..PARTS) {
            let copy = |segment| copy_to_file(segment, self.ranges_in_use(part, segment));
            files.push(segment.map(copy).transpose()?);
        }
        let segments = self.segments().map(|segment| Segment::open(segment.id()));
        let left = Left {
            segments: segments.collect::<io::Result<_>>()?,
            cursors,
            queue_head,
        };
        for (segment, file) in self.segments().zip(files.iter().flatten()) {
            segment.replace_with(file)?;
        }
        self.files.parts.get_or_init(|| files);
        let left = self.files.left.get_or_init(|| left);
        self.write_header();
        if let Some(old) = left.segments[0].at::<Extension>(EXTENSION_AT) {
            old.whereabouts.store(MOVED, SeqCst);
            sys::futex_wake(&old.whereabouts);
        }
        Ok(())
    }

    /// Where a part may hold anything but zeros. To read the rest would be to fill it.
    fn ranges_in_use(&self, part: u32, segment: &Segment) -> Vec<Range<usize>> {
        let (shape, cpus) = (self.shape, 0..self.shape.cpus);
        let whole = |bytes| std::iter::once(0..bytes);
        match part {
            PART_FIRST => (cpus.map(|cpu| size_of::<Shared>() + cpu * shape.stride()))
                .map(|head| head..head + std::mem::offset_of!(Lane, events))
                .chain(whole(size_of::<Shared>()))
                .collect(),
            PART_POOL => cpus
                .filter(|&cpu| self.pool[cpu].has_been_used())
                .map(|cpu| cpu * shape.lane_bytes()..(cpu + 1) * shape.lane_bytes())
                .collect(),
            _ => whole(segment.bytes()).collect(),
        }
    }

    fn cursors(&self, first: &Segment) -> u64 {
        (0..self.shape.cpus)
            .filter_map(|cpu| first.at::<PoolLane>(size_of::<Shared>() + cpu * self.shape.stride()))
            .fold(0, |sum, lane| sum.wrapping_add(lane.cursor.load(SeqCst)))
    }

    /// The segments that it has moved out of, in order.
    pub(super) fn left_segments(&self) -> &'static [Segment] {
        self.files.left.get().map_or(&[], |left| &left.segments)
    }

    /// Lets go of a module of release 0.1.0 that joined just as the recording moved, and waits for an answer.
    pub(super) fn answer_latecomers(&self) {
        if let Some(old) = self
            .left_segments()
            .first()
            .and_then(|it| it.at::<Shared>(0))
        {
            old.queue_tail.store(old.queue_head.load(SeqCst), SeqCst);
        }
    }

    /// Says who did not follow the move, if there was one.
    pub(crate) fn warn_of_those_left_behind(&self) {
        let Some((left, old)) = (self.files.left.get())
            .and_then(|left| Some((left, left.segments[0].at::<Shared>(0)?)))
        else {
            return;
        };
        const CURE: &str = "run tracex as root, and nothing has to move";
        if let pid @ 1.. = old.mismatched.load(SeqCst) {
            warn(format_args!(
                "process {pid} was not traced once the recording had moved to files for a process in \
                 another IPC namespace: it is sandboxed or emulated, or has the runtime of release 0.1.0; {CURE}"
            ));
        }
        if self.cursors(&left.segments[0]) != left.cursors
            || old.queue_head.load(SeqCst) != left.queue_head
        {
            warn(format_args!(
                "a thread was held up while the recording moved to files, so an event is missing; {CURE}"
            ));
        }
    }
}

/// A file that can't change its size, with these ranges of `segment`, and zeros elsewhere.
fn copy_to_file(segment: &Segment, ranges: Vec<Range<usize>>) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(memfd_create("trtools", flags)?);
    file.set_len(segment.bytes() as u64)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    let copy = Segment::of_file(&file)?;
    for range in ranges {
        let (from, to) = (words(segment, &range)?, words(&copy, &range)?);
        for (from, to) in from.iter().zip(to) {
            if let word @ 1.. = from.load(Relaxed) {
                to.store(word, Relaxed);
            }
        }
    }
    Ok(file)
}

fn words<'a>(segment: &'a Segment, range: &Range<usize>) -> io::Result<&'a [AtomicU32]> {
    let words = segment.slice(range.start, range.len() / size_of::<AtomicU32>());
    Ok(words.ok_or(io::ErrorKind::UnexpectedEof)?)
}
