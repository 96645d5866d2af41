//! One entry of the debug information, whose references can be followed into any unit.

use super::index::Name;
use super::units::{Info, Unit};
use super::{Attribute, Bytes};
use gimli::{DebuggingInformationEntry, DwAt, DwTag, Reader, UnitOffset};

/// How many references in a row are followed. Damaged DWARF can have cycles.
pub const MAX_CHAIN: usize = 64;

#[derive(Clone)]
pub struct Entry<'a> {
    pub info: &'a Info,
    pub unit: &'a Unit,
    parsed: DebuggingInformationEntry<Bytes>,
}

impl PartialEq for Entry<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.unit, other.unit) && self.parsed.offset == other.parsed.offset
    }
}

impl<'a> Entry<'a> {
    pub fn read(info: &'a Info, unit: &'a Unit, offset: UnitOffset) -> Option<Self> {
        let parsed = unit.parsed.entry(offset).ok()?;
        Some(Self { info, unit, parsed })
    }

    /// The entry that describes its unit.
    pub fn root(&self) -> Option<Self> {
        Self::read(self.info, self.unit, self.unit.parsed.header.root_offset())
    }

    pub fn tag(&self) -> DwTag {
        self.parsed.tag
    }

    pub fn get(&self, name: DwAt) -> Option<Attribute> {
        self.parsed.attr_value(name)
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.get(name)
            .is_some_and(|it| it != Attribute::Flag(false))
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        match self.parsed.attr_value_raw(name)? {
            Attribute::Sdata(number) => Some(number as u64),
            other => other.udata_value(),
        }
    }

    pub fn text(&self, name: DwAt) -> Option<String> {
        let bytes = (self.unit.dwarf).attr_string(&self.unit.parsed, self.get(name)?);
        Some(bytes.ok()?.to_string_lossy().ok()?.into_owned())
    }

    pub fn name(&self) -> String {
        self.text(gimli::DW_AT_name).unwrap_or_default()
    }

    /// A record's name with its scopes, unless it is private to its unit.
    pub fn qualified_name(&self) -> Option<Name> {
        self.unit.index().names.get(&self.parsed.offset).copied()
    }

    pub fn follow(&self, name: DwAt) -> Option<Self> {
        match self.get(name)? {
            Attribute::UnitRef(offset) => Self::read(self.info, self.unit, offset),
            Attribute::DebugInfoRef(offset) => self.info.at_offset(offset, self.unit.is_shared),
            Attribute::DebugInfoRefSup(offset) => self.info.at_offset(offset, true),
            Attribute::DebugTypesRef(signature) => self.info.with_signature(signature),
            _ => None,
        }
    }

    /// Itself, and then the entries that it is an instance of.
    pub fn origins(&self) -> impl Iterator<Item = Self> + use<'a> {
        let next = |entry: &Self| entry.follow(gimli::DW_AT_abstract_origin);
        std::iter::successors(Some(self.clone()), next).take(MAX_CHAIN)
    }

    /// The first of its origins and declarations to have an attribute.
    pub fn holder_of(&self, name: DwAt) -> Option<Self> {
        let next = |entry: &Self| {
            (entry.follow(gimli::DW_AT_abstract_origin))
                .or_else(|| entry.follow(gimli::DW_AT_specification))
        };
        let mut chain = std::iter::successors(Some(self.clone()), next).take(MAX_CHAIN);
        chain.find(|entry| entry.has(name))
    }

    /// Its children, unless they are damaged.
    pub fn children(&self) -> Option<Vec<Self>> {
        let mut tree = self
            .unit
            .parsed
            .entries_tree(Some(self.parsed.offset))
            .ok()?;
        let (mut nodes, mut children) = (tree.root().ok()?.children(), Vec::new());
        while let Some(node) = nodes.next().ok()? {
            children.push(Self {
                info: self.info,
                unit: self.unit,
                parsed: node.entry().clone(),
            });
        }
        Some(children)
    }
}
