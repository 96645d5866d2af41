//! What `/proc` says about processes and threads, on any architecture.
//!
//! A thread may end at any moment, so one that is gone is rarely an error here.
//! Names and paths are bytes, since a program may give itself any.

mod maps;
mod refusal;
mod stat;
mod status;

pub use maps::{Mapping, mappings};
pub use refusal::{why_memory_is_closed, why_untraceable};
pub use stat::{Stat, number, user_time};
pub use status::{
    Disposition, disposition, has_ended, is_asleep, process_of, signal_bit, status_bits,
    status_field, status_number, status_numbers, tracer_of,
};

use std::fs;

/// The ids of all processes.
pub fn processes() -> Vec<u32> {
    numbers_in("/proc")
}

/// The ids of a process's threads.
pub fn threads(pid: u32) -> Vec<u32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

fn numbers_in(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    (entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())).collect()
}

/// An entry of the auxiliary vector of a 64-bit process, unless it is absent or 0.
pub fn auxiliary_value(tid: u32, kind: u64) -> Option<u64> {
    let vector = fs::read(format!("/proc/{tid}/auxv")).ok()?;
    let (entries, _) = vector.as_chunks::<8>().0.as_chunks::<2>();
    (entries.iter().map(|entry| entry.map(u64::from_ne_bytes)))
        .find_map(|[key, value]| (key == kind && value != 0).then_some(value))
}
