//! Keeps the program's own use of SIGTRAP intact.
//!
//! When a thread that blocks or ignores SIGTRAP hits a breakpoint, the kernel unblocks the
//! signal and resets its action before we hear of it. To put the mask and the action back,
//! we must know them beforehand. Stopping at every system call would slow the program down,
//! so breakpoints on the C library's signal functions tell us when to look.

use super::Probes;
use super::text::Role;
use crate::procfs::{self, Disposition, signal_bit};
use crate::sys::ptrace::{self, SignalInfo};
use crate::tracer::remote::Remote;
use crate::{Abi, Call, Memory, Registers, Signal};
use byteorder::{ByteOrder, NativeEndian};
use libc::{SIGBUS, SIGFPE, SIGILL, SIGTRAP};
use std::cell::Cell;
use std::rc::Rc;

const TRAP: u64 = signal_bit(SIGTRAP);
/// Signals that a program hardly ever blocks, unless it blocks all signals.
const NEIGHBOURS: u64 = signal_bit(SIGILL) | signal_bit(SIGBUS) | signal_bit(SIGFPE);

/// The kernel's `struct sigaction`, which begins with the handler and the flags.
type Action = [u8; 32];

fn handler(action: &Action) -> usize {
    NativeEndian::read_u64(action) as usize
}

fn flags(action: &Action) -> i32 {
    NativeEndian::read_u64(&action[8..]) as i32
}

#[derive(Default)]
pub struct TrapState {
    /// The program's action for SIGTRAP, which the threads of a process share.
    action: Rc<Cell<Action>>,
    /// The thread's mask when it was last looked at.
    mask: u64,
    /// Whether the thread is about to make a system call that changes the action.
    awaits_action: bool,
    /// Whether it is about to make one that may change the mask.
    awaits_mask: bool,
    /// Whether its next pause is at the start of a signal handler.
    awaits_handler: bool,
    /// Whether it is in a signal handler whose return will change the mask.
    is_in_handler: bool,
}

impl TrapState {
    /// The state for a running thread that we attach to, in the same process as this one.
    pub fn for_attached(&self, tid: u32) -> Self {
        let mask = procfs::status_bits(tid, "SigBlk");
        Self {
            mask,
            // The kernel doesn't say whether a thread is in a handler, so assume that one
            // which blocks SIGTRAP is. If it blocks all signals there is no need, since
            // `was_blocked` notices when that ends.
            is_in_handler: mask & TRAP != 0 && mask & NEIGHBOURS != NEIGHBOURS,
            ..self.for_child(true)
        }
    }

    pub fn after_exec(pid: u32) -> Self {
        let state = Self::default().for_attached(pid);
        state.learn_if_ignored(pid);
        state
    }

    /// Finds out the one thing about the action that a single step would change.
    pub fn learn_if_ignored(&self, tid: u32) {
        let is_ignored = procfs::disposition(tid, SIGTRAP) == Disposition::Ignored;
        if is_ignored != self.is_ignored() {
            let (mut action, handler) = (
                Action::default(),
                if is_ignored {
                    libc::SIG_IGN
                } else {
                    libc::SIG_DFL
                },
            );
            action[..8].copy_from_slice(&handler.to_ne_bytes());
            self.action.set(action);
        }
    }

    pub fn for_child(&self, is_thread: bool) -> Self {
        Self {
            action: match is_thread {
                true => self.action.clone(),
                false => Rc::new(Cell::new(self.action.get())),
            },
            mask: self.mask,
            ..Self::default()
        }
    }

    pub fn needs_syscalls(&self) -> bool {
        self.awaits_action || self.awaits_mask || self.is_in_handler
    }

    pub fn is_ignored(&self) -> bool {
        handler(&self.action.get()) == libc::SIG_IGN
    }

    fn is_believed_blocked(&self) -> bool {
        self.mask & TRAP != 0
    }

    /// Whether SIGTRAP was blocked before a breakpoint unblocked it and left `mask`. The C
    /// library briefly blocks all signals without calling the functions that we watch, so a
    /// change in [`NEIGHBOURS`] outweighs the mask that we remember.
    pub fn was_blocked(&self, mask: u64) -> bool {
        let blocks_all = |mask| mask & NEIGHBOURS == NEIGHBOURS;
        match blocks_all(mask) == blocks_all(self.mask) {
            true => self.is_believed_blocked(),
            false => blocks_all(mask),
        }
    }

    /// At the entry of `sigaction` or `pthread_sigmask`, notes whether its system call must
    /// be watched.
    pub fn on_hook(&mut self, role: Role, registers: &Registers, memory: Memory) {
        let [first, new] = [0, 1].map(|index| registers.argument(index, memory).unwrap_or(0));
        if role == Role::SignalAction {
            self.awaits_action |= new != 0 && first as i32 == SIGTRAP;
        } else if let Some(signals) = memory.read_u64(new) {
            self.awaits_mask |= (signals | self.mask) & (TRAP | NEIGHBOURS) != 0;
        }
    }

    pub fn on_syscall_entry(&mut self, call: &Call, memory: Memory) {
        let mut action = Action::default();
        if (call.abi, call.number as i64) == (Abi::X86_64, libc::SYS_rt_sigaction)
            && call.args[0] as i32 == SIGTRAP
            && memory.read_exact(call.args[1], &mut action)
        {
            self.action.set(action);
        }
    }

    pub fn on_syscall_exit(&mut self, tid: u32, number: i64) {
        if matches!(number, libc::SYS_rt_sigprocmask | libc::SYS_rt_sigreturn) {
            self.mask = ptrace::signal_mask(tid).unwrap_or(self.mask);
            self.is_in_handler &= self.is_believed_blocked();
        }
        self.awaits_action &= number != libc::SYS_rt_sigaction;
        self.awaits_mask &= number != libc::SYS_rt_sigprocmask;
    }

