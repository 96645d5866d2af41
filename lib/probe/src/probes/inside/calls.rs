//! System calls in a process that has sites: which are recorded, and which we must see for ourselves.
//!
//! A thread can always be stopped at its calls as well. While its lane has an open call, the hooks
//! report that one, and its stops are not reported.

use super::pool::Seat;
use crate::probes::{Probes, Report};
use crate::sys::ptrace::{self, SyscallStop};
use crate::{Call, Event, Kind, Needs, Options, Register, Registers, Wake};
use libc::{SYS_arch_prctl, SYS_execve, SYS_execveat, SYS_mlockall, SYS_prctl, SYS_prlimit64};
use libc::{SYS_rt_sigreturn, SYS_seccomp, SYS_setrlimit};
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use trtools_runtime::layout::capture::{LAST_CALL, NO_RECIPE, SUMMON};

/// These change what the hooks may do, or what earlier records would be read with.
const GUARDED: [i64; 8] = [
    SYS_arch_prctl,
    SYS_execve,
    SYS_execveat,
    SYS_mlockall,
    SYS_prctl,
    SYS_prlimit64,
    SYS_seccomp,
    SYS_setrlimit,
];
/// These don't return once to the thread that made them.
const IRREGULAR: [i64; 7] = [
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_fork,
    libc::SYS_vfork,
    libc::SYS_exit,
    libc::SYS_exit_group,
    SYS_rt_sigreturn,
];

/// What a stub in mid-function leaves free below the stack pointer.
const RED_ZONE: u64 = 128;
const SYSCALL_BYTES: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Treatment {
    Ignored,
    /// The hook summons us, and the thread stops at the call.
    Stopped,
    Recorded,
}

/// The recipes for system calls, with which every region's begin.
pub struct CallTable {
    pub is_recorded: bool,
    pub words: Vec<u32>,
}

fn base_needs() -> [Needs; 2] {
    let [mut given, mut result] = <[Needs; 2]>::default();
    result.register(Register::RESULT);
    given.include(&result);
    given.register(Register::STACK);
    Register::OF_SYSCALL
        .into_iter()
        .for_each(|it| given.register(it));
    [given, result]
}

impl CallTable {
    pub fn new(options: &Options, needs_of: Option<&dyn Fn(u64) -> Option<[Needs; 2]>>) -> Self {
        let mut words = vec![NO_RECIPE; 2 * (LAST_CALL as usize + 1)];
        for number in 0..=u64::from(LAST_CALL) {
            let call = Call::numbered(number);
            let is_among = |set: &[i64]| set.contains(&(number as i64));
            let wanted = needs_of.filter(|_| options.syscalls.contains(&call));
            let is_regular =
                !is_among(&GUARDED) && !is_among(&IRREGULAR) && number < LAST_CALL.into();
            let Some(needs) = wanted.filter(|_| is_regular).and_then(|it| it(number)) else {
                if wanted.is_some() || is_among(&GUARDED) {
                    words[2 * number as usize] = SUMMON;
                }
                continue;
            };
            let sides = needs.into_iter().zip(base_needs()).enumerate();
            for (side, (mut needs, base)) in sides.take(1 + usize::from(options.exits)) {
                needs.include(&base);
                // The reader has the arguments from the entry.
                needs.registers = base.registers;
                words[2 * number as usize + side] = 4 * words.len() as u32;
                words.extend(needs.recipe());
            }
        }
        Self {
            is_recorded: needs_of.is_some(),
            words,
        }
    }

    /// The registers in the records of an entry and of an end.
    pub fn registers(&self) -> [u32; 2] {
        base_needs().map(|it| it.registers)
    }

    /// For an instruction whose call has this number, if that is constant.
    pub fn treatment(&self, number: Option<u32>) -> Treatment {
        match number.map(|it| (i64::from(it), self.words[2 * it.min(LAST_CALL) as usize])) {
            None if self.is_recorded => Treatment::Recorded,
            // Unwinders know a signal's frame by that code. A thread in a handler stops at every call anyway.
            Some((libc::SYS_rt_sigreturn, _) | (_, NO_RECIPE)) => Treatment::Ignored,
            None | Some((_, SUMMON)) => Treatment::Stopped,
            Some(_) => Treatment::Recorded,
        }
    }

