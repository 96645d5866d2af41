//! Reads and writes the slots of the lanes and of the queue.
//!
//! Nothing here is trusted: a program may have scribbled on any of it.

mod fixed_lane;
mod heading;
mod lane;
mod pool_lane;
mod queue;
mod queue_writer;

pub(crate) use fixed_lane::FixedReader;
pub use fixed_lane::Lane;
pub use heading::Heading;
pub(crate) use heading::{name_in_slot, text_of_name};
pub(crate) use lane::events_before_record;
pub use lane::{LaneReader, Next};
pub use pool_lane::Buffers;
pub(crate) use pool_lane::PoolReader;
pub(crate) use queue::QueueReader;
pub use queue_writer::{Message, QueueWriter};
