//! The open calls on one machine stack, and which stack an address is on.
//!
//! Every event has the address of its function's return address. Frames at or
//! below a new event's address are dead, if they are on the same stack; those
//! on another (a coroutine's, or an alternate signal stack) are only suspended.

use crate::catalog::Symbol;
use std::collections::BTreeMap;
use trtools_runtime::layout::STACK_BITS;

/// How much untraced code may put between two frames of a thread's own stack.
const FAR: u64 = 1 << 20;
/// The same where stacks may lie side by side. Too small a value only delays `unwind`.
const NEAR: u64 = 4 << 10;

/// Past this many tail calls in a row, each further one closes its caller.
pub const MAX_CHAIN: u32 = 64;

/// Where a function jumped to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A symbol.
    Symbol(Symbol),
    /// The low bits of an address.
    Address(u32),
}

/// The low bits of a [`Frame::key`], below the address.
pub const KEY_SHIFT: u32 = 64 - STACK_BITS;
/// In a [`Frame::key`]: ending the call takes more than writing its exit.
pub const SPECIAL: u64 = 1 << (KEY_SHIFT - 1);

/// An open call, packed for the hot loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    /// Its address, [`SPECIAL`], and its function: one comparison recognises its exit.
    pub key: u64,
    /// Its callees' keys are below this.
    pub floor: u64,
    /// Its number.
    pub call: u64,
    /// How many callers reached it by tail calls, and so end with it.
    pub chain: u32,
    /// Whether it has jumped, and the callee's entry has yet to come.
    pub jumped: bool,
}

impl Frame {
    /// A call whose callees are at least `clearance` below `sp`. Function 0 marks a stack's base.
    pub fn new(sp: u64, function: u32, clearance: u32, call: u64) -> Self {
        Self {
            key: sp << KEY_SHIFT | u64::from(function),
            floor: sp.saturating_sub(clearance.into()) << KEY_SHIFT,
            call,
            chain: 0,
            jumped: false,
        }
    }

    /// A call whose `floor` is its own address, as in its `key`.
    #[inline(always)]
    pub fn plain(key: u64, floor: u64, call: u64) -> Self {
        Self {
            key,
            floor,
            call,
            chain: 0,
            jumped: false,
        }
    }

    /// The address of its return address.
    pub fn sp(&self) -> u64 {
        self.key >> KEY_SHIFT
    }

    /// Its index in the catalog.
    pub fn function(&self) -> u32 {
        (self.key & (SPECIAL - 1)) as u32
    }

    fn floor(&self) -> u64 {
        self.floor >> KEY_SHIFT
    }
}

/// The [`Stack::reach`] of a thread's own stack.
pub fn own_reach(is_first_thread: bool, has_coroutines: bool) -> u64 {
    match (is_first_thread, has_coroutines) {
        (_, true) => NEAR,
        // Linux maps nothing within 128 MB of the top of the first thread's stack.
        (true, _) => 64 * FAR,
        _ => FAR,
    }
}

/// One machine stack.
#[derive(Debug)]
pub struct Stack {
    /// A base that is no call, the open calls from the outermost, and spare room.
    pub frames: Vec<Frame>,
    /// How many calls are open, and so the index of the innermost.
    pub open: usize,
    /// The depth of its outermost call.
    pub base_depth: u32,
    /// The longest gap below a frame that is still this stack.
    pub reach: u64,
    /// For a thread's own stack: an address that it doesn't span.
    own: Option<u64>,
    /// Where each frame that has jumped went, innermost last.
    pub jumps: Vec<Target>,
    /// When each call with a `--slower` limit began, innermost last.
    pub beginnings: Vec<u64>,
}

impl Stack {
    /// The stack that a thread was first seen on.
    pub fn own(sp: u64, thread_pointer: u64, reach: u64) -> Self {
        Self {
            reach,
            own: Some(thread_pointer),
            ..Self::other(sp)
        }
    }

    /// Any other.
    pub fn other(sp: u64) -> Self {
        Self {
            frames: vec![Frame::new(sp + 1, 0, 0, 0)],
            open: 0,
            base_depth: 0,
            reach: NEAR,
            own: None,
            jumps: Vec::new(),
            beginnings: Vec::new(),
        }
    }

