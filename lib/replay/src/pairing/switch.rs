//! Moves a thread from stack to stack, and tells the readers of it.
//!
//! Marks say when a thread switches, and addresses say where to. A move with no mark shows only
//! as a large gap. To the readers, a thread has its own calls and at most one coroutine's on top
//! of them, so coroutines never nest in each other.

use super::stack::{Role, Stack};
use super::thread::Replayer;
use trtools_format::annotation::{Annotation, Destination, SWITCH};
use trtools_format::names::{ESCAPES_HANDLERS, Mark, SWITCHES_STACKS};

/// Past this many guests on top of each other, the next is taken for a coroutine.
const MAX_NESTING: u8 = 64;

/// What brings a thread to an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    Entry,
    Exit,
    Mark(Mark),
}

/// A switch whose destination has yet to show.
#[derive(Clone, Copy)]
pub struct Departure {
    pub time: u64,
    pub sp: u64,
}

/// What the readers know of a thread's stack.
#[derive(Clone, Copy, Default)]
pub struct Shown {
    /// Whether they have a coroutine on top of its own calls.
    pub has_coroutine: bool,
    /// Whether it has changed stacks since they were told.
    pub is_stale: bool,
}

/// The address of a mark whose code has its stack pointer at `sp`: where a callee's would be.
pub fn below_locals(sp: u64) -> u64 {
    sp.saturating_sub(8)
}

