//! Brings an address space's sites and breakpoints up to date with what is wanted.

use super::choice::{Choice, IN_USE};
use super::{Capture, Inside};
use crate::probes::space::{Phase, Space};
use crate::probes::text::Role;
use crate::probes::{Probes, Report};
use crate::sys::ptrace;
use crate::{Memory, procfs};
use byteorder::{ByteOrder, NativeEndian};
use std::collections::{BTreeMap, BTreeSet};

impl Probes {
    /// The thread must be the current one. If it can't do the work at this stop, it is left for the next.
    pub(in crate::probes) fn settle(&mut self, tid: u32) -> Option<()> {
        let shared = self.space_of(tid)?;
        let is_due = |space: &Space| {
            space.phase != Phase::Leaving && space.inside.as_ref().is_some_and(|it| it.is_due)
        };
        is_due(&shared.borrow()).then_some(())?;
        self.with_inside(tid, |probes, space, inside| {
            probes.make_room(tid, space, inside)
        })?;
        self.give_lane(tid);
        let is_loading = self.threads.get(&tid)?.is_loading;
        let mut choices = BTreeMap::new();
        let mut choose = |probes: &mut Self| {
            probes.with_inside(tid, |probes, space, inside| {
                choose_all(space, inside, probes.capture.as_ref()?, &mut choices);
                let is_disturbed = |(&index, choice): (&usize, &Choice)| {
                    let patched = &inside.modules[index];
                    let is_edited = patched
                        .region
                        .as_ref()
                        .is_some_and(|it| choice.sites(it) != it.written);
                    // No thread runs a library that the loader is still mapping.
                    is_edited && !(patched.is_new && is_loading)
                        || choice.hides_calls.is_some() && patched.hides_calls.is_none()
                };
                Some(choices.iter().any(is_disturbed))
            })
        };
        let mut threads = vec![tid];
        if choose(self)? {
            threads = self.hold_others(tid);
            threads.iter().for_each(|&it| _ = self.give_lane(it));
            shared
                .borrow_mut()
                .inside
                .as_mut()?
                .spare_interrupted_code(&threads);
            choose(self);
        }
        self.with_inside(tid, |probes, space, inside| {
            probes.write_sites(space, inside, choices, &threads)
        });
        self.end_orphaned_calls(&threads);
        self.plant_breakpoints(tid)
    }

    /// Lends out an address space and its [`Inside`] separately.
    fn with_inside<T>(
        &mut self,
        tid: u32,
        work: impl FnOnce(&mut Self, &mut Space, &mut Inside) -> Option<T>,
    ) -> Option<T> {
        let shared = self.space_of(tid)?;
        let mut space = shared.borrow_mut();
        let mut inside = space.inside.take()?;
        let outcome = work(self, &mut space, &mut inside);
        space.inside = Some(inside);
        outcome
    }

    /// Stops the other threads of the current one's address space, and gives all that are stopped.
    pub(super) fn hold_others(&mut self, tid: u32) -> Vec<u32> {
        let Some(shared) = self.space_of(tid) else {
            return Vec::new();
        };
        // The parent of a `vfork` can't stop before its child has gone on, and will stop then.
        let waiting = BTreeSet::from_iter(
            self.threads_in(&shared)
                .filter_map(|(_, it)| it.inside.vfork_parent),
        );
        let others = self.threads_in(&shared).map(|it| it.0);
        let mut held = Vec::from_iter(
            others.filter(|it| *it != tid && !waiting.contains(it) && self.tracer.is_alive(*it)),
        );
        self.tracer.hold(&held);
        held.push(tid);
        held
    }

    fn write_sites(
        &mut self,
        space: &mut Space,
        inside: &mut Inside,
        choices: BTreeMap<usize, Choice>,
        threads: &[u32],
    ) -> Option<()> {
        let capture = self.capture.as_mut()?;
        for (index, choice) in choices {
            let patched = &mut inside.modules[index];
            let tags = patched
                .functions
                .values()
                .flatten()
                .flat_map(|(it, _)| [it.choice.entry, it.choice.exit]);
            capture.capturing.extend(tags.flatten());
            let why = choice.hides_calls.as_ref();
            if let Some(why) =
                why.filter(|it| capture.calls.is_recorded && !capture.complaints.contains(it))
            {
                let warning = format!(
                    "process {} stops at every system call, as without --fast, since {why}",
                    space.pid
                );
                self.reports.push_back(Report::Warning(warning));
                capture.complaints.push(why.clone());
            }
            if let Some(region) = &mut patched.region {
                let sites = choice.sites(region);
                if sites != region.written {
                    space.leave_islands(region, threads);
                    region.write(sites, &mut space.text);
                    for &tid in threads {
                        move_thread(tid, |ip| region.detour(ip));
                    }
                    space.forget_gate();
                }
            }
            patched.hides_calls = choice.hides_calls;
        }
        inside.modules.iter_mut().for_each(|it| it.is_new = false);
        inside.is_due = false;
        Some(())
    }

    /// Ends the open calls that no hook may be left to end.
    fn end_orphaned_calls(&mut self, threads: &[u32]) {
        for &tid in threads {
            let is_outside = |ip| {
                self.space_of(tid).is_some_and(|it| {
                    it.borrow()
                        .inside
                        .as_ref()
                        .is_some_and(|it| it.region_around(ip).is_none())
                })
            };
            if self.must_see_every_call(tid)
                && self.open_call(tid).is_some()
                && let Some(registers) = ptrace::registers(tid).filter(|it| is_outside(it.ip()))
                && self.end_interrupted_call(tid, &registers) == Some(false)
            {
                self.set_open_call(tid, None);
            }
        }
    }

