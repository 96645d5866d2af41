//! Groups windows into sites, and writes each site's stub and patches.

use crate::actions::{Action, Client, Hook, When};
use crate::code::Code;
use crate::instruction::{Flow, Use};
use crate::late_entries::LateEntry;
use crate::planner::Purpose;
use crate::template::{Referent, Template};
use crate::tiny::Tiny;
use crate::windows::{Door, Window, Windows};
use crate::x86_64::{Assembler, Patch, Pending, has_long_reach};
use crate::{Function, Passage, Point, Site};
use std::ops::Range;
use std::sync::OnceLock;

/// An instruction that has a copy in a stub.
pub struct Moved {
    pub address: u64,
    pub site: u32,
    /// The offset of the copy.
    pub stub: u32,
    /// Whether it is the first of its window, where a thread can still go on.
    pub is_first: bool,
}

/// All that is needed to write the sites.
#[derive(Default)]
pub struct Contents {
    pub template: Template,
    /// The patches of all sites, each site's in the order of writing, with the bytes that they replace.
    pub patches: Vec<(Patch, [u8; 6])>,
    /// Each site's range in `patches`.
    pub patches_of: Vec<Range<usize>>,
    /// In order of address.
    pub moved: Vec<Moved>,
    pub points: Vec<Point>,
    pub unwind_bytes: OnceLock<usize>,
}

/// The sites that are calls aimed at stubs.
pub struct AimedCalls {
    pub late: Vec<LateEntry>,
    pub tiny: Vec<Tiny>,
}

impl AimedCalls {
    /// The routine of each, in the order of their sites.
    pub fn routines(&self) -> impl Iterator<Item = usize> {
        (self.late.iter().map(|it| it.routine)).chain(self.tiny.iter().map(|it| it.routine))
    }
}

/// Writes a site for each group of windows that has `actions`, which are sorted.
/// The last sites are the `aimed` ones. Also gives the site of each action.
pub fn write(
    purpose: Purpose,
    code: &Code,
    windows: &Windows,
    actions: &[Action],
    aimed: &AimedCalls,
    functions: &[Function],
) -> (Vec<Site>, Contents, Vec<u32>) {
    let groups = Groups::of(windows);
    let mut writer = Writer {
        code,
        windows,
        actions,
        functions,
        purpose,
        assembler: Assembler::new(code.module, purpose),
        contents: Contents::default(),
        copies: Vec::new(),
        pending: Vec::new(),
    };
    let (mut sites, mut site_of_group) = (Vec::new(), vec![None; windows.count()]);
    let windows_of_actions = actions
        .iter()
        .filter_map(|it| windows.holding(it.instruction));
    let site_of_action = windows_of_actions
        .map(|window| {
            let group = groups.leaders[window];
            *site_of_group[group].get_or_insert_with(|| {
                sites.push(writer.write_site(groups.members(group), sites.len() as u32));
                sites.len() as u32 - 1
            })
        })
        .collect();
    sites.extend(aimed.late.iter().map(|it| writer.write_late_entry(it)));
    sites.extend(aimed.tiny.iter().map(|it| writer.write_tiny(it)));
    let mut contents = writer.contents;
    contents.template = writer.assembler.finish();
    contents.moved.sort_unstable_by_key(|it| it.address);
    (sites, contents, site_of_action)
}

/// Windows are in one site if a jump in one is redirected to the other, or one holds the other's island.
struct Groups {
    /// For each window, one that stands for its group.
    leaders: Vec<usize>,
    /// The windows by leader, and then in an order in which they can be written.
    ordered: Vec<usize>,
}

