//! The memory beside a module that holds its stubs. The process can only read and run it.
//!
//! ```text
//! header, the hook, stubs, slots, recipes, the log of edits
//! ```

use super::hook::HOOK;
use super::plans::Planned;
use super::pool::{Meaning, Pool};
use super::stale::{self, LOG_ENTRY_BYTES};
use crate::Needs;
use crate::probes::text::Text;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::rc::Rc;
use trtools_patch::{Hooks, Placement};
use trtools_runtime::layout::capture::Home;

const PAGE: u64 = 4096;
const HEADER_BYTES: u64 = 64;
const RECIPE_BYTES: u64 = 1 << 20;

/// What a point is to do.
#[derive(Clone, PartialEq)]
pub struct Order {
    pub meaning: Meaning,
    pub recipe: Recipe,
}

#[derive(Clone, PartialEq)]
pub enum Recipe {
    Own(Needs),
    /// One of the constants that stand in place of an offset.
    Special(u32),
}

#[derive(Clone)]
pub struct Region {
    pub range: Range<u64>,
    pub planned: Rc<Planned>,
    pub placement: Placement,
    /// The sites whose edits are in the module.
    pub written: BTreeSet<u32>,
    recipes: Range<u64>,
    offsets: FxHashMap<Needs, u32>,
    log: Range<u64>,
    /// By point. One that is turned off keeps its order, since a thread may be in its stub.
    orders: BTreeMap<usize, Order>,
}

impl Region {
    pub fn new(start: u64, bias: u64, planned: Rc<Planned>) -> Self {
        let (hook, plan) = (start + HEADER_BYTES, &planned.plan);
        let code = (hook + HOOK.bytes.len() as u64).next_multiple_of(64);
        let slots = (code + plan.code_bytes as u64).next_multiple_of(64);
        let recipes = slots + 8 * plan.slots as u64;
        let log = recipes + RECIPE_BYTES;
        // A site is not written again once it has been taken out.
        let end = (log + LOG_ENTRY_BYTES * (plan.edit_count() as u64 + 1)).next_multiple_of(PAGE);
        let hooks = Hooks {
            exit: hook + HOOK.assembly.start,
            ..Hooks::default()
        };
        Self {
            range: start..end,
            placement: Placement {
                bias,
                code,
                slots,
                mask: 0,
                hooks,
            },
            planned,
            written: BTreeSet::new(),
            recipes: recipes..recipes,
            offsets: FxHashMap::default(),
            log: log..log,
            orders: BTreeMap::new(),
        }
    }

    pub fn hook(&self) -> u64 {
        self.range.start + HEADER_BYTES
    }

    /// Writes what it has whatever its points do. `calls` are the first recipes.
    pub fn furnish(&mut self, text: &Text, calls: &[u32]) -> io::Result<()> {
        text.write(
            self.range.start,
            &stale::header(&(self.log.start..self.range.end)),
        )?;
        text.write(self.hook(), HOOK.bytes)?;
        self.set_home(text, offset_of!(Home, recipes), self.recipes.start)?;
        self.add_recipe(text, calls.iter().copied()).map(drop)
    }

    pub fn set_home(&self, text: &Text, field: usize, value: u64) -> io::Result<()> {
        text.write(self.hook() + HOOK.home + field as u64, &value.to_ne_bytes())
    }

    fn add_recipe(&mut self, text: &Text, words: impl Iterator<Item = u32>) -> io::Result<u32> {
        let bytes = Vec::from_iter(words.flat_map(u32::to_ne_bytes));
        let offset = self.recipes.end - self.recipes.start;
        if offset + bytes.len() as u64 > RECIPE_BYTES {
            return Err(io::Error::other("the script has too many kinds of probe"));
        }
        text.write(self.recipes.end, &bytes)?;
        self.recipes.end += bytes.len() as u64;
        Ok(offset as u32)
    }

