//! Decides which probes of a module get sites. A breakpoint in a site's way always wins.

use super::Capture;
use super::calls::Treatment;
use super::pool::{Meaning, Purpose, Shared};
use super::region::{Order, Recipe, Region};
use crate::probes::Place;
use crate::probes::module::Module;
use crate::probes::space::Claim;
use crate::probes::text::{Role, Text};
use crate::{Length, Needs, Register};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use trtools_patch::{Passage, TailTarget};
use trtools_runtime::layout::capture::{AFTER_CALL, BEFORE_CALL, SUMMON};

pub const IN_THE_WAY: &str = "another probe's breakpoint lies in its site";
pub const CHANGED: &str = "its code in memory differs from its file's";
pub const IN_USE: &str = "a signal handler may return into its site";
const NO_ROOM: &str = "there is no room for its site";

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
        let chooser = Chooser {
            region,
            barred: &self.barred,
            wants_landings: capture.wants_landings,
        };
        for (&address, claims) in &self.functions {
            match chooser.for_function(address, claims) {
                Ok(orders) => orders
                    .into_iter()
                    .for_each(|(point, order)| choice.add(point, order)),
                Err(why) => choice.left_out.push((address, why)),
            }
        }
        if let Some(point) = self
            .loader
            .and(region.planned.loader)
            .filter(|&it| chooser.check(it).is_ok())
        {
            choice.has_loader = true;
            choice.add(
                point,
                chooser.order(point, Purpose::Loader, 0, Recipe::Special(SUMMON)),
            );
        }
        if let Err(why) = chooser.for_calls(capture, &mut choice) {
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
    fn add(&mut self, point: usize, order: Order) {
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

struct Chooser<'a> {
    region: &'a Region,
    barred: &'a BTreeMap<u32, &'static str>,
    wants_landings: bool,
}

impl Chooser<'_> {
    fn check(&self, point: usize) -> Result<usize, &'static str> {
        let why = self
            .barred
            .get(&self.region.planned.plan.points[point].site);
        why.map_or(Ok(point), |&why| Err(why))
    }

    fn order(&self, point: usize, purpose: Purpose, registers: u32, recipe: Recipe) -> Order {
        let address = self.region.planned.plan.points[point]
            .address
            .wrapping_add(self.region.placement.bias);
        Order {
            meaning: Meaning {
                address,
                registers,
                purpose,
            },
            recipe,
        }
    }

    fn function_order(
        &self,
        point: usize,
        places: Vec<Place>,
        shared: Option<Shared>,
        mut needs: Needs,
    ) -> Result<(usize, Order), &'static str> {
        if shared.is_some() {
            needs.register(Register::STACK);
        }
        let purpose = Purpose::Function { places, shared };
        Ok((
            self.check(point)?,
            self.order(point, purpose, needs.registers, Recipe::Own(needs)),
        ))
    }

    fn for_function(
        &self,
        address: u64,
        claims: &[(Claim, [Needs; 2])],
    ) -> Result<Vec<(usize, Order)>, String> {
        let planned = &self.region.planned;
        let index = (planned.function_at(address.wrapping_sub(self.region.placement.bias)))
            .ok_or("it lies inside another function")?;
        let (function, points) = (&planned.plan.functions[index], &planned.points_of[index]);
        if let Some(refusal) = function.refusal {
            return Err(refusal.to_string());
        } else if function
            .tail_calls
            .iter()
            .any(|it| it.0 == TailTarget::Function(index))
        {
            return Err("it jumps to its own start".into());
        }
        let tags = |side: usize| {
            Vec::from_iter(
                claims
                    .iter()
                    .filter_map(|(it, _)| [it.choice.entry, it.choice.exit][side]),
            )
        };
        let needs = |side: usize| {
            let mut all = Needs::default();
            claims
                .iter()
                .for_each(|(_, needs)| all.include(&needs[side]));
            all
        };
        let (entries, exits) = (tags(0), tags(1));
        let is_joined =
            |&it: &usize| matches!(planned.plan.points[it].passage, Passage::SideEntry(_));
        let shares_exits = !exits.is_empty() && points.iter().any(is_joined);
        let mut orders = Vec::new();
        for &point in points {
            let offset = planned.plan.points[point]
                .address
                .wrapping_sub(function.address) as i64;
            match planned.plan.points[point].passage {
                Passage::LateEntry(_) if shares_exits || !needs(0).is_of_arguments() => {
                    return Err(NO_ROOM.into());
                }
                Passage::Entry(_) | Passage::LateEntry(_)
                    if shares_exits || !entries.is_empty() =>
                {
                    let places = entries.iter().map(|&tag| Place::Entry { tag }).collect();
                    let (point, mut order) = self.function_order(
                        point,
                        places,
                        shares_exits.then_some(Shared::Entry(address)),
                        needs(0),
                    )?;
                    // The point may be after an `endbr64`.
                    order.meaning.address = address;
                    orders.push((point, order));
                }
                Passage::Return(_) | Passage::TailCall(_) | Passage::Jump(_)
                    if !exits.is_empty() =>
                {
                    let places = exits
                        .iter()
                        .map(|&tag| Place::Exit { tag, offset })
                        .collect();
                    orders.push(self.function_order(
                        point,
                        places,
                        shares_exits.then_some(Shared::Exit(address)),
                        needs(1),
                    )?);
                }
                _ => {}
            }
        }
        if self.wants_landings && !entries.is_empty() {
            self.add_landings(index, &mut orders)?;
        }
        Ok(orders)
    }

    /// Adds the returns that can end a call of a function, which may be those of others that it jumps to.
    fn add_landings(
        &self,
        function: usize,
        orders: &mut Vec<(usize, Order)>,
    ) -> Result<(), &'static str> {
        const UNKNOWN_END: &str = "it ends in a jump to code that has no sites";
        let planned = &self.region.planned;
        let mut needs = Needs::default();
        needs.register(Register::RESULT);
        needs.bytes(Register::STACK, 0, Length::fixed(8));
        let (mut seen, mut pending) = (BTreeSet::from([function]), vec![function]);
        while let Some(index) = pending.pop() {
            let function = Some(&planned.plan.functions[index]).filter(|it| it.refusal.is_none());
            for (target, _) in &function.ok_or(UNKNOWN_END)?.tail_calls {
                let &TailTarget::Function(target) = target else {
                    return Err(UNKNOWN_END);
                };
                pending.extend(seen.insert(target).then_some(target));
            }
            for &point in &planned.points_of[index] {
                match planned.plan.points[point].passage {
                    Passage::Return(_) => orders.push(self.function_order(
                        point,
                        vec![Place::Landing],
                        None,
                        needs.clone(),
                    )?),
                    Passage::Jump(_) => return Err(UNKNOWN_END),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn for_calls(&self, capture: &Capture, choice: &mut Choice) -> Result<(), &'static str> {
        let planned = &self.region.planned;
        let calls = &planned.plan.syscalls;
        let numbered = |index: usize, number: i64| {
            calls
                .get(index)
                .is_some_and(|it| it.number == Some(number as u32))
        };
        // A thread of musl unmaps its own stack before it exits.
        let unmaps_stack = |it: usize| {
            numbered(it, libc::SYS_munmap)
                && numbered(it + 1, libc::SYS_exit)
                && calls[it + 1].address - calls[it].address < 16
        };
        let mut outcome = match planned.plan.has_old_syscalls && capture.calls.is_recorded {
            true => Err("it is a 32-bit one"),
            false => Ok(()),
        };
        for (index, call) in calls.iter().enumerate() {
            let treatment = capture.calls.treatment(call.number);
            let [before, after] = planned.around_calls[index]
                .map(|it| it.ok_or(NO_ROOM).and_then(|it| self.check(it)));
            let points = match treatment {
                Treatment::Ignored => continue,
                _ if unmaps_stack(index) || index > 0 && unmaps_stack(index - 1) => {
                    Err("it runs with no stack")
                }
                Treatment::Stopped => before.map(|it| (it, None)),
                Treatment::Recorded => before.and_then(|it| Ok((it, Some(after?)))),
            };
            let Ok((before, after)) = points.inspect_err(|&why| outcome = Err(why)) else {
                continue;
            };
            let [given, result] = capture.calls.registers();
            let after = after.map(|it| {
                (
                    it,
                    self.order(it, Purpose::AfterCall, result, Recipe::Special(AFTER_CALL)),
                )
            });
            let before = (
                before,
                self.order(
                    before,
                    Purpose::BeforeCall,
                    given,
                    Recipe::Special(BEFORE_CALL),
                ),
            );
            for (point, mut order) in [before].into_iter().chain(after) {
                order.meaning.address = call.address.wrapping_add(self.region.placement.bias);
                choice.add(point, order);
            }
        }
        outcome
    }
}
