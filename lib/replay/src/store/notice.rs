//! What a store has to tell the user. The store itself prints nothing.

use super::{Destination, Reason};
use std::io;
use std::path::Path;
use trtools_cli::{note, warn};

/// Something that happened in a store.
#[non_exhaustive]
pub enum Notice<'a> {
    /// A snapshot was written.
    Saved {
        /// Why.
        reason: &'a Reason,
        /// How many events it has.
        events: u64,
        /// Its files.
        destination: &'a Destination,
    },
    /// The slow call of the latest snapshot began before the oldest event in the ring.
    CallTooOld,
    /// A write failed, and nothing more will be written.
    CannotWrite(&'a Path, &'a io::Error),
}

/// What a store tells its notices to.
pub type Listener = fn(Notice);

impl Notice<'_> {
    /// Says it on standard error, as the commands do.
    pub fn print(notice: Notice) {
        match notice {
            Notice::Saved {
                reason,
                events,
                destination,
            } => {
                note(format_args!(
                    "{reason}: saved {events} events as {destination}"
                ));
            }
            Notice::CallTooOld => {
                warn("that call began before the oldest event in the ring; raise --ring");
            }
            Notice::CannotWrite(path, error) => note(format_args!(
                "cannot write {}: {error}; the trace ends here, and later events count as lost. \
                 Make room, or enable fewer functions",
                path.display()
            )),
        }
    }
}
