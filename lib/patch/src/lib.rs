//! Plans how to add trace points to the machine code of an x86_64 ELF file.
//!
//! [`plan`] is a pure function of the file's bytes. It goes through these modules in turn:
//!
//! | Module | What it decides |
//! |---|---|
//! | `module` | what is code, and which pointers lead into it |
//! | `code` | the instructions, the ways into each, and the functions that they make up |
//! | `exits`, `syscalls` | the `actions`: which hook is called at which instruction |
//! | `windows` | which instructions move into stubs, to make room for a jump |
//! | `late_entries`, `tiny` | which functions with no room can be reached by aiming calls at stubs |
//! | `sites` | the stubs, and the order of the edits |
//!
//! Only `x86_64` knows how instructions are encoded.

mod actions;
mod code;
mod exits;
mod instruction;
mod late_entries;
mod module;
mod plan;
mod planner;
mod points;
mod refusal;
mod room;
mod sites;
mod syscalls;
mod template;
mod tiny;
mod unwind_table;
mod windows;
mod x86_64;

pub use plan::{Edit, Function, Hooks, NOTICED, Placement, Plan, Site, Syscall, TailTarget};
pub use planner::{plan, plan_probes};
pub use points::{Passage, Point};
pub use refusal::Refusal;
pub use room::{room_apart, room_beside};
