//! From raw events to trace files.
//!
//! [`catalog`] knows the functions, [`pairing`] turns events into calls, and
//! [`store`] writes those. [`raw`] does all three for what a board recorded.
//! [`calls`] is the way in for a recorder that needs no pairing.

pub mod calls;
pub mod catalog;
mod clock;
pub mod pairing;
mod prefetch;
mod range_lock;
pub mod raw;
pub mod scale;
pub mod store;

pub use clock::monotonic_ns;
