//! Decides which probes of a module get sites. A breakpoint in a site's way always wins.

use super::Capture;
use super::orders::{NO_ROOM, Orderer};
use super::pool::Purpose;
use super::region::{Order, Recipe, Region};
use crate::Needs;
use crate::probes::module::Module;
use crate::probes::offering::Claim;
use crate::probes::text::{Role, Text};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use trtools_runtime::layout::capture::SUMMON;

pub const IN_THE_WAY: &str = "another probe's breakpoint lies in its site";
pub const CHANGED: &str = "its code in memory differs from its file's";
pub const IN_USE: &str = "a signal handler may return into its site";

/// What is wanted inside one module, and what it has.
#[derive(Clone)]
pub struct Patched {
    pub module: Rc<Module>,
    /// By first address, the functions that capture, each claim with what its entry and its exits need.
    pub functions: BTreeMap<u64, Vec<(Claim, [Needs; 2])>>,
    /// The loader's function for debuggers, until that has a breakpoint.
    pub loader: Option<u64>,
    /// Whether it is the C library, or a program that has that linked in.
    pub is_libc: bool,
    /// Whether it has only just been mapped.
    pub(super) is_new: bool,
    /// Whether its sites must be chosen again.
    pub is_changed: bool,
    pub(super) region: Option<Region>,
    /// Why it can have no region.
    pub(super) failure: Option<String>,
    /// The sites that can't be written, and why.
    pub(super) barred: BTreeMap<u32, &'static str>,
    /// Why its system calls are seen only if threads stop at each.
    pub(super) hides_calls: Option<String>,
}

/// What a module's points are to do, and what is left for breakpoints.
#[derive(Default)]
pub struct Choice {
    pub orders: BTreeMap<usize, Order>,
    /// Each function's address, and the reason.
    pub left_out: Vec<(u64, String)>,
    pub has_loader: bool,
    pub hides_calls: Option<String>,
}

impl Patched {
    pub fn new(module: Rc<Module>) -> Self {
        Self {
            module,
            functions: BTreeMap::new(),
            loader: None,
            is_libc: false,
            is_new: true,
            is_changed: true,
            region: None,
            failure: None,
            barred: BTreeMap::new(),
            hides_calls: None,
        }
    }

    /// Bars the sites that these breakpoints would break, or that would go round them.
    pub(super) fn give_way(
        &mut self,
        breakpoints: impl Iterator<Item = (u64, Role)>,
        are_planted: bool,
    ) {
        let Some(region) = &self.region else { return };
        for (address, role) in breakpoints.filter(|it| self.module.text.contains(&it.0)) {
            // These need nothing of their instruction, so they can lie on the jump to a stub.
            let can_share = !matches!(role, Role::Edge(_) | Role::Static | Role::Instruction(_))
                && region.is_door(address);
            for site in region
                .planned
                .sites_at(address.wrapping_sub(region.placement.bias))
            {
                let is_written = region.written.contains(&site);
                if !can_share || are_planted && !is_written {
                    self.is_changed |= self.barred.insert(site, IN_THE_WAY).is_none() && is_written;
                }
            }
        }
    }

    pub(super) fn choose(
        &mut self,
        refusal: Option<&str>,
        capture: &Capture,
        text: &Text,
    ) -> Choice {
        loop {
            let choice = self.choose_once(refusal, capture);
            let Some(region) = &self.region else {
                return choice;
            };
            let sites = choice.sites(region);
            let changed = Vec::from_iter(
                sites
                    .difference(&region.written)
                    .filter(|&&it| !region.is_intact(it, text)),
            );
            if changed.is_empty() {
                return choice;
            }
            self.barred
                .extend(changed.into_iter().map(|&site| (site, CHANGED)));
        }
    }

    fn choose_once(&self, refusal: Option<&str>, capture: &Capture) -> Choice {
        let mut choice = Choice::default();
        let why = refusal.or(self.failure.as_deref());
        let Some(region) = self.region.as_ref().filter(|_| why.is_none()) else {
            let functions = self.functions.keys();
            choice.left_out = functions
                .map(|&it| (it, why.unwrap_or(NO_ROOM).into()))
                .collect();
            choice.hides_calls = why
                .filter(|_| self.is_libc || capture.calls.is_recorded)
                .map(String::from);
            return choice;
        };
        let orderer = Orderer {
            region,
            barred: &self.barred,
            wants_landings: capture.wants_landings,
        };
        for (&address, claims) in &self.functions {
            match orderer.for_function(address, claims) {
                Ok(orders) => orders
                    .into_iter()
                    .for_each(|(point, order)| choice.add(point, order)),
                Err(why) => choice.left_out.push((address, why)),
            }
        }
        if let Some(point) = self
            .loader
            .and(region.planned.loader)
            .filter(|&it| orderer.check(it).is_ok())
        {
            choice.has_loader = true;
            choice.add(
                point,
                orderer.order(point, Purpose::Loader, 0, Recipe::Special(SUMMON)),
            );
        }
        if let Err(why) = orderer.for_calls(capture, &mut choice) {
            choice.hides_calls = Some(format!(
                "a system call in {} has no site: {why}",
                self.module.name
            ));
        }
        choice
    }
}

impl Choice {
    pub fn sites(&self, region: &Region) -> BTreeSet<u32> {
        self.orders
            .keys()
            .map(|&it| region.planned.plan.points[it].site)
            .collect()
    }

    /// Several functions may end at one return.
    pub fn add(&mut self, point: usize, order: Order) {
        let earlier = self.orders.entry(point).or_insert_with(|| order.clone());
        if let (
            Purpose::Function { places, .. },
            Purpose::Function { places: more, .. },
            Recipe::Own(needs),
            Recipe::Own(more_needs),
        ) = (
            &mut earlier.meaning.purpose,
            order.meaning.purpose,
            &mut earlier.recipe,
            order.recipe,
        ) {
            places.extend(Vec::from_iter(
                more.into_iter().filter(|it| !places.contains(it)),
            ));
            needs.include(&more_needs);
            earlier.meaning.registers = needs.registers;
        }
    }
}
