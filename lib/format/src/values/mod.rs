//! The arguments, results and notes of calls.
//!
//! A trace file has them as the words and bytes that the program held, with a [`Shape`] that
//! says what those mean. The readers get them as the text of a
//! [`VALUES`](crate::annotation::VALUES) annotation, which [`pairs`] takes apart.

mod encoding;
mod shape;
mod stream;
mod text;

pub use encoding::Items;
pub use shape::{Bits, Field, Form, Item, Shape};
pub(crate) use stream::{ValueReader, ValueWriter};
pub use text::{Value, pairs};
