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
    /// A function's first instruction.
    Entry {
        /// From [`Choice::entry`](super::Choice::entry).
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
    /// A probe of `sys/sdt.h`, whose arguments [`Probes::static_argument`](super::Probes::static_argument) reads.
    Static {
        /// From [`Chooser::choose_static`](super::Chooser::choose_static).
        tag: u32,
    },
    /// Any instruction of a function.
    Instruction {
        /// From [`Chooser::choose_instructions`](super::Chooser::choose_instructions).
        tag: u32,
    },
    /// Wherever a thread is in user mode, after each [`Chooser::sampling_period`](super::Chooser::sampling_period).
    Sample,
}
