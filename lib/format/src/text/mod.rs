//! The text that `trascii` writes, `tdiff` extends and `hist` reads.

mod annotations;
mod blocks;
mod columns;
mod lines;
mod parse;
mod quick;
mod reader;
mod write;

pub use annotations::{damage_comment, parse_annotation, parse_stall};
pub use blocks::Blocks;
pub use columns::{Columns, short_micros};
pub use lines::{LineReader, LineVisitor};
pub use parse::{Fields, Line, parse_line};
pub use reader::Reader;
pub use write::EventWriter;

use std::fmt;

/// The comment that opens the text.
pub const TITLE: &str = "# trtools trace 1";
/// The comment that names the columns.
pub const HEADINGS: &str = "#       time  cpu    tid   call  event   function";
/// The comment that says that times move in steps.
pub const COARSE: &str = "# clock coarse";
/// The width of the `time` column; larger numbers push the line to the right.
pub const TIME_WIDTH: usize = 12;
/// What stands between a function's name and its `file:line`, and before an event's annotations.
pub const LOCATION_MARK: &str = "  # ";

/// Nanoseconds, shown as microseconds with three decimals.
#[derive(Clone, Copy, Debug)]
pub struct Micros(pub u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}.{:03}", self.0 / 1000, self.0 % 1000))
    }
}
