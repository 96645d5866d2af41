//! Follows a path from a variable, through members, elements and pointers.

use super::Problem;
use crate::machine::Machine;
use crate::request::Hop;
use crate::signature::{Load, OPTIMISED_AWAY, Origin, Place, Variable, Word};
use crate::types::{Budget, Kind, Link, Member, Record, Type};
use trtools_format::pattern::nearest;
use trtools_format::values::Bits;

const TOO_FAR: &str = "it is too far from the start of its object";
const VIRTUAL_BASE: &str = "it is in a virtual base class, whose place varies";
/// How many of a type's members a message lists.
const MAX_LISTED: usize = 12;

/// A variable, or something that a path reaches from one.
#[derive(Clone)]
pub struct Object<'a> {
    pub machine: Machine,
    pub ty: Type<'a>,
    place: Place,
    /// In bits from the start of the place.
    position: i128,
    /// A bit-field's width.
    bits: Option<u64>,
}

impl<'a> Object<'a> {
    pub fn new(machine: Machine, variable: Variable<'a>) -> Self {
        Self {
            machine,
            ty: variable.ty,
            place: variable.place,
            position: 0,
            bits: None,
        }
    }

    /// Takes one hop. Messages call this object `name`.
    pub fn follow(self, hop: &Hop, name: &str) -> Result<Self, Problem> {
        let this = self.referent();
        let mistake = |text: &str| Err(Problem::Mistake(format!("`{name}` {text}")));
        match (hop, &this.ty.kind) {
            (_, Kind::Unknown) => Err(Problem::unreadable_type(name)),
            (Hop::Dot(member), Kind::Pointer(_)) => {
                mistake(&format!("is a pointer; write {name}->{member}"))
            }
            (Hop::Dot(member), _) => this.member(member, name),
            (Hop::Arrow(member), Kind::Pointer(_) | Kind::Array { .. }) => {
                this.element(0, name)?.member(member, &format!("*{name}"))
            }
            (Hop::Arrow(member), Kind::Record(_) | Kind::Declared(_)) => {
                mistake(&format!("is not a pointer; write {name}.{member}"))
            }
            (Hop::Arrow(_), _) => mistake("is not a pointer"),
            (Hop::Index(index), _) => this.element(*index, name),
        }
    }

    /// What it refers to, if it is a reference.
    pub fn referent(self) -> Self {
        match &self.ty.kind {
            Kind::Reference(target) => self.pointee(target.get()),
            _ => self,
        }
    }

    /// The `ty` at the address that it holds.
    pub fn pointee(&self, ty: Type<'a>) -> Self {
        Self {
            machine: self.machine,
            ty,
            place: (self.pointer()).map_or_else(Place::Lost, |word| Place::Memory(word, 0)),
            position: 0,
            bits: None,
        }
    }

    /// The `ty` that begins `position` bits into it.
    pub fn part(&self, ty: Type<'a>, position: i128) -> Self {
        Self {
            ty,
            position: self.position + position,
            bits: None,
            ..self.clone()
        }
    }

    pub fn field(&self, member: &Member<'a>) -> Self {
        let mut field = self.part(member.ty.get(), member.position.unwrap_or(0).into());
        field.bits = member.bits;
        if member.position.is_none() {
            field.place = Place::Lost(VIRTUAL_BASE);
        }
        field
    }

