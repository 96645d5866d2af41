//! Keeps track of threads and processes as they start and end, and detaches from them.

use super::inside::CallState;
use super::own_traps::TrapState;
use super::space::{Phase, Space};
use super::{Chooser, Probes, Report, Shared, Thread};
use crate::procfs::{self, signal_bit};
use crate::sys::ptrace;
use crate::tracer::remote::Remote;
use crate::{Error, Event, Kind, Memory};
use std::cell::RefCell;
use std::rc::Rc;

impl Thread {
    fn new(pid: u32, space: Shared<Space>, is_reported: bool, trap: TrapState) -> Self {
        Self {
            pid,
            space,
            is_reported,
            trap,
            is_loading: false,
            syscall: None,
            looping: None,
            retrying: None,
            entered: Vec::new(),
            inside: CallState::default(),
            was_offered_sampling: false,
            sampling: None,
        }
    }
}

impl Probes {
    fn open_space(&self, pid: u32, tid: u32, phase: Phase) -> Result<Shared<Space>, Error> {
        let space = Space::open(pid, tid, phase, self.debug_roots.clone())
            .map_err(|cause| Error::system(&format!("open the memory of process {pid}"), cause))?;
        Ok(Rc::new(RefCell::new(space)))
    }

    pub(super) fn adopt_first_threads(&mut self) -> Result<(), Error> {
        let mut threads: Vec<_> = self.tracer.threads().collect();
        threads.sort_unstable();
        for process in threads.chunk_by(|a, b| a.0 == b.0) {
            let pid = process[0].0;
            let phase = match self.tracer.command_pid() == Some(pid) {
                true => Phase::Passive,
                false => Phase::Attaching,
            };
            // Any one thread may have ended by now.
            let open = |&(_, tid): &(u32, u32)| self.open_space(pid, tid, phase);
            let space = process.iter().flat_map(open).next();
            let space = space.map_or_else(|| open(&process[0]), Ok)?;
            let trap = TrapState::default();
            for &(_, tid) in process {
                let thread = Thread::new(pid, space.clone(), true, trap.for_attached(tid));
                self.threads.insert(tid, thread);
            }
        }
        Ok(())
    }

    pub(super) fn on_family_event(&mut self, event: Event, chooser: &mut dyn Chooser) {
        let Event { pid, tid, kind } = event;
        match kind {
            Kind::Spawned { child, thread } => drop(self.on_spawn(tid, child, thread)),
            Kind::Started { .. } if !self.threads.contains_key(&tid) => self.on_orphan(pid),
            Kind::Exec { former_tid } => self.on_exec(pid, former_tid, chooser),
            Kind::Exited { .. } => self.on_exit(tid),
            _ => {}
        }
    }

    fn on_spawn(&mut self, tid: u32, child: u32, is_thread: bool) -> Option<()> {
        let parent = self.threads.get(&tid)?;
        let (space, trap) = (parent.space.clone(), parent.trap.for_child(is_thread));
        let flags = spawning_flags(tid);
        let mut thread = if is_thread {
            Thread::new(parent.pid, space, parent.is_reported, trap)
        } else if flags & libc::CLONE_VM != 0 {
            Thread::new(child, space, self.follow, trap)
        } else {
            Thread::new(child, self.copy_space(&space, child)?, self.follow, trap)
        };
        if flags & libc::CLONE_VM != 0 && flags & libc::CLONE_VFORK != 0 {
            thread.inside.vfork_parent = Some(tid);
            // It lends its lane's key to the child, and must get that back.
            self.threads.get_mut(&tid)?.inside.awaits_call = self.capture.is_some();
        }
        self.threads.insert(child, thread);
        Some(())
    }

    fn copy_space(&mut self, space: &Shared<Space>, child: u32) -> Option<Shared<Space>> {
        let mut copy = match space.borrow().copied_to(child) {
            Ok(copy) => copy,
            Err(_) if procfs::has_ended(child) => return None,
            Err(_) if space.borrow().text.is_untouched() => return None,
            Err(cause) => {
                let warning = format!(
                    "cannot reach the breakpoints in process {child}, which will die if it meets one: \
                     {cause}; trace it as root"
                );
                self.reports.push_back(Report::Warning(warning));
                return None;
            }
        };
        if !self.follow || self.is_leaving {
            copy.phase = Phase::Leaving;
            copy.lift_all();
        } else {
            copy.text.replant();
        }
        Some(Rc::new(RefCell::new(copy)))
    }

    fn on_orphan(&mut self, pid: u32) {
        match (self.last_ended.clone()).and_then(|space| self.copy_space(&space, pid)) {
            Some(space) => {
                let trap = TrapState::default().for_attached(pid);
                let thread = Thread::new(pid, space, self.follow, trap);
                self.threads.insert(pid, thread);
            }
            None => self.tracer.let_go(pid),
        }
    }

