//! Reads all of an x86_64 module's unwind entries in one pass, for a caller that
//! studies all of its code. [`crate::unwind`] looks up one address at a time.

use gimli::{BaseAddresses, CallFrameInstruction, CieOrFde, DwEhPe, EhFrame, EndianSlice};
use gimli::{LittleEndian, Pointer, Reader, UnwindSection, X86_64};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;
use std::ops::Range;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;

/// How much a function has on the stack at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// No entry says.
    Unknown,
    /// This many bytes, counting the return address.
    Bytes(i32),
    /// The frame is found by another register than the stack pointer.
    Framed,
    /// There is no caller, as at the start of a thread.
    Outermost,
}

impl Depth {
    /// Only the return address.
    pub const BARE: Self = Self::Bytes(8);

    /// Whether the stack may be as it is when a function is called.
    pub fn may_be_bare(self) -> bool {
        matches!(self, Self::BARE | Self::Unknown)
    }
}

/// The code that one entry describes.
pub struct Stretch {
    /// Its addresses in the file.
    pub range: Range<u64>,
    /// The address of its exception table, for [`landing_pads`].
    pub exception_table: Option<u64>,
    /// Whether signal handlers return to it.
    pub is_signal_return: bool,
}

/// What a module's `.eh_frame` says.
#[derive(Default)]
pub struct Stretches {
    /// The entries, in the table's order.
    pub entries: Vec<Stretch>,
    /// Each address at which the depth changes, in order.
    depths: Vec<(u64, Depth)>,
}

impl Stretches {
    /// Reads the table. Damaged entries are left out.
    pub fn of<'data>(elf: &impl Object<'data>) -> Self {
        let mut all = Self::default();
        let Some(section) = elf.section_by_name(".eh_frame") else {
            return all;
        };
        let table = EhFrame::new(section.data().unwrap_or_default(), LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(section.address());
        let (mut entries, mut commons) = (table.entries(&bases), FxHashMap::default());
        let (mut changes, mut spans) = (Vec::new(), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(partial) = entry else {
                continue;
            };
            let parsed = partial.parse(|table, bases, offset| {
                let read = || table.cie_from_offset(bases, offset);
                commons.entry(offset.0).or_insert_with(read).clone()
            });
            let Some(entry) = parsed
                .ok()
                .filter(|it| it.initial_address() < it.end_address())
            else {
                continue;
            };
            let first = changes.len();
            if read_depths(&entry, &table, &bases, &mut changes).is_none() {
                continue;
            }
            let range = entry.initial_address()..entry.end_address();
            spans.push((range.clone(), first..changes.len()));
            all.entries.push(Stretch {
                range,
                exception_table: entry.lsda().and_then(|pointer| match pointer {
                    Pointer::Direct(address) => Some(address).filter(|&it| it != 0),
                    Pointer::Indirect(_) => Some(u64::MAX),
                }),
                is_signal_return: entry.is_signal_trampoline(),
            });
        }
        spans.sort_unstable_by_key(|(range, _)| range.start);
        for (range, span) in spans {
            while all.depths.last().is_some_and(|it| it.0 >= range.start) {
                all.depths.pop();
            }
            (all.depths).extend(changes[span].iter().filter(|it| it.0 < range.end));
            all.depths.push((range.end, Depth::Unknown));
        }
        all
    }

    /// The depth before the instruction at `address` runs.
    pub fn depth_at(&self, address: u64) -> Depth {
        let before = &self.depths[..self.depths.partition_point(|it| it.0 <= address)];
        before.last().map_or(Depth::Unknown, |it| it.1)
    }

    /// The changes of depth within `range`.
    pub fn depths_within(&self, range: Range<u64>) -> impl Iterator<Item = Depth> {
        let later = &self.depths[self.depths.partition_point(|it| it.0 < range.start)..];
        (later.iter().take_while(move |it| it.0 < range.end)).map(|it| it.1)
    }
}

#[derive(Clone, Copy, Default)]
struct Rule {
    is_from_stack_pointer: bool,
    offset: i64,
    is_outermost: bool,
}

impl Rule {
    fn depth(self) -> Depth {
        match i32::try_from(self.offset) {
            _ if self.is_outermost => Depth::Outermost,
            Ok(bytes) if self.is_from_stack_pointer => Depth::Bytes(bytes),
            _ => Depth::Framed,
        }
    }
}

