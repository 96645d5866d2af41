//! Reads and writes the slots of the lanes and of the queue.
//!
//! Nothing here is trusted: a program may have scribbled on any of it.

mod fixed_lane;
mod heading;
mod lane;
mod laps;
mod pool_lane;
mod queue;
mod queue_writer;
mod ring;

pub(crate) use fixed_lane::FixedReader;
pub use fixed_lane::Lane;
pub use heading::Heading;
pub(crate) use heading::{name_in_slot, text_of_name};
pub use lane::{LaneReader, Next};
pub(crate) use lane::{RECORD_SLOTS, copy_event, events_before_record};
pub(crate) use laps::{CopiedRun, Laps};
pub use pool_lane::Buffers;
pub(crate) use pool_lane::{PoolReader, heading_at};
pub(crate) use queue::{QueueReader, queued_with_ticket, waiting_with_ticket};
pub use queue_writer::{Message, QueueWriter};
pub(crate) use ring::{Ring, RingReader};
