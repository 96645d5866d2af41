//! Follows the dynamic loader, so that code is armed before any of it runs.

use super::space::{Phase, Space};
use super::text::Role;
use super::{Chooser, Probes, Report};
use crate::tracer::remote::Remote;
use crate::{Memory, Registers, procfs};

impl Probes {
    /// Begins to probe a program just after its `exec`, when only it and its loader are
    /// mapped.
    pub(super) fn join_new_program(&mut self, pid: u32, chooser: &mut dyn Chooser) -> Option<()> {
        let thread = self.threads.get_mut(&pid)?;
        let mut space = thread.space.borrow_mut();
        if chooser.wants_process(pid) {
            space.phase = Phase::Running;
            space.refresh(pid, chooser);
            if space
                .modules
                .iter()
                .any(|it| it.is_loader && it.loaded().is_some())
            {
                (space.phase, thread.is_loading) = (Phase::Starting, true);
                // Some loaders tell debuggers nothing, so also stop at the program's first
                // instruction.
                let start = procfs::auxiliary_value(pid, libc::AT_ENTRY)?;
                space.text.add(start, Role::ProgramStart);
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
        if chooser.wants_process(pid) {
            self.learn_trap_action(tid);
            shared.borrow_mut().phase = Phase::Running;
            shared.borrow_mut().refresh(tid, chooser);
            // The loader has probably called the resolvers of indirect functions already, so
            // we call them again to learn their results.
            let resolvers = Vec::from_iter(shared.borrow().unresolved.keys().copied());
            for resolver in resolvers {
                self.resolve(tid, resolver, chooser);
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
        let shared = self.space_of(tid)?;
        let mut space = shared.borrow_mut();
        let gate = space.gate(tid)?;
        // The call will hit the resolver's breakpoint, and memory for its slot can't be
        // mapped in the middle of the call. So make the slot now.
        space.slot(Some(&mut self.tracer), resolver)?;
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
