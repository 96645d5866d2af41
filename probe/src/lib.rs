//! Control of programs that nobody rebuilt, through `PTRACE_SEIZE` on x86_64 Linux.
//!
//! A [`Tracer`] starts a command or attaches to processes, and turns the kernel's
//! stops into [`Event`]s. All `unsafe` code is in `sys`.

mod error;
mod event;
mod launch;
mod memory;
mod options;
pub mod procfs;
mod sys;
pub mod syscalls;
pub mod threads;
mod tracer;

pub use error::Error;
pub use event::{Abi, Call, Event, Kind, Signal, Status, Wake};
pub use launch::Launch;
pub use memory::{Memory, StringEnd};
pub use options::{Options, Syscalls};
pub use sys::alarm::Waker;
pub use sys::inherited::{release_inherited_files, restore_inherited_state};
pub use tracer::Tracer;
