//! Gives threads their lanes, and serves those whose hooks can't go on by themselves.

use super::calls::call_at;
use super::hook::HOOK;
use super::pool::{Pool, Purpose, Seat};
use super::reader::Served;
use crate::probes::space::Phase;
use crate::probes::text::Role;
use crate::probes::{Chooser, Probes};
use crate::sys::ptrace::{self, Stop};
use crate::tracer::Current;
use crate::{Memory, Registers};
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use trtools_runtime::layout::capture::WANTS_TRACER;

impl Probes {
    pub(super) fn pool_of(&self, tid: u32) -> Option<Rc<Pool>> {
        Some(
            self.threads
                .get(&tid)?
                .space
                .borrow()
                .inside
                .as_ref()?
                .pool
                .as_ref()?
                .0
                .clone(),
        )
    }

    pub(super) fn lane_of(&self, tid: u32) -> Option<(Rc<Pool>, Rc<Seat>)> {
        let seat = self.threads.get(&tid)?.inside.seat.clone()?;
        Some((self.pool_of(tid)?, seat))
    }

    /// Makes sure that a stopped thread has a lane, which its hooks will find by its thread pointer.
    pub(in crate::probes) fn give_lane(&mut self, tid: u32) -> Option<()> {
        let (pool, shared) = (self.pool_of(tid)?, self.space_of(tid)?);
        let mut space = shared.borrow_mut();
        let is_leaving = space.phase == Phase::Leaving;
        let inside = space
            .inside
            .as_mut()
            .filter(|it| it.refusal.is_none() && !is_leaving)?;
        let key = ptrace::registers(tid)?.thread_pointer() ^ inside.salt;
        let thread = self.threads.get_mut(&tid)?;
        thread.inside.seat = thread
            .inside
            .seat
            .take()
            .or_else(|| pool.seat(thread.pid, tid));
        let Some(seat) = thread.inside.seat.clone() else {
            inside.refuse("the process has too many threads");
            return None;
        };
        pool.lane(&seat)
            .is_muted
            .store((!thread.is_reported).into(), SeqCst);
        let is_child_of = |child, parent| {
            self.threads
                .get(&child)
                .is_some_and(|it| it.inside.vfork_parent == Some(parent))
        };
        for other in pool.seats.borrow().iter().flatten() {
            if other.index == seat.index || pool.lane(other).key.load(SeqCst) != key {
                continue;
            }
            let is_held = self
                .threads
                .get(&other.tid)
                .and_then(|it| it.inside.seat.as_ref())
                .is_some_and(|it| Rc::ptr_eq(it, other));
            if is_held
                && self.tracer.is_alive(other.tid)
                && !is_child_of(tid, other.tid)
                && !is_child_of(other.tid, tid)
            {
                inside.refuse("two of its threads have one thread pointer");
            }
            pool.lane(other).key.store(0, SeqCst);
        }
        (pool.lane(&seat).key).store(if inside.refusal.is_none() { key } else { 0 }, SeqCst);
        Some(())
    }

    /// Runs `work` with a thread's hooks turned off.
    pub(in crate::probes) fn muted<T>(&mut self, tid: u32, work: impl FnOnce(&mut Self) -> T) -> T {
        self.give_lane(tid);
        let lane = self.lane_of(tid);
        let set = |value| {
            lane.as_ref()
                .map(|(pool, seat)| pool.lane(seat).is_muted.swap(value, SeqCst))
        };
        let before = set(1);
        let outcome = work(self);
        before.map(set);
        outcome
    }

    /// Stops the threads that have summoned us. Each is served when its stop is reported.
    pub(super) fn answer_summonses(&mut self) -> Option<()> {
        let mut summoners = Vec::new();
        for pool in &self.capture.as_ref()?.reader.pools {
            for seat in pool.seats.borrow().iter().flatten() {
                let wants = &pool.lane(seat).wants;
                if wants.load(SeqCst) == WANTS_TRACER {
                    wants.store(0, SeqCst);
                    summoners.push(seat.tid);
                }
            }
            let stranger = &pool.memory.board().has_stranger;
            if stranger.load(SeqCst) != 0 {
                stranger.store(0, SeqCst);
                // It can't say who it is, so we look at all that it could be.
                let is_member =
                    |tid: &u32| self.pool_of(*tid).is_some_and(|it| Rc::ptr_eq(&it, pool));
                summoners.extend(self.threads.keys().copied().filter(is_member));
            }
        }
        for tid in summoners {
            if let Some(thread) = self.threads.get_mut(&tid) {
                thread.inside.is_summoned = true;
                ptrace::interrupt(tid);
            }
        }
        Some(())
    }

