//! Numbers a program's functions.

mod cli;
mod elf;
mod listing;
mod numbering;
mod program;

pub use cli::{command, main};