    fn on_exec(&mut self, pid: u32, former_tid: u32, chooser: &mut dyn Chooser) {
        let former = self.threads.remove(&former_tid);
        self.threads.retain(|_, thread| thread.pid != pid);
        let Some(former) = former else { return };
        self.leave_if_unwanted(&former.space);
        if !former.is_reported || self.is_leaving {
            return self.tracer.let_go(pid);
        }
        match self.open_space(pid, pid, Phase::Passive) {
            Ok(space) => {
                let thread = Thread::new(pid, space, true, TrapState::after_exec(pid));
                self.threads.insert(pid, thread);
                self.join_new_program(pid, chooser);
            }
            Err(error) => {
                // The new program's memory can't be opened. The thread needs some address
                // space, so it keeps the old one, emptied of breakpoints.
                former.space.borrow_mut().phase = Phase::Passive;
                former.space.borrow_mut().inside = None;
                former.space.borrow_mut().text.forget(&(0..u64::MAX));
                former.space.borrow_mut().statics.forget(&(0..u64::MAX));
                self.threads.insert(pid, former);
                (self.reports).extend([Report::Warning(error.to_string()), Report::Ready { pid }]);
            }
        }
    }

    fn on_exit(&mut self, tid: u32) {
        if let Some(thread) = self.threads.remove(&tid) {
            self.leave_if_unwanted(&thread.space);
            self.last_ended = Some(thread.space);
        }
    }

    pub(super) fn threads_in(&self, space: &Shared<Space>) -> impl Iterator<Item = (u32, &Thread)> {
        let all = self.threads.iter().map(|(&tid, thread)| (tid, thread));
        all.filter(|(_, thread)| Rc::ptr_eq(&thread.space, space))
    }

    /// Leaves an address space once only unreported threads use it. That happens when a
    /// child which shares its parent's memory outlives the parent.
    fn leave_if_unwanted(&mut self, space: &Shared<Space>) {
        let mut threads = self.threads_in(space).peekable();
        if threads.peek().is_some() && threads.all(|(_, thread)| !thread.is_reported) {
            drop(threads);
            self.begin_leaving(space);
        }
    }

    pub(super) fn begin_leaving(&mut self, space: &Shared<Space>) {
        if std::mem::replace(&mut space.borrow_mut().phase, Phase::Leaving) == Phase::Leaving {
            return;
        }
        space.borrow_mut().lift_all();
        for tid in Vec::from_iter(self.threads_in(space).map(|(tid, _)| tid)) {
            self.threads.entry(tid).and_modify(|it| it.sampling = None);
            match self.tracer.is_alive(tid) {
                true => ptrace::interrupt(tid),
                false => self.forget_thread(tid),
            }
        }
    }

    /// Detaches a paused thread. The last thread to go unmaps the memory that we mapped in
    /// its process.
    pub(super) fn leave_thread(&mut self, tid: u32, chooser: &mut dyn Chooser) -> Option<()> {
        // If the thread hit a breakpoint just before we paused it, the kernel reports the
        // pause first. That SIGTRAP must reach us before we detach, or it would kill the
        // program. So must a sample's SIGSTOP.
        let pending = procfs::status_bits(tid, "SigPnd") & !ptrace::signal_mask(tid)?;
        if pending & (signal_bit(libc::SIGTRAP) | signal_bit(libc::SIGSTOP)) != 0 {
            self.tracer.discard_signal();
            return None;
        }
        let shared = self.space_of(tid)?;
        if shared.borrow().inside.is_some() {
            self.leave_sites_for_good(tid, chooser)?;
        }
        // A detached thread may get a SIGTRAP that we don't see, so the program's action for
        // it must be right before the first one goes.
        if !std::mem::replace(&mut shared.borrow_mut().has_freed_thread, true) {
            self.settle_trap_action(tid);
        }
        let mut space = shared.borrow_mut();
        let mut registers = ptrace::registers(tid)?;
        if space.slots.leave(&mut registers).is_some() {
            ptrace::set_registers(tid, &registers);
        }
        let is_alone = |(other, _)| other == tid || !self.tracer.is_alive(other);
        if self.threads_in(&shared).all(is_alone) {
            self.unmap_sites(&mut space);
            let Space { slots, text, .. } = &mut *space;
            for arena in slots.clear(text) {
                let args = [arena.start, arena.end - arena.start, 0, 0, 0, 0];
                (space.gate(tid).zip(Remote::borrow(&mut self.tracer)))
                    .and_then(|(gate, thread)| thread.syscall(gate, libc::SYS_munmap, args));
            }
        }
        self.forget_thread(tid);
        Some(())
    }

    pub(super) fn forget_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
        self.tracer.let_go(tid);
    }
}

/// What the thread has asked of `clone`, or would have for the child that it is making.
fn spawning_flags(tid: u32) -> i32 {
    let memory = Memory::of(tid);
    let flags = ptrace::registers(tid).and_then(|registers| match registers.syscall_number() {
        libc::SYS_vfork => Some((libc::CLONE_VM | libc::CLONE_VFORK) as u64),
        libc::SYS_clone => registers.argument(0, memory),
        libc::SYS_clone3 => memory.read_u64(registers.argument(0, memory)?),
        _ => None,
    });
    flags.unwrap_or(0) as i32
}
