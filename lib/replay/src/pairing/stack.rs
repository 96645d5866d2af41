//! The open calls on one machine stack, and which stack an address is on.
//!
//! Every event has the address of its function's return address. Frames at or
//! below a new event's address are dead, if they are on the same stack; those
//! on another (a coroutine's, or an alternate signal stack) are only suspended.

use super::notes::Note;
use crate::catalog::Symbol;
use std::ops::Range;
use trtools_runtime::layout::STACK_BITS;

/// How much untraced code may put between two frames of a thread's own stack.
const FAR: u64 = 1 << 20;
/// The same where stacks may lie side by side. Too small a value only delays `unwind`.
const NEAR: u64 = 4 << 10;
/// The same just after a switch. A stack with less room than this would have none for a hook.
const NEXT_DOOR: u64 = 1 << 10;
/// How far below its top a thread's stack may be at the first event. Most have twice this size.
const FIRST_DEPTH: u64 = 4 * FAR;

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

/// What a stack is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is a thread's own.
    Own {
        /// An address that it doesn't span.
        barrier: u64,
        /// The highest that it is known to reach.
        top: u64,
        /// The longest gap in it, if no other stack is near.
        span: u64,
    },
    /// It had the first event after a mark of a switch, and no mark of its own has followed. It is
    /// a new coroutine's, unless that event was a signal handler's.
    Begun,
    /// A mark has shown the thread switching to it or from it.
    Announced,
    /// The thread has come to it for the first time, with no mark. It may be a signal handler's,
    /// a coroutine's, or the same stack beyond a large gap.
    Guest {
        /// The base of the stack that its calls are nested in, unless that is the thread's own.
        host: Option<u64>,
        /// How many such hosts there are below it.
        nesting: u8,
    },
    /// It is a coroutine's, whose switches have no marks.
    Unannounced,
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
    /// What it is for.
    pub role: Role,
    /// Where a mark showed a thread leaving it, if none has come back since.
    pub left_at: Option<u64>,
    /// The thread's signal stack, if that may be a local array on this one.
    pub signal_stack: Range<u64>,
    /// Addresses outside these are not on it.
    pub bounds: Range<u64>,
    /// Where each frame that has jumped went, innermost last.
    pub jumps: Vec<Target>,
    /// When each call with a `--slower` limit began, innermost last.
    pub beginnings: Vec<u64>,
    /// The notes of its open calls, oldest first.
    pub notes: Vec<Note>,
}

impl Stack {
    /// The own stack of a thread whose first event is at `sp`. `barrier` is its record's thread
    /// pointer, which lies just above the stack, except in a first thread if it is even.
    pub fn own(sp: u64, barrier: u64, is_first_thread: bool) -> Self {
        // Linux maps nothing within 128 MB of the top of the first thread's stack.
        let span = if is_first_thread { 64 * FAR } else { FAR };
        let is_top = barrier != 0 && (!is_first_thread || barrier % 2 == 1);
        let is_elsewhere = is_top && barrier.wrapping_sub(sp) > span.max(FIRST_DEPTH);
        let top = if is_elsewhere { barrier - 1 } else { sp };
        Self {
            reach: span,
            ..Self::new(top, Role::Own { barrier, top, span })
        }
    }

    /// Moves an own stack that has had no event to where its first one is.
    pub fn place_at(&mut self, sp: u64, is_first_thread: bool) {
        if let Role::Own { barrier, .. } = self.role {
            *self = Self {
                reach: self.reach,
                ..Self::own(sp, barrier, is_first_thread)
            };
        }
    }

    /// A stack with no calls, which has had an event at `sp`.
    pub fn new(sp: u64, role: Role) -> Self {
        Self {
            frames: vec![Frame::new(sp + 1, 0, 0, 0)],
            open: 0,
            base_depth: 0,
            reach: NEAR,
            role,
            left_at: None,
            signal_stack: 0..0,
            bounds: 0..u64::MAX,
            jumps: Vec::new(),
            beginnings: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Allows for other stacks right beside it.
    pub fn expect_neighbours(&mut self) {
        self.reach = NEAR;
    }

    /// Whether it allows for them.
    fn has_neighbours(&self) -> bool {
        self.reach == NEAR
    }

    /// Whether it is a thread's own.
    pub fn is_own(&self) -> bool {
        matches!(self.role, Role::Own { .. })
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
        if !self.bounds.contains(&sp) || self.is_interrupted_at(sp) {
            return false;
        }
        let Some(index) = self.frames_above(sp).checked_sub(1) else {
            return match self.left_at {
                Some(_) => sp - self.base() <= NEXT_DOOR,
                None if !self.has_neighbours() => self.may_extend_to(sp),
                None => sp - self.base() <= NEAR && self.may_extend_to(sp),
            };
        };
        let floor = self.frames[index].floor();
        match self.left_at {
            // Inside a frame's own locals lies a stack that was carved from them.
            _ if sp >= floor => false,
            _ if index < self.open => true,
            Some(lowest) => sp + NEXT_DOOR >= lowest,
            None => floor - sp <= self.reach,
        }
    }

    /// Whether an event at `sp` is a handler's, on a signal stack that lies above the calls that it interrupted.
    /// If none of those is open, its calls are simply this stack's.
    pub fn is_interrupted_at(&self, sp: u64) -> bool {
        let Range { start, end } = self.signal_stack;
        self.signal_stack.contains(&sp)
            && self.top().is_some_and(|top| top.sp() < start)
            && self.frames_above(start).max(1) == self.frames_above(end).max(1)
    }

    /// Whether the innermost call is on the signal stack.
    pub fn is_in_handler(&self) -> bool {
        (self.top()).is_some_and(|top| self.signal_stack.contains(&top.sp()))
    }

    /// How many frames are above `sp`, counting the base.
    fn frames_above(&self, sp: u64) -> usize {
        // Nearly every event concerns one of the two innermost.
        let near = self.open.saturating_sub(1);
        match self.frames[near].sp() > sp {
            true => near + 1 + usize::from(near < self.open && self.frames[self.open].sp() > sp),
            false => self.frames[..near].partition_point(|frame| frame.sp() > sp),
        }
    }

    /// Whether untraced frames could fill the gap from its base up to `sp`.
    pub fn may_extend_to(&self, sp: u64) -> bool {
        let gap = self.base()..=sp;
        let fits = |span| !gap.is_empty() && sp - gap.start() <= span;
        match self.role {
            Role::Own { barrier, span, .. } => fits(span) && !gap.contains(&barrier),
            _ => fits(FAR),
        }
    }

    /// Takes an event at `sp` that no stack holds, if this is an own stack with no frames to go by,
    /// and `sp` is within its span. Returns whether it did.
    pub fn adopt(&mut self, sp: u64) -> bool {
        let Role::Own { top, span, .. } = self.role else {
            return false;
        };
        let is_within = top.wrapping_sub(sp) <= span || self.may_extend_to(sp);
        let adopts = self.open == 0 && self.left_at.is_none() && is_within;
        if adopts {
            self.frames[0] = Frame::new(sp + 1, 0, 0, 0);
        }
        adopts
    }

    /// Moves the base up, if need be, so that it is above `sp`.
    pub fn extend_to(&mut self, sp: u64) {
        if sp >= self.base() {
            self.frames[0] = Frame::new(sp + 1, 0, 0, 0);
        }
    }

    /// An address just above its highest event.
    pub fn base(&self) -> u64 {
        self.frames[0].sp()
    }
}
