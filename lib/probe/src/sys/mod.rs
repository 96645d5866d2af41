//! Safe wrappers over the kernel's interfaces.

#![allow(unsafe_code)]

pub mod alarm;
pub mod clock;
pub mod descriptors;
pub mod pool;
pub mod process;
pub mod ptrace;
pub mod sampler;
pub mod seccomp;
pub mod signals;

use std::io;

/// A call's result, or the error that it left in `errno`.
fn checked<T: Ord + Default>(result: T) -> io::Result<T> {
    if result < T::default() {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}
