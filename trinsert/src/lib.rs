//! Adds trace points to a compiler's assembly.
//!
//! `asm` reads the text, `arch` knows the instructions, and `rewrite` joins
//! the two with the ordfile.

mod arch;
mod asm;
mod cli;
mod edits;
mod rewrite;
mod settings;
pub mod trcc;

pub use cli::{command, main};
pub use rewrite::{Instrumented, Options, instrument};