    /// Called as a signal is delivered. It pauses the thread at the start of the handler,
    /// where the handler's mask can be read.
    pub fn expect_handler(&mut self, tid: u32) {
        self.awaits_handler = true;
        ptrace::interrupt(tid);
    }
}

impl Probes {
    pub(super) fn on_handler_entry(&mut self, tid: u32) -> Option<()> {
        let state = &mut self.threads.get_mut(&tid)?.trap;
        if !std::mem::take(&mut state.awaits_handler) {
            return None;
        }
        let mask = ptrace::signal_mask(tid)?;
        if state.was_blocked(mask) != (mask & TRAP != 0) {
            (state.mask, state.is_in_handler) = (mask, true);
        }
        // If the thread was single-stepped out of a slot, that trap reset the action just as
        // a breakpoint does.
        self.restore_ignored_trap(tid)
    }

    /// Undoes what the kernel did as the thread hit a breakpoint.
    pub(super) fn repair_trap_state(&mut self, tid: u32) -> Option<()> {
        let mask = ptrace::signal_mask(tid)?;
        let state = &mut self.threads.get_mut(&tid)?.trap;
        state.awaits_handler = false;
        if !state.was_blocked(mask) {
            return self.restore_ignored_trap(tid);
        }
        ptrace::set_signal_mask(tid, mask | TRAP);
        match handler(&state.action.get()) {
            libc::SIG_DFL => None,
            _ => self.exchange_trap_action(tid, true),
        }
    }

    /// Makes sure that the program's handler is installed when a SIGTRAP of its own is
    /// delivered.
    pub(super) fn prepare_own_trap(&mut self, tid: u32, signal: Signal) -> Option<()> {
        let state = &self.threads.get(&tid)?.trap;
        let action = state.action.clone();
        let is_fatal = signal.is_fault() && state.is_believed_blocked();
        if is_fatal || matches!(handler(&action.get()), libc::SIG_DFL | libc::SIG_IGN) {
            return None;
        }
        let info = SignalInfo::of(tid)?;
        if self.settle_trap_action(tid).is_some() {
            Remote::borrow(&mut self.tracer)?.raise_trap(&info);
        }
        if flags(&action.get()) & libc::SA_RESETHAND != 0 {
            action.take();
        }
        self.tracer.serve_next(tid);
        Some(())
    }

    /// Stops the other threads whose breakpoints may have just reset the action, or may be
    /// about to. If the action has been reset, this thread sets it again, and the result is
    /// `Some`.
    pub(super) fn settle_trap_action(&mut self, tid: u32) -> Option<()> {
        let thread = self.threads.get(&tid)?;
        let others = || {
            self.threads_in(&thread.space)
                .filter(|&(other, _)| other != tid)
        };
        // The parent of a `vfork` can't stop before its child has gone on.
        if handler(&thread.trap.action.get()) == libc::SIG_DFL
            || others().any(|(_, other)| other.pid != thread.pid)
        {
            return None;
        }
        let resets = |state: &TrapState| state.is_believed_blocked() || state.is_ignored();
        let suspects = Vec::from_iter(others().filter(|it| resets(&it.1.trap)).map(|it| it.0));
        self.tracer.hold(&suspects);
        (!suspects.is_empty() && procfs::disposition(tid, SIGTRAP) == Disposition::Default)
            .then(|| self.exchange_trap_action(tid, true))?
    }

    pub(super) fn restore_ignored_trap(&mut self, tid: u32) -> Option<()> {
        (self.threads.get(&tid)?.trap.is_ignored()).then(|| self.exchange_trap_action(tid, true))?
    }

    /// Catches up with a process that has run with no breakpoints on its signal functions.
    pub(super) fn learn_traps(&mut self, tid: u32) -> Option<()> {
        let shared = self.space_of(tid)?;
        for (&tid, thread) in self
            .threads
            .iter_mut()
            .filter(|it| Rc::ptr_eq(&it.1.space, &shared))
        {
            thread.trap = thread.trap.for_attached(tid);
        }
        self.threads.get(&tid)?.trap.action.take();
        self.tracer
            .can_borrow()
            .then(|| self.learn_trap_action(tid))?
    }

    /// Reads the action for SIGTRAP from a process that was already running when we
    /// attached.
    pub(super) fn learn_trap_action(&mut self, tid: u32) -> Option<()> {
        (procfs::disposition(tid, SIGTRAP) != Disposition::Default)
            .then(|| self.exchange_trap_action(tid, false))?
    }

    /// Has the thread call `rt_sigaction` for SIGTRAP. With `is_setting` it installs the
    /// action that we remember, and otherwise we remember the one that it has.
    fn exchange_trap_action(&mut self, tid: u32, is_setting: bool) -> Option<()> {
        let thread = self.threads.get(&tid)?;
        let mut space = thread.space.borrow_mut();
        let mut action = thread.trap.action.get();
        let place = ptrace::registers(tid)?.free_stack(action.len() as u64);
        space.text.write(place, &action).ok()?;
        let (new, old) = if is_setting { (place, 0) } else { (0, place) };
        let (gate, args) = (space.gate(tid)?, [SIGTRAP as u64, new, old, 8, 0, 0]);
        Remote::borrow(&mut self.tracer)?.syscall(gate, libc::SYS_rt_sigaction, args)?;
        (Memory::of(tid).read_exact(place, &mut action)).then(|| thread.trap.action.set(action))
    }
}
