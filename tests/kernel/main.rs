//! Traces Linux in QEMU. The kernel is the demo's, in `target/kernel`; the first run builds it.
//! `make test-kernels` builds others, by setting `KERNEL_FOLDER`, `LINUX_ARCHIVE`, `KERNEL_CC`
//! and `KERNEL_CONFIG`.

mod building;
mod calls;
mod guest;
mod modules;
mod nesting;
mod recording;
mod refusals;
