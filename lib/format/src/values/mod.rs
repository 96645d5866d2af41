//! The arguments, results and notes of calls.
//!
//! A trace file has them as the words and bytes that the program held, with a [`Shape`] that
//! says what those mean. The readers get them as the text of a
//! [`VALUES`](crate::annotation::VALUES) annotation, which [`pairs`] takes apart.

mod shape;
mod text;

pub use shape::{Bits, Field, Form, Item, Shape};
pub use text::{Value, pairs};
