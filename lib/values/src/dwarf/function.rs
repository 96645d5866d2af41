//! Finds a function's entry, and reads what its source declared.

use super::entry::Entry;
use super::location::{Location, Start};
use super::types::type_of;
use super::units::Info;
use crate::machine::Machine;
use crate::types::{Kind, Type};
use std::path::PathBuf;
use trtools_format::demangle::demangle;

const MAX_PARAMETERS: usize = 1024;
/// Marks of a gcc that loses track of a removed parameter until it is assigned.
const VAGUE_GCC: [&str; 4] = [
    "GNU GIMPLE",
    "-fno-var-tracking",
    "-gno-variable-location-views",
    "-gno-statement-frontiers",
];

pub struct Function<'a> {
    entry: Entry<'a>,
    pub address: u64,
    pub compiler: Compiler,
    /// Whether it is in C, C++ or Objective-C, which follow the machine's convention.
    pub is_c_family: bool,
    /// Whether its source gives no prototype, so that a `float` arrives as a `double`.
    pub is_old_style: bool,
    /// Whether gcc was told not to follow variables, so that locations ignore the prologue.
    pub is_untracked: bool,
    /// Whether locations begin with what was passed, and not with what was first assigned.
    /// gcc's do, except at link time or when it is told to say less.
    pub has_entry_views: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    /// clang, or anything else: the rules for clang assume the least.
    Llvm,
}

pub struct Parameter<'a> {
    pub name: String,
    pub ty: Type<'a>,
    pub location: Location,
    /// Whether the location is from a list, and so is meant for the first instruction.
    pub is_listed: bool,
    /// Whether the compiler added it, and it is not `this`.
    pub is_hidden: bool,
}

pub struct Declaration<'a> {
    pub parameters: Vec<Parameter<'a>>,
    pub result: Type<'a>,
    pub is_variadic: bool,
    /// Whether some parameters are missing from the list.
    pub is_partial: bool,
}