    /// Does what running threads can't notice: the slots of new points, and the stubs of new sites.
    pub fn prepare(
        &mut self,
        orders: &BTreeMap<usize, Order>,
        pool: &Pool,
        text: &Text,
    ) -> io::Result<()> {
        let (planned, placement) = (self.planned.clone(), self.placement);
        let sites = BTreeSet::from_iter(orders.keys().map(|&it| planned.plan.points[it].site));
        let stub = |&site: &u32| {
            let start = planned.plan.sites[site as usize].stub.start;
            (
                placement.code + start as u64,
                planned.plan.stub(site, &placement),
            )
        };
        let mut pieces = Vec::from_iter(sites.difference(&self.written).map(stub));
        let slot = |point: usize, word: u64| {
            (
                placement.slots + 8 * point as u64,
                word.to_ne_bytes().to_vec(),
            )
        };
        // A site that stays for another's sake must not fire beside this point's breakpoint.
        self.orders.retain(|&point, _| {
            let is_off =
                !orders.contains_key(&point) && sites.contains(&planned.plan.points[point].site);
            pieces.extend(is_off.then(|| slot(point, 0)));
            !is_off
        });
        for (&point, order) in orders {
            if self.orders.get(&point) == Some(order) {
                continue;
            }
            let offset = match &order.recipe {
                &Recipe::Special(constant) => constant,
                Recipe::Own(needs) if self.offsets.contains_key(needs) => self.offsets[needs],
                Recipe::Own(needs) => {
                    let offset = self.add_recipe(text, needs.recipe())?;
                    *self.offsets.entry(needs.clone()).or_insert(offset)
                }
            };
            let number = pool.add_point(order.meaning.clone());
            pieces.push(slot(point, u64::from(offset) << 32 | u64::from(number)));
            self.orders.insert(point, order.clone());
        }
        pieces.sort_unstable_by_key(|it| it.0);
        pieces.dedup_by(|next, run| {
            let joins = next.0 == run.0 + run.1.len() as u64;
            run.1.extend(next.1.iter().filter(|_| joins));
            joins
        });
        pieces
            .iter()
            .try_for_each(|(address, bytes)| text.write(*address, bytes))
    }

    /// Whether the code that a site would change is as the file has it.
    pub fn is_intact(&self, site: u32, text: &Text) -> bool {
        let edits = self.planned.plan.edits(site, &self.placement);
        edits.iter().all(|edit| text.read(edit.range()) == edit.old)
    }

    /// Makes these the sites that are written. No thread may be running the module.
    pub fn write(&mut self, sites: BTreeSet<u32>, text: &mut Text) {
        let (plan, placement) = (&self.planned.plan, &self.placement);
        let edits_of = |&site: &u32| plan.edits(site, placement);
        text.undo(&Vec::from_iter(
            self.written.difference(&sites).map(edits_of),
        ));
        let new = Vec::from_iter(sites.difference(&self.written).map(edits_of));
        let log = Vec::from_iter(new.iter().flatten().flat_map(stale::log_entry));
        // It fails only where the process has just gone.
        let _ = text.write(self.log.end, &log);
        self.log.end += log.len() as u64;
        text.edit(&new);
        self.written = sites;
    }

    /// Where a thread must go in place of this address in the module, which a site has taken.
    pub fn detour(&self, address: u64) -> Option<u64> {
        let (plan, address) = (
            &self.planned.plan,
            address.wrapping_sub(self.placement.bias),
        );
        plan.site_inside(address)
            .filter(|it| self.written.contains(it))?;
        plan.moved(address, &self.placement)
    }

    /// Whether this address in the module is the first of some that a site has moved.
    pub fn is_door(&self, address: u64) -> bool {
        let (plan, address) = (
            &self.planned.plan,
            address.wrapping_sub(self.placement.bias),
        );
        plan.copy_of(address, &self.placement).is_some() && plan.site_inside(address).is_none()
    }
}
