//! Reads and writes the slots of the lanes and of the queue.
//!
//! Nothing here is trusted: a program may have scribbled on any of it.

mod heading;
mod lane;
mod queue;
mod queue_writer;

pub use heading::Heading;
pub(crate) use heading::{name_in_slot, text_of_name};
pub use lane::Lane;
pub(crate) use lane::{LaneReader, Next};
pub(crate) use queue::QueueReader;
pub use queue_writer::{Message, QueueWriter};
