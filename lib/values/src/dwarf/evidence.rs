//! Weighs a parameter's location, and its function's code, against the calling convention.

use super::function::{Compiler, Parameter};
use super::location::Location;
use crate::abi::Layout;
use crate::machine::Machine;
use crate::signature::{OPTIMISED_AWAY, Origin, Piece, Place};
use crate::symbols::{Change, Symbol};
use crate::types::{Budget, Kind};

/// What the module's symbols and code say about a function.
pub trait Evidence {
    /// The symbols at its address.
    fn symbols(&self) -> &[Symbol];
    fn change(&self) -> Change;
    fn is_address_taken(&self) -> bool;
    fn reads_argument(&self, register: u8) -> bool;
    /// Whether it uses any of `size` bytes that are this far above its return address.
    fn reads_stack(&self, offset: i64, size: u64) -> bool;
    /// Whether a caller uses what it returns in this register.
    fn is_result_used(&self, register: u8, compiler: Compiler) -> bool;
}

fn register_of(piece: &Piece) -> Option<u8> {
    match piece.word.origin {
        Origin::Register(register) => Some(register),
        _ => None,
    }
}

/// The registers that hold a value or its address.
fn registers(place: &Place) -> Vec<u8> {
    match place {
        Place::Pieces(pieces) => pieces.iter().filter_map(register_of).collect(),
        Place::Memory(word, _) => match word.origin {
            Origin::Register(register) => vec![register],
            _ => Vec::new(),
        },
        Place::Lost(_) => Vec::new(),
    }
}

pub fn only_register(place: &Place) -> Option<u8> {
    match place {
        Place::Pieces(pieces) if pieces.len() == 1 => register_of(&pieces[0]),
        _ => None,
    }
}

fn is_on_stack(place: &Place) -> bool {
    matches!(place, Place::Memory(word, _) if word.origin == Origin::Arguments)
}

/// Whether a parameter's location shows that it is not at the place that the convention gives.
pub fn refutes(parameter: &Parameter, expected: &Place) -> bool {
    let is_by_reference = matches!(expected, Place::Memory(..)) && !is_on_stack(expected);
    match (&parameter.location, expected) {
        // gcc says that an empty class is on the stack.
        (_, Place::Pieces(expected)) if expected.is_empty() => false,
        (_, Place::Lost(_)) | (Location::Absent | Location::Other, _) => false,
        (Location::Frame { is_address }, _) => {
            !parameter.is_listed && *is_address != is_by_reference
        }
        (Location::At(Place::Pieces(found)), Place::Pieces(expected)) => {
            let is_expected = |piece: &Piece| {
                (expected.iter()).any(|it| it.offset == piece.offset && it.word == piece.word)
            };
            (found.iter().filter(|it| register_of(it).is_some())).any(|it| !is_expected(it))
        }
        (Location::At(found @ Place::Pieces(_)), _) => !registers(found).is_empty(),
        (Location::At(found), _) => found != expected,
    }
}

/// Whether callers must fill a register of a parameter that is where the convention says.
fn is_filled(parameter: &Parameter, register: u8, evidence: &dyn Evidence) -> bool {
    matches!(&parameter.location, Location::At(place) if registers(place).contains(&register))
        || evidence.reads_argument(register)
}

/// As much of the conventional place of a parameter of clang's as callers must fill.
pub fn passed_part(parameter: &Parameter, place: &Place, evidence: &dyn Evidence) -> Place {
    let is_used = |register| {
        !refutes(parameter, place) && is_filled(parameter, register, evidence)
            || evidence.reads_argument(register)
    };
    let is_passed = match place {
        Place::Lost(_) => true,
        Place::Pieces(pieces) => {
            let used = pieces
                .iter()
                .filter(|it| register_of(it).is_some_and(is_used));
            return Place::Pieces(used.cloned().collect());
        }
        _ => match registers(place)[..] {
            [register] => is_used(register),
            _ => is_read_from_stack(parameter, place, evidence),
        },
    };
    match is_passed {
        true => place.clone(),
        false => Place::Lost(OPTIMISED_AWAY),
    }
}

