//! One module for each thing that is measured.

mod budget;
mod build;
mod calls;
mod capture;
mod collector;
mod crowds;
mod exports;
mod idle;
mod kernel;
mod mips;
mod patch;
mod probes;
mod reading;
mod rewrite;
mod scale;
mod soak;
mod syscalls;
mod threads;
mod values;
mod viewer;
mod workers;

use crate::Settings;

type Subject = (&'static str, fn(&Settings));

/// Every subject, in the order in which they run.
pub const SUBJECTS: &[Subject] = &[
    ("calls", calls::empty),
    ("lua", calls::lua),
    ("sqlite", calls::sqlite),
    ("patch", patch::run),
    ("values", values::run),
    ("exports", exports::run),
    ("collector", collector::run),
    ("off", idle::off),
    ("start", idle::start),
    ("threads", threads::run),
    ("workers", workers::run),
    ("budget", budget::run),
    ("soak", soak::run),
    ("rewrite", rewrite::run),
    ("scale", scale::run),
    ("build", build::run),
    ("kernel", kernel::run),
    ("mips", mips::run),
    ("reading", reading::speed),
    ("reading-scale", reading::scale),
    ("viewer", viewer::run),
    ("truss", syscalls::truss),
    ("tracer", syscalls::tracer),
    ("trpid", probes::run),
    ("capture", capture::run),
];
