//! Decides where a function's arguments and result really are.
//!
//! The calling convention says where they should be, and an optimiser may have changed that.
//! Locations say where a *variable* is, which may be its place after the prologue, or its value
//! after an assignment. So each is believed only where that compiler can't have made it false.

use super::evidence::{Evidence, in_order, is_intact, only_register, passed_part, refutes};
use super::function::{Compiler, Declaration, Function, Parameter};
use super::location::Location;
use crate::abi::{self, Further, Layout, UNCLASSIFIED};
use crate::machine::Machine;
use crate::signature::{OPTIMISED_AWAY, PARTIAL, Place, Signature, Variable};
use crate::symbols::{Change, Symbol};
use crate::types::{Kind, Type};

const RESULT_IN_DOUBT: &str = "the compiler may have optimised the result away";
const OTHER_CONVENTION: &str = "the function doesn't follow the usual calling convention";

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
        // Clones that were merged share their code, and not their constants.
        let is_exact = self.has_entry_views && evidence.symbols().len() <= 1;
        let unassigned = in_order(machine, parameters, keeping != Keeping::Not, evidence);
        let place = |(index, parameter): (usize, &Parameter)| {
            let by_convention = layout
                .parameters
                .get(index)
                .filter(|_| keeping == Keeping::Wholly);
            let is_believed = !self.is_untracked && (is_clone || parameter.is_listed);
            match (by_convention, &parameter.location) {
                (Some(place), _) => place.clone(),
                (None, Location::At(place)) if is_believed && is_exact => place.clone(),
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
