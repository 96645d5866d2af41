//! Linux on x86_64, up to version 7.3. Numbers and layouts come from the
//! bindings `linux-raw-sys` and `libc`, and from `unbound` where those lack one.

pub(super) mod constants;
mod forms;
pub(super) mod structures;
mod table;
mod unbound;

pub(super) use table::SYSCALLS;
