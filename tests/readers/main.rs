//! The commands that read traces. Most tests run them on made-up traces, whose
//! every event is known; `recorded` and `tutorial` trace real programs.

mod causes;
mod damage;
mod filters;
mod gate;
mod hiding;
mod limits;
mod model;
mod oracle;
mod overhead;
mod paths;
mod recorded;
mod released;
mod snapshots;
mod stalls;
mod statistics;
mod terminal;
mod text;
mod tutorial;
mod values;
mod viewer;
mod views;
