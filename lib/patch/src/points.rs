//! The places where the stubs of [`plan_probes`](crate::plan_probes) call their hook.

/// One such place. Its index is that of its slot, and a slot of zeros turns it off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// The instruction that it stands for, in the file.
    pub address: u64,
    /// The site whose stub has it.
    pub site: u32,
    /// What happens there.
    pub passage: Passage,
}

/// What happens at a point. Each has an index into the plan's functions or system calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passage {
    /// The function begins.
    Entry(usize),
    /// It makes its first call, having had no room at its start. Only its arguments' registers are as they were.
    LateEntry(usize),
    /// Another function jumps into its middle, and will leave by its exits.
    SideEntry(usize),
    /// It returns.
    Return(usize),
    /// It ends in one of its [`tail_calls`](crate::Function::tail_calls).
    TailCall(usize),
    /// It ends in a jump to an address that only a running program knows.
    Jump(usize),
    /// The system call is about to be made.
    BeforeSyscall(usize),
    /// It has returned.
    AfterSyscall(usize),
    /// One of the [`NOTICED`](crate::NOTICED) functions begins. The index is into that list.
    Notice(usize),
}
