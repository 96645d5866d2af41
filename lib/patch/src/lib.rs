//! Plans how to add trace points to the machine code of an x86_64 ELF file.

mod plan;
mod refusal;

pub use plan::{Edit, Function, Hooks, NOTICED, Placement, Plan, Site, Syscall, TailTarget, plan};
pub use refusal::Refusal;
