//! Where DWARF says that a parameter is at its function's first instruction.

use super::entry::Entry;
use super::{Attribute, Bytes};
use crate::machine::Machine;
use crate::signature::{Origin, Piece, Place};
use gimli::{Expression, Operation, RawLocListEntry, Reader};

const RBP: gimli::Register = gimli::X86_64::RBP;
const RSP: gimli::Register = gimli::X86_64::RSP;
const MAX_OPERATIONS: usize = 64;

type Op = Operation<Bytes>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Absent,
    /// Somewhere that arguments arrive, or a constant.
    At(Place),
    /// In the function's frame, which the prologue has yet to make. With `is_address`,
    /// what is there is the parameter's address.
    Frame {
        is_address: bool,
    },
    /// It is computed, or is somewhere that arguments don't arrive.
    Other,
}

/// A function's start.
pub struct Start {
    machine: Machine,
    address: u64,
    /// How far the frame base is above the return address, if that is known.
    frame_base: Option<i64>,
}

impl Start {
    pub fn new(machine: Machine, function: &Entry, address: u64) -> Self {
        let base = function
            .get(gimli::DW_AT_frame_base)
            .and_then(|it| it.exprloc_value());
        let frame_base = match base.and_then(|it| operations(function, it)).as_deref() {
            _ if machine != Machine::X86_64 => None,
            Some([Op::CallFrameCFA]) => Some(8),
            Some([Op::Register { register: RBP }]) => Some(-8),
            _ => None,
        };
        Self {
            machine,
            address,
            frame_base,
        }
    }

    pub fn locate(&self, parameter: &Entry, size: u64) -> Location {
        if let Some(constant) = parameter.holder_of(gimli::DW_AT_const_value) {
            let number = match constant.get(gimli::DW_AT_const_value) {
                Some(Attribute::Block(bytes)) => number_in(bytes),
                _ => constant.number(gimli::DW_AT_const_value),
            };
            return whole(number.map(Origin::Constant), size);
        }
        let expression = match parameter.get(gimli::DW_AT_location) {
            Some(Attribute::Exprloc(expression)) => Some(expression),
            Some(list) => self.first_in_list(parameter, list),
            None => None,
        };
        match expression.map(|it| operations(parameter, it)) {
            None => Location::Absent,
            Some(None) => Location::Other,
            Some(Some(operations)) => self.interpret(parameter, &operations, size),
        }
    }

    /// An empty range counts. gcc writes one for what a parameter was before statements
    /// that need no instructions changed it, and gimli's own iterator would skip it.
    fn first_in_list(&self, parameter: &Entry, list: Attribute) -> Option<Expression<Bytes>> {
        let (dwarf, unit) = (&parameter.unit.dwarf, &parameter.unit.parsed);
        let offset = dwarf.attr_locations_offset(unit, list).ok()??;
        let mut entries = dwarf.raw_locations(unit, offset).ok()?;
        let indexed = |index| dwarf.address(unit, index).ok();
        let mut base = unit.low_pc;
        loop {
            use RawLocListEntry::*;
            let (begin, end, data) = match entries.next().ok()?? {
                BaseAddress { addr } => {
                    base = addr;
                    continue;
                }
                BaseAddressx { addr } => {
                    base = indexed(addr)?;
                    continue;
                }
                DefaultLocation { .. } => continue,
                AddressOrOffsetPair { begin, end, data } | OffsetPair { begin, end, data } => {
                    (base.wrapping_add(begin), base.wrapping_add(end), data)
                }
                StartEnd { begin, end, data } => (begin, end, data),
                StartxEndx { begin, end, data } => (indexed(begin)?, indexed(end)?, data),
                StartLength {
                    begin,
                    length,
                    data,
                } => (begin, begin.wrapping_add(length), data),
                StartxLength {
                    begin,
                    length,
                    data,
                } => (indexed(begin)?, indexed(begin)?.wrapping_add(length), data),
            };
            if begin == self.address || (begin..end).contains(&self.address) {
                return Some(data);
            }
        }
    }