impl Groups {
    fn of(windows: &Windows) -> Self {
        let is_live = |&it: &usize| windows.holding(windows.get(it).instructions.start) == Some(it);
        let live: Vec<usize> = (0..windows.count()).filter(is_live).collect();
        let mut leaders: Vec<usize> = (0..windows.count()).collect();
        for &window in &live {
            let sources = windows.redirected(windows.get(window)).map(|it| it.0);
            let host = windows.host_of(windows.get(window));
            for other in sources
                .filter_map(|source| windows.holding(source))
                .chain(host)
            {
                let leader = find_leader(&mut leaders, other);
                leaders[leader] = find_leader(&mut leaders, window);
            }
        }
        for &window in &live {
            leaders[window] = find_leader(&mut leaders, window);
        }
        let mut ordered = order_of_writing(windows, &live);
        ordered.sort_by_key(|&window| leaders[window]);
        Self { leaders, ordered }
    }

    fn members(&self, leader: usize) -> &[usize] {
        let later = &self.ordered[self
            .ordered
            .partition_point(|&it| self.leaders[it] < leader)..];
        &later[..later
            .iter()
            .take_while(|&&it| self.leaders[it] == leader)
            .count()]
    }
}

fn find_leader(leaders: &mut [usize], mut window: usize) -> usize {
    while leaders[window] != window {
        leaders[window] = leaders[leaders[window]];
        window = leaders[window];
    }
    window
}

/// Puts each window after those that it awaits. The choice of windows has left no cycle.
fn order_of_writing(windows: &Windows, live: &[usize]) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; windows.count()]);
    let mut pending: Vec<(usize, bool)> = live.iter().rev().map(|&it| (it, false)).collect();
    while let Some((window, is_ready)) = pending.pop() {
        if is_ready {
            order.push(window);
        } else if !std::mem::replace(&mut is_seen[window], true) {
            pending.push((window, true));
            pending.extend(windows.awaited(windows.get(window)).map(|it| (it, false)));
        }
    }
    order
}

struct Writer<'a> {
    purpose: Purpose,
    code: &'a Code<'a>,
    windows: &'a Windows<'a>,
    actions: &'a [Action],
    functions: &'a [Function],
    assembler: Assembler<'a>,
    contents: Contents,
    /// The instructions of the current site, each with where a redirected jump to it goes.
    copies: Vec<(usize, u32)>,
    /// The current site's jumps to those.
    pending: Vec<(Pending, usize)>,
}

