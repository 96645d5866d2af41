//! The units of a module's debug information, and the ways of finding one.

use super::entry::Entry;
use super::index::{Index, Name};
use super::{Bytes, Dwarf};
use crate::file::{ElfFile, Files, Root, section_bytes};
use anyhow::{Result, anyhow};
use gimli::{DebugTypeSignature, Reader, RunTimeEndian, SectionId, UnitOffset, UnitType};
use object::Object;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub struct Info {
    /// Those of `.debug_info`, in order.
    units: Vec<Slot>,
    /// Likewise, in the supplementary file.
    shared_units: Vec<Slot>,
    /// Those of DWARF 4's `.debug_types`.
    type_units: Vec<Slot>,
    signatures: OnceLock<FxHashMap<DebugTypeSignature, (usize, UnitOffset)>>,
    /// Each stretch of code and the number of its unit, by address.
    ranges: OnceLock<Vec<(Range<u64>, usize)>>,
    /// The units and entries that define each named record.
    definitions: OnceLock<FxHashMap<Name, Vec<(usize, UnitOffset)>>>,
    root: Root,
    /// The module's folder.
    folder: PathBuf,
}

/// A unit that may not have been parsed yet.
struct Slot {
    dwarf: Arc<Dwarf>,
    header: gimli::UnitHeader<Bytes>,
    is_shared: bool,
    unit: OnceLock<Option<Box<Unit>>>,
}

pub struct Unit {
    pub dwarf: Arc<Dwarf>,
    pub parsed: gimli::Unit<Bytes>,
    pub is_shared: bool,
    /// The `.dwo` file that should hold its entries, if that can't be read.
    pub missing_file: Option<PathBuf>,
    index: OnceLock<Index>,
}

impl Unit {
    pub fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::of(self))
    }

    /// The path of its main source file.
    pub fn source(&self) -> PathBuf {
        path_of(&self.parsed.comp_dir).join(path_of(&self.parsed.name))
    }
}

fn path_of(bytes: &Option<Bytes>) -> PathBuf {
    let text = bytes.as_ref().and_then(|it| it.to_string_lossy().ok());
    PathBuf::from(&*text.unwrap_or_default())
}

fn load(file: &ElfFile, is_split: bool) -> Result<Dwarf> {
    file.read(|elf, file| {
        let endian = match elf.is_little_endian() {
            true => RunTimeEndian::Little,
            false => RunTimeEndian::Big,
        };
        Dwarf::load(|id| {
            let name = match id {
                SectionId::DebugMacinfo | SectionId::DebugMacro | SectionId::DebugNames => None,
                _ if is_split => id.dwo_name(),
                _ => Some(id.name()),
            };
            let bytes = name.map(|name| section_bytes(elf, file, name));
            Ok(Bytes::new(bytes.transpose()?.unwrap_or_default(), endian))
        })
    })
}

fn slots(
    dwarf: &Arc<Dwarf>,
    headers: impl Iterator<Item = gimli::Result<gimli::UnitHeader<Bytes>>>,
    is_shared: bool,
) -> Vec<Slot> {
    let slot = |header| Slot {
        dwarf: dwarf.clone(),
        header,
        is_shared,
        unit: OnceLock::new(),
    };
    headers.map_while(Result::ok).map(slot).collect()
}

impl Info {
    pub fn read(files: &Files) -> Result<Self> {
        let mut dwarf = load(files.separate.as_ref().unwrap_or(&files.module), false)?;
        let supplement = files.supplement.as_ref();
        if let Some(file) = supplement.map_err(|name| anyhow!("its part {name} is missing"))? {
            dwarf.set_sup(load(file, false)?);
        }
        let dwarf = Arc::new(dwarf);
        let shared = dwarf.sup.as_ref();
        Ok(Self {
            units: slots(&dwarf, dwarf.units(), false),
            shared_units: shared.map_or(Vec::new(), |it| slots(it, it.units(), true)),
            type_units: slots(&dwarf, dwarf.type_units(), false),
            signatures: OnceLock::new(),
            ranges: OnceLock::new(),
            definitions: OnceLock::new(),
            root: files.root.clone(),
            folder: files.path.parent().unwrap_or(Path::new("")).to_owned(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        (self.units.iter().chain(&self.shared_units)).chain(&self.type_units)
    }

    fn entry(&self, (number, offset): (usize, UnitOffset)) -> Option<Entry<'_>> {
        Entry::read(self, self.unit(self.slots().nth(number)?)?, offset)
    }

    fn unit<'a>(&self, slot: &'a Slot) -> Option<&'a Unit> {
        let parse = || {
            let mut unit = Unit {
                dwarf: slot.dwarf.clone(),
                parsed: slot.dwarf.unit(slot.header.clone()).ok()?,
                is_shared: slot.is_shared,
                missing_file: None,
                index: OnceLock::new(),
            };
            unit.parsed.line_program = None;
            if let Ok(Some(name)) = unit.parsed.dwo_name() {
                let name = path_of(&unit.dwarf.attr_string(&unit.parsed, name).ok());
                let built_at = path_of(&unit.parsed.comp_dir).join(&name);
                let beside_module = || self.split(&unit, &self.folder.join(&name));
                match self.split(&unit, &built_at).or_else(beside_module) {
                    Some(split) => (unit.dwarf, unit.parsed) = split,
                    None => unit.missing_file = Some(built_at),
                }
            }
            Some(Box::new(unit))
        };
        slot.unit.get_or_init(parse).as_deref()
    }

