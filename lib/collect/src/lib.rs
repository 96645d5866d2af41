//! A recording's shared memory, and its draining.
//!
//! [`Recording`] makes the memory, and [`memory`] is the only module that reads or
//! writes its slots. [`drain`] merges the lanes and the queue, for programs and for a
//! [`kernel`] alike, and hands the events to the `replay` crate, which pairs and writes
//! them. [`Collector`] is the loop around all that. Programs ask it for things at the
//! `reception`, and those that can't attach the memory get it at the `door`.

mod budget;
pub mod clock;
mod coarse;
mod collector;
mod crew;
mod door;
pub mod drain;
mod flight;
pub mod kernel;
mod lossless;
pub mod memory;
pub mod outside;
pub mod perf;
mod reception;
mod recorder;
mod recording;
#[doc(hidden)]
pub mod rehearsal;
pub mod survivors;
mod sys;
pub mod syscalls;
pub mod values;

pub use collector::{Collector, Outcome, Output};
pub use crew::{Crew, Work};
pub use door::Attached;
pub use flight::FlightPlan;
pub use reception::{NEEDS_RELINKING, cautions, warn_of_foreign_ids};
pub use recorder::{Tally, Waits};
pub use recording::{Plan, Recording};
pub use sys::segment::Segment;