    /// Does the work that every stop needs, in a process that has a pool.
    pub(in crate::probes) fn on_stop_inside(
        &mut self,
        current: Current,
        chooser: &mut dyn Chooser,
    ) -> Option<()> {
        let Current { tid, stop, .. } = current;
        self.pool_of(tid)?;
        let state = &mut self.threads.get_mut(&tid)?.inside;
        let is_paused = matches!(stop, Stop::Paused | Stop::Group(_));
        let is_summoned = current.is_between_calls() && std::mem::take(&mut state.is_summoned);
        if is_paused && let Some(sp) = state.signalled_at.take() {
            let now = ptrace::registers(tid)?.sp();
            state.handlers.extend((now != sp).then_some(now));
        }
        if is_summoned || is_paused && state.seat.is_none() {
            self.give_lane(tid);
        }
        if is_summoned {
            crate::tracer::interruptions::undo(tid);
            let mut registers = ptrace::registers(tid)?;
            self.leave_hook(tid, &mut registers, chooser);
        }
        Some(())
    }

    /// If the current thread is in the hook's C code, takes it back to its stub, and does what was left.
    pub(super) fn leave_hook(
        &mut self,
        tid: u32,
        registers: &mut Registers,
        chooser: &mut dyn Chooser,
    ) -> Option<()> {
        let (pool, shared) = (self.pool_of(tid)?, self.space_of(tid)?);
        let start = shared
            .borrow()
            .inside
            .as_ref()?
            .region_around(registers.ip())?
            .hook();
        HOOK.is_in_body(registers.ip().wrapping_sub(start))
            .then_some(())?;
        let exit = HOOK.exit(start, registers, Memory::of(tid))?;
        shared.borrow().text.write(exit.marker, &[0; 8]).ok()?;
        *registers = exit.registers;
        ptrace::set_registers(tid, registers);
        let open_call = self.open_call(tid);
        let thread = self.threads.get_mut(&tid)?;
        let (pid, seat) = (thread.pid, thread.inside.seat.clone());
        let lane = seat.as_ref().map(|it| pool.lane(it));
        lane.inspect(|it| it.wants.store(0, SeqCst));
        let is_recorded =
            exit.new_head != 0 && lane.is_some_and(|it| it.head.load(SeqCst) == exit.new_head);
        let is_wanted = thread.is_reported && shared.borrow().phase != Phase::Leaving;
        let meaning = pool.meaning(exit.point).filter(|_| is_wanted);
        match meaning.as_ref().map(|it| (&it.purpose, it.address)) {
            Some((Purpose::BeforeCall, _)) if is_recorded => {
                self.set_open_call(tid, Some(registers.result() as u32 as u64))
            }
            Some((Purpose::BeforeCall, address)) => {
                thread.inside.awaits_call = true;
                self.guard(tid, &call_at(address, registers.result(), registers));
            }
            Some((Purpose::AfterCall, _)) if is_recorded => self.set_open_call(tid, None),
            Some((Purpose::AfterCall, address)) => {
                _ = open_call.and_then(|it| {
                    self.end_call(tid, call_at(address, it, registers), registers.result())
                })
            }
            Some((Purpose::Loader, _)) => _ = self.on_loader(tid, Role::Loader, chooser),
            Some((Purpose::Function { .. }, _)) if !is_recorded => {
                let served = Served {
                    pid,
                    tid,
                    seat,
                    meaning: meaning?,
                    registers: *registers,
                };
                self.capture.as_mut()?.reader.served.push_back(served);
            }
            _ => {}
        }
        Some(())
    }
}
