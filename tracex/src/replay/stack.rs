//! The open calls on one machine stack, and which stack an address is on.
//!
//! Every event has the address of its function's return address. Frames at or
//! below a new event's address are dead, if they are on the same stack; those
//! on another (a coroutine's, or an alternate signal stack) are only suspended.

use crate::catalog::Symbol;
use std::collections::BTreeMap;

/// How much untraced code may put between two frames of a thread's own stack.
const FAR: u64 = 1 << 20;
/// The same where stacks may lie side by side. Too small a value only delays `unwind`.
const NEAR: u64 = 4 << 10;
/// No other stack fits inside a frame smaller than this.
const SMALLEST_STACK: u32 = 2048;
/// A [`Frame::plain_exit`] that no event has.
pub const NEVER: u32 = u32::MAX;

/// Where a function jumped to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A symbol.
    Symbol(Symbol),
    /// The low bits of an address.
    Address(u32),
}

/// An open call.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The address of its return address.
    pub sp: u64,
    /// Its callees are below this.
    pub floor: u64,
    /// Its number.
    pub call: u64,
    /// When it began.
    pub began: u64,
    /// Its index in the catalog; 0 for the frame that marks a stack's base.
    pub function: u32,
    /// The word of its exit, if that needs no more than writing; else [`NEVER`].
    pub plain_exit: u32,
    /// How many callers reached it by tail calls, and so end with it.
    pub chain: u16,
    /// Whether it has jumped, and the callee's entry has yet to come.
    pub jumped: bool,
}

/// How far a function's callees are at least from it.
pub fn clearance(frame_bytes: u32) -> u32 {
    if frame_bytes < SMALLEST_STACK {
        0
    } else {
        frame_bytes
    }
}

/// One machine stack.
#[derive(Debug)]
pub struct Stack {
    /// A base that is no call, then the open calls, outermost first.
    pub frames: Vec<Frame>,
    /// The depth of its outermost call.
    pub base_depth: u32,
    /// The longest gap below a frame that is still this stack.
    pub reach: u64,
    /// For a thread's own stack: an address that it doesn't span.
    own: Option<u64>,
    /// Where each frame that has jumped went, innermost last.
    pub jumps: Vec<Target>,
}

impl Stack {
    /// The stack that a thread was first seen on.
    pub fn own(sp: u64, thread_pointer: u64, has_neighbours: bool) -> Self {
        Self {
            reach: if has_neighbours { NEAR } else { FAR },
            own: Some(thread_pointer),
            ..Self::other(sp, 0)
        }
    }

    /// Any other.
    pub fn other(sp: u64, base_depth: u32) -> Self {
        let base = Frame {
            sp: sp + 1,
            floor: sp + 1,
            call: 0,
            began: 0,
            function: 0,
            plain_exit: NEVER,
            chain: 0,
            jumped: false,
        };
        Self {
            frames: vec![base],
            base_depth,
            reach: NEAR,
            own: None,
            jumps: Vec::new(),
        }
    }

    /// Whether it is a thread's own.
    pub fn is_own(&self) -> bool {
        self.own.is_some()
    }

    /// The depth of the next call.
    pub fn depth(&self) -> u32 {
        self.base_depth.saturating_add(self.frames.len() as u32 - 1)
    }

    /// The innermost open call.
    pub fn top(&self) -> Option<&Frame> {
        self.frames[1..].last()
    }

    /// Whether an event at `sp` is on this stack.
    pub fn holds(&self, sp: u64) -> bool {
        let base = self.frames[0].sp;
        match self.frames.iter().rposition(|frame| frame.sp > sp) {
            // Inside a frame's own locals lies a stack that was carved from them.
            Some(index) if sp >= self.frames[index].floor => false,
            Some(index) => {
                index + 1 < self.frames.len() || self.frames[index].floor - sp <= self.reach
            }
            None => match self.own {
                Some(barrier) => sp - base <= FAR && !(base..=sp).contains(&barrier),
                None => sp - base <= NEAR,
            },
        }
    }

    /// Moves the base up, if need be, so that it is above `sp`.
    pub fn extend_to(&mut self, sp: u64) {
        let base = &mut self.frames[0];
        base.sp = base.sp.max(sp + 1);
        base.floor = base.sp;
    }
}

/// A process's suspended stacks, which any of its threads may resume.
#[derive(Default)]
pub struct Parked(BTreeMap<u64, (Stack, usize)>);

impl Parked {
    /// Keeps a stack that `thread` last ran on, if it has open calls. Gives back one that it displaces.
    pub fn park(&mut self, stack: Stack, thread: usize) -> Option<Stack> {
        stack.top()?;
        let displaced = self.0.insert(stack.frames[0].sp, (stack, thread));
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

    /// Takes those that `thread` last ran on.
    pub fn take_all(&mut self, thread: usize) -> Vec<Stack> {
        let bases = self.0.iter().filter(|(_, (_, last))| *last == thread);
        let bases: Vec<u64> = bases.map(|(&base, _)| base).collect();
        bases
            .iter()
            .filter_map(|base| self.0.remove(base))
            .map(|(stack, _)| stack)
            .collect()
    }
}
