//! What the end-to-end tests and the benchmarks share. A failure panics, with
//! all that is needed to see why.
//!
//! ```no_run
//! use trtools_testkit::{Scratch, Trace, require};
//!
//! require!("gcc");
//! let scratch = Scratch::new();
//! scratch.write("a.c", "int main(void) { return 0; }");
//! scratch.sh("trcc -f ordfile gcc a.c && tracex -- ./a.out").ok();
//! let trace = Trace::parse(&scratch.sh("trascii trace").ok().stdout);
//! assert_eq!(trace.calls()["main"], 1);
//! ```

mod board;
mod cross;
mod methods;
mod run;
mod running;
mod scratch;
mod skip;
mod sources;
mod trace;
mod viewer;

pub use board::{Board, Pace, routes};
pub use cross::Target;
pub use run::{Outcome, Run, Streams};
pub use running::{Running, wait_until};
pub use scratch::Scratch;
pub use skip::{can_unshare, have, is_installed, newest_clang, skip};
pub use sources::{Workload, lua_folder, repository, sqlite_folder};
pub use trace::{Event, Trace};
pub use viewer::Viewer;
