//! What is linked into a traced program, and the memory that it shares with `tracex`.
//!
//! The runtime is C and assembly, under `c/`, compiled by the user's own
//! compiler; that serves any ABI without a Rust target for it.

pub mod collector;
mod compile;
mod keeper;
pub mod layout;
pub mod linux;
mod source;

pub use compile::build;
pub use keeper::hold_while_alive;
pub use source::source;

const _: () = assert!(layout::MASK_BYTES * 8 == trtools_format::ordfile::MAX_ORDINAL as usize + 1);

/// The [agent](layout::agent), as an ELF shared object. It is empty on a host other than x86_64.
pub const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));

/// The hook for [`layout::capture`], in the same form. Its `.text` is all of it, and runs at any address.
pub const CAPTURE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/capture.so"));

/// `trtools.h`, which lets a program pause, resume and ask for a snapshot.
pub const HEADER: &str = include_str!("../c/trtools.h");