impl<'a> Function<'a> {
    /// The function that starts at `address`. The error is a `.dwo` file that is missing.
    pub fn find(info: &'a Info, address: u64, symbol: &str) -> Result<Option<Self>, PathBuf> {
        let plain = symbol.split(['.', '@']).next().unwrap_or(symbol);
        let is_named = |entry: &Entry| {
            let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_name].into_iter();
            let mut names = names.filter_map(|name| entry.holder_of(name)?.text(name));
            names.any(|name| name == plain || name == symbol)
        };
        // If the linker merged identical functions, the one with this name has the right types.
        let mut alias = None;
        for unit in info.units_at(address) {
            if let Some(path) = &unit.missing_file {
                return Err(path.clone());
            }
            let offsets = unit.index().functions.get(&address).into_iter().flatten();
            for entry in offsets.filter_map(|&offset| Entry::read(info, unit, offset)) {
                if is_named(&entry) {
                    return Ok(Self::new(entry, address));
                }
                alias.get_or_insert(entry);
            }
        }
        // gcc gives no address to a function that it found to be the same as another.
        let placeless = info.units_at(address).flat_map(|unit| {
            let offsets = unit.index().placeless.iter();
            offsets.filter_map(move |&offset| Entry::read(info, unit, offset))
        });
        let folded = || {
            let function = Self::new(placeless.into_iter().find(is_named)?, address)?;
            (function.compiler == Compiler::Gcc).then_some(function)
        };
        Ok(alias
            .and_then(|entry| Self::new(entry, address))
            .or_else(folded))
    }

    fn new(entry: Entry<'a>, address: u64) -> Option<Self> {
        let origin = entry.origins().last()?;
        let root = entry.root()?;
        let producer = root.text(gimli::DW_AT_producer).unwrap_or_default();
        let language = |root: &Entry| root.number(gimli::DW_AT_language);
        // With gcc's link-time optimisation, the origin's unit is the one that had the source.
        let language = (origin.root().as_ref().and_then(language)).or(language(&root))?;
        let language = gimli::DwLang(language.try_into().ok()?);
        let is_c = matches!(
            language,
            gimli::DW_LANG_C89
                | gimli::DW_LANG_C
                | gimli::DW_LANG_C99
                | gimli::DW_LANG_C11
                | gimli::DW_LANG_C17
                | gimli::DW_LANG_ObjC
        );
        let is_cxx = matches!(
            language,
            gimli::DW_LANG_C_plus_plus
                | gimli::DW_LANG_C_plus_plus_03
                | gimli::DW_LANG_C_plus_plus_11
                | gimli::DW_LANG_C_plus_plus_14
                | gimli::DW_LANG_C_plus_plus_17
                | gimli::DW_LANG_C_plus_plus_20
                | gimli::DW_LANG_ObjC_plus_plus
        );
        let has_prototype = entry.holder_of(gimli::DW_AT_prototyped).is_some();
        let is_described = language != gimli::DW_LANG_Mips_Assembler
            && !origin.has(gimli::DW_AT_abstract_origin)
            && (entry.holder_of(gimli::DW_AT_type).is_some() || origin.unit.index().has_types);
        is_described.then_some(Self {
            entry,
            address,
            compiler: match producer.starts_with("GNU ") {
                true => Compiler::Gcc,
                false => Compiler::Llvm,
            },
            is_c_family: is_c || is_cxx,
            is_old_style: is_c && !has_prototype,
            has_entry_views: producer.starts_with("GNU ")
                && !VAGUE_GCC.iter().any(|it| producer.contains(it)),
            is_untracked: producer.split(' ').any(|word| word == "-fno-var-tracking"),
        })
    }

    /// The path of the main source file of its unit.
    pub fn source(&self) -> PathBuf {
        self.entry.unit.source()
    }

    /// Whether its source lets other units call it.
    pub fn is_external(&self) -> bool {
        self.entry.holder_of(gimli::DW_AT_external).is_some()
    }

    /// Whether it has the mark that clang gives to optimised functions.
    pub fn is_marked_optimised(&self) -> bool {
        self.entry.has(gimli::DW_AT_call_all_calls)
            || self.entry.has(gimli::DW_AT_GNU_all_call_sites)
    }

    pub fn convention(&self) -> gimli::DwCc {
        let name = gimli::DW_AT_calling_convention;
        let stated = self.entry.holder_of(name).and_then(|it| it.number(name));
        stated.map_or(gimli::DW_CC_normal, |it| gimli::DwCc(it as u8))
    }

    /// How many parameters its mangled name has, where the entries may have fewer. Without
    /// optimising, clang omits an unused one that is passed by invisible reference.
    fn least_parameters(&self) -> Option<usize> {
        let is_at_risk =
            self.compiler == Compiler::Llvm && self.is_c_family && !self.is_marked_optimised();
        let holder = self
            .entry
            .holder_of(gimli::DW_AT_linkage_name)
            .filter(|_| is_at_risk)?;
        count_parameters(&demangle(&holder.text(gimli::DW_AT_linkage_name)?))
    }

    /// Nothing is returned if the entries are damaged, or don't add up.
    pub fn declaration(&self, machine: Machine) -> Option<Declaration<'a>> {
        let (instances, _) = formal_parameters(&self.entry)?;
        // A clone lists its parameters in any order, or not at all. Its origin has the source's.
        let (declared, is_variadic) = formal_parameters(&self.entry.origins().last()?)?;
        let origins: Vec<_> = instances.iter().map(|it| it.origins().last()).collect();
        let start = Start::new(machine, &self.entry, self.address);
        let mut parameters = Vec::new();
        for (index, entry) in declared.iter().enumerate() {
            let origin = entry.origins().last();
            let instance = (origins.iter().position(|it| *it == origin)).map(|at| &instances[at]);
            let name = entry
                .holder_of(gimli::DW_AT_name)
                .map(|it| it.name())
                .unwrap_or_default();
            let is_artificial = entry.holder_of(gimli::DW_AT_artificial).is_some();
            let is_hidden =
                is_artificial && index > 0 && matches!(&*name, "__in_chrg" | "__vtt_parm" | "vtt");
            // gcc describes all of a constructor's variants by one origin.
            if is_hidden && instance.is_none() {
                continue;
            }
            let ty = type_of(&entry.holder_of(gimli::DW_AT_type)?);
            let list = instance.and_then(|it| it.get(gimli::DW_AT_location));
            parameters.push(Parameter {
                name,
                location: instance.map_or(Location::Absent, |it| start.locate(it, ty.size)),
                is_listed: list.is_some_and(|it| it.exprloc_value().is_none()),
                ty,
                is_hidden,
            });
        }
        // gcc gives a definition the type that `auto` stood for, and so none for `void`.
        let is_deduced = |holder: &Entry| {
            self.compiler == Compiler::Gcc
                && holder.has(gimli::DW_AT_declaration)
                && (holder.follow(gimli::DW_AT_type))
                    .is_some_and(|it| matches!(&*it.name(), "auto" | "decltype(auto)"))
        };
        let typed = self
            .entry
            .holder_of(gimli::DW_AT_type)
            .filter(|it| !is_deduced(it));
        let has_this =
            (declared.first()).is_some_and(|it| it.holder_of(gimli::DW_AT_artificial).is_some());
        let written = parameters.iter().filter(|it| !it.is_hidden).count() - usize::from(has_this);
        Some(Declaration {
            is_partial: self.least_parameters().is_some_and(|least| written < least),
            parameters,
            result: typed.map_or(Type::new(Kind::Void, 0), |it| type_of(&it)),
            is_variadic,
        })
    }
}

/// A function's parameters, with packs opened, and whether `...` follows them.
fn formal_parameters<'a>(function: &Entry<'a>) -> Option<(Vec<Entry<'a>>, bool)> {
    let (mut parameters, mut is_variadic) = (Vec::new(), false);
    for child in function.children()? {
        match child.tag() {
            // Go lists results as parameters, with this mark.
            gimli::DW_TAG_formal_parameter if child.has(gimli::DW_AT_variable_parameter) => {}
            gimli::DW_TAG_formal_parameter => parameters.push(child),
            gimli::DW_TAG_GNU_formal_parameter_pack => parameters.extend(child.children()?),
            gimli::DW_TAG_unspecified_parameters => is_variadic = true,
            _ => {}
        }
    }
    (parameters.len() <= MAX_PARAMETERS).then_some((parameters, is_variadic))
}

/// Counts what is in the last parentheses of a demangled name.
fn count_parameters(name: &str) -> Option<usize> {
    let name = &name[..name.rfind(')')?];
    let (mut depth, mut count, mut end) = (0, 0, name.len());
    for (at, letter) in name.char_indices().rev() {
        match letter {
            ',' | '(' if depth == 0 => {
                count += usize::from(!matches!(name[at + 1..end].trim(), "" | "..." | "void"));
                end = at;
                if letter == '(' {
                    return Some(count);
                }
            }
            ')' | '>' | ']' | '}' => depth += 1,
            '(' | '<' | '[' | '{' => depth -= 1,
            _ => {}
        }
    }
    None
}
