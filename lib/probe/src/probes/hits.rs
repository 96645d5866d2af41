//! Serves a thread that has hit a breakpoint.

use super::space::Space;
use super::text::Role;
use super::{Choice, Chooser, Hit, Place, Probes, Report};
use crate::sys::ptrace;
use crate::x86_64::displace::Transfer;
use crate::{Memory, Registers, Tracer};

impl Probes {
    /// Reports the probes at the thread's instruction pointer, and gets it past them.
    pub(super) fn on_breakpoint(
        &mut self,
        tid: u32,
        mut registers: Registers,
        chooser: &mut dyn Chooser,
    ) -> Option<()> {
        let space = self.space_of(tid)?;
        let address = registers.ip();
        let thread = self.threads.get_mut(&tid)?;
        let here = (address, registers.sp());
        let is_loop = thread.looping.take_if(|place| *place == here).is_some();
        // If the stack is back at the depth of the fault, its handler has left by `longjmp`,
        // and this is a new hit.
        thread.retrying.take_if(|(_, sp)| *sp <= registers.sp());
        let site = space.borrow().text.site(address).cloned()?;
        for role in site.roles.into_iter().filter(|_| !site.is_lifted) {
            match role {
                Role::Landing => self.report(tid, Place::Landing, &registers),
                Role::Loader | Role::ProgramStart => drop(self.on_loader(tid, role, chooser)),
                Role::Resolver => drop(self.resolve(tid, address, chooser)),
                Role::SignalAction | Role::SignalMask => {
                    (self.threads.get_mut(&tid)?.trap).on_hook(role, &registers, Memory::of(tid));
                }
                Role::Entry if is_loop => {}
                Role::Entry => drop(self.on_entry(tid, &registers)),
                Role::Instruction(tag) => self.report(tid, Place::Entry { tag }, &registers),
                Role::Static => {
                    for tag in space.borrow().statics.tags_at(address) {
                        self.report(tid, Place::Entry { tag }, &registers);
                    }
                }
                Role::Edge(entry) => drop(self.on_edge(tid, entry, &registers)),
            }
        }
        let mut space = space.borrow_mut();
        if space.pass(Some(&mut self.tracer), &mut registers).is_none()
            && self.tracer.current().is_some()
        {
            space.text.lift(address..address + 1);
            let place = space.describe(address);
            (space.warnings).push(format!(
                "the probe at {place} is removed: the process has no memory for its instruction"
            ));
        }
        ptrace::set_registers(tid, &registers);
        Some(())
    }

    fn on_entry(&mut self, tid: u32, registers: &Registers) -> Option<()> {
        let (thread, call) = (
            self.threads.get_mut(&tid)?,
            (registers.ip(), registers.sp()),
        );
        let shares_exits = thread.space.borrow().functions.get(&call.0)?.shares_exits;
        if shares_exits && !thread.entered.contains(&call) {
            thread.entered.push(call);
        }
        self.fire(tid, call.0, registers, |choice| {
            choice.entry.map(|tag| Place::Entry { tag })
        });
        Some(())
    }

    fn on_edge(&mut self, tid: u32, entry: u64, registers: &Registers) -> Option<()> {
        let shared = self.space_of(tid)?;
        let mut space = shared.borrow_mut();
        let instruction = space.text.instruction(registers.ip())?;
        let function = space.functions.get(&entry)?;
        match instruction.transfer(registers, Memory::of(tid)) {
            Transfer::None => {}
            Transfer::Jump(target) if target == entry => {
                self.threads.get_mut(&tid)?.looping = Some((entry, registers.sp()));
            }
            Transfer::Jump(target) | Transfer::IndirectJump(target)
                if target != entry && function.body.contains(target) =>
            {
                space.explore(entry, target);
            }
            Transfer::Return | Transfer::Jump(_) | Transfer::IndirectJump(_) => {
                if function.shares_exits {
                    let entered = &mut self.threads.get_mut(&tid)?.entered;
                    let call = entered
                        .iter()
                        .rposition(|&it| it == (entry, registers.sp()))?;
                    entered.remove(call);
                }
                drop(space);
                let offset = registers.ip().wrapping_sub(entry) as i64;
                self.fire(tid, entry, registers, |choice| {
                    choice.exit.map(|tag| Place::Exit { tag, offset })
                });
            }
        }
        Some(())
    }

    fn fire(
        &mut self,
        tid: u32,
        entry: u64,
        registers: &Registers,
        place: impl Fn(Choice) -> Option<Place>,
    ) {
        let Some(space) = self.space_of(tid) else {
            return;
        };
        let space = space.borrow();
        let claims = space
            .functions
            .get(&entry)
            .into_iter()
            .flat_map(|it| &it.claims);
        for place in claims.filter_map(|claim| place(claim.choice)) {
            self.report(tid, place, registers);
        }
    }

    pub(super) fn report(&mut self, tid: u32, place: Place, registers: &Registers) {
        if let Some(thread) = self.threads.get(&tid).filter(|thread| thread.is_reported) {
            self.reports.push_back(Report::Hit(Hit {
                pid: thread.pid,
                tid,
                place,
                registers: *registers,
            }));
        }
    }
}

impl Space {
    /// Changes the registers of a thread at a breakpoint so that it carries out
    /// the instruction there. With a tracer, memory can be mapped for that.
    pub(super) fn pass(
        &mut self,
        tracer: Option<&mut Tracer>,
        registers: &mut Registers,
    ) -> Option<()> {
        let address = registers.ip();
        if self.text.site(address)?.is_lifted {
            return Some(());
        }
        let instruction = self.text.instruction(address)?;
        let next = instruction.emulate(registers);
        registers.set_ip(next.or_else(|| self.slot(tracer, address))?);
        Some(())
    }

    /// The slot for a breakpoint, filled at its first use.
    pub(super) fn slot(&mut self, tracer: Option<&mut Tracer>, site: u64) -> Option<u64> {
        if let Some(slot) = self.slots.of(site) {
            return Some(slot);
        }
        let instruction = self.text.instruction(site)?;
        if let Some(module) = self.modules.around(site) {
            self.slots.use_padding(module, &self.text);
        }
        self.slots.fill(site, &instruction, &self.text).or_else(|| {
            let tracer = tracer?;
            let gate = self.gate(tracer.current()?.tid)?;
            // Map new slots near the code if possible, so that other breakpoints there can
            // use them too.
            let anchor = instruction.anchor();
            if self
                .slots
                .grow(tracer, gate, anchor.or(Some(site)))
                .is_none()
                && anchor.is_none()
            {
                self.slots.grow(tracer, gate, None);
            }
            self.slots.fill(site, &instruction, &self.text)
        })
    }
}