    fn interpret(&self, parameter: &Entry, operations: &[Op], size: u64) -> Location {
        let is_piece = |operation: &Op| matches!(operation, Op::Piece { .. });
        if !operations.last().is_some_and(is_piece) {
            return self.simple(parameter, operations, size);
        }
        let (mut pieces, mut offset, mut is_in_frame) = (Vec::new(), 0, false);
        for part in operations.split_inclusive(is_piece) {
            let [
                inner @ ..,
                Op::Piece {
                    size_in_bits,
                    bit_offset,
                },
            ] = part
            else {
                continue;
            };
            let is_in_bytes = size_in_bits % 8 == 0 && offset % 8 == 0 && *size_in_bits <= 64;
            let size = size_in_bits / 8;
            let word = match self.simple(parameter, inner, size) {
                _ if !is_in_bytes || bit_offset.is_some_and(|it| it != 0) => None,
                Location::At(Place::Pieces(mut only)) => only.pop().map(|it| it.word),
                Location::At(Place::Memory(word, offset)) if word == Origin::Arguments.into() => {
                    u16::try_from(offset)
                        .ok()
                        .map(|it| Origin::Stack(it).into())
                }
                other => {
                    is_in_frame |= matches!(other, Location::Frame { .. });
                    None
                }
            };
            pieces.extend(word.map(|word| Piece {
                offset: offset / 8,
                size,
                word,
            }));
            offset = offset.saturating_add(*size_in_bits);
        }
        match pieces.is_empty() || self.machine != Machine::X86_64 {
            true if is_in_frame => Location::Frame { is_address: false },
            true => Location::Other,
            false => Location::At(Place::Pieces(pieces)),
        }
    }

    /// Interprets an expression without pieces.
    fn simple(&self, parameter: &Entry, operations: &[Op], size: u64) -> Location {
        let in_frame = |offset: i64| {
            let above = self.frame_base?.checked_add(offset)?;
            u16::try_from(above).ok().filter(|&above| above >= 8)
        };
        let is_in_frame =
            |register| self.machine == Machine::X86_64 && [RSP, RBP].contains(register);
        match operations {
            [] => Location::Absent,
            [Op::Register { register }] => whole(self.argument(*register), size),
            [Op::ImplicitValue { data }] => {
                whole(number_in(data.clone()).map(Origin::Constant), size)
            }
            [Op::FrameOffset { offset }] => match in_frame(*offset) {
                Some(above) => Location::At(Place::at(Origin::Arguments, above.into())),
                None => Location::Frame { is_address: false },
            },
            [Op::FrameOffset { offset }, Op::Deref { .. }] => match in_frame(*offset) {
                Some(above) => Location::At(Place::at(Origin::Stack(above), 0)),
                None => Location::Frame { is_address: true },
            },
            [Op::RegisterOffset { register, .. }, rest @ ..]
                if is_in_frame(register) && matches!(rest, [] | [Op::Deref { .. }]) =>
            {
                let is_address = !rest.is_empty();
                Location::Frame { is_address }
            }
            [first] => match self.value_of(parameter, first) {
                Some(address @ Origin::Register(_)) => Location::At(Place::at(address, 0)),
                _ => Location::Other,
            },
            [first, rest @ .., Op::StackValue] if keeps_value(rest, size) => {
                let origin = self.value_of(parameter, first);
                whole(
                    origin.filter(|it| rest.is_empty() || matches!(it, Origin::Register(_))),
                    size,
                )
            }
            _ => Location::Other,
        }
    }

    /// What one operation pushes.
    fn value_of(&self, parameter: &Entry, operation: &Op) -> Option<Origin> {
        match operation {
            Op::UnsignedConstant { value } => Some(Origin::Constant(*value)),
            Op::SignedConstant { value } => Some(Origin::Constant(*value as u64)),
            Op::RegisterOffset {
                register,
                offset: 0,
                ..
            } => self.argument(*register),
            Op::EntryValue { expression } => {
                match operations(parameter, Expression(expression.clone()))?[..] {
                    [Op::Register { register }] => self.argument(register),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn argument(&self, register: gimli::Register) -> Option<Origin> {
        let number = u8::try_from(register.0).ok()?;
        let all = [
            self.machine.argument_registers(),
            self.machine.float_registers(),
        ];
        (all.iter().any(|it| it.contains(&number))).then_some(Origin::Register(number))
    }
}

/// Whether these only widen a value, as clang's do for a `bool`.
fn keeps_value(operations: &[Op], size: u64) -> bool {
    match operations {
        [] => true,
        [Op::Convert { .. }, Op::Convert { .. }] => size == 1,
        [Op::UnsignedConstant { value: 0xff }, Op::And, rest @ ..] => {
            size == 1 && keeps_value(rest, size)
        }
        _ => false,
    }
}

fn whole(origin: Option<Origin>, size: u64) -> Location {
    origin.map_or(Location::Other, |it| Location::At(Place::whole(it, size)))
}

fn number_in(mut bytes: Bytes) -> Option<u64> {
    let length = Some(bytes.len()).filter(|length| (1..=8).contains(length))?;
    bytes.read_uint(length).ok()
}

fn operations(owner: &Entry, expression: Expression<Bytes>) -> Option<Vec<Op>> {
    let mut parser = expression.operations(owner.unit.parsed.encoding());
    let mut all = Vec::new();
    while let Some(operation) = parser.next().ok()? {
        all.push(operation);
        (all.len() <= MAX_OPERATIONS).then_some(())?;
    }
    Some(all)
}
