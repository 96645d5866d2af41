//! Memory in the traced process for displaced instructions to run from.
//!
//! A slot holds one such instruction and a jump back, and an arena is a range of slots. The
//! padding after a module's code is used first, since that takes no system call that a
//! sandbox might forbid. When it is full, more arenas are mapped.

use super::module::Module;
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
    range: Range<u64>,
    /// Set if the arena is a module's padding, and `None` if we mapped it ourselves.
    padding: Option<Padding>,
    /// What each slot holds; nothing once its module has been unloaded.
    slots: Vec<Option<Rc<Displaced>>>,
}

#[derive(Clone)]
struct Padding {
    /// The module's code. Only its breakpoints may use the padding, since both are unloaded
    /// together.
    text: Range<u64>,
    original: Vec<u8>,
}

impl Arena {
    fn vacancy(&self, site: u64) -> Option<usize> {
        let capacity = (self.range.end - self.range.start) as usize / SLOT;
        let unused = (self.slots.len() < capacity).then_some(self.slots.len());
        (self.slots.iter().position(Option::is_none).or(unused)).filter(|_| {
            self.padding
                .as_ref()
                .is_none_or(|it| it.text.contains(&site))
        })
    }
}

impl Slots {
    /// Takes the module's padding into use, if it is not yet.
    pub fn use_padding(&mut self, module: &Module, text: &Text) {
        if let Some(range) = module.padding()
            && self.arenas.iter().all(|arena| arena.range != range)
        {
            let padding = Some(Padding {
                text: module.text.clone(),
                original: text.read(range.clone()),
            });
            let slots = Vec::new();
            self.arenas.insert(
                0,
                Arena {
                    range,
                    padding,
                    slots,
                },
            );
        }
    }

    /// The slot that the breakpoint at `site` has already.
    pub fn of(&self, site: u64) -> Option<u64> {
        self.by_site.get(&site).copied()
    }

    /// Fills a slot for the breakpoint at `site`. None if no arena has room within reach.
    pub fn fill(&mut self, site: u64, instruction: &Rc<Displaced>, text: &Text) -> Option<u64> {
        self.arenas.iter_mut().find_map(|arena| {
            let index = arena.vacancy(site)?;
            let slot = arena.range.start + (index * SLOT) as u64;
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
        self.arenas.push(Arena {
            range: start..start + ARENA,
            padding: None,
            slots: Vec::new(),
        });
        Some(())
    }

    /// Starts afresh in a new child. Its parent may have filled slots or mapped arenas
    /// between the `fork` and our hearing of it, and the child lacks those.
    pub fn empty_all(&mut self, text: &Text) {
        let is_mapped = |at: u64| !text.read(at..at + 1).is_empty();
        self.arenas.retain(|arena| is_mapped(arena.range.start));
        self.arenas.iter_mut().for_each(|arena| arena.slots.clear());
        self.by_site.clear();
    }

    /// Restores the padding, and gives the arenas to unmap. No thread may be in a slot.
    pub fn clear(&mut self, text: &Text) -> Vec<Range<u64>> {
        let mut mapped = Vec::new();
        for arena in std::mem::take(self).arenas {
            match arena.padding {
                // It fails only where the process has just gone.
                Some(padding) => drop(text.write(arena.range.start, &padding.original)),
                None => mapped.push(arena.range),
            }
        }
        mapped
    }

    /// Frees the slots of code that is no longer mapped.
    pub fn forget(&mut self, range: &Range<u64>) {
        self.arenas
            .retain(|it| it.padding.is_none() || !range.contains(&it.range.start));
        for (_, slot) in self.by_site.extract_if(|site, _| range.contains(site)) {
            if let Some(arena) = self.arenas.iter_mut().find(|it| it.range.contains(&slot)) {
                arena.slots[(slot - arena.range.start) as usize / SLOT] = None;
            }
        }
    }

    /// Moves a thread that is in a slot to the same point in the program, and
    /// says whether the displaced instruction is still to be carried out.
    pub fn leave(&self, registers: &mut Registers) -> Option<bool> {
        let arena = self
            .arenas
            .iter()
            .find(|it| it.range.contains(&registers.ip()))?;
        let offset = registers.ip() - arena.range.start;
        let instruction = arena.slots.get(offset as usize / SLOT)?.as_ref()?;
        Some(instruction.leave_slot(registers, offset % SLOT as u64))
    }
}

/// The free place for an arena that is nearest to `anchor`. It is taken from the top of a
/// gap between mappings, which a growing heap reaches last. The gap under the stack is left
/// for the stack to grow into.
fn free_place_near(tid: u32, anchor: u64) -> Option<u64> {
    const LOWEST: u64 = 1 << 20;
    let mappings = procfs::mappings(tid).ok()?;
    let floors = std::iter::once(LOWEST).chain(mappings.iter().map(|it| it.range.end));
    let places = floors.zip(&mappings).filter_map(|(floor, above)| {
        let top = above
            .range
            .start
            .min(anchor.saturating_add(REACH) & !(ARENA - 1));
        let is_under_stack = top == above.range.start && above.is_stack();
        (top.checked_sub(ARENA)).filter(|&place| place >= floor.max(LOWEST) && !is_under_stack)
    });
    (places.filter(|place| place.abs_diff(anchor) <= REACH + ARENA))
        .min_by_key(|&place| (place > anchor, place.abs_diff(anchor)))
}
