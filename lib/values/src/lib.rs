//! Turns `tracex -A` and a file's DWARF into a [`Recipe`] for each function.
//! It knows nothing of processes.
//!
//! A function's *signature* has the type and place of each parameter and of the result. It
//! comes from `dwarf` or `libc`, with the help of `abi`. Then `plan` follows the user's paths
//! from there. Whatever is in doubt is shown as `?`.

mod abi;
mod code;
mod dwarf;
mod file;
mod libc;
mod machine;
mod module;
mod plan;
mod recipe;
mod request;
mod signature;
mod symbols;
mod types;

pub use machine::{Machine, MipsAbi};
pub use module::{Module, Target};
pub use plan::Planned;
pub use recipe::{Capture, FETCH_BYTES, MAX_ITEMS, MAX_STEPS, Recipe, Step, TEXT_BYTES};
pub use request::Request;
