//! Turns `tracex -A` and a file's DWARF into a [`Recipe`] for each function.
//! It knows nothing of processes.

mod recipe;

pub use recipe::{Capture, FETCH_BYTES, MAX_ITEMS, MAX_STEPS, Recipe, Step, TEXT_BYTES};
