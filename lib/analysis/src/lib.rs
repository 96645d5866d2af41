//! What `trascii`, `tdiff`, `hist` and `trview` share.
//!
//! An [`Input`] decodes trace files or text on a thread of its own, and passes
//! the events through a [`Filter`]. [`Stacks`] pairs them into calls for an
//! [`Observer`], such as [`Profile`]. Annotations are placed among the events after the
//! filter, and reach the observer in their turn. All of it works in bounded memory.

mod durations;
mod filter;
mod input;
mod labels;
mod locator;
mod open;
pub mod overhead;
mod paged;
mod pending;
mod pipe;
mod profile;
mod progress;
mod short;
pub mod snapshots;
mod soundness;
mod stacks;
mod stream;
mod totals;
mod tree;
pub mod worst;

pub use durations::{Bucket, Durations, Readable};
pub use filter::{CallFlags, Filter, ScopeFlags, ViewFlags, advise_hiding, spell_moment};
pub use input::Input;
pub use labels::add_label;
pub use locator::Locator;
pub use open::{is_recording, open_recording};
pub use pending::Pending;
pub use pipe::BulkWriter;
pub use profile::{Profile, Row};
pub use progress::Progress;
pub use short::ShortNames;
pub use soundness::Soundness;
pub use stacks::{Frame, Gaps, Observer, Stacks, Step, warn_of_open_calls};
pub use stream::{TextStream, stdout};
pub use totals::Totals;
pub use tree::{CallTree, Node};
pub use trtools_replay::raw::is_raw;
