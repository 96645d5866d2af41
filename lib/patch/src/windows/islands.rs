//! Finds spare bytes for the long jumps that short ones lead to.
//!
//! They are padding, or else the end of a *host*: a window that is made longer than its
//! door for this purpose. An unwinder that meets an island uses the module's rule for its
//! address, so that must be for the same depth of stack as at the short jump, or be absent.

use super::{Change, DEEPEST, Door, Window, Windows};
use crate::x86_64::{self, JUMP_BYTES};
use std::ops::Range;
use trtools_binary::stretches::Depth;

/// What a short jump needs of its island.
struct Need {
    /// The instruction that the jump stands for.
    user: usize,
    depth: Depth,
    reach: Range<u64>,
}

impl Windows<'_> {
    /// The window that holds the island of this one.
    pub fn host_of(&self, window: &Window) -> Option<usize> {
        let Door::Island(island) = window.door else {
            return None;
        };
        let index = self.code.around(island)?;
        self.holding(index)
            .filter(|_| !self.code.marks[index].is_dead)
    }

    pub(super) fn has_island_in(&self, range: Range<u64>) -> bool {
        let starts = range.start.saturating_sub(JUMP_BYTES - 1)..range.end;
        self.islands.range(starts).next().is_some()
    }

    /// Finds an island for the door of `window`.
    pub(super) fn add_island_for(&mut self, window: &Window) -> Option<u64> {
        let need = self.need(window.instructions.start, self.overwritten(window).end)?;
        self.add_in_padding(&need)
            .or_else(|| self.add_in_host(&need))
    }

    /// Finds an island for a short jump that stays where it is.
    pub(super) fn add_detour(&mut self, jump: usize) -> bool {
        let need = self.need(jump, self.code.instructions[jump].end());
        let island = need.and_then(|need| self.add_in_padding(&need));
        if let Some(island) = island {
            self.detours.insert(jump, island);
            self.changes.push(Change::Detour(jump));
        }
        island.is_some()
    }

    fn need(&self, user: usize, jump_end: u64) -> Option<Need> {
        self.may_use_islands.then(|| Need {
            user,
            depth: self.code.depth_at(user),
            reach: x86_64::short_reach(jump_end),
        })
    }

    fn nearby(&self, need: &Need) -> Range<usize> {
        let end = self.code.first_from(need.reach.end - 1) + 1;
        self.code.first_from(need.reach.start)..end.min(self.code.instructions.len())
    }

    fn suits(&self, need: &Need, island: u64) -> bool {
        need.reach.contains(&island)
            && self.code.module.bytes_from(island).len() as u64 >= JUMP_BYTES
            && [need.depth, Depth::Unknown].contains(&self.code.module.stretches.depth_at(island))
            && !self.has_island_in(island..island + JUMP_BYTES)
    }

    fn add(&mut self, island: u64) -> u64 {
        self.islands.insert(island);
        self.changes.push(Change::Island(island));
        island
    }

    fn add_in_padding(&mut self, need: &Need) -> Option<u64> {
        let code = self.code;
        let island = (self.nearby(need).filter(|&it| code.marks[it].is_dead))
            .flat_map(|it| code.instructions[it].address..code.instructions[it].end())
            .find(|&it| {
                self.suits(need, it) && (it..it + JUMP_BYTES).all(|it| self.is_padding(it))
            })?;
        Some(self.add(island))
    }

    fn is_padding(&self, address: u64) -> bool {
        self.code.around(address).is_some_and(|index| {
            let door = (self.holding(index)).map(|it| self.overwritten(&self.windows[it]));
            self.code.marks[index].is_dead
                && self.code.part_of(index).flaw.is_none()
                && !door.is_some_and(|door| door.contains(&address))
        })
    }

    fn add_in_host(&mut self, need: &Need) -> Option<u64> {
        let code = self.code;
        for first in self
            .nearby(need)
            .filter(|&it| code.part_of(it).flaw.is_none())
        {
            let Some(host) = self.window_from(first..first + 1, Door::Jump, 2 * JUMP_BYTES) else {
                continue;
            };
            let island = self.overwritten(&host).end;
            // A host with no jumps into it waits for no other window.
            if !host.instructions.contains(&need.user)
                && self.suits(need, island)
                && code
                    .around(island)
                    .is_some_and(|it| !code.marks[it].is_dead)
                && self.cost(&host) == Some(0)
                && self.try_window(host, DEEPEST)
            {
                return Some(self.add(island));
            }
        }
        None
    }
}
