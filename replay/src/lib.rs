//! From raw events to trace files.
//!
//! [`catalog`] knows the functions, [`pairing`] turns events into calls, and
//! [`store`] writes those.

pub mod catalog;
pub mod pairing;
mod prefetch;
pub mod scale;
pub mod store;