    /// Whether it is a thread's own.
    pub fn is_own(&self) -> bool {
        self.own.is_some()
    }

    /// The depth of the next call.
    pub fn depth(&self) -> u32 {
        self.base_depth.saturating_add(self.open as u32)
    }

    /// The innermost open call.
    pub fn top(&self) -> Option<&Frame> {
        self.frames.get(self.open).filter(|_| self.open > 0)
    }

    /// The same, to change.
    pub fn top_mut(&mut self) -> Option<&mut Frame> {
        self.frames.get_mut(self.open).filter(|_| self.open > 0)
    }

    /// Opens a call.
    pub fn push(&mut self, frame: Frame) {
        self.open += 1;
        if self.open == self.frames.len() {
            self.frames.resize(2 * self.open, Frame::default());
        }
        self.frames[self.open] = frame;
    }

    /// Forgets the open calls.
    pub fn clear(&mut self) {
        self.open = 0;
        self.jumps.clear();
        self.beginnings.clear();
    }

    /// Forgets the calls inside the innermost one whose address `is_kept`, or all if there is none.
    /// Returns their numbers.
    pub fn keep_outer(
        &mut self,
        is_kept: impl Fn(u64) -> bool,
        is_watched: impl Fn(u32) -> bool,
    ) -> Vec<u64> {
        let open = &self.frames[1..=self.open];
        let kept = &open[..open
            .iter()
            .rposition(|frame| is_kept(frame.sp()))
            .map_or(0, |last| last + 1)];
        self.jumps
            .truncate(kept.iter().filter(|frame| frame.jumped).count());
        self.beginnings.truncate(
            kept.iter()
                .filter(|frame| is_watched(frame.function()))
                .count(),
        );
        self.open = kept.len();
        Vec::from_iter(open[kept.len()..].iter().map(|frame| frame.call))
    }

    /// Whether an event at `sp` is on this stack.
    pub fn holds(&self, sp: u64) -> bool {
        let base = self.base();
        match self.frames[..=self.open]
            .iter()
            .rposition(|frame| frame.sp() > sp)
        {
            // Inside a frame's own locals lies a stack that was carved from them.
            Some(index) if sp >= self.frames[index].floor() => false,
            Some(index) => index < self.open || self.frames[index].floor() - sp <= self.reach,
            None => match self.own {
                Some(barrier) => {
                    sp - base <= self.reach.max(FAR) && !(base..=sp).contains(&barrier)
                }
                None => sp - base <= NEAR,
            },
        }
    }

    /// Moves the base up, if need be, so that it is above `sp`.
    pub fn extend_to(&mut self, sp: u64) {
        if sp >= self.base() {
            self.frames[0] = Frame::new(sp + 1, 0, 0, 0);
        }
    }

    fn base(&self) -> u64 {
        self.frames[0].sp()
    }
}

/// A process's suspended stacks, which any of its threads may resume.
#[derive(Default)]
pub struct Parked(BTreeMap<u64, (Stack, usize)>);

impl Parked {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps a stack that `thread` last ran on, if it has open calls. Gives back one that it displaces.
    pub fn park(&mut self, stack: Stack, thread: usize) -> Option<Stack> {
        stack.top()?;
        let displaced = self.0.insert(stack.base(), (stack, thread));
        displaced.map(|(stack, _)| stack)
    }

    /// Takes the stack that holds `sp`.
    pub fn take(&mut self, sp: u64) -> Option<Stack> {
        let around = [
            self.0.range(sp + 1..).next(),
            self.0.range(..=sp).next_back(),
        ];
        let (&base, _) = around
            .into_iter()
            .flatten()
            .find(|(_, (stack, _))| stack.holds(sp))?;
        self.0.remove(&base).map(|(stack, _)| stack)
    }

    /// Takes those whose last thread is chosen.
    pub fn take_all(&mut self, chosen: impl Fn(usize) -> bool) -> Vec<Stack> {
        let bases = self.0.iter().filter(|(_, (_, last))| chosen(*last));
        let bases: Vec<u64> = bases.map(|(&base, _)| base).collect();
        bases
            .iter()
            .filter_map(|base| self.0.remove(base))
            .map(|(stack, _)| stack)
            .collect()
    }
}
