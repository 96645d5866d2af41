//! System V shared memory. Unlike a file, it needs no descriptor or path in the
//! traced program, ignores `ulimit -f`, and goes away with its last user.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use trtools_runtime::layout::pool::PAGE_BYTES;
use trtools_runtime::layout::{Event, Plain, Record};

/// The id of a [`Segment`] that maps a file.
const NO_ID: i32 = -1;

/// An attached segment, or a file that is mapped in the same way.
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
        let mut order = Order {
            bytes,
            result: Err(libc::EINTR),
        };
        let mut stack = vec![0_u128; 4096];
        let flags = libc::CLONE_VM | libc::CLONE_VFORK;
        // SAFETY: the child has a stack of its own, and this thread sleeps until it has ended.
        let child = unsafe {
            let top = stack.as_mut_ptr_range().end.cast();
            libc::clone(make_in_child, top, flags, (&raw mut order).cast())
        };
        if child < 0 {
            order.result = make(bytes);
        } else {
            // SAFETY: the status may be null.
            unsafe { libc::waitpid(child, ptr::null_mut(), libc::__WALL) };
        }
        let (id, base) = order.result.map_err(io::Error::from_raw_os_error)?;
        Ok(Self { id, base, bytes })
    }

    /// Maps the whole of a file.
    pub fn of_file(file: &File) -> io::Result<Self> {
        let bytes = file.metadata()?.len() as usize;
        // SAFETY: the kernel picks an unused address.
        let base = unsafe { map(file, ptr::null_mut(), bytes, 0) }?;
        Ok(Self {
            id: NO_ID,
            base,
            bytes,
        })
    }

    /// Maps a file of the same size in its place. The segment must last as long as the process.
    pub fn replace_with(&'static self, file: &File) -> io::Result<()> {
        // SAFETY: the range is ours, and all that was lent out of it is atomics, which may change.
        unsafe { map(file, self.base.as_ptr().cast(), self.bytes, libc::MAP_FIXED) }.map(drop)
    }

    /// The addresses of its pages.
    pub fn pages(&self) -> Range<usize> {
        let start = self.base.as_ptr() as usize;
        start..start + self.bytes.next_multiple_of(PAGE_BYTES as usize)
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Attaches a segment.
    pub fn open(id: u32) -> io::Result<Self> {
        // SAFETY: the kernel picks an unused address.
        let base = unsafe { libc::shmat(id as i32, ptr::null(), 0) };
        let mut segment = Self {
            id: id as i32,
            base: as_address(base).ok_or_else(io::Error::last_os_error)?,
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
        unsafe {
            match self.id {
                NO_ID => libc::munmap(self.base.as_ptr().cast(), self.bytes),
                _ => libc::shmdt(self.base.as_ptr().cast()),
            }
        };
    }
}

/// What [`make_in_child`] is to make, and what came of it.
struct Order {
    bytes: usize,
    result: Result<(i32, NonNull<u8>), i32>,
}

/// A process that is killed between making a segment and marking it for removal leaves it behind
/// for good. So a child does both, in its parent's memory but with a session and a name of its own.
extern "C" fn make_in_child(order: *mut c_void) -> c_int {
    // SAFETY: the name ends with a NUL, and the parent lends the order until this process ends.
    unsafe {
        libc::setsid();
        libc::prctl(libc::PR_SET_NAME, c"segment-maker".as_ptr());
        let order = &mut *order.cast::<Order>();
        order.result = make(order.bytes);
    }
    0
}

/// Returns the id and address of a new segment, or an error number.
fn make(bytes: usize) -> Result<(i32, NonNull<u8>), i32> {
    let error = || io::Error::last_os_error().raw_os_error().unwrap_or(0);
    // SAFETY: the kernel picks an unused address, and IPC_RMID takes no buffer.
    unsafe {
        let id = libc::shmget(libc::IPC_PRIVATE, bytes, libc::SHM_NORESERVE | 0o600);
        if id < 0 {
            return Err(error());
        }
        let base = as_address(libc::shmat(id, ptr::null(), 0)).ok_or_else(error);
        // Linux still lets others attach.
        libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
        Ok((id, base?))
    }
}

fn as_address(result: *mut c_void) -> Option<NonNull<u8>> {
    NonNull::new(result.cast()).filter(|_| result != libc::MAP_FAILED)
}

/// # Safety
/// With `MAP_FIXED`, nothing may depend on what is at `at`.
unsafe fn map(file: &File, at: *mut c_void, bytes: usize, flags: c_int) -> io::Result<NonNull<u8>> {
    let (rights, flags) = (libc::PROT_READ | libc::PROT_WRITE, flags | libc::MAP_SHARED);
    // SAFETY: the caller vouches for the address.
    let base = unsafe { libc::mmap(at, bytes, rights, flags, file.as_raw_fd(), 0) };
    as_address(base).ok_or_else(io::Error::last_os_error)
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
