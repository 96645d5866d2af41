//! Why a function is left as it is.

use std::fmt;

/// Why a function can't be patched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Refusal {
    /// It was built with trace points.
    HasTracePoints,
    /// It belongs to the runtime that records events.
    Runtime,
    /// It is a retpoline or a return thunk, which its callers treat as one instruction.
    Thunk,
    /// It is one of V8's builtins, which run from copies at other addresses.
    Copied,
    /// Some of its bytes are not instructions, or are read as data.
    HoldsData,
    /// A jump goes into the middle of one of its instructions.
    OverlappingInstructions,
    /// It has an indirect jump whose targets can't all be found.
    UnknownTargets,
    /// Its exception tables can't be read.
    UnknownLandingPads,
    /// A return or a jump out of it leaves more than the return address on the stack.
    OddStack,
    /// It shares code with another function in a way that would unbalance their events.
    SharedCode,
    /// The status flags are in use at its entry or after its return.
    Flags,
    /// A jump doesn't fit at its entry.
    NoRoomAtEntry,
    /// A jump doesn't fit at one of its exits.
    NoRoomAtExit,
}

impl Refusal {
    /// Whether this is a failure, and not code that was never meant to be patched.
    pub fn is_counted(&self) -> bool {
        !matches!(self, Self::HasTracePoints | Self::Runtime | Self::Thunk)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::HasTracePoints => "it already has trace points",
            Self::Runtime => "it is part of the trtools runtime",
            Self::Thunk => "it is a thunk that stands for one instruction",
            Self::Copied => "V8 runs copies of it",
            Self::HoldsData => "it has data among its instructions",
            Self::OverlappingInstructions => "a jump goes into the middle of an instruction",
            Self::UnknownTargets => "it has a computed jump whose targets are unknown",
            Self::UnknownLandingPads => "its exception table can't be read",
            Self::OddStack => "it switches stacks or changes its return address",
            Self::SharedCode => "it shares code with another function",
            Self::Flags => "it shares the status flags with its caller",
            Self::NoRoomAtEntry => "there is no room for a jump at its entry",
            Self::NoRoomAtExit => "there is no room for a jump at one of its exits",
        })
    }
}
