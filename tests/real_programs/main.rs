//! Whole programs: traced, they print what they print untraced, and the trace
//! has every call that an independent count finds.

mod amalgamation;
mod classic_rule;
mod counted;
mod csmith;
mod lua;