    /// The unit that a skeleton stands for, if the file at `path` has it.
    fn split(&self, skeleton: &Unit, path: &Path) -> Option<(Arc<Dwarf>, gimli::Unit<Bytes>)> {
        let mut dwarf = load(&self.root.open(path)?.into(), true).ok()?;
        dwarf.make_dwo(&skeleton.dwarf);
        let headers = dwarf.units().map_while(Result::ok);
        let mut units = headers.filter_map(|header| dwarf.unit(header).ok());
        let mut unit = units.find(|unit| unit.dwo_id == skeleton.parsed.dwo_id)?;
        unit.copy_relocated_attributes(&skeleton.parsed);
        Some((Arc::new(dwarf), unit))
    }

    /// The entry at an offset in the `.debug_info` of the main or the supplementary file.
    pub fn at_offset(&self, offset: gimli::DebugInfoOffset, is_shared: bool) -> Option<Entry<'_>> {
        let slots = match is_shared {
            true => &self.shared_units,
            false => &self.units,
        };
        let slot = slots[..slots.partition_point(|it| it.header.offset().0 <= offset.0)].last()?;
        Entry::read(self, self.unit(slot)?, offset.to_unit_offset(&slot.header)?)
    }

    /// The type in the type unit with this signature.
    pub fn with_signature(&self, signature: DebugTypeSignature) -> Option<Entry<'_>> {
        let signatures = self.signatures.get_or_init(|| {
            let of = |(number, slot): (usize, &Slot)| match slot.header.type_() {
                UnitType::Type {
                    type_signature,
                    type_offset,
                } => Some((type_signature, (number, type_offset))),
                _ => None,
            };
            self.slots().enumerate().filter_map(of).collect()
        });
        self.entry(*signatures.get(&signature)?)
    }

    /// Every definition of the record with this name. The first use reads all the units.
    pub fn definitions(&self, name: Name) -> impl Iterator<Item = Entry<'_>> {
        let definitions = self.definitions.get_or_init(|| {
            let mut all: FxHashMap<_, Vec<_>> = FxHashMap::default();
            for (number, slot) in self.slots().enumerate() {
                for &(name, offset) in self
                    .unit(slot)
                    .iter()
                    .flat_map(|it| &it.index().definitions)
                {
                    all.entry(name).or_default().push((number, offset));
                }
            }
            all
        });
        (definitions.get(&name).into_iter().flatten()).filter_map(|&place| self.entry(place))
    }

    /// The units that claim the code at `address`. Several do if the linker merged their copies.
    pub fn units_at(&self, address: u64) -> impl Iterator<Item = &Unit> {
        let ranges = self.ranges.get_or_init(|| self.read_ranges());
        let before = &ranges[..ranges.partition_point(|(range, _)| range.start <= address)];
        let nearest = before.last().map(|(range, _)| range.start);
        let level = &before[before.partition_point(|(range, _)| Some(range.start) < nearest)..];
        // A merged function may lie inside the range of the unit that kept it.
        let earlier = before[..before.len() - level.len()].iter().rev().take(64);
        (level.iter().chain(earlier))
            .filter(move |(range, _)| range.contains(&address))
            .filter_map(|&(_, number)| self.unit(&self.units[number]))
    }

    /// `.debug_aranges` saves parsing the units, but clang doesn't write it.
    fn read_ranges(&self) -> Vec<(Range<u64>, usize)> {
        let (mut ranges, mut listed) = (Vec::new(), FxHashSet::default());
        let tables =
            (self.units.first().into_iter()).flat_map(|it| it.dwarf.debug_aranges.headers());
        for table in tables.map_while(Result::ok) {
            let offset = table.debug_info_offset().0;
            if let Ok(number) =
                (self.units).binary_search_by_key(&offset, |it| it.header.offset().0)
            {
                listed.insert(number);
                let entries = table.entries().map_while(Result::ok);
                ranges.extend(entries.map(|it| (it.range().begin..it.range().end, number)));
            }
        }
        for (number, slot) in self.units.iter().enumerate() {
            if !listed.contains(&number)
                && !matches!(slot.header.type_(), UnitType::Type { .. })
                && let Ok(unit) = slot.dwarf.unit(slot.header.clone())
                && let Ok(mut list) = slot.dwarf.unit_ranges(&unit)
            {
                while let Ok(Some(range)) = list.next() {
                    ranges.push((range.begin..range.end, number));
                }
            }
        }
        // The linker leaves code that it discarded at 0.
        ranges.retain(|(range, _)| range.start != 0);
        ranges.sort_by_key(|(range, number)| (range.start, *number));
        ranges
    }
}
