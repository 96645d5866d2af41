//! Memory in the traced process for displaced instructions to run from.

use super::text::Text;
use crate::tracer::remote::Remote;
use crate::x86_64::displace::{Displaced, SLOT};
use crate::{Registers, Tracer, procfs};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;

const ARENA: u64 = 64 << 10;
/// How far an arena may be from what its instructions refer to.
const REACH: u64 = (1 << 31) - 2 * ARENA;

#[derive(Clone, Default)]
pub struct Slots {
    arenas: Vec<Arena>,
    by_site: FxHashMap<u64, u64>,
}

#[derive(Clone)]
struct Arena {
    start: u64,
    /// What each slot holds; nothing once its module has been unloaded.
    slots: Vec<Option<Rc<Displaced>>>,
}

impl Arena {
    fn vacancy(&self) -> Option<usize> {
        let unused = (self.slots.len() < ARENA as usize / SLOT).then_some(self.slots.len());
        self.slots.iter().position(Option::is_none).or(unused)
    }
}

impl Slots {
    pub fn is_empty(&self) -> bool {
        self.arenas.is_empty()
    }

    /// The slot for the breakpoint at `site`. None if no arena has room within reach.
    pub fn provide(&mut self, site: u64, instruction: &Rc<Displaced>, text: &Text) -> Option<u64> {
        if let Some(&slot) = self.by_site.get(&site) {
            return Some(slot);
        }
        self.arenas.iter_mut().find_map(|arena| {
            let index = arena.vacancy()?;
            let slot = arena.start + (index * SLOT) as u64;
            text.write(slot, &instruction.slot(slot)?).ok()?;
            arena.slots.resize(arena.slots.len().max(index + 1), None);
            arena.slots[index] = Some(instruction.clone());
            self.by_site.insert(site, slot);
            Some(slot)
        })
    }

    /// Has the current thread map another arena, within reach of `anchor`.
    pub fn grow(&mut self, tracer: &mut Tracer, gate: u64, anchor: Option<u64>) -> Option<()> {
        let tid = tracer.current()?.tid;
        let protection = (libc::PROT_READ | libc::PROT_EXEC) as u64;
        // Another thread may take the place first.
        let start = (0..8).find_map(|_| {
            let (place, fixed) = match anchor {
                Some(anchor) => (free_place_near(tid, anchor)?, libc::MAP_FIXED_NOREPLACE),
                None => (0, 0),
            };
            let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | fixed) as u64;
            let args = [place, ARENA, protection, flags, u64::MAX, 0];
            u64::try_from(Remote::borrow(tracer)?.syscall(gate, libc::SYS_mmap, args)?).ok()
        })?;
        let slots = Vec::new();
        self.arenas.push(Arena { start, slots });
        Some(())
    }

    /// Has the current thread unmap the arenas, in which no thread may be.
    pub fn unmap(&mut self, tracer: &mut Tracer, gate: u64) {
        for arena in std::mem::take(self).arenas {
            let args = [arena.start, ARENA, 0, 0, 0, 0];
            Remote::borrow(tracer).and_then(|thread| thread.syscall(gate, libc::SYS_munmap, args));
        }
    }

    /// Frees the slots of code that is no longer mapped.
    pub fn forget(&mut self, range: &Range<u64>) {
        for (_, slot) in self.by_site.extract_if(|site, _| range.contains(site)) {
            if let Some(arena) = self
                .arenas
                .iter_mut()
                .find(|it| slot.wrapping_sub(it.start) < ARENA)
            {
                arena.slots[(slot - arena.start) as usize / SLOT] = None;
            }
        }
    }

    /// Moves a thread that is in a slot to the same point in the program, and
    /// says whether the displaced instruction is still to be carried out.
    pub fn leave(&self, registers: &mut Registers) -> Option<bool> {
        let (arena, offset) = self.arenas.iter().find_map(|arena| {
            let offset = registers.ip().wrapping_sub(arena.start);
            (offset < ARENA).then_some((arena, offset))
        })?;
        let instruction = arena.slots.get(offset as usize / SLOT)?.as_ref()?;
        Some(instruction.leave_slot(registers, offset % SLOT as u64))
    }
}

/// The nearest free place that is at the top of a gap, which the heap grows into
/// last. The gap under the stack is left to it.
fn free_place_near(tid: u32, anchor: u64) -> Option<u64> {
    const LOWEST: u64 = 1 << 20;
    let mappings = procfs::mappings(tid);
    let floors = std::iter::once(LOWEST).chain(mappings.iter().map(|it| it.range.end));
    let places = floors.zip(&mappings).filter_map(|(floor, above)| {
        let top = above
            .range
            .start
            .min(anchor.saturating_add(REACH) & !(ARENA - 1));
        let is_under_stack = top == above.range.start && above.path.as_os_str() == "[stack]";
        (top.checked_sub(ARENA)).filter(|&place| place >= floor.max(LOWEST) && !is_under_stack)
    });
    (places.filter(|place| place.abs_diff(anchor) <= REACH + ARENA))
        .min_by_key(|&place| (place > anchor, place.abs_diff(anchor)))
}
