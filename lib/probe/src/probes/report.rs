//! What a tool is told.

use crate::{Registers, Wake};

/// What [`Probes::next`](super::Probes::next) gives.
pub enum Report {
    /// A probe has fired, and its thread waits.
    Hit(Hit),
    /// All modules that the program starts with have been offered to the chooser.
    Ready {
        /// The process.
        pid: u32,
    },
    /// Something that was asked for can't be probed.
    Warning(String),
    /// Something that the [`Tracer`](crate::Tracer) reported, and that is not one of our breakpoints.
    Wake(Wake),
}

/// A probe's firing.
#[derive(Clone, Copy)]
pub struct Hit {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Which probe.
    pub place: Place,
    /// The registers before the instruction there.
    pub registers: Registers,
}

/// The kinds of probe.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// A function's first instruction, or another that the chooser has asked for.
    Entry {
        /// From [`Choice::entry`](super::Choice::entry), [`Chooser::choose_static`](super::Chooser::choose_static)
        /// or [`Chooser::choose_instructions`](super::Chooser::choose_instructions).
        tag: u32,
    },
    /// A return, or a jump out of a function.
    Exit {
        /// From [`Choice::exit`](super::Choice::exit).
        tag: u32,
        /// The instruction's distance from the function's start.
        offset: i64,
    },
    /// An address given to [`Probes::watch_landing`](super::Probes::watch_landing).
    Landing,
}

impl Place {
    /// Wherever a thread is in user mode, after each [`Chooser::sampling_period`](super::Chooser::sampling_period).
    pub const SAMPLE: Self = Self::Entry { tag: u32::MAX };
}
