//! A recording's shared memory, and its draining.
//!
//! [`Recording`] makes the memory, and [`memory`] is the only module that reads or
//! writes its slots. [`drain`] merges the lanes and the queue, for programs and for a
//! [`kernel`] alike, and hands the events to the `replay` crate, which pairs and writes
//! them. [`Collector`] is the loop around all that.

pub mod clock;
mod coarse;
mod collector;
pub mod drain;
mod greeting;
pub mod kernel;
pub mod memory;
mod recording;
pub mod survivors;
mod sys;
pub mod syscalls;

pub use collector::{Collector, Outcome};
pub use greeting::cautions;
pub use recording::Recording;
pub use sys::segment::Segment;
