//! The files and text that the trtools commands exchange. `docs/formats.md`
//! specifies them.

pub mod trace;
pub mod varint;
