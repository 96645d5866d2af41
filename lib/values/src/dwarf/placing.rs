//! Decides where a function's arguments and result really are.
//!
//! The calling convention says where they should be, and an optimiser may have changed that.
//! Locations say where a *variable* is, which may be its place after the prologue, or its value
//! after an assignment. So each is believed only where that compiler can't have made it false.

use super::function::{Compiler, Declaration, Function, Parameter};
use super::location::Location;
use crate::abi::{self, Further, Layout, UNCLASSIFIED};
use crate::machine::Machine;
use crate::signature::{OPTIMISED_AWAY, Origin, PARTIAL, Piece, Place, Signature, Variable};
use crate::symbols::{Change, Symbol};
use crate::types::{Budget, Kind, Type};

const RESULT_IN_DOUBT: &str = "the compiler may have optimised the result away";
const OTHER_CONVENTION: &str = "the function doesn't follow the usual calling convention";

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

/// How far a function keeps to the convention.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeping {
    Wholly,
    /// Its arguments may have moved, and its result has not.
    ResultOnly,
    /// Its arguments may have moved, and its result may be gone.
    Perhaps,
    Not,
}

impl<'a> Function<'a> {
    pub fn signature(&self, machine: Machine, evidence: &dyn Evidence) -> Option<Signature<'a>> {
        let declaration = self.declaration(machine)?;
        let Declaration {
            parameters, result, ..
        } = &declaration;
        let types: Vec<&Type> = parameters.iter().map(|it| &it.ty).collect();
        let layout = abi::lay_out(machine, &types, result);
        let (keeping, places) = match self.compiler {
            Compiler::Gcc => self.place_for_gcc(machine, parameters, &layout, evidence),
            Compiler::Llvm => self.place_for_llvm(machine, parameters, &layout, evidence),
        };
        let result_place = match (keeping, only_register(&layout.result)) {
            (Keeping::Wholly | Keeping::ResultOnly, _) => layout.result,
            // An optimiser may drop some of a struct's members, so only scalars are vouched for.
            (Keeping::Perhaps, Some(register))
                if (result.is_integral() || matches!(result.kind, Kind::Float))
                    && evidence.is_result_used(register, self.compiler) =>
            {
                layout.result
            }
            (Keeping::Perhaps, _) => Place::Lost(RESULT_IN_DOUBT),
            (Keeping::Not, _) => Place::Lost(OTHER_CONVENTION),
        };
        let further = match keeping {
            Keeping::Wholly if !declaration.is_partial => layout.further,
            _ => Further::Lost(OTHER_CONVENTION),
        };
        let variable = |(parameter, place): (Parameter<'a>, Place)| Variable {
            place: match (&parameter.ty.kind, parameter.ty.size) {
                _ if declaration.is_partial => Place::Lost(PARTIAL),
                (Kind::Float, 4) if self.is_old_style => {
                    Place::Lost("without a prototype, it may have been passed as a double")
                }
                _ if machine != Machine::X86_64 && is_split(&parameter.ty, &place) => {
                    Place::Lost(abi::NOT_ON_MIPS)
                }
                _ => place,
            },
            name: parameter.name,
            ty: parameter.ty,
        };
        let shown = (declaration.parameters.into_iter().zip(places)).filter(|it| !it.0.is_hidden);
        Some(Signature {
            parameters: shown.map(variable).collect(),
            result: Variable {
                name: String::new(),
                ty: declaration.result,
                place: result_place,
            },
            further: declaration.is_variadic.then_some(further),
            is_partial: declaration.is_partial,
        })
    }

    /// gcc renames a function whose convention it changes, and its lists of locations begin
    /// with what was passed. It doesn't state `ms_abi`, which shows only as disagreement.
    fn place_for_gcc(
        &self,
        machine: Machine,
        parameters: &[Parameter],
        layout: &Layout,
        evidence: &dyn Evidence,
    ) -> (Keeping, Vec<Place>) {
        let mut pairs = parameters.iter().zip(&layout.parameters);
        let is_refuted = !self.is_untracked && pairs.any(|(it, place)| refutes(it, place));
        let keeping = match evidence.change() {
            _ if !self.is_c_family => Keeping::Not,
            Change::Parameters => Keeping::ResultOnly,
            Change::Anything | Change::Fragment => Keeping::Perhaps,
            // Without a symbol, nothing says that it is not a clone.
            _ if evidence.symbols().is_empty() => Keeping::Perhaps,
            _ if is_refuted => Keeping::Not,
            Change::None | Change::Promoted => Keeping::Wholly,
        };
        let is_clone = matches!(keeping, Keeping::ResultOnly | Keeping::Perhaps);
        let unassigned = in_order(machine, parameters, keeping != Keeping::Not, evidence);
        let place = |(index, parameter): (usize, &Parameter)| {
            let by_convention = layout
                .parameters
                .get(index)
                .filter(|_| keeping == Keeping::Wholly);
            let is_believed = !self.is_untracked && (is_clone || parameter.is_listed);
            match (by_convention, &parameter.location) {
                (Some(place), _) => place.clone(),
                (None, Location::At(place)) if is_believed && self.has_entry_views => place.clone(),
                (None, Location::At(_)) if is_believed => unassigned[index].clone(),
                _ => Place::Lost(match keeping {
                    Keeping::Wholly => UNCLASSIFIED,
                    Keeping::Not => OTHER_CONVENTION,
                    _ => OPTIMISED_AWAY,
                }),
            }
        };
        (keeping, parameters.iter().enumerate().map(place).collect())
    }

    /// LLVM changes a local function's convention and keeps its name. Even for another function,
    /// callers in the same unit don't pass an argument that is unused.
    fn place_for_llvm(
        &self,
        machine: Machine,
        parameters: &[Parameter],
        layout: &Layout,
        evidence: &dyn Evidence,
    ) -> (Keeping, Vec<Place>) {
        let is_unoptimised = |it: &Parameter| match &it.location {
            Location::Frame { .. } | Location::At(Place::Memory(..)) => !it.is_listed,
            _ => false,
        };
        let is_optimised = self.is_marked_optimised() || !parameters.iter().all(is_unoptimised);
        let symbols = evidence.symbols();
        // The linker makes hidden symbols local too, and lists them under no file.
        let was_global = |it: &Symbol| {
            !it.is_local || self.is_external() && (it.is_hidden || it.source.is_empty())
        };
        let keeping = match self.convention() {
            _ if !self.is_c_family => Keeping::Not,
            gimli::DW_CC_nocall => Keeping::Perhaps,
            gimli::DW_CC_normal => match evidence.change() {
                Change::None if !is_optimised || symbols.iter().any(was_global) => Keeping::Wholly,
                Change::None | Change::Promoted if evidence.is_address_taken() => Keeping::Wholly,
                _ => Keeping::Perhaps,
            },
            _ => Keeping::Not,
        };
        let is_all_passed = match keeping {
            // The linker may choose another copy of a weak function, so callers assume nothing.
            Keeping::Wholly => !is_optimised || symbols.iter().any(|it| it.is_weak),
            Keeping::Perhaps => {
                self.convention() == gimli::DW_CC_normal && is_intact(parameters, layout, evidence)
            }
            _ => false,
        };
        let located = in_order(
            machine,
            parameters,
            self.is_c_family && keeping != Keeping::Not,
            evidence,
        );
        let place = |((index, parameter), located)| match layout.parameters.get(index) {
            Some(place) if is_all_passed => Place::clone(place),
            Some(place) if keeping == Keeping::Wholly => passed_part(parameter, place, evidence),
            None if keeping == Keeping::Wholly && !is_optimised => Place::Lost(UNCLASSIFIED),
            _ => located,
        };
        let places = parameters.iter().enumerate().zip(located).map(place);
        (keeping, places.collect())
    }
}

/// Whether a value other than an integer is in a register, where byte order would matter.
fn is_split(ty: &Type, place: &Place) -> bool {
    matches!(place, Place::Pieces(_)) && !ty.is_integral()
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

fn only_register(place: &Place) -> Option<u8> {
    match place {
        Place::Pieces(pieces) if pieces.len() == 1 => register_of(&pieces[0]),
        _ => None,
    }
}

fn is_on_stack(place: &Place) -> bool {
    matches!(place, Place::Memory(word, _) if word.origin == Origin::Arguments)
}

/// Whether a parameter's location shows that it is not at the place that the convention gives.
fn refutes(parameter: &Parameter, expected: &Place) -> bool {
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
fn passed_part(parameter: &Parameter, place: &Place, evidence: &dyn Evidence) -> Place {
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
fn is_intact(parameters: &[Parameter], layout: &Layout, evidence: &dyn Evidence) -> bool {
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
fn in_order(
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
