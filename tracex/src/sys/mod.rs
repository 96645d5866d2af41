//! The system calls that the standard library lacks. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

pub mod child;
pub mod device;
pub mod signals;

use std::fs::File;
use std::io;

/// Maps a program's file.
pub fn map_file(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: the mapping is brief, and linkers replace a program's file, not rewrite it.
    unsafe { memmap2::Mmap::map(file) }
}