impl Writer<'_> {
    fn write_site(&mut self, members: &[usize], site: u32) -> Site {
        let (windows, start) = (self.windows, self.assembler.offset());
        let members = || members.iter().map(|&it| windows.get(it));
        self.copies.clear();
        let stubs: Vec<u32> = members().map(|it| self.write_window(it, site)).collect();
        self.copies.sort_unstable();
        for (jump, target) in std::mem::take(&mut self.pending) {
            self.assembler.aim(jump, self.copy_of(target));
        }
        let first_patch = self.contents.patches.len();
        members().for_each(|window| self.redirect_in_place(window));
        for (window, stub) in members().zip(stubs) {
            let at = windows.overwritten(window).start;
            match window.door {
                Door::Jump => self.patch(Patch::Jump { at, stub }),
                Door::Island(island) => {
                    self.patch(Patch::Jump { at: island, stub });
                    self.patch(Patch::ShortJump { at, to: island });
                }
                Door::Closed => {}
            }
        }
        (self.contents.patches_of).push(first_patch..self.contents.patches.len());
        Site {
            stub: start as usize..self.assembler.offset() as usize,
        }
    }

    fn write_late_entry(&mut self, entry: &LateEntry) -> Site {
        let (call, stub) = (&self.code.instructions[entry.call], self.assembler.offset());
        let function = &self.functions[entry.routine];
        let slot = (self.slot(function.address, Passage::LateEntry(entry.routine)))
            .unwrap_or(function.slot);
        (self.assembler).record_late_entry(entry.routine as u32, slot, call, entry.pushed);
        self.aim_calls(&[entry.call], stub)
    }

    fn write_tiny(&mut self, tiny: &Tiny) -> Site {
        let (code, stub) = (self.code, self.assembler.offset());
        let entry = self.functions[tiny.routine].address;
        let slot = self.slot(entry, Passage::Entry(tiny.routine));
        self.record(Hook::Entry, tiny.routine, slot);
        for instruction in &code.instructions[tiny.instructions.clone()] {
            self.assembler.stand_for(instruction.address);
            if instruction.flow == Flow::Return {
                let slot = self.slot(instruction.address, Passage::Return(tiny.routine));
                self.record(Hook::Exit(None), tiny.routine, slot);
            }
            self.assembler.copy(instruction);
        }
        self.aim_calls(&tiny.calls, stub)
    }

    /// Ends a site whose stub has been written.
    fn aim_calls(&mut self, calls: &[usize], stub: u32) -> Site {
        let (code, first_patch) = (self.code, self.contents.patches.len());
        for call in calls.iter().map(|&it| &code.instructions[it]) {
            self.patch(match call.usage {
                Use::Target => Patch::Aim {
                    end: call.end(),
                    stub,
                },
                _ => Patch::Call {
                    at: call.address,
                    stub,
                },
            });
        }
        (self.contents.patches_of).push(first_patch..self.contents.patches.len());
        Site {
            stub: stub as usize..self.assembler.offset() as usize,
        }
    }

    fn copy_of(&self, instruction: usize) -> u32 {
        self.copies[self.copies.partition_point(|it| it.0 < instruction)].1
    }

    fn patch(&mut self, patch: Patch) {
        let (range, mut old) = (patch.range(), [0; 6]);
        let length = (range.end - range.start) as usize;
        old[..length].copy_from_slice(&self.code.module.bytes_from(range.start)[..length]);
        self.contents.patches.push((patch, old));
    }

    /// Aims the jumps into `window` that are in no window themselves.
    fn redirect_in_place(&mut self, window: &Window) {
        let windows = self.windows;
        let redirected = windows.redirected(window);
        for (source, target) in redirected.filter(|it| windows.holding(it.0).is_none()) {
            let (jump, stub) = (&self.code.instructions[source], self.copy_of(target));
            let end = jump.end();
            match windows.detour(source) {
                Some(island) => {
                    self.patch(Patch::Jump { at: island, stub });
                    self.patch(Patch::ShortAim { end, to: island });
                }
                None => {
                    assert!(has_long_reach(jump), "a short jump has no way to its stub");
                    self.patch(Patch::Aim { end, stub });
                }
            }
        }
    }

    /// Returns the offset that its door leads to.
    fn write_window(&mut self, window: &Window, site: u32) -> u32 {
        let (code, start) = (self.code, self.assembler.offset());
        let first = (self.actions).partition_point(|it| it.instruction < window.instructions.start);
        let mut later = &self.actions[first..];
        for index in window
            .instructions
            .clone()
            .filter(|&it| !code.marks[it].is_dead)
        {
            let count = later
                .iter()
                .take_while(|it| it.instruction <= index)
                .count();
            let actions;
            (actions, later) = later.split_at(count);
            let instruction = &code.instructions[index];
            self.assembler.stand_for(instruction.address);
            self.act(actions, When::Arriving);
            self.copies.push((index, self.assembler.offset()));
            self.contents.moved.push(Moved {
                address: instruction.address,
                site,
                stub: self.assembler.offset(),
                is_first: index == window.instructions.start,
            });
            self.write_instruction(index, actions);
            if instruction.falls_through() {
                self.assembler.stand_for(instruction.end());
                self.act(actions, When::GoingOn);
                if index + 1 == window.instructions.end {
                    self.assembler.jump_to(instruction.end());
                }
            }
        }
        start
    }

    fn write_instruction(&mut self, index: usize, actions: &[Action]) {
        let instruction = &self.code.instructions[index];
        let is_exit = actions.iter().any(|it| it.when == When::Leaving);
        match instruction.flow {
            Flow::Branch if is_exit => {
                let not_taken = self.assembler.jump_unless(instruction);
                self.act(actions, When::Leaving);
                self.write_jump(index);
                self.assembler.land(not_taken);
            }
            Flow::Branch => match self.redirection(index) {
                Some(target) => {
                    (self.pending).push((self.assembler.jump_with(instruction), target))
                }
                None => self.assembler.branch_to(instruction, instruction.operand),
            },
            Flow::Nop => {}
            Flow::Jump => {
                self.act(actions, When::Leaving);
                self.write_jump(index);
            }
            _ => {
                self.act(actions, When::Leaving);
                self.assembler.copy(instruction);
            }
        }
    }

    fn write_jump(&mut self, index: usize) {
        match self.redirection(index) {
            Some(target) => self.pending.push((self.assembler.jump(), target)),
            None => (self.assembler).jump_to(self.code.instructions[index].operand),
        }
    }

    /// The target of a jump, if the jump must go to that instruction's copy.
    fn redirection(&self, jump: usize) -> Option<usize> {
        let target = self.code.at(self.code.instructions[jump].operand)?;
        let window = self.windows.get(self.windows.holding(target)?);
        (self.windows.is_redirected(window, jump, target)).then_some(target)
    }

    fn act(&mut self, actions: &[Action], when: When) {
        const UNKNOWN: u32 = u32::MAX;
        for action in actions.iter().filter(|it| it.when == when) {
            let address = self.code.instructions[action.instruction].address;
            let slot = self.slot(address, action.passage());
            let assembler = &mut self.assembler;
            match (action.hook, action.client) {
                (Hook::Notice(index), _) => {
                    assembler.pass(slot.unwrap_or(index), Referent::NoticeHook)
                }
                (Hook::BeforeSyscall(number), _) => {
                    assembler.pass_in_mid_function(
                        slot.or(number).unwrap_or(UNKNOWN),
                        Referent::BeforeSyscallHook,
                    );
                }
                (Hook::AfterSyscall(number), _) => {
                    assembler.pass_in_mid_function(
                        slot.or(number).unwrap_or(UNKNOWN),
                        Referent::AfterSyscallHook,
                    );
                }
                (hook, Client::Routine(routine) | Client::Switch(routine)) => {
                    self.record(hook, routine, slot)
                }
                _ => {}
            }
        }
    }

    /// In a plan for probes, adds a point to the current site, and gives its slot.
    fn slot(&mut self, address: u64, passage: Passage) -> Option<u32> {
        let (points, site) = (
            &mut self.contents.points,
            self.contents.patches_of.len() as u32,
        );
        (self.purpose == Purpose::Probes).then(|| {
            points.push(Point {
                address,
                site,
                passage,
            });
            points.len() as u32 - 1
        })
    }

    fn record(&mut self, hook: Hook, routine: usize, own_slot: Option<u32>) {
        let (code, function, assembler) =
            (self.code, &self.functions[routine], &mut self.assembler);
        let (number, slot) = (routine as u32, own_slot.unwrap_or(function.slot));
        // At an exit, unwind rules may still point into the red zone, which the hook overwrites.
        // The registers and the stack are as at the entry.
        assembler.stand_for(function.address);
        match hook {
            Hook::Entry => assembler.record(number, slot, Referent::EntryHook),
            Hook::Exit(tail_call) => {
                let tail_call = tail_call.filter(|_| own_slot.is_none());
                let slot = tail_call.map_or(slot, |place| function.tail_calls[place].1);
                assembler.record(number, slot, Referent::ExitHook);
            }
            Hook::Jump(target) => assembler.record_jump(number, slot, target),
            Hook::JumpIfLeaving(target) => {
                // A jump to the very start is a call.
                let inside = code.routines[routine].parts.iter().map(|&part| {
                    let range = &code.parts[part].range;
                    range.start + u64::from(range.start == function.address)..range.end
                });
                assembler.record_jump_if_leaving(number, slot, target, inside);
            }
            Hook::Notice(_) | Hook::BeforeSyscall(_) | Hook::AfterSyscall(_) => {}
        }
    }
}
