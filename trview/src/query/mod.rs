//! What the page asks of a trace besides its timeline. Each answer takes a pass over some of the events.

pub mod call;
pub mod links;
pub mod summary;
pub mod survey;
