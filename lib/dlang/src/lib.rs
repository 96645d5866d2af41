//! DTrace's D language.
//!
//! [`compile`] takes a script through `syntax` (text to a tree) and `check`
//! (names, types, C's conversions) to the typed form in `ir`. A [`Session`]
//! evaluates that form (`run`) and lays out the results (`print`). It sees the
//! traced process only through [`Firing`].
//!
//! ```
//! use trtools_dlang::{Firing, Options, Session, Source, compile};
//!
//! struct Nobody;
//! impl Firing for Nobody {
//!     fn argument(&mut self, _: usize) -> u64 { 0 }
//!     fn pid(&self) -> u32 { 1 }
//!     fn tid(&self) -> u32 { 1 }
//!     fn read(&mut self, _: u64, _: &mut [u8]) -> usize { 0 }
//! }
//!
//! let script = Source::clauses(r#"BEGIN { printf("%d", 6 * 7); }"#.into());
//! let mut options = Options::default();
//! options.quiet = true;
//! let mut session = Session::new(compile(&[script], &[], options)?, 0);
//! let mut out = Vec::new();
//! session.begin(&mut Nobody, &mut out)?;
//! assert_eq!(out, b"42");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod check;
mod description;
mod firing;
mod integer;
mod ir;
mod needs;
mod options;
mod print;
mod program;
mod run;
mod source;
mod syntax;

pub use description::{Description, Probe};
pub use firing::{Firing, Symbol};
pub use needs::{Copied, Extent, Needs};
pub use options::Options;
pub use program::{Program, compile};
pub use run::{ProbeId, Session};
pub use source::{Error, Source};

/// How deep expressions, statements and declarations may nest. Every pass
/// recurses, and this keeps them all inside a thread's stack.
const MAX_NESTING: usize = 500;
