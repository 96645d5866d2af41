//! What a tracer is asked to report.

use crate::{Abi, Call};
use std::collections::BTreeSet;

/// A tracer's settings.
#[derive(Clone, Debug)]
pub struct Options {
    /// Whether child processes are traced too. Threads always are.
    pub follow: bool,
    /// The system calls to report.
    pub syscalls: Syscalls,
    /// Whether their ends are reported as well as their beginnings.
    pub exits: bool,
    /// Whether a seccomp filter should let the other calls run at full speed.
    ///
    /// Children inherit a filter, and without a tracer its calls fail. So it
    /// is used only on a command that is started here, with `follow`.
    pub seccomp: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            follow: false,
            syscalls: Syscalls::None,
            exits: true,
            seccomp: false,
        }
    }
}

/// A set of system calls, by their x86_64 numbers.
#[derive(Clone, Debug, PartialEq)]
pub enum Syscalls {
    /// No call.
    None,
    /// Every call.
    All,
    /// These, and none of another ABI.
    Only(BTreeSet<u64>),
    /// All others, and all of another ABI.
    Except(BTreeSet<u64>),
}

impl Syscalls {
    /// Whether `call` is in the set.
    pub fn contains(&self, call: &Call) -> bool {
        let listed = |set: &BTreeSet<u64>| call.abi == Abi::X86_64 && set.contains(&call.number);
        match self {
            Self::None => false,
            Self::All => true,
            Self::Only(set) => listed(set),
            Self::Except(set) => !listed(set),
        }
    }
}
