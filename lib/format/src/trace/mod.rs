//! Trace files: a header, then self-contained chunks of one CPU's events.
//!
//! The recorder has already paired the events, so each carries its call number
//! and depth, and any chunk can be read without the others.

mod builder;
mod burst;
mod decoder;
mod files;
mod index;
mod lasting;
pub mod layout;
mod origin;
mod packer;
mod reader;
mod recording;
mod scan;
mod sections;
mod skim;
#[cfg(test)]
mod tests;

pub use builder::ChunkBuilder;
pub use burst::{Blanks, Burst, Progress};
pub use files::{begins_with, cpu_file, cpu_files, is_trace};
pub use index::Index;
pub use layout::{ChunkHeader, Clock, FileHeader};
pub use origin::{Origin, OriginLog, WallClock};
pub use packer::{Effort, Packer};
pub use reader::{Reader, Start};
pub use recording::Recording;

use std::sync::Arc;

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It returned.
    Exit = 0,
    /// It jumped to a function that the trace doesn't follow.
    Tail = 1,
    /// Its frame was abandoned; the time is an upper bound.
    Unwind = 2,
}

/// A traced function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// The symbol, still mangled.
    pub name: String,
    /// The source file of a local symbol, as its ordfile has it; else empty.
    pub source: String,
    /// Whether another function has this name, so that it is shown as `source:name`.
    pub shares_name: bool,
    /// Its number in the ordfile that it was built with; 0 if it has none.
    pub ordinal: u32,
    /// The path of its executable or library; empty if unknown.
    pub module: Arc<str>,
}

/// A traced thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    /// The kernel's thread id.
    pub tid: u32,
    /// The id of its process.
    pub pid: u32,
    /// The kernel's name for it.
    pub name: Arc<str>,
}

/// The start of a run. A run is a stretch of one thread's events in which
/// calls are numbered consecutively and end innermost first.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// Whose events follow.
    pub thread: Thread,
    /// Rises through a recording; it orders events of equal time across files.
    pub order: u64,
    /// The number of the first call that begins in the run; the rest count up.
    pub next_call: u64,
    /// The depth of that call, if no call ends before it.
    pub depth: u32,
}

/// A call, as the event that ends it describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Its number, from 1; 0 if its beginning is unknown.
    pub number: u64,
    /// How many calls enclose it.
    pub depth: u32,
}
