//! The calls that `/dev/trtools` takes.

use memmap2::{MmapOptions, MmapRaw};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::atomic::AtomicU32;
use trtools_runtime::layout::Plain;
use trtools_runtime::layout::kernel::{
    AWAIT, DESCRIBE, Description, FILL_MODULE, Loadable, Plan, READ_MODULE, RESERVE, ROUSE, START,
    STOP,
};

/// The open device.
pub struct Device(pub File);

/// A loadable module that has trace points.
pub struct Module {
    /// Each load gets a higher one.
    pub number: u32,
    /// As `lsmod` shows it.
    pub name: String,
    /// Its table of names.
    pub table: Vec<u8>,
}

fn loadable(number: u32, table: (*const u8, usize), mask: &[u8]) -> Loadable {
    Loadable {
        table: (table.0 as u64).into(),
        mask: (mask.as_ptr() as u64).into(),
        table_bytes: (table.1 as u32).into(),
        mask_bytes: (mask.len() as u32).into(),
        number: number.into(),
        name: Default::default(),
    }
}

impl Device {
    /// Asks what kernel this is.
    pub fn describe(&self) -> io::Result<Description> {
        // SAFETY: the structure is all integers, and no version of the driver writes past it.
        unsafe {
            let mut description: Description = std::mem::zeroed();
            self.control(DESCRIBE, &raw mut description as usize)?;
            Ok(description)
        }
    }

    /// Has the kernel make its memory, with `bytes` of buffers for each CPU.
    pub fn reserve(&self, bytes: u32) -> io::Result<()> {
        // SAFETY: no pointers.
        unsafe { self.control(RESERVE, bytes as usize) }
    }

    /// Starts recording. `table` is what reading the device gave, with its slots filled in.
    pub fn start(
        &self,
        table: &[u8],
        mask: &[u8],
        options: u32,
        [command, helper]: [u32; 2],
    ) -> io::Result<()> {
        let plan = Plan {
            table: (table.as_ptr() as u64).into(),
            mask: (mask.as_ptr() as u64).into(),
            mask_bytes: (mask.len() as u32).into(),
            options: options.into(),
            helper: helper.into(),
            command: command.into(),
        };
        // SAFETY: the driver only reads the plan and what it points to.
        unsafe { self.control(START, ptr::from_ref(&plan) as usize) }
    }

    /// The first module whose number is at least `number`; `NotFound` if there is none.
    pub fn read_module(&self, number: u32) -> io::Result<Module> {
        let mut table = Vec::new();
        loop {
            let mut found = loadable(number, (table.as_mut_ptr(), table.len()), &[]);
            // SAFETY: the driver writes to the structure, and to the table only what fits.
            unsafe { self.control(READ_MODULE, &raw mut found as usize)? };
            let (room, bytes) = (table.len(), found.table_bytes.into_inner() as usize);
            table.resize(bytes, 0);
            if bytes <= room {
                let name = found.name.map(AtomicU32::into_inner).map(u32::to_ne_bytes);
                let name = String::from_utf8_lossy(name.as_flattened());
                return Ok(Module {
                    number: found.number.into_inner(),
                    name: name.trim_end_matches('\0').into(),
                    table,
                });
            }
        }
    }

    /// Gives a module its table, with the slots filled in, and lets it run.
    pub fn fill_module(&self, number: u32, table: &[u8], mask: &[u8]) -> io::Result<()> {
        let given = loadable(number, (table.as_ptr(), table.len()), mask);
        // SAFETY: the driver only reads the structure and what it points to.
        unsafe { self.control(FILL_MODULE, ptr::from_ref(&given) as usize) }
    }

    /// Stops recording.
    pub fn stop(&self) -> io::Result<()> {
        // SAFETY: no pointers.
        unsafe { self.control(STOP, 0) }
    }

    /// Sleeps until a lane is filling, a module comes, or [`Self::rouse`] is called.
    pub fn sleep(&self, most_milliseconds: usize) {
        // SAFETY: no pointers. A failure only ends the sleep early.
        let _ = unsafe { self.control(AWAIT, most_milliseconds) };
    }

    /// Ends the current sleep, or else the next.
    pub fn rouse(&self) {
        // SAFETY: no pointers. At worst the sleep runs its course.
        let _ = unsafe { self.control(ROUSE, 0) };
    }

    /// Maps the device's memory.
    pub fn map(&self, bytes: usize) -> io::Result<Mapping> {
        MmapOptions::new().len(bytes).map_raw(&self.0).map(Mapping)
    }

    unsafe fn control(&self, command: u32, argument: usize) -> io::Result<()> {
        // SAFETY: the caller vouches for the argument.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), command as _, argument) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// What the kernel shares.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// The structures from `offset` on. There must be room for `count`.
    pub fn slice<T: Plain>(&self, offset: usize, count: usize) -> &[T] {
        assert!(offset + count * size_of::<T>() <= self.0.len());
        assert!(offset.is_multiple_of(align_of::<T>()));
        // SAFETY: in bounds and aligned; any bytes are a valid `Plain`, and its fields are atomic.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(offset).cast(), count) }
    }
}
