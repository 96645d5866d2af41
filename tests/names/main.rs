//! How functions are named and chosen, in real programs.

mod demangling;
mod files;
mod origin;
