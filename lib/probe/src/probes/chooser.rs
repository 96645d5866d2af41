//! How a tool says what it wants probed.

use super::{Module, StaticProbe};
use crate::Needs;
use std::time::Duration;

/// Decides which functions are probed, as modules appear.
pub trait Chooser {
    /// Whether any function of the process may be wanted. If not, it gets no breakpoints.
    fn wants_process(&mut self, pid: u32) -> bool;
    /// Whether the module's symbols are worth reading.
    fn wants_module(&mut self, pid: u32, module: &Module) -> bool;
    /// Chooses the probes for a function with these names, of which the first is the best
    /// known. An indirect function is offered a second time, once it is resolved and the
    /// names of the code that it leads to are known.
    fn choose(&mut self, pid: u32, module: &Module, names: &[String]) -> Choice;
    /// Under [`Probes::capture`](super::Probes::capture), what a function's probe must capture, or why it must stop its thread.
    fn needs(&mut self, _tag: u32) -> Result<Needs, String> {
        Err("it was not asked to capture".into())
    }
    /// Tells whether that probe captures, or else why not. It may be told again, as that may change.
    fn note_method(&mut self, _tag: u32, _method: Result<(), &str>) {}
    /// Gives the tag for a static probe, if it is wanted. `names` are those of the function
    /// that holds it, if that has any. [`Probes::static_argument`](super::Probes::static_argument) reads its arguments.
    fn choose_static(
        &mut self,
        _pid: u32,
        _module: &Module,
        _names: &[String],
        _probe: &StaticProbe,
    ) -> Option<u32> {
        None
    }
    /// Gives the offset and tag of each probe on one of a function's instructions.
    fn choose_instructions(
        &mut self,
        _pid: u32,
        _module: &Module,
        _code: &Code,
    ) -> Vec<(u64, u32)> {
        Vec::new()
    }
    /// If the process's threads are to be sampled, the CPU time between a thread's samples.
    fn sampling_period(&mut self, _pid: u32) -> Option<Duration> {
        None
    }
}

/// A function whose instructions may be probed.
pub struct Code<'a> {
    /// Its names, with the best known first.
    pub names: &'a [String],
    /// Its address in the process.
    pub entry: u64,
    /// Whether an instruction begins at an offset. A breakpoint anywhere else would change the code.
    pub begins_instruction: &'a dyn Fn(u64) -> bool,
}

/// The tags with which a function's probes are reported.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Choice {
    /// For its entry.
    pub entry: Option<u32>,
    /// For its returns and tail jumps.
    pub exit: Option<u32>,
}

/// Chooses none.
pub struct NoFunctions;

impl Chooser for NoFunctions {
    fn wants_process(&mut self, _: u32) -> bool {
        false
    }

    fn wants_module(&mut self, _: u32, _: &Module) -> bool {
        false
    }

    fn choose(&mut self, _: u32, _: &Module, _: &[String]) -> Choice {
        Choice::default()
    }
}
