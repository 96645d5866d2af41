//! Gets a thread out of the stubs and the hook before its signal is delivered. So no handler
//! or unwinder meets our code, the hook is never entered twice, and the regions can be unmapped.

use crate::probes::{Chooser, Probes};
use crate::sys::ptrace::{self, Restart, SignalInfo};
use crate::tracer::remote::{Halt, Remote};
use crate::{Registers, Signal};

/// A thread that has taken this many steps is in a loop that lies wholly in a stub.
const MOST_STEPS: usize = 100;

impl Probes {
    /// Gives whether the signal is to be reported now.
    pub(in crate::probes) fn leave_sites(
        &mut self,
        tid: u32,
        signal: Signal,
        chooser: &mut dyn Chooser,
    ) -> Option<bool> {
        self.pool_of(tid)?;
        let mut registers = ptrace::registers(tid)?;
        if signal.is_fault() && self.leave_hook(tid, &mut registers, chooser).is_some() {
            // The hook read memory as another thread unmapped it.
            self.tracer.discard_signal();
            return Some(false);
        }
        let mut is_diverted = false;
        if self.is_in_sites(tid, &mut registers) {
            let info = SignalInfo::of(tid)?;
            is_diverted = self.step_out(tid, &mut registers, signal.is_fault(), chooser)?;
            Remote::borrow(&mut self.tracer)?.substitute(&info);
        }
        if self.end_interrupted_call(tid, &registers) == Some(false)
            && signal.number != libc::SIGSTOP
        {
            // The call's entry has been recorded, so the signal must come after it has begun.
            Remote::borrow(&mut self.tracer)?.postpone(signal.number)?;
            self.threads.get_mut(&tid)?.inside.is_hidden = true;
            return Some(false);
        }
        let follows_handler = is_diverted || self.captures_syscalls();
        self.threads.get_mut(&tid)?.inside.signalled_at = follows_handler.then_some(registers.sp());
        Some(true)
    }

    /// The same for a paused thread that is to be detached.
    pub(in crate::probes) fn leave_sites_for_good(
        &mut self,
        tid: u32,
        chooser: &mut dyn Chooser,
    ) -> Option<()> {
        self.withdraw(tid);
        let mut registers = ptrace::registers(tid)?;
        if self.is_in_sites(tid, &mut registers) {
            self.step_out(tid, &mut registers, false, chooser)?;
            self.tracer.discard_signal();
            self.restore_ignored_trap(tid);
        }
        Some(())
    }

    /// Whether a thread is in a region. One that is on its way there, at a jump in padding, is taken there.
    fn is_in_sites(&self, tid: u32, registers: &mut Registers) -> bool {
        let space = self.threads.get(&tid).map(|it| it.space.borrow());
        let Some((space, inside)) = space
            .as_ref()
            .and_then(|it| Some((it, it.inside.as_ref()?)))
        else {
            return false;
        };
        if let Some(target) = space.text.jump_at(registers.ip())
            && inside
                .region_around(target)
                .is_some_and(|it| !it.is_door(registers.ip()))
        {
            registers.set_ip(target);
            ptrace::set_registers(tid, registers);
        }
        inside.region_around(registers.ip()).is_some()
    }

    /// Gives whether the thread has been put at an instruction that has moved, where it can't go on.
    fn step_out(
        &mut self,
        tid: u32,
        registers: &mut Registers,
        mut is_stuck: bool,
        chooser: &mut dyn Chooser,
    ) -> Option<bool> {
        let (shared, was_stepping) = (self.space_of(tid)?, registers.is_stepping());
        self.threads.get(&tid)?.trap.learn_if_ignored(tid);
        let (mut steps, mut is_diverted) = (0, false);
        while self.is_in_sites(tid, registers) {
            if self.leave_hook(tid, registers, chooser).is_some() {
                is_stuck = false;
                continue;
            }
            if is_stuck || steps >= MOST_STEPS {
                let mut space = shared.borrow_mut();
                let inside = space.inside.as_mut()?;
                let (stub, region) = (registers.ip(), inside.region_around(registers.ip())?);
                if let Some(original) = region.planned.plan.original_of(stub, &region.placement) {
                    registers.set_ip(original.wrapping_add(region.placement.bias));
                    (self.threads.get_mut(&tid)?.inside.diversions)
                        .push(((registers.ip(), registers.sp()), stub));
                    is_diverted = true;
                    break;
                } else if is_stuck {
                    // The stack has overflowed, or an exit's own instruction has faulted.
                    inside.is_pinned = true;
                    break;
                }
            }
            let mut thread = Remote::borrow(&mut self.tracer)?;
            thread.allow_traps();
            is_stuck = !matches!(thread.run(Restart::Step)?, Halt::Fault(fault) if fault.number == libc::SIGTRAP);
            (*registers, steps) = (ptrace::registers(tid)?, steps + 1);
        }
        // A stub that pushes the flags has pushed the one for our steps too.
        registers.set_stepping(was_stepping);
        ptrace::set_registers(tid, registers);
        Some(is_diverted)
    }
}
