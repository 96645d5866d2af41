//! Follows the dynamic loader, so that code is armed before any of it runs.

use super::inside::Inside;
use super::space::{Phase, Space};
use super::text::Role;
use super::{Chooser, Probes, Report};
use crate::tracer::remote::Remote;
use crate::{Memory, Registers};

impl Probes {
    /// Begins to probe a program just after its `exec`, when only it and its loader are
    /// mapped.
    pub(super) fn join_new_program(&mut self, pid: u32, chooser: &mut dyn Chooser) -> Option<()> {
        let wants_functions = chooser.wants_process(pid);
        let is_wanted = wants_functions || self.captures_syscalls();
        let inside = (self.capture.is_some()).then(|| Inside::new(pid, wants_functions));
        let thread = self.threads.get_mut(&pid)?;
        let mut space = thread.space.borrow_mut();
        if is_wanted {
            (space.phase, space.inside) = (Phase::Running, inside);
            space.refresh(pid, chooser);
            if space
                .modules
                .iter()
                .any(|it| it.is_loader && it.loaded().is_some())
            {
                (space.phase, thread.is_loading) = (Phase::Starting, true);
                if !space.inside.as_ref().is_some_and(Inside::has_loader) {
                    space.await_program_start();
                }
                space.plant();
                return Some(());
            }
        }
        self.reports.push_back(Report::Ready { pid });
        Some(())
    }

    /// Begins to probe a process that we attached to, at its first pause.
    pub(super) fn join_running(&mut self, tid: u32, chooser: &mut dyn Chooser) -> Option<()> {
        let shared = self.space_of(tid)?;
        let pid = shared.borrow().pid;
        shared.borrow_mut().phase = Phase::Passive;
        let wants_functions = chooser.wants_process(pid);
        if wants_functions || self.captures_syscalls() {
            self.remove_stale_sites(tid);
            shared.borrow_mut().inside = self
                .capture
                .is_some()
                .then(|| Inside::new(pid, wants_functions));
            self.learn_trap_action(tid);
            shared.borrow_mut().phase = Phase::Running;
            shared.borrow_mut().refresh(tid, chooser);
            // The loader has probably called the resolvers of indirect functions already, so
            // we call them again to learn their results.
            self.resolve_all(tid, chooser);
            // A call that the attach has cut short begins again with no hook before it.
            let captures_syscalls = self.captures_syscalls();
            for thread in self.threads.values_mut().filter(|it| it.pid == pid) {
                thread.inside.awaits_call = captures_syscalls;
            }
        }
        self.reports.push_back(Report::Ready { pid });
        Some(())
    }

    /// Handles the breakpoint on the function that the loader calls before and after each
    /// change to its list of modules.
    pub(super) fn on_loader(
        &mut self,
        tid: u32,
        role: Role,
        chooser: &mut dyn Chooser,
    ) -> Option<()> {
        let thread = self.threads.get_mut(&tid)?;
        let mut space = thread.space.borrow_mut();
        if role == Role::ProgramStart && space.phase != Phase::Starting {
            return None;
        }
        space.refresh(tid, chooser);
        thread.is_loading = role == Role::Loader
            && is_loader_busy(&space, tid).unwrap_or(space.phase == Phase::Starting);
        if space.phase == Phase::Starting && !thread.is_loading {
            space.phase = Phase::Running;
            self.reports.push_back(Report::Ready { pid: space.pid });
            if space.inside.as_ref().is_some_and(|it| !it.has_breakpoints) {
                drop(space);
                self.drop_resolvers(tid, chooser);
            }
        }
        Some(())
    }

    fn resolve_all(&mut self, tid: u32, chooser: &mut dyn Chooser) -> Option<()> {
        let resolvers = Vec::from_iter(self.space_of(tid)?.borrow().unresolved.keys().copied());
        for resolver in resolvers {
            self.resolve(tid, resolver, chooser);
        }
        Some(())
    }

    /// Rids a program that is about to start of the only breakpoints that it has.
    fn drop_resolvers(&mut self, tid: u32, chooser: &mut dyn Chooser) -> Option<()> {
        self.resolve_all(tid, chooser);
        let shared = self.space_of(tid)?;
        let mut space = shared.borrow_mut();
        for address in space.text.remove_idle() {
            space.slots.forget(&(address..address + 1));
        }
        Some(())
    }

    /// Has the paused thread call the resolver of an indirect function, and probes the result.
    pub(super) fn resolve(
        &mut self,
        tid: u32,
        resolver: u64,
        chooser: &mut dyn Chooser,
    ) -> Option<()> {
        self.muted(tid, |probes| probes.call_resolver(tid, resolver, chooser))
    }

    fn call_resolver(&mut self, tid: u32, resolver: u64, chooser: &mut dyn Chooser) -> Option<()> {
        let shared = self.space_of(tid)?;
        let mut space = shared.borrow_mut();
        let gate = space.gate(tid)?;
        // The call will hit the resolver's breakpoint, and memory for its slot can't be
        // mapped in the middle of the call. So make the slot now.
        if space.text.site(resolver).is_some() {
            space.slot(Some(&mut self.tracer), resolver)?;
        }
        let memory = space.text.writer();
        let write = |address, word: u64| memory(address, &word.to_ne_bytes());
        let pass = |registers: &mut Registers| {
            registers.set_ip(registers.breakpoint_address());
            space.pass(None, registers).is_some()
        };
        let address = Remote::borrow(&mut self.tracer)?.call(resolver, gate, write, pass);
        if address.is_some() {
            space.text.remove_role(resolver, Role::Resolver);
        }
        address.and_then(|address| space.resolved(resolver, address, tid, chooser));
        drop(space);
        self.restore_ignored_trap(tid)
    }
}

/// Whether the loader says, through the executable's `DT_DEBUG`, that a change is under way.
fn is_loader_busy(space: &Space, tid: u32) -> Option<bool> {
    const R_STATE_OFFSET: u64 = 24;
    let memory = Memory::of(tid);
    let executable = space.modules.iter().find(|module| module.is_executable)?;
    let placed = space.load(executable, tid).ok()?;
    let pointer = placed.image.loader_state_pointer?.wrapping_add(placed.bias);
    let r_debug = memory.read_u64(pointer).filter(|&address| address != 0)?;
    Some(memory.read_u64(r_debug + R_STATE_OFFSET)? as u32 != 0)
}