    pub fn has_end(&self, number: u64) -> bool {
        self.words[2 * number.min(LAST_CALL.into()) as usize + 1] != NO_RECIPE
    }
}

/// The call at `address`, given the registers that a hook beside it has.
pub fn call_at(address: u64, number: u64, registers: &Registers) -> Call {
    Call {
        number: (number as u32).into(),
        ip: address + SYSCALL_BYTES,
        sp: registers.sp().wrapping_add(RED_ZONE),
        ..registers.syscall()
    }
}

/// A thread's part in capturing.
#[derive(Default)]
pub struct CallState {
    pub(super) seat: Option<Rc<Seat>>,
    /// Whether it must stop at its next system call, until that ends.
    pub awaits_call: bool,
    /// Whether the stops of the call that it is in are not to be reported.
    pub is_hidden: bool,
    is_in_hook: bool,
    is_ending_handler: bool,
    pub(super) is_summoned: bool,
    /// The thread that waits for it, if it is a child of `vfork`.
    pub vfork_parent: Option<u32>,
    /// Its stack pointer at a signal whose handler is to be followed, until that has begun.
    pub(super) signalled_at: Option<u64>,
    /// The same at the start of each such handler.
    pub(super) handlers: Vec<u64>,
    /// The instruction and stack pointer that a handler was shown in place of a stub's, and the stub's.
    pub(super) diversions: Vec<((u64, u64), u64)>,
}

impl CallState {
    pub fn needs_syscalls(&self) -> bool {
        self.awaits_call || self.is_summoned || !self.handlers.is_empty()
    }
}

impl Probes {
    /// Follows a stop at a system call. Gives whether the call is the program's own.
    pub(in crate::probes) fn on_syscall_inside(
        &mut self,
        tid: u32,
        place: SyscallStop,
    ) -> Option<bool> {
        /// A stack pointer that is further than this from a frame is on another stack.
        const SAME_STACK: u64 = 1 << 20;
        let open_call = self.open_call(tid);
        let thread = self.threads.get_mut(&tid)?;
        let (state, space) = (&mut thread.inside, thread.space.borrow());
        let is_in_region = |ip| {
            space
                .inside
                .as_ref()
                .is_some_and(|it| it.region_around(ip).is_some())
        };
        let SyscallStop::Entry(call) = place else {
            drop(space);
            let is_own = !std::mem::take(&mut state.is_in_hook);
            if is_own && std::mem::take(&mut state.awaits_call) {
                // It may have a new thread pointer, or have lent its own to a child.
                self.give_lane(tid);
                self.after_handler(tid);
            }
            return Some(is_own);
        };
        state.is_in_hook = is_in_region(call.ip);
        state.is_hidden = state.is_in_hook || open_call.is_some();
        drop(space);
        if state.is_in_hook {
            return Some(false);
        }
        if call.number as i64 == SYS_rt_sigreturn {
            state.is_ending_handler = state.handlers.pop().is_some();
        } else {
            // A handler may have been left by `longjmp`.
            state
                .handlers
                .retain(|&sp| !(1..SAME_STACK).contains(&call.sp.wrapping_sub(sp)));
        }
        state.awaits_call |= state.is_ending_handler || call.number as i64 == SYS_arch_prctl;
        self.guard(tid, &call);
        Some(true)
    }

    /// If a handler has just returned, sends its thread on as the sites need.
    fn after_handler(&mut self, tid: u32) -> Option<()> {
        let thread = self.threads.get_mut(&tid)?;
        let (state, space) = (&mut thread.inside, thread.space.borrow());
        std::mem::take(&mut state.is_ending_handler).then_some(())?;
        let mut registers = ptrace::registers(tid)?;
        let (inside, here) = (space.inside.as_ref()?, (registers.ip(), registers.sp()));
        let diverted = state
            .diversions
            .iter()
            .rfind(|it| it.0 == here)
            .map(|it| it.1);
        if state.handlers.is_empty() {
            state.diversions.clear();
        }
        // The call will be made again, with no hook before it.
        state.awaits_call = inside.regions().any(|it| {
            it.planned
                .has_syscall_at(here.0.wrapping_sub(it.placement.bias))
        });
        registers.set_ip(diverted.or_else(|| inside.regions().find_map(|it| it.detour(here.0)))?);
        ptrace::set_registers(tid, &registers);
        Some(())
    }