    /// Plants the breakpoints that are waiting. With the first of them, SIGTRAP begins to matter.
    fn plant_breakpoints(&mut self, tid: u32) -> Option<()> {
        let shared = self.space_of(tid)?;
        let is_first = {
            let mut space = shared.borrow_mut();
            let is_wanted = space.wants_breakpoints();
            is_wanted && !std::mem::replace(&mut space.inside.as_mut()?.has_breakpoints, true)
        };
        if is_first {
            self.learn_traps(tid);
        }
        shared.borrow_mut().plant_now();
        Some(())
    }

    /// Takes out all the sites of the thread's address space, for good.
    pub(in crate::probes) fn withdraw(&mut self, tid: u32) -> Option<()> {
        let shared = self.space_of(tid)?;
        let has_sites = shared
            .borrow()
            .inside
            .as_ref()?
            .regions()
            .any(|it| !it.written.is_empty());
        let threads = has_sites.then(|| self.hold_others(tid))?;
        self.with_inside(tid, |_, space, inside| {
            for region in inside
                .modules
                .iter_mut()
                .filter_map(|it| it.region.as_mut())
            {
                space.leave_islands(region, &threads);
                region.write(BTreeSet::new(), &mut space.text);
            }
            Some(())
        })
    }
}

/// Chooses for each module that has changed, until the breakpoints that this asks for change no more.
fn choose_all(
    space: &mut Space,
    inside: &mut Inside,
    capture: &Capture,
    choices: &mut BTreeMap<usize, Choice>,
) {
    loop {
        if inside.has_breakpoints || space.wants_breakpoints() {
            inside
                .signal_hooks
                .drain(..)
                .for_each(|(address, role)| space.text.add(address, role));
        }
        let mut is_settled = true;
        for (index, patched) in inside.modules.iter_mut().enumerate() {
            let barred = patched.barred.len();
            patched.give_way(space.text.unplanted(), false);
            patched.is_changed |= choices.contains_key(&index) && patched.barred.len() > barred;
            if !patched.is_changed {
                continue;
            }
            patched.give_way(space.text.planted(&patched.module.text.clone()), true);
            (patched.is_changed, is_settled) = (false, false);
            let choice = patched.choose(inside.refusal.as_deref(), capture, &space.text);
            if let Some((region, (pool, _))) = patched.region.as_mut().zip(inside.pool.as_ref())
                && patched.failure.is_none()
                && let Err(cause) = region.prepare(&choice.orders, pool, &space.text)
            {
                patched.failure = Some(format!(
                    "{} can have no sites: {cause}",
                    patched.module.name
                ));
                patched.is_changed = true;
            }
            for (address, why) in &choice.left_out {
                for (claim, _) in patched.functions.remove(address).into_iter().flatten() {
                    space.stop_at(&patched.module, *address, claim, why);
                }
            }
            // A process that stops at every system call needs no breakpoint to show those.
            if let Some(address) = patched.loader.take_if(|_| !choice.has_loader)
                && (inside.wants_functions || inside.refusal.is_none())
            {
                space.text.add(address, Role::Loader);
                space.await_program_start();
            }
            choices.insert(index, choice);
        }
        if is_settled {
            return;
        }
    }
}

fn move_thread(tid: u32, target: impl FnOnce(u64) -> Option<u64>) -> Option<()> {
    let mut registers = ptrace::registers(tid)?;
    registers.set_ip(target(registers.ip())?);
    ptrace::set_registers(tid, &registers);
    Some(())
}

impl Space {
    /// A resolver's breakpoint is gone before the program's own code runs.
    fn wants_breakpoints(&self) -> bool {
        (self.text.unplanted())
            .any(|(_, role)| role != Role::Resolver || self.phase != Phase::Starting)
    }

    /// Moves threads on from the jumps that lie where the file has no such instruction.
    fn leave_islands(&self, region: &super::Region, threads: &[u32]) {
        for &tid in threads {
            move_thread(tid, |ip| {
                self.text
                    .jump_at(ip)
                    .filter(|it| region.range.contains(it) && !region.is_door(ip))
            });
        }
    }
}

impl Inside {
    /// Bars the new sites into whose middle a signal handler of these stopped threads will return.
    fn spare_interrupted_code(&mut self, threads: &[u32]) {
        /// In a signal's frame, the flags and then this selector follow the address.
        const CODE_SEGMENT: u16 = 0x33;
        /// A fiber's stack may be part of a huge heap.
        const LONGEST_STACK: u64 = 8 << 20;
        let mappings = threads
            .last()
            .and_then(|&it| procfs::mappings(it).ok())
            .unwrap_or_default();
        for (&tid, registers) in threads
            .iter()
            .filter_map(|it| Some((it, ptrace::registers(*it)?)))
        {
            let top = registers.sp() & !7;
            let around = mappings.get(mappings.partition_point(|it| it.range.end <= top));
            let mut stack =
                vec![0; around.map_or(0, |it| LONGEST_STACK.min(it.range.end - top)) as usize];
            Memory::of(tid).read(top, &mut stack);
            let words = Vec::from_iter(stack.chunks_exact(8).map(NativeEndian::read_u64));
            for address in words
                .windows(3)
                .filter(|it| it[2] as u16 == CODE_SEGMENT)
                .map(|it| it[0])
            {
                if let Some(patched) = self.module_at(address)
                    && let Some(region) = &patched.region
                    && let Some(site) = region
                        .planned
                        .plan
                        .site_inside(address.wrapping_sub(region.placement.bias))
                    && !region.written.contains(&site)
                {
                    patched.is_changed |= patched.barred.insert(site, IN_USE).is_none();
                }
            }
        }
    }
}
