//! Traces Linux in QEMU. The kernel is the demo's, in `target/kernel`; the first run builds it.

mod building;
mod calls;
mod guest;
mod nesting;
mod recording;
mod refusals;
