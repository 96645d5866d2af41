//! Keeps a huge function's branches within reach of their labels once it has grown.
//!
//! A branch that would fall short goes by *hops*: plain branches at *stops* on
//! the way. That needs no register, and leaves its delay slot's meaning alone.

use super::Code;
use super::exits::{Exit, is_place};
use super::flow::{self, Flow, RA, Target};
use super::sites;
use crate::asm::{self, Kind, Statement};
use crate::edits::Edits;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt::Write;

/// A branch reaches 128 KB; this leaves a margin.
const REACH: usize = 124 << 10;
/// The length of a hop. It is well within reach, since stops grow as hops are added.
const STRIDE: usize = 64 << 10;
const STOP_SPACING: usize = 16 << 10;
const HOP_BYTES: usize = 8;

/// An offset for each statement, and for the end. The distances between them are upper bounds,
/// except across inline assembly, whose size only the assembler knows.
pub fn offsets(code: &Code, exits: &[Exit]) -> Vec<usize> {
    let mut exits = exits.iter().peekable();
    let mut offsets = vec![0];
    for (index, (statement, mode)) in code.body.iter().zip(code.modes).enumerate() {
        let own = match statement.kind {
            Kind::Instruction if mode.nomacro && mode.noreorder => 4,
            Kind::Instruction => 24,
            Kind::Directive if statement.name.ends_with(b"align") => alignment(statement),
            Kind::Directive if statement.name.starts_with(b".cp") => 24,
            _ => 0,
        };
        let has_site = index == code.entry || exits.next_if(|exit| exit.jump == index).is_some();
        offsets.push(offsets[index] + own + usize::from(has_site) * sites::MOST_BYTES);
    }
    offsets
}

fn alignment(directive: &Statement) -> usize {
    let value = directive
        .arguments()
        .next()
        .and_then(asm::number)
        .unwrap_or(0);
    match directive.name {
        b".balign" => value.clamp(0, 1 << 20) as usize,
        _ => 1 << value.clamp(0, 20),
    }
}

/// A branch of the function's own, or a hop. All numbers are indexes in the body.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Leg {
    /// The branch, or the instruction that the hop's stop follows.
    from: usize,
    /// The label.
    goal: usize,
}

/// Redirects the branches that need it.
pub fn extend(code: &Code, offsets: &[usize], labels: &str, edits: &mut Edits) {
    if offsets[code.body.len()] < REACH {
        return;
    }
    let stops = stops(code, offsets);
    let legs = route(branches(code), &stops, offsets);
    let next = |leg: &Leg| match legs[leg] {
        Some(stop) => format!("{labels}_hop{stop}_{}", leg.goal),
        None => String::from_utf8_lossy(code.body[leg.goal].name).into_owned(),
    };
    let mut hops: BTreeMap<usize, String> = BTreeMap::new();
    for (leg @ Leg { from, goal }, via) in &legs {
        let statement = &code.body[*from];
        if stops.binary_search(from).is_ok() {
            let text = hops.entry(*from).or_default();
            let _ = write!(
                text,
                "{labels}_hop{from}_{goal}:\n\tb\t{}\n\tnop\n",
                next(leg)
            );
        } else if via.is_some() {
            let operands = String::from_utf8_lossy(statement.operands);
            let registers = &operands[..operands.rfind(',').map_or(0, |comma| comma + 1)];
            let mnemonic = String::from_utf8_lossy(statement.name);
            edits.replace(statement, format!("{mnemonic}\t{registers}{}", next(leg)));
        }
    }
    for (stop, hops) in hops {
        let past = format!("{labels}_past{stop}");
        let text = format!(
            "\t.set\tpush\n\t.set\tnoreorder\n\tb\t{past}\n\tnop\n{hops}{past}:\n\t.set\tpop\n"
        );
        edits.after(&code.body[stop], &text);
    }
}

fn branches(code: &Code) -> Vec<Leg> {
    let section = code.body[0].section;
    let hot = || {
        code.body
            .iter()
            .enumerate()
            .filter(|(_, s)| s.section == section)
    };
    let places: FxHashMap<&[u8], usize> = (hot()
        .filter(|&(index, s)| index > code.entry && is_place(s)))
    .map(|(index, s)| (s.name, index))
    .collect();
    hot()
        .filter_map(|(from, statement)| match flow::of(statement) {
            Flow::Branch(name) | Flow::Jump(Target::Symbol(name)) => Some(Leg {
                from,
                goal: *places.get(name)?,
            }),
            _ => None,
        })
        .collect()
}

/// The instructions after which a stop can be inserted. Those that set `$31` are left out,
/// because the code that follows may compute addresses from it.
fn stops(code: &Code, offsets: &[usize]) -> Vec<usize> {
    let (mut stops, mut due, mut previous) = (Vec::new(), STOP_SPACING, Flow::Next);
    for (index, statement) in code.body.iter().enumerate() {
        if statement.kind != Kind::Instruction {
            continue;
        }
        let flow = flow::of(statement);
        let links = matches!(previous, Flow::Call(_)) || flow::destination(statement) == Some(RA);
        let is_own = !statement.inline && statement.section == code.body[0].section;
        if offsets[index] >= due && is_own && flow == Flow::Next && !links {
            stops.push(index);
            due = offsets[index] + STOP_SPACING;
        }
        previous = flow;
    }
    stops
}

/// Each branch and hop, with the stop that it goes to if it can't reach its goal.
fn route(branches: Vec<Leg>, stops: &[usize], offsets: &[usize]) -> BTreeMap<Leg, Option<usize>> {
    let mut legs: BTreeMap<_, _> = branches.into_iter().map(|leg| (leg, None)).collect();
    loop {
        // `added[n]` is the size in bytes of the first `n` stops.
        let mut added = vec![0];
        for &from in stops {
            let hops = legs.range(
                Leg { from, goal: 0 }..Leg {
                    from: from + 1,
                    goal: 0,
                },
            );
            added.push(added[added.len() - 1] + HOP_BYTES * (hops.count() + 1));
        }
        let distance = |one: usize, other: usize| {
            let (low, high) = (one.min(other), one.max(other));
            offsets[high + 1] - offsets[low] + added[stops.partition_point(|&stop| stop <= high)]
                - added[stops.partition_point(|&stop| stop < low)]
        };
        let mut new_hops = Vec::new();
        for (&Leg { from, goal }, via) in &mut legs {
            let next = via.unwrap_or(goal);
            if distance(from, next) <= REACH {
                continue;
            }
            let between = stops
                .iter()
                .filter(|&&stop| from.min(next) < stop && stop < from.max(next));
            if let Some(&stop) = between.min_by_key(|&&stop| distance(from, stop).abs_diff(STRIDE))
            {
                *via = Some(stop);
                new_hops.push(Leg { from: stop, goal });
            }
        }
        if new_hops.is_empty() {
            return legs;
        }
        for hop in new_hops {
            legs.entry(hop).or_default();
        }
    }
}