impl Replayer<'_> {
    /// Takes a mark at `sp`. Returns false if that is not for a worker.
    pub fn take_mark(&mut self, time: u64, mark: Mark, sp: u64) -> bool {
        let stack = &self.thread.stack;
        if self.is_worker && !stack.is_own() && (mark != Mark::Landing || stack.top().is_none()) {
            return false;
        }
        // A coroutine that returns from its outermost function switches with no mark.
        if mark == Mark::Return && stack.top().is_none() {
            self.go_home(time);
        }
        if !self.arrive(time, sp, Arrival::Mark(mark)) {
            return false;
        }
        match (mark, &mut self.thread.stack.role) {
            (Mark::Departure, _) => self.depart(Departure { time, sp }),
            (Mark::Return, role @ Role::Begun) => *role = Role::Announced,
            _ => {}
        }
        true
    }

    /// Lets go of the current stack at once, since another thread may resume it before this one has an event.
    pub fn depart(&mut self, departure: Departure) {
        let stack = &mut self.thread.stack;
        stack.left_at = Some(departure.sp);
        if !stack.is_own() {
            stack.role = Role::Announced;
        }
        self.go_home(departure.time);
        self.thread.departure = Some(departure);
    }

    /// Makes the thread's own stack the current one.
    pub fn go_home(&mut self, time: u64) {
        if let Some(own) = self.thread.own_stack.take() {
            self.change_to(time, own);
        }
    }

    /// Makes the stack that holds `sp` the current one.
    pub fn move_to(&mut self, time: u64, sp: u64, arrival: Arrival) {
        let departure = self.thread.departure.take();
        if !self.thread.stays_on_stack(sp) {
            let is_announced = departure.is_some() || arrival == Arrival::Mark(Mark::Return);
            if !is_announced {
                self.end_abandoned_guests(time, sp, arrival);
            }
            // A function that passes a `longjmp` on looks like one that switches by it.
            let may_have_switched = is_announced && self.catalog.traits & SWITCHES_STACKS != 0;
            let has_landed = !may_have_switched && arrival == Arrival::Mark(Mark::Landing);
            if let Some(next) = self.next_stack(sp, is_announced, has_landed) {
                self.change_to(time, next);
            }
        }
        self.thread.stack.left_at = None;
        self.thread.stack.extend_to(sp);
        let since = departure.map_or(time, |departure| departure.time);
        self.show_stack(since, time, !matches!(arrival, Arrival::Mark(_)));
    }

    /// Ends the calls of a signal handler that left by `siglongjmp`, or those beyond a large gap.
    /// The signs are a landing elsewhere, or the unwinding of the call that the handler interrupted.
    fn end_abandoned_guests(&mut self, time: u64, sp: u64, arrival: Arrival) {
        let has_landed = arrival == Arrival::Mark(Mark::Landing);
        let stack = &self.thread.stack;
        if has_landed && stack.role == Role::Begun && !stack.may_extend_to(sp) {
            self.unwind_unmarked(time, u64::MAX);
        }
        while let Role::Guest { host, .. } = self.thread.stack.role
            && !self.thread.stack.holds(sp)
        {
            let host = match host {
                Some(base) => self.process.parked.take_at(base),
                None => self.thread.own_stack.take(),
            };
            let Some(host) = host else { return };
            let limit = sp + u64::from(arrival != Arrival::Exit);
            let is_cut_short = self.catalog.traits & ESCAPES_HANDLERS != 0
                && host.holds(sp)
                && (host.top()).is_some_and(|top| top.sp() < limit && !top.jumped);
            if !has_landed && !is_cut_short {
                return self.set_aside(time, host);
            }
            self.unwind_unmarked(time, u64::MAX);
            self.change_to(time, host);
        }
    }

    /// Takes the stack that an event at `sp` is on, unless that is the current one.
    fn next_stack(&mut self, sp: u64, is_announced: bool, has_landed: bool) -> Option<Stack> {
        let thread = &mut *self.thread;
        if thread.stays_on_stack(sp) {
            return None;
        }
        if let Some(own) = thread.own_stack.take_if(|own| own.holds(sp)) {
            return Some(own);
        }
        if let Some(base) = self.process.parked.find(sp) {
            return self.process.parked.take_at(base);
        }
        if has_landed && thread.stack.may_extend_to(sp) || thread.stack.adopt(sp) {
            return None;
        }
        if let Some(own) = thread.own_stack.take_if(|own| own.adopt(sp)) {
            return Some(own);
        }
        let (current, own) = (&thread.stack, thread.own_stack.as_ref());
        let nested = |nesting| Role::Guest {
            host: Some(current.base()),
            nesting,
        };
        let role = match (current.role, current.top()) {
            _ if is_announced => Role::Begun,
            (role @ Role::Guest { .. }, None) => role,
            // This program's switches have marks, so this is none.
            (Role::Begun | Role::Announced, Some(_)) => nested(1),
            (
                Role::Guest {
                    nesting: nesting @ 1..MAX_NESTING,
                    ..
                },
                _,
            ) => nested(nesting + 1),
            _ => Role::Guest {
                host: None,
                nesting: 0,
            },
        };
        let mut next = Stack::new(sp, role);
        if current.is_interrupted_at(sp) {
            next.bounds = current.signal_stack.clone();
        }
        next.base_depth = match role {
            Role::Guest { host: Some(_), .. } => current.depth(),
            _ => own.unwrap_or(current).depth(),
        };
        Some(next)
    }

    fn change_to(&mut self, time: u64, next: Stack) {
        let thread = &mut *self.thread;
        let is_host = |host: &Stack, guest: &Stack| matches!(guest.role, Role::Guest { host: Some(base), .. } if base == host.base());
        let is_visit = is_host(&thread.stack, &next);
        let has_same_host = matches!(next.role, Role::Guest { host: Some(_), .. })
            && next.role == thread.stack.role;
        let is_over = is_host(&next, &thread.stack) && thread.stack.top().is_none();
        // To the readers, a guest's calls are its host's.
        thread.shown.is_stale |= !is_visit && !is_over && !has_same_host;
        thread.in_run = false;
        let mut left = std::mem::replace(&mut thread.stack, next);
        if matches!(left.role, Role::Guest { .. } | Role::Begun) && !is_visit {
            left.role = Role::Unannounced;
        }
        self.set_aside(time, left);
    }

    fn set_aside(&mut self, time: u64, stack: Stack) {
        if stack.is_own() {
            self.thread.own_stack = Some(stack);
        } else if let Some(displaced) = self.process.parked.park(stack, self.index) {
            self.abandon(time, displaced);
        }
    }

    /// Tells the readers which stack the thread has been on `since` then, unless they know. One
    /// with no open call counts only if it `has_event` now, so that untraced coroutines add nothing.
    pub fn show_stack(&mut self, since: u64, time: u64, has_event: bool) {
        let (stack, shown) = (&self.thread.stack, self.thread.shown);
        let destination = match stack.top() {
            _ if stack.is_own() => Destination::Own,
            Some(top) => Destination::Call(top.call),
            None if has_event => Destination::New,
            // The readers may have its host's calls, and must keep them.
            None if !shown.is_stale => return,
            None => Destination::Own,
        };
        let has_coroutine = destination != Destination::Own;
        self.thread.shown = Shown {
            has_coroutine,
            is_stale: false,
        };
        if has_coroutine == shown.has_coroutine && !(has_coroutine && shown.is_stale) {
            return;
        }
        // Readers place it by its time, so the thread's events before it must be earlier.
        self.thread.in_run = false;
        let time = self.prepare(time.max(self.builder.time().max(self.thread.not_before) + 1));
        let mut switch =
            Annotation::on_thread(&SWITCH, self.thread.identity.tid, since.min(time)..time);
        switch.destination = destination;
        self.builder.annotate(&switch);
    }
}
