//! What one pass over a unit finds: its functions by address, and its records by name.

use super::units::Unit;
use super::{Attribute, Bytes};
use gimli::{DebuggingInformationEntry, UnitOffset};
use rustc_hash::FxHashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The hash of a name, and of the namespaces and classes around it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(u64);

impl Name {
    const GLOBAL: Self = Self(0);

    fn inner(self, name: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        (self.0, name).hash(&mut hasher);
        Self(hasher.finish())
    }

    pub fn of(parts: &[&str]) -> Self {
        (parts.iter()).fold(Self::GLOBAL, |outer, part| outer.inner(part.as_bytes()))
    }
}

#[derive(Default)]
pub struct Index {
    /// By the address of their first instruction.
    pub functions: FxHashMap<u64, Vec<UnitOffset>>,
    /// The functions that are defined without an address.
    pub placeless: Vec<UnitOffset>,
    /// The records that other units could name too.
    pub names: FxHashMap<UnitOffset, Name>,
    /// Those of them that are defined here.
    pub definitions: Vec<(Name, UnitOffset)>,
    /// Whether the unit describes types. With `-g1`, every function seems to be `void f()`.
    pub has_types: bool,
}

impl Index {
    /// A damaged unit gives what comes before the damage.
    pub fn of(unit: &Unit) -> Self {
        let mut index = Self::default();
        _ = index.scan(unit);
        index
    }

    fn scan(&mut self, unit: &Unit) -> gimli::Result<()> {
        let mut entries = unit.parsed.entries_raw(None)?;
        let mut entry = DebuggingInformationEntry::null();
        // The name of each enclosing entry. Functions and anonymous scopes have none.
        let mut scopes: Vec<Option<Name>> = Vec::new();
        while !entries.is_empty() {
            entry.offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                scopes.pop();
                continue;
            };
            entry.tag = abbreviation.tag();
            let has = |name| abbreviation.attributes().iter().any(|it| it.name() == name);
            let scope = match entry.tag {
                gimli::DW_TAG_subprogram if !has(gimli::DW_AT_declaration) => {
                    entries.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
                    match start_of(unit, &entry) {
                        Some(address) => self
                            .functions
                            .entry(address)
                            .or_default()
                            .push(entry.offset),
                        None => self.placeless.push(entry.offset),
                    }
                    None
                }
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type => {
                    entries.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
                    self.note_scope(unit, &entry, scopes.last().copied().flatten())
                }
                tag => {
                    entries.skip_attributes(abbreviation.attributes())?;
                    self.has_types |= matches!(
                        tag,
                        gimli::DW_TAG_formal_parameter | gimli::DW_TAG_base_type
                    );
                    scopes.is_empty().then_some(Name::GLOBAL)
                }
            };
            if abbreviation.has_children() {
                scopes.push(scope);
            }
        }
        Ok(())
    }

    fn note_scope(
        &mut self,
        unit: &Unit,
        entry: &DebuggingInformationEntry<Bytes>,
        outer: Option<Name>,
    ) -> Option<Name> {
        let name = match entry.attr_value(gimli::DW_AT_specification) {
            Some(Attribute::UnitRef(declaration)) => *self.names.get(&declaration)?,
            Some(_) => return None,
            None => {
                let name = entry.attr_value(gimli::DW_AT_name)?;
                outer?.inner(&unit.dwarf.attr_string(&unit.parsed, name).ok()?)
            }
        };
        if entry.tag != gimli::DW_TAG_namespace {
            self.names.insert(entry.offset, name);
            if entry.has_attr(gimli::DW_AT_byte_size) && !entry.has_attr(gimli::DW_AT_declaration) {
                self.definitions.push((name, entry.offset));
            }
        }
        Some(name)
    }
}

/// Of a function in several parts, compilers list the part that it starts with first.
fn start_of(unit: &Unit, entry: &DebuggingInformationEntry<Bytes>) -> Option<u64> {
    if let Some(address) = entry.attr_value(gimli::DW_AT_low_pc) {
        return unit.dwarf.attr_address(&unit.parsed, address).ok()?;
    }
    let mut ranges = unit.dwarf.die_ranges(&unit.parsed, entry).ok()?;
    Some(ranges.next().ok()??.begin)
}