/// Follows only the frame's address, which is several times as fast as building whole rows.
fn read_depths<'a>(
    entry: &Entry<'a>,
    table: &EhFrame<Bytes<'a>>,
    bases: &BaseAddresses,
    changes: &mut Vec<(u64, Depth)>,
) -> Option<()> {
    use CallFrameInstruction as Step;
    let common = entry.cie();
    let scaled = |factored: i64| factored.wrapping_mul(common.data_alignment_factor());
    let (mut address, mut rule) = (entry.initial_address(), Rule::default());
    let mut remembered = Vec::new();
    let programs = [
        common.instructions(table, bases),
        entry.instructions(table, bases),
    ];
    for mut program in programs {
        while let Some(step) = program.next().ok()? {
            match step {
                Step::AdvanceLoc { delta } => {
                    changes.push((address, rule.depth()));
                    let bytes = u64::from(delta).checked_mul(common.code_alignment_factor())?;
                    address = address.checked_add(bytes)?;
                }
                Step::SetLoc { .. } => return None,
                Step::DefCfa { register, offset } => {
                    rule.is_from_stack_pointer = register == X86_64::RSP;
                    rule.offset = offset as i64;
                }
                Step::DefCfaSf {
                    register,
                    factored_offset,
                } => {
                    rule.is_from_stack_pointer = register == X86_64::RSP;
                    rule.offset = scaled(factored_offset);
                }
                Step::DefCfaRegister { register } => {
                    rule.is_from_stack_pointer = register == X86_64::RSP;
                }
                Step::DefCfaOffset { offset } => rule.offset = offset as i64,
                Step::DefCfaOffsetSf { factored_offset } => rule.offset = scaled(factored_offset),
                Step::DefCfaExpression { .. } => rule.is_from_stack_pointer = false,
                Step::Undefined { register } if register == X86_64::RA => rule.is_outermost = true,
                Step::RememberState => remembered.push(rule),
                Step::RestoreState => rule = remembered.pop()?,
                _ => {}
            }
        }
    }
    changes.push((address, rule.depth()));
    Some(())
}

/// Where exceptions land in the stretch that begins at `start`. Its exception table
/// is at `address`, and begins `bytes`. Gives `None` if the table can't be read.
pub fn landing_pads(bytes: &[u8], address: u64, start: u64) -> Option<Vec<u64>> {
    let mut table = Bytes::new(bytes, LittleEndian);
    let base = match DwEhPe(table.read_u8().ok()?) {
        gimli::DW_EH_PE_omit => start,
        encoding => {
            let value = read_number(&mut table, encoding)?;
            match encoding.application() {
                _ if encoding.is_indirect() => return None,
                gimli::DW_EH_PE_absptr => value,
                gimli::DW_EH_PE_pcrel => address.wrapping_add(1).wrapping_add(value),
                _ => return None,
            }
        }
    };
    let has_types = DwEhPe(table.read_u8().ok()?) != gimli::DW_EH_PE_omit;
    if has_types {
        table.skip_leb128().ok()?;
    }
    let encoding = DwEhPe(table.read_u8().ok()?);
    let length = usize::try_from(table.read_uleb128().ok()?).ok()?;
    let mut calls = table.split(length).ok()?;
    let mut pads = Vec::new();
    while !calls.is_empty() {
        let mut field = || read_number(&mut calls, encoding);
        let (_start, _length, pad) = (field()?, field()?, field()?);
        calls.skip_leb128().ok()?;
        if pad != 0 {
            pads.push(base.wrapping_add(pad));
        }
    }
    Some(pads)
}

fn read_number(bytes: &mut Bytes, encoding: DwEhPe) -> Option<u64> {
    let number = match encoding.format() {
        gimli::DW_EH_PE_uleb128 => bytes.read_uleb128(),
        gimli::DW_EH_PE_udata4 => bytes.read_u32().map(u64::from),
        gimli::DW_EH_PE_sdata4 => bytes.read_i32().map(|it| it as u64),
        gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => {
            bytes.read_u64()
        }
        _ => return None,
    };
    number.ok()
}
