//! The commands that read traces. Most tests run them on made-up traces, whose
//! every event is known; `recorded` and `tutorial` trace real programs.

mod damage;
mod filters;
mod limits;
mod model;
mod oracle;
mod overhead;
mod recorded;
mod released;
mod stalls;
mod statistics;
mod text;
mod tutorial;
mod views;
