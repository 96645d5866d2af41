//! From text to a tree.

pub mod ast;
mod context;
mod declaration;
mod expression;
mod lexer;
mod literal;
mod parser;
mod preprocess;

pub use context::Context;
pub use parser::parse;
pub use preprocess::preprocess;
