//! Control of programs that nobody rebuilt, through `PTRACE_SEIZE` on x86_64 Linux.
//!
//! A [`Tracer`] starts a command or attaches to processes, and turns the kernel's
//! stops into [`Event`]s. [`probes::Probes`] adds probes on functions, which
//! are breakpoints or capture inside the process. A [`Visit`] stops
//! a process only for as long as it takes to change it.
//! All `unsafe` code is in `sys`, and `x86_64` knows the registers and how to displace
//! an instruction. `trtools_binary` reads the modules' files and finds functions' exits.

// The registers and the system calls' structures come from the host's own bindings.
#![cfg(target_arch = "x86_64")]

mod error;
mod event;
mod launch;
mod memory;
mod needs;
mod options;
pub mod probes;
mod socket;
mod sys;
pub mod syscalls;
pub mod threads;
mod tracer;
mod visit;
mod x86_64;

pub use error::{Error, run_tool};
pub use event::{Abi, Call, Event, Kind, Signal, Status, Wake};
pub use launch::Launch;
pub use memory::{Memory, StringEnd};
pub use needs::{Length, Needs, Register};
pub use options::{Options, Syscalls};
pub use socket::describe_socket;
pub use sys::alarm::Waker;
pub use tracer::Tracer;
pub use trtools_inherited::release_inherited_files;
pub use trtools_procfs as procfs;
pub use visit::{Step, Visit};
pub use x86_64::Registers;