    fn element(&self, index: i32, name: &str) -> Result<Self, Problem> {
        let mistake = |text: &str| Err(Problem::Mistake(format!("`{name}` {text}")));
        let complete = |element: &Link<'a>| match index {
            0 => element.get(),
            _ => element.get().completed(),
        };
        let first = match &self.ty.kind {
            Kind::Pointer(element) => self.pointee(complete(element)),
            Kind::Array {
                count: Some(count), ..
            } if !u64::try_from(index).is_ok_and(|index| index < *count) => {
                return mistake(&format!("has {count} elements, from 0"));
            }
            Kind::Array { element, .. } => self.part(complete(element), 0),
            _ => return mistake("is neither a pointer nor an array"),
        };
        match first.ty.kind {
            Kind::Void => mistake("points to void; a form such as /s or /x can show it"),
            _ if index != 0 && first.ty.size == 0 => Err(Problem::unreadable_type(name)),
            _ => {
                let position = i128::from(index) * i128::from(first.ty.size) * 8;
                Ok(first.part(first.ty.clone(), position))
            }
        }
    }

    fn member(&self, wanted: &str, name: &str) -> Result<Self, Problem> {
        let ty = self.ty.clone().completed();
        let record = match &ty.kind {
            Kind::Record(record) => record,
            Kind::Declared(_) => return Err(Problem::undefined(&ty)),
            Kind::Unknown => return Err(Problem::unreadable_type(name)),
            _ => {
                let text = format!("`{name}` is not a struct, class or union");
                return Err(Problem::Mistake(text));
            }
        };
        let mut search = Search::default();
        let mut found = search.among(self, record, wanted, &mut Budget::default());
        let owner = if ty.name.is_empty() { name } else { &ty.name };
        match (found.pop(), search.undefined) {
            (Some(member), _) if found.is_empty() => Ok(member),
            (Some(_), _) => Err(Problem::Remark(format!(
                "several bases of `{owner}` have a member `{wanted}`"
            ))),
            (None, Some(problem)) => Err(problem),
            (None, None) => {
                let hint = hint(wanted, &search.seen);
                let text = format!("`{owner}` has no member `{wanted}`{hint}");
                Err(Problem::Mistake(text))
            }
        }
    }

    /// The word that holds it, and its bits there.
    pub fn read(&self) -> Result<(Word, Bits), &'static str> {
        let width = self.bits.unwrap_or(self.ty.size.saturating_mul(8));
        if width == 0 || width > self.machine.register_bytes() * 8 {
            return Err("it is wider than a register");
        }
        let (start, end) = (self.position, self.position + i128::from(width));
        let (word, shift) = match &self.place {
            Place::Lost(why) => return Err(why),
            Place::Pieces(pieces) => (pieces.iter())
                .map(|piece| (piece, i128::from(piece.offset) * 8))
                .find(|&(piece, from)| {
                    from <= start && end <= from + i128::from(piece.size.min(8)) * 8
                })
                .map(|(piece, from)| (piece.word.clone(), start - from))
                .ok_or(OPTIMISED_AWAY)?,
            Place::Memory(address, offset) => {
                self.load(address, start + i128::from(*offset) * 8, width.into())?
            }
        };
        let (shift, width) = (shift as u8, width as u8);
        Ok((word, Bits { shift, width }))
    }

    /// The least load that covers `width` bits from `start`, and their shift in it.
    fn load(&self, address: &Word, start: i128, width: i128) -> Result<(Word, i128), &'static str> {
        let (first, skipped) = (start.div_euclid(8), start.rem_euclid(8));
        let needed = (skipped + width + 7) / 8;
        let bytes = (needed as u64).next_power_of_two();
        if bytes > self.machine.register_bytes() {
            return Err("its bits span more than a register");
        }
        if address.origin == Origin::Arguments && address.loads.is_empty() {
            let offset = u16::try_from(first).or(Err(TOO_FAR))?;
            return Ok((Origin::Stack(offset).into(), skipped));
        }
        let mut word = address.clone();
        word.loads.push(Load {
            offset: i32::try_from(first).or(Err(TOO_FAR))?,
            bytes: bytes as u8,
        });
        Ok(match self.machine.is_big_endian() {
            true => (word, i128::from(bytes) * 8 - skipped - width),
            false => (word, skipped),
        })
    }

    /// The word that it is, for use as an address or a length.
    pub fn pointer(&self) -> Result<Word, &'static str> {
        match self.read()? {
            (word, Bits { shift: 0, .. }) => Ok(word),
            _ => Err("it is in part of a register"),
        }
    }

    /// Its address, as a word and an offset from that.
    pub fn address(&self) -> Result<(Word, i32), &'static str> {
        match &self.place {
            Place::Lost(why) => Err(why),
            Place::Pieces(_) => Err("it is passed in registers, where only numbers are read"),
            Place::Memory(word, offset) => {
                let offset = i32::try_from(i128::from(*offset) + self.position / 8);
                Ok((word.clone(), offset.or(Err(TOO_FAR))?))
            }
        }
    }
}

/// A search for a member through bases and anonymous members.
#[derive(Default)]
struct Search {
    seen: Vec<String>,
    /// Why a base could not be searched.
    undefined: Option<Problem>,
}

impl Search {
    /// A record's own member hides those of its bases.
    fn among<'a>(
        &mut self,
        owner: &Object<'a>,
        record: &Record<'a>,
        wanted: &str,
        budget: &mut Budget,
    ) -> Vec<Object<'a>> {
        if let Some(index) = record.members.iter().position(|it| it.name == wanted) {
            let mut field = owner.field(&record.members[index]);
            // A last member such as `char text[1]` stands for as many as were allocated.
            if let Kind::Array { count, .. } = &mut field.ty.kind
                && index + 1 == record.members.len()
            {
                *count = count.filter(|&count| count > 1);
            }
            return vec![field];
        }
        let mut found = Vec::new();
        for member in &record.members {
            if !member.name.is_empty() {
                self.seen.push(member.name.clone());
                continue;
            }
            budget.descend(|budget| {
                let inner = owner.field(member);
                let ty = inner.ty.clone().completed();
                match &ty.kind {
                    Kind::Record(record) => {
                        found.extend(self.among(&inner, record, wanted, budget))
                    }
                    Kind::Declared(_) => self.undefined = Some(Problem::undefined(&ty)),
                    _ => {}
                }
                Some(())
            });
        }
        found
    }
}

/// The names that are nearest to a wrong one, or else the first of them.
pub fn hint(wanted: &str, names: &[String]) -> String {
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    match nearest(wanted, &names) {
        near if !near.is_empty() || names.is_empty() => near,
        _ if names.len() > MAX_LISTED => {
            format!("; it has {}, ...", names[..MAX_LISTED].join(", "))
        }
        _ => format!("; it has {}", names.join(", ")),
    }
}
