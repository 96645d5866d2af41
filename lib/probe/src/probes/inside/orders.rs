//! Says what each point of a function or of a system call is to record.

use super::Capture;
use super::calls::Treatment;
use super::choice::Choice;
use super::pool::{Meaning, Purpose, Shared};
use super::region::{Order, Recipe, Region};
use crate::probes::Place;
use crate::probes::offering::Claim;
use crate::{Length, Needs, Register};
use std::collections::{BTreeMap, BTreeSet};
use trtools_patch::{Passage, TailTarget};
use trtools_runtime::layout::capture::{AFTER_CALL, BEFORE_CALL};

pub const NO_ROOM: &str = "there is no room for its site";

pub struct Orderer<'a> {
    pub region: &'a Region,
    pub barred: &'a BTreeMap<u32, &'static str>,
    pub wants_landings: bool,
}

impl Orderer<'_> {
    pub fn check(&self, point: usize) -> Result<usize, &'static str> {
        let why = self
            .barred
            .get(&self.region.planned.plan.points[point].site);
        why.map_or(Ok(point), |&why| Err(why))
    }

    pub fn order(&self, point: usize, purpose: Purpose, registers: u32, recipe: Recipe) -> Order {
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

    pub fn for_function(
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

    pub fn for_calls(&self, capture: &Capture, choice: &mut Choice) -> Result<(), &'static str> {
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
