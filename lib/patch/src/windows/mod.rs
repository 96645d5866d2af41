//! Chooses the instructions that move into stubs.
//!
//! A *window* is a run of instructions that moves, and whose first bytes become a jump to their
//! copies. Every direct jump into a window is redirected to the copies too. A long one can be aimed
//! at them. A short one needs a window of its own, or an *island*: a long jump in nearby bytes
//! that are spare.

mod islands;

use crate::code::Code;
use crate::x86_64::{self, JUMP_BYTES, SHORT_JUMP_BYTES};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// How many windows may be tried to cover one instruction, with those that they need in turn.
const ATTEMPTS: usize = 48;
const DEEPEST: usize = 3;
/// The most instructions in one window, and the most windows that may wait for each other.
const LARGEST: usize = 64;
const NONE: u32 = u32::MAX;

/// How control gets from a window's first instruction to its stub.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Door {
    /// By a long jump.
    Jump,
    /// By a short jump to the island at this address.
    Island(u64),
    /// It never comes there: only jumps led to it, and all are redirected.
    Closed,
}

impl Door {
    fn bytes(self) -> u64 {
        match self {
            Self::Jump => JUMP_BYTES,
            Self::Island(_) => SHORT_JUMP_BYTES,
            Self::Closed => 0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Window {
    pub instructions: Range<usize>,
    pub door: Door,
}

/// Which direct jumps to an instruction must not pass the actions on arriving there.
#[derive(Clone, Copy, PartialEq)]
pub enum Bypass {
    All,
    /// Those of its own function, which are loops and not calls.
    Own,
}

enum Change {
    Window { instruction: usize, was: u32 },
    Island(u64),
    Detour(usize),
}

pub struct Windows<'a> {
    code: &'a Code<'a>,
    bypasses: FxHashMap<usize, Bypass>,
    /// Among them are some that larger ones have replaced.
    windows: Vec<Window>,
    window_of: Vec<u32>,
    islands: BTreeSet<u64>,
    /// The island for each short jump that is redirected in place.
    detours: FxHashMap<usize, u64>,
    may_use_islands: bool,
    /// What the current search has done, so that it can back out.
    changes: Vec<Change>,
    attempts_left: usize,
}

impl<'a> Windows<'a> {
    pub fn new(code: &'a Code<'a>, bypasses: FxHashMap<usize, Bypass>) -> Self {
        Self {
            code,
            bypasses,
            windows: Vec::new(),
            window_of: vec![NONE; code.instructions.len()],
            islands: BTreeSet::new(),
            detours: FxHashMap::default(),
            may_use_islands: false,
            changes: Vec::new(),
            attempts_left: 0,
        }
    }

    /// Call this late, since an island takes padding that a window might have covered.
    pub fn allow_islands(&mut self) {
        self.may_use_islands = true;
    }

    /// Tries to have an instruction in a window.
    pub fn cover(&mut self, index: usize) -> bool {
        self.changes.clear();
        self.attempts_left = ATTEMPTS;
        self.search(index, 0)
    }

    /// The number of the window that holds an instruction.
    pub fn holding(&self, index: usize) -> Option<usize> {
        Some(self.window_of[index] as usize).filter(|&it| it != NONE as usize)
    }

    pub fn get(&self, number: usize) -> &Window {
        &self.windows[number]
    }

    /// All windows have lower numbers than this.
    pub fn count(&self) -> usize {
        self.windows.len()
    }

    pub fn detour(&self, jump: usize) -> Option<u64> {
        self.detours.get(&jump).copied()
    }

    /// The addresses that a window's door is written over.
    pub fn overwritten(&self, window: &Window) -> Range<u64> {
        let start = self.code.instructions[window.instructions.start].address;
        start..start + window.door.bytes()
    }

    /// Whether the jump from `source` must go to the copy of `target`, which is in `window`.
    pub fn is_redirected(&self, window: &Window, source: usize, target: usize) -> bool {
        let owner = |index| self.code.part_of(index).owner;
        target != window.instructions.start
            || window.door == Door::Closed
            || match self.bypasses.get(&target) {
                Some(Bypass::All) => true,
                Some(Bypass::Own) => {
                    owner(source) == owner(target)
                        && !(self.code.starts_part(target) && self.code.ends_epilogue(source))
                }
                None => false,
            }
    }

    /// The jumps from outside `window` that must go to its stub, as (source, target).
    pub fn redirected(&self, window: &Window) -> impl Iterator<Item = (usize, usize)> {
        (window.instructions.clone())
            .flat_map(|target| {
                self.code
                    .jumps_to(target)
                    .map(move |source| (source, target))
            })
            .filter(|(source, _)| !window.instructions.contains(source))
            .filter(|&(source, target)| self.is_redirected(window, source, target))
    }

    /// The windows that must be written before this one: those with jumps to the bytes
    /// that are written over, and any that holds its island.
    pub fn awaited(&self, window: &Window) -> impl Iterator<Item = usize> {
        let overwritten = self.overwritten(window);
        let end = self.code.instructions[window.instructions.end - 1].end();
        let is_host = self.has_island_in(overwritten.start..end);
        (self.redirected(window))
            .filter(|&(_, target)| target != window.instructions.start)
            .filter(move |&(_, target)| {
                is_host || self.code.instructions[target].address < overwritten.end
            })
            .filter_map(|(source, _)| self.holding(source))
            .chain(self.host_of(window))
    }

    fn search(&mut self, index: usize, depth: usize) -> bool {
        if self.holding(index).is_some() {
            return true;
        } else if self.code.part_of(index).flaw.is_some()
            || !self.code.instructions[index].is_movable
        {
            return false;
        }
        for window in self.candidates(index) {
            if self.attempts_left == 0 {
                break;
            }
            self.attempts_left -= 1;
            let (changes, windows) = (self.changes.len(), self.windows.len());
            if self.try_window(window, depth) && !self.awaits_itself(index) {
                return true;
            }
            self.undo(changes);
            self.windows.truncate(windows);
        }
        false
    }

    /// The windows that could hold an instruction, the cheapest first.
    fn candidates(&self, index: usize) -> Vec<Window> {
        let mut found = Vec::new();
        for door in [Door::Jump, Door::Closed, Door::Island(0)] {
            if matches!(door, Door::Island(_)) && !self.may_use_islands {
                continue;
            }
            let part = self.code.part_of(index);
            for first in (part.instructions.start..=index)
                .rev()
                .take(JUMP_BYTES as usize + 2)
            {
                let window = self.window_from(first..index + 1, door, door.bytes());
                match window.and_then(|window| Some((self.cost(&window)?, window))) {
                    Some((0, window)) => return vec![window],
                    candidate => found.extend(candidate),
                }
                if self.code.marks[first].is_pinned || !self.code.instructions[first].is_movable {
                    break;
                }
            }
        }
        found.sort_by_key(|it| it.0);
        found.into_iter().map(|it| it.1).collect()
    }

    /// The smallest window of at least `bytes` that holds `core`, and all of any window that it touches.
    fn window_from(&self, core: Range<usize>, door: Door, bytes: u64) -> Option<Window> {
        let code = self.code;
        let extent = |index| {
            (self.holding(index))
                .map_or(index..index + 1, |it| self.windows[it].instructions.clone())
        };
        let first = extent(core.start).start;
        let start = code.instructions[first].address;
        let mut end = core.end;
        while code.instructions[end - 1].end() < start + bytes {
            end = Some(end + 1).filter(|&it| it <= code.part_of(first).instructions.end)?;
        }
        let instructions = first..extent(end - 1).end;
        let marks = code.marks[first];
        let is_open =
            marks.is_pinned || code.is_fallen_into(first) || self.bypasses.contains_key(&first);
        let can_move = |it: usize| code.instructions[it].is_movable || code.marks[it].is_dead;
        let fits = instructions.len() <= LARGEST
            && !marks.is_dead
            && !(door == Door::Closed && is_open)
            && instructions.clone().all(can_move)
            && instructions
                .clone()
                .skip(1)
                .all(|it| !code.marks[it].is_pinned)
            && !self.has_island_in(start..start + door.bytes());
        fits.then_some(Window { instructions, door })
    }

    /// Roughly, the number of other places that must change. It is `None` if one of them can't.
    fn cost(&self, window: &Window) -> Option<usize> {
        let mut cost = 4 * usize::from(matches!(window.door, Door::Island(_)));
        for (source, _) in self.redirected(window) {
            let jump = &self.code.instructions[source];
            if self.code.part_of(source).flaw.is_some() || !jump.is_movable {
                return None;
            }
            let is_ready = self.holding(source).is_some() || x86_64::has_long_reach(jump);
            cost += if is_ready { 1 } else { 3 };
        }
        Some(cost)
    }

    fn try_window(&mut self, mut window: Window, depth: usize) -> bool {
        let number = self.windows.len();
        for instruction in window.instructions.clone() {
            let was = std::mem::replace(&mut self.window_of[instruction], number as u32);
            self.changes.push(Change::Window { instruction, was });
        }
        self.windows.push(window.clone());
        if let Door::Island(_) = window.door {
            let Some(island) = self.add_island_for(&window) else {
                return false;
            };
            window.door = Door::Island(island);
            self.windows[number].door = window.door;
        }
        let short_jumps: Vec<usize> = (self.redirected(&window).map(|it| it.0))
            .filter(|&source| !x86_64::has_long_reach(&self.code.instructions[source]))
            .collect();
        short_jumps.into_iter().all(|jump| {
            self.holding(jump).is_some()
                || self.detours.contains_key(&jump)
                || depth < DEEPEST && self.search(jump, depth + 1)
                || self.add_detour(jump)
        })
    }

    /// Whether no order of writing would keep the program correct around this instruction's window.
    fn awaits_itself(&self, index: usize) -> bool {
        let Some(own) = self.holding(index) else {
            return false;
        };
        let mut pending: Vec<usize> = self.awaited(&self.windows[own]).collect();
        let mut seen = Vec::new();
        while let Some(other) = pending.pop() {
            if other == own || seen.len() > LARGEST {
                return true;
            } else if !seen.contains(&other) {
                seen.push(other);
                pending.extend(self.awaited(&self.windows[other]));
            }
        }
        false
    }

    fn undo(&mut self, kept: usize) {
        for change in self.changes.drain(kept..).rev() {
            match change {
                Change::Window { instruction, was } => self.window_of[instruction] = was,
                Change::Island(island) => _ = self.islands.remove(&island),
                Change::Detour(jump) => _ = self.detours.remove(&jump),
            }
        }
    }
}
