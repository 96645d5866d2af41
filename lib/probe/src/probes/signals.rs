//! Tells our breakpoints from the program's own signals. A thread that gets a signal in a
//! slot is first moved back to the program's code, so that no handler sees a slot's address.

use super::space::Phase;
use super::{Chooser, Probes};
use crate::sys::process;
use crate::sys::ptrace::{self, Restart, SignalInfo, SyscallStop};
use crate::tracer::remote::{Halt, Remote};
use crate::{Abi, Memory, Registers, Signal};
use libc::SIGTRAP;

impl Probes {
    /// Gives whether the signal is the program's.
    pub(super) fn on_signal(
        &mut self,
        tid: u32,
        signal: Signal,
        chooser: &mut dyn Chooser,
    ) -> Option<bool> {
        let space = self.space_of(tid)?;
        if space.borrow().phase == Phase::Passive {
            return None;
        }
        let mut registers = ptrace::registers(tid)?;
        let address = registers.breakpoint_address();
        if signal.number == SIGTRAP && space.borrow().text.site(address).is_some() {
            // If a SIGTRAP was already pending when the thread hit the breakpoint, the
            // kernel merged the two and describes the earlier one. That one is sent again
            // below.
            let is_ours = signal.code == libc::SI_KERNEL;
            let instruction = space.borrow_mut().text.instruction(address);
            if is_ours
                || instruction.is_some_and(|it| it.length() > 1)
                || self.threads[&tid]
                    .trap
                    .was_blocked(ptrace::signal_mask(tid)?)
            {
                self.tracer.discard_signal();
                registers.set_ip(address);
                self.repair_trap_state(tid);
                self.on_breakpoint(tid, registers, chooser);
                if !is_ours {
                    process::signal_thread(tid, SIGTRAP);
                }
                return Some(false);
            }
        }
        if signal.number == SIGTRAP && !signal.is_fault() && self.threads[&tid].trap.is_ignored() {
            // Another thread's breakpoint may have reset the action just now.
            self.tracer.discard_signal();
            return Some(true);
        }
        self.leave_slot(tid, signal, registers);
        if self.leave_sites(tid, signal, chooser) == Some(false) {
            return Some(false);
        }
        if signal.number == SIGTRAP {
            self.prepare_own_trap(tid, signal);
        }
        self.threads.get_mut(&tid)?.trap.expect_handler(tid);
        Some(true)
    }

    fn leave_slot(&mut self, tid: u32, signal: Signal, mut registers: Registers) -> Option<()> {
        let space = self.space_of(tid)?;
        let space = space.borrow();
        let mut is_undone = space.slots.leave(&mut registers)?;
        if is_undone && !signal.is_fault() {
            // If the thread went back to the breakpoint, the probe would fire twice. So step
            // it through the displaced instruction before the signal is delivered.
            let info = SignalInfo::of(tid)?;
            let mut thread = Remote::borrow(&mut self.tracer)?;
            thread.allow_traps();
            while is_undone {
                let halt = thread.run(Restart::Step)?;
                registers = ptrace::registers(tid)?;
                is_undone = space.slots.leave(&mut registers).unwrap_or(false);
                if !matches!(halt, Halt::Fault(fault) if fault.number == SIGTRAP) {
                    break;
                }
            }
            thread.substitute(&info);
        }
        if is_undone {
            self.threads.get_mut(&tid)?.retrying = Some((registers.ip(), registers.sp()));
        }
        ptrace::set_registers(tid, &registers);
        Some(())
    }

    /// Follows the system calls that load a library, change signal state or end a signal
    /// handler.
    pub(super) fn on_syscall(
        &mut self,
        tid: u32,
        place: SyscallStop,
        chooser: &mut dyn Chooser,
    ) -> Option<()> {
        let thread = self.threads.get_mut(&tid)?;
        let mut space = thread.space.borrow_mut();
        if matches!(space.phase, Phase::Passive) {
            return None;
        } else if let SyscallStop::Entry(call) = place {
            thread.syscall = (call.abi == Abi::X86_64).then_some(call.number as i64);
            thread.trap.on_syscall_entry(&call, Memory::of(tid));
            return None;
        }
        let number = thread.syscall.take()?;
        thread.trap.on_syscall_exit(tid, number);
        if number == libc::SYS_close && thread.is_loading && space.phase != Phase::Leaving {
            space.refresh(tid, chooser);
        } else if number == libc::SYS_rt_sigreturn && thread.retrying.is_some() {
            // A fault's handler has returned to a probe that has fired already, so the
            // thread goes past it unreported.
            let mut registers = ptrace::registers(tid)?;
            let (address, sp) = thread.retrying.take_if(|(_, sp)| *sp <= registers.sp())?;
            if (address, sp) == (registers.ip(), registers.sp()) {
                space.pass(None, &mut registers)?;
                ptrace::set_registers(tid, &registers);
            }
        }
        Some(())
    }
}