/// A struct on the stack has its location even if it is unused, and callers leave it unfilled.
fn is_read_from_stack(parameter: &Parameter, place: &Place, evidence: &dyn Evidence) -> bool {
    match place {
        Place::Memory(word, offset) => match word.origin {
            Origin::Stack(slot) => evidence.reads_stack(slot.into(), 8),
            // A class that is only declared has no size here.
            _ => evidence.reads_stack(*offset, parameter.ty.size.max(8)),
        },
        _ => false,
    }
}

/// Whether a local function evidently takes every argument where the convention says.
pub fn is_intact(parameters: &[Parameter], layout: &Layout, evidence: &dyn Evidence) -> bool {
    let is_in_place = |(parameter, place): (&Parameter, &Place)| {
        let is_located = matches!(parameter.location, Location::At(_));
        // What a pointer points to may be passed in its stead.
        let may_be_promoted = matches!(place, Place::Memory(..)) && !parameter.ty.is_integral()
            || matches!(parameter.ty.kind, Kind::Pointer(_) | Kind::Reference(_));
        match &registers(place)[..] {
            _ if refutes(parameter, place) || matches!(place, Place::Lost(_)) => false,
            [] if matches!(place, Place::Pieces(_)) => true,
            [] => !may_be_promoted && is_read_from_stack(parameter, place, evidence),
            all => {
                (is_located || !may_be_promoted)
                    && all.iter().all(|&it| is_filled(parameter, it, evidence))
            }
        }
    };
    layout.parameters.len() == parameters.len()
        && parameters.iter().zip(&layout.parameters).all(is_in_place)
}

/// The locations that are of what was passed, from a compiler that drops the one that a parameter
/// had before an early assignment. Then a constant or another parameter's register may be its
/// new value. Arguments that remain keep their order, in conventions that are `ordered` as ours.
pub fn in_order(
    machine: Machine,
    parameters: &[Parameter],
    is_ordered: bool,
    evidence: &dyn Evidence,
) -> Vec<Place> {
    let place = |parameter: &Parameter| match &parameter.location {
        Location::At(Place::Pieces(pieces)) => {
            let is_passed = |it: &&Piece| !matches!(it.word.origin, Origin::Constant(_));
            Place::Pieces(pieces.iter().filter(is_passed).cloned().collect())
        }
        Location::At(place) if is_on_stack(place) => {
            match is_ordered && is_read_from_stack(parameter, place, evidence) {
                true => place.clone(),
                false => Place::Lost(OPTIMISED_AWAY),
            }
        }
        Location::At(place)
            if parameter.ty.is_passed_by_reference(&mut Budget::default()) == Some(true)
                || !is_ordered && parameter.is_listed =>
        {
            place.clone()
        }
        _ => Place::Lost(OPTIMISED_AWAY),
    };
    let mut places: Vec<Place> = parameters.iter().map(place).collect();
    let used: Vec<Vec<u8>> = places.iter().map(registers).collect();
    let is_misordered = |earlier: &u8, later: &u8| {
        let kinds = [machine.argument_registers(), machine.float_registers()];
        let rank = |kind: &[u8], register| kind.iter().position(|it| it == register);
        kinds
            .iter()
            .any(|kind| match (rank(kind, earlier), rank(kind, later)) {
                (Some(earlier), Some(later)) => earlier == later || is_ordered && earlier > later,
                _ => false,
            })
    };
    for (later, theirs) in used.iter().enumerate() {
        for (earlier, ours) in used[..later].iter().enumerate() {
            if ours
                .iter()
                .any(|a| theirs.iter().any(|b| is_misordered(a, b)))
            {
                places[earlier] = Place::Lost(OPTIMISED_AWAY);
                places[later] = Place::Lost(OPTIMISED_AWAY);
            }
        }
    }
    places
}
