//! The commands that read traces, run on made-up traces whose every event is known.

mod damage;
mod filters;
mod model;
mod oracle;
mod statistics;
mod text;
mod views;
