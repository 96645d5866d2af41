//! What the file of an executable or library says about itself.
//!
//! [`symbols`], [`names`], [`build_id`], [`debug_file`] and [`lines`] read ELF files of any
//! architecture, and [`nm`] reads listings of their symbols. [`image`], [`unwind`], [`stretches`] and
//! [`exits`] are for x86_64 code, on any host. Nothing here controls a process: where
//! the memory of one is needed, the caller passes a function that reads it.

pub mod build_id;
pub mod debug_file;
mod dynamic;
pub mod exits;
mod file;
pub mod functions;
pub mod image;
pub mod lines;
pub mod names;
pub mod nm;
pub mod static_probes;
pub mod stretches;
pub mod symbols;
pub mod unwind;

pub use file::{is_elf, with_elf};
