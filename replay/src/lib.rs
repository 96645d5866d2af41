//! From raw events to trace files.
//!
//! [`catalog`] knows the functions, [`pairing`] turns events into calls, and
//! [`store`] writes those. [`raw`] does all three for what a board recorded.

pub mod catalog;
pub mod pairing;
mod prefetch;
pub mod raw;
pub mod scale;
pub mod store;