    /// Gives up the sites before a call after which they would harm the program.
    pub(super) fn guard(&mut self, tid: u32, call: &Call) -> Option<()> {
        const ENABLE_SHADOW_STACK: u32 = 0x5001;
        let [first, second] = [call.args[0] as u32, call.args[1] as u32];
        #[allow(non_upper_case_globals)]
        let (why, needs_memory) = match call.number as i64 {
            SYS_seccomp if first <= libc::SECCOMP_SET_MODE_FILTER => (super::room::FILTERED, false),
            SYS_prctl if first == libc::PR_SET_SECCOMP as u32 => (super::room::FILTERED, false),
            SYS_prctl
                if [first, second] == [libc::PR_SET_DUMPABLE as u32, 0]
                    && !crate::procfs::can_read_any_process() =>
            {
                (super::room::HIDDEN, false)
            }
            SYS_arch_prctl if first == ENABLE_SHADOW_STACK => (super::room::SHADOWED, false),
            SYS_mlockall => (super::room::LOCKED, true),
            SYS_setrlimit if first == libc::RLIMIT_AS => (super::room::LIMITED, true),
            SYS_prlimit64 if second == libc::RLIMIT_AS && call.args[2] != 0 => {
                (super::room::LIMITED, true)
            }
            _ => return None,
        };
        self.space_of(tid)?
            .borrow_mut()
            .inside
            .as_mut()?
            .refuse(why);
        needs_memory.then(|| self.shrink_pool(tid))?
    }

    /// The number of the call whose entry a thread has recorded, and whose end it has not.
    pub(super) fn open_call(&self, tid: u32) -> Option<u64> {
        let (pool, seat) = self.lane_of(tid)?;
        pool.lane(&seat)
            .open_call
            .load(SeqCst)
            .checked_sub(1)
            .map(u64::from)
    }

    pub(super) fn set_open_call(&self, tid: u32, number: Option<u64>) {
        if let Some((pool, seat)) = self.lane_of(tid) {
            (pool.lane(&seat).open_call).store(number.map_or(0, |it| it as u32 + 1), SeqCst);
        }
    }

    /// Reports the end of a stopped thread's open call, in place of its hook.
    pub(super) fn end_call(&mut self, tid: u32, call: Call, result: u64) -> Option<()> {
        self.set_open_call(tid, None);
        let (pid, kind) = (
            self.threads.get(&tid)?.pid,
            Kind::SyscallExit {
                call,
                result: result as i64,
            },
        );
        let is_wanted = self.capture.as_ref()?.calls.has_end(call.number);
        is_wanted.then(|| {
            self.reports
                .push_back(Report::Wake(Wake::Event(Event { pid, tid, kind })))
        })
    }

    /// The same if the thread has just come out of the kernel. Gives false if the call has yet to be made.
    pub(super) fn end_interrupted_call(&mut self, tid: u32, registers: &Registers) -> Option<bool> {
        let number = self.open_call(tid)?;
        let shared = self.space_of(tid)?;
        let is_next = |it: &super::Region| {
            it.planned
                .has_syscall_at(registers.ip().wrapping_sub(it.placement.bias))
        };
        if shared.borrow().inside.as_ref()?.regions().any(is_next) {
            return Some(false);
        }
        self.end_call(
            tid,
            Call {
                number,
                ..registers.syscall()
            },
            registers.result(),
        );
        // The kernel may have it make the call again, with no hook before it.
        self.threads.get_mut(&tid)?.inside.awaits_call = true;
        Some(true)
    }

    /// Whether a thread's process has calls that only its stops would show.
    pub(in crate::probes) fn must_see_every_call(&self, tid: u32) -> bool {
        let space = self.threads.get(&tid).map(|it| it.space.borrow());
        match space.as_ref().and_then(|it| it.inside.as_ref()) {
            Some(inside) if inside.refusal.is_none() => {
                inside.is_due || inside.modules.iter().any(|it| it.hides_calls.is_some())
            }
            Some(inside) => inside.is_due || self.captures_syscalls(),
            None => self.captures_syscalls(),
        }
    }
}
