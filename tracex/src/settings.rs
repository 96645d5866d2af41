//! What the user asked for, whichever form the command line had.

use crate::kernel;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;
use trtools_collect::perf;
use trtools_collect::values::Requests;

/// How the functions are chosen.
pub enum Choice {
    /// By a funcfile, checked against an ordfile.
    Files {
        /// The ordfile.
        ordfile: PathBuf,
        /// The funcfile.
        funcfile: PathBuf,
    },
    /// By `-e` and `-x`.
    Patterns {
        /// `-e`.
        enable: Vec<String>,
        /// `-x`.
        exclude: Vec<String>,
    },
}

/// What is recorded.
pub enum Subject {
    /// A command that is to be run.
    Command {
        /// The program and its arguments.
        words: Vec<OsString>,
        /// Whether to wait for the processes that outlive it.
        wait_all: bool,
    },
    /// The running kernel.
    Kernel(kernel::Subject),
    /// A process that is running.
    Process {
        /// Its id.
        pid: u32,
        /// How long to record it for.
        duration: Option<Duration>,
    },
}

/// What the user asked for.
pub struct Settings {
    /// What is recorded.
    pub subject: Subject,
    /// Which functions.
    pub choice: Choice,
    /// Where to.
    pub out: PathBuf,
    /// Whether to drop events, not wait.
    pub drop: bool,
    /// The time that tracing may add, as a share of the program's own, if there is a limit.
    pub budget: Option<f64>,
    /// The flight recorder, if it is on.
    pub ring: Option<trtools_replay::store::RingSize>,
    /// Patterns, and the nanoseconds that their calls may take.
    pub slower: Vec<(String, u64)>,
    /// Whether a slower call replaces the mildest snapshot, once there are enough.
    pub keep_worst: bool,
    /// Where times come from.
    pub clock: ClockChoice,
    /// Whether to leave out every other process.
    pub no_children: bool,
    /// Whether to follow system calls through ptrace.
    pub syscalls: bool,
    /// What to patch.
    pub patching: trtools_patcher::Choice,
    /// Which arguments and results to record.
    pub values: Requests,
    /// What `--sched` and `--faults` ask for.
    pub perf: perf::Wanted,
    /// Whether to add all that can explain a slow call.
    pub why: bool,
    /// How many threads drain the buffers, if not as many as the load needs.
    pub workers: Option<NonZeroUsize>,
    /// The size of each CPU's buffers, if the user chose one.
    pub buffer_bytes: Option<u32>,
}

/// Where times come from.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ClockChoice {
    /// The cycle counter, if Linux trusts it; else monotonic
    Counter,
    /// CLOCK_MONOTONIC, which is slower
    Monotonic,
    /// A time that tracex publishes every few microseconds: cheaper, but it takes a CPU
    Coarse,
}
