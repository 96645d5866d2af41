//! Reads functions' signatures from DWARF. A unit is parsed only when something in it is needed.

mod entry;
mod function;
mod index;
mod location;
mod placing;
mod types;
mod units;

pub use function::{Compiler, Function};
pub use placing::Evidence;
pub use units::Info;

type Bytes = gimli::EndianArcSlice<gimli::RunTimeEndian>;
type Dwarf = gimli::Dwarf<Bytes>;
type Attribute = gimli::AttributeValue<Bytes>;
