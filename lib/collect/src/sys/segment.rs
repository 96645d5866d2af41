//! System V shared memory. Unlike a file, it needs no descriptor or path in the
//! traced program, ignores `ulimit -f`, and goes away with its last user.

use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering};
use trtools_runtime::layout::{Event, Plain, Record};

/// An attached segment.
pub struct Segment {
    id: i32,
    base: NonNull<u8>,
    bytes: usize,
}

// SAFETY: the memory is only ever lent out as atomics.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

/// What the kernel knows of a segment.
pub struct Status {
    /// The process that made it, as this one sees it.
    pub creator: u32,
    /// How many mappings it has.
    pub attachments: u64,
}

impl Segment {
    /// Makes a segment of zeros that only this user can open.
    pub fn create(bytes: usize) -> io::Result<Self> {
        // SAFETY: no pointers.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, bytes, libc::SHM_NORESERVE | 0o600) };
        if id < 0 {
            return Err(io::Error::last_os_error());
        }
        let segment = Self::open(id as u32);
        // SAFETY: the command takes no buffer. Linux still lets others attach.
        unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
        segment
    }

    /// Attaches a segment.
    pub fn open(id: u32) -> io::Result<Self> {
        // SAFETY: the kernel picks an unused address.
        let base = unsafe { libc::shmat(id as i32, ptr::null(), 0) };
        let mut segment = Self {
            id: id as i32,
            base: NonNull::new(base.cast())
                .filter(|_| base as isize != -1)
                .ok_or_else(io::Error::last_os_error)?,
            bytes: 0,
        };
        segment.bytes = segment.describe()?.shm_segsz;
        Ok(segment)
    }

    /// The number that other processes attach it by.
    pub fn id(&self) -> u32 {
        self.id as u32
    }

    /// The structures from `offset` on, if there is room for `count`.
    pub fn slice<T: Plain>(&self, offset: usize, count: usize) -> Option<&[T]> {
        let end = count.checked_mul(size_of::<T>())?.checked_add(offset)?;
        (end <= self.bytes && offset.is_multiple_of(align_of::<T>())).then(|| {
            // SAFETY: in bounds and aligned; any bytes are a valid `Plain`, and its fields are atomic.
            unsafe { std::slice::from_raw_parts(self.base.add(offset).cast().as_ptr(), count) }
        })
    }

    /// The structure at `offset`, if there is room for it.
    pub fn at<T: Plain>(&self, offset: usize) -> Option<&T> {
        self.slice(offset, 1)?.first()
    }

    /// Asks the kernel about it.
    pub fn status(&self) -> io::Result<Status> {
        self.describe().map(|found| Status {
            creator: found.shm_cpid as u32,
            attachments: found.shm_nattch,
        })
    }

    /// Makes it private to another user.
    pub fn give_to(&self, uid: u32) -> io::Result<()> {
        let mut description = self.describe()?;
        description.shm_perm.uid = uid;
        self.control(libc::IPC_SET, &mut description)
    }

    /// Frees its pages, so that processes that still map it hold only zeros.
    pub fn wipe(&self) {
        // SAFETY: the range is ours, and zeros are valid for all that it holds.
        unsafe { libc::madvise(self.base.as_ptr().cast(), self.bytes, libc::MADV_REMOVE) };
    }

    fn describe(&self) -> io::Result<libc::shmid_ds> {
        // SAFETY: the structure is all integers.
        let mut description = unsafe { std::mem::zeroed() };
        self.control(libc::IPC_STAT, &mut description)?;
        Ok(description)
    }

    fn control(&self, command: i32, description: &mut libc::shmid_ds) -> io::Result<()> {
        // SAFETY: the pointer is valid for the call.
        match unsafe { libc::shmctl(self.id, command, description) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: every slice that was lent out borrowed `self`.
        unsafe { libc::shmdt(self.base.as_ptr().cast()) };
    }
}

/// Has the kernel make the pages of `memory` now. Before Linux 5.14 it does nothing.
pub fn populate<T: Plain>(memory: &[T]) {
    let start = memory.as_ptr().cast_mut().cast();
    // SAFETY: the advice changes no content.
    unsafe { libc::madvise(start, size_of_val(memory), libc::MADV_POPULATE_WRITE) };
}

/// Copies a record out of the slots that it takes in a lane.
pub fn join_record(slots: [&Event; 4]) -> Record {
    let copies = slots.map(crate::memory::copy_event);
    // SAFETY: both are plain integers with no padding, and the compiler checks the sizes.
    unsafe { std::mem::transmute::<[Event; 4], Record>(copies) }
}

/// Puts this thread's id in `word`, and has the kernel take it out when the
/// thread ends, however it does. The thread must hold no robust mutex.
pub fn hold_while_alive(word: &'static AtomicU32) -> io::Result<()> {
    // A robust list of one entry: the head's three words, then the entry's link.
    let list: &mut [usize; 4] = Box::leak(Box::default());
    let (head, entry) = (list.as_ptr() as usize, &raw const list[3] as usize);
    *list = [entry, (word.as_ptr() as usize).wrapping_sub(entry), 0, head];
    // SAFETY: the list and the word last as long as the process.
    let (result, tid) = unsafe {
        let result = libc::syscall(
            libc::SYS_set_robust_list,
            list.as_ptr(),
            size_of::<[usize; 3]>(),
        );
        (result, libc::gettid())
    };
    word.store(tid as u32, Ordering::SeqCst);
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
