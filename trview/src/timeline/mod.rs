//! A trace as bars on rows, at any level of detail.
//!
//! The [`Slicer`] turns calls into bars. A [`Sketch`] merges those that are too short to see
//! into bands. The [`Overview`] keeps sketches of the whole trace, and answers for any window.

mod lane;
mod overview;
mod replay;
mod shelf;
mod sketch;
mod slicer;

pub use lane::Lane;
pub use overview::{Overview, Window};
pub use sketch::Sketch;
pub use slicer::{Detail, Sink, Slicer};

use trtools_analysis::{CallTree, overhead};

/// What stands in place of a function, besides the recorder's waits and gaps.
pub mod stand_in {
    const FIRST: u32 = super::CallTree::RESERVED + 0x100;
    /// A band whose outermost calls are of several functions.
    pub const MIXED: u32 = FIRST;
    pub const LOST: u32 = FIRST + 1;
    pub const PAUSED: u32 = FIRST + 2;
    /// Any calls that were open here, and whose beginnings are not at hand.
    pub const UNKNOWN_CALLERS: u32 = FIRST + 3;
}

/// The bits of [`Bar::flags`]. `Flag` in `page/types.js` has the same.
pub mod flag {
    /// The call was open before the bar begins.
    pub const NO_BEGINNING: u8 = 1;
    /// The call had not ended where the bar does.
    pub const NO_END: u8 = 2;
    /// The clock had stalled at one of its ends.
    pub const UNTIMED: u8 = 4;
    pub const TAIL: u8 = 8;
    pub const UNWIND: u8 = 16;
}

/// A call, or one stay of a coroutine's call on a thread; or a *band* of several short calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bar {
    pub start: u64,
    pub end: u64,
    /// The call's number, or 0 if that is unknown. For a band, how many bars it stands for,
    /// and for a loss, how many events.
    pub call: u64,
    /// A function's identity, an [`overhead::identity`] or a [`stand_in`].
    pub function: u32,
    pub track: u32,
    /// A call's row is the one under its caller's.
    pub row: u32,
    /// How many rows a band covers; 0 for any other bar.
    pub height: u32,
    pub flags: u8,
}

impl Bar {
    #[inline(always)]
    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    /// Whether it is something that the recorder did, which no band of calls may swallow.
    #[inline(always)]
    pub fn is_mark(&self) -> bool {
        self.function > stand_in::MIXED
    }

    /// Whether it hides all the rows of its thread.
    pub fn covers_lane(&self) -> bool {
        matches!(self.function, stand_in::LOST | stand_in::PAUSED)
            || overhead::kind_of(self.function).is_some_and(|kind| kind.hides_events)
    }
}
