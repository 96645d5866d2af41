//! Reads functions' signatures from DWARF. A unit is parsed only when something in it is needed.

mod entry;
mod evidence;
mod function;
mod index;
mod location;
mod passing;
mod placing;
mod types;
mod units;

pub use evidence::Evidence;
pub use function::{Compiler, Function};
pub use units::Info;

type Bytes = gimli::EndianArcSlice<gimli::RunTimeEndian>;
type Dwarf = gimli::Dwarf<Bytes>;
type Attribute = gimli::AttributeValue<Bytes>;
