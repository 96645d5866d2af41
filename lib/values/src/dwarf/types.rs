//! Reads types.

use super::Attribute;
use super::entry::{Entry, MAX_CHAIN};
use super::index::Name;
use super::passing::passing;
use crate::types::{Kind, Link, Member, Passing, Record, StringClass, Type};
use gimli::{DwAte, Endianity, Operation, Reader, Section};
use std::cell::OnceCell;

/// Larger sizes and offsets are damage.
const MAX_SIZE: u64 = 1 << 48;
const MAX_ENUMERATORS: usize = 4096;

const STRING: &str = "basic_string<char, std::char_traits<char>, std::allocator<char> >";
const LLVM_STRING: &str =
    "basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >";
const VIEW: &str = "basic_string_view<char, std::char_traits<char> >";
const LLVM_VIEW: &str = "basic_string_view<char, std::__1::char_traits<char> >";
const STRING_CLASSES: [(&[&str], StringClass); 5] = [
    (&["std", "__cxx11", STRING], StringClass::Gnu),
    (&["std", STRING], StringClass::GnuShared),
    (&["std", VIEW], StringClass::GnuView),
    (&["std", "__1", LLVM_STRING], StringClass::Llvm),
    (&["std", "__1", LLVM_VIEW], StringClass::LlvmView),
];

/// The type of a variable, a member or a function's result, or what a pointer points to.
pub fn type_of<'a>(owner: &Entry<'a>) -> Type<'a> {
    resolve(owner).unwrap_or_else(Type::unknown)
}

fn link<'a>(owner: &Entry<'a>) -> Link<'a> {
    let owner = owner.clone();
    remembered(move || type_of(&owner))
}

fn remembered<'a>(read: impl Fn() -> Type<'a> + 'a) -> Link<'a> {
    let known = OnceCell::new();
    Link::new(move || known.get_or_init(&read).clone())
}

/// Goes through typedefs and qualifiers.
fn resolve<'a>(owner: &Entry<'a>) -> Option<Type<'a>> {
    let (mut entry, mut typedef, mut is_atomic) = (owner.clone(), None, false);
    // A member may ask for more alignment than its type has.
    let mut alignment = match owner.tag() {
        gimli::DW_TAG_member => owner.number(gimli::DW_AT_alignment).unwrap_or(0),
        _ => 0,
    };
    for _ in 0..MAX_CHAIN {
        if !entry.has(gimli::DW_AT_type) {
            return Some(Type::new(Kind::Void, 0));
        }
        entry = entry.follow(gimli::DW_AT_type)?;
        if entry.has(gimli::DW_AT_signature) {
            entry = entry.follow(gimli::DW_AT_signature)?;
        }
        match entry.tag() {
            gimli::DW_TAG_typedef => typedef = Some(entry.name()),
            gimli::DW_TAG_atomic_type => is_atomic = true,
            gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => {}
            _ => {
                let mut ty = read(&entry)?;
                alignment = alignment.max(ty.alignment);
                ty.alignment = alignment.min(MAX_SIZE);
                if ty.name.is_empty() {
                    ty.name = typedef.unwrap_or_default();
                }
                // Compilers disagree on how an atomic struct is passed.
                if let Kind::Record(record) = &mut ty.kind
                    && is_atomic
                {
                    record.passing = Passing::Unknown;
                }
                return Some(ty);
            }
        }
    }
    None
}

fn read<'a>(entry: &Entry<'a>) -> Option<Type<'a>> {
    let name = entry.name();
    let pointer_bytes = u64::from(entry.unit.parsed.header.address_size());
    let stated = entry.number(gimli::DW_AT_byte_size);
    let as_pointer = |kind| (kind, stated.unwrap_or(pointer_bytes));
    let mut string = None;
    let (kind, size) = match entry.tag() {
        gimli::DW_TAG_base_type => (base_kind(entry, &name, stated?)?, stated?),
        gimli::DW_TAG_pointer_type => as_pointer(Kind::Pointer(link(entry))),
        gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
            as_pointer(Kind::Reference(link(entry)))
        }
        gimli::DW_TAG_unspecified_type if name == "decltype(nullptr)" => {
            as_pointer(Kind::Pointer(Link::to(Type::new(Kind::Void, 0))))
        }
        gimli::DW_TAG_ptr_to_member_type => {
            let target = underlying(entry)?;
            let is_method = target.tag() == gimli::DW_TAG_subroutine_type;
            (Kind::MemberPointer, pointer_bytes << u8::from(is_method))
        }
        gimli::DW_TAG_enumeration_type => enumeration(entry, stated)?,
        gimli::DW_TAG_array_type => return array(entry),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
            if name.starts_with("basic_string") {
                let qualified = entry.qualified_name();
                let mut classes = STRING_CLASSES.iter();
                string = (classes.find(|it| Some(Name::of(it.0)) == qualified)).map(|it| it.1);
            }
            match stated.filter(|_| !entry.has(gimli::DW_AT_declaration)) {
                Some(size) => (Kind::Record(record(entry, &name)?), size),
                None => {
                    let entry = entry.clone();
                    let search = move || definition(&entry).unwrap_or_else(Type::unknown);
                    (Kind::Declared(remembered(search)), 0)
                }
            }
        }
        _ => return None,
    };
    (size < MAX_SIZE).then(|| Type {
        name,
        size,
        alignment: entry
            .number(gimli::DW_AT_alignment)
            .unwrap_or(0)
            .min(MAX_SIZE),
        kind,
        string,
    })
}

/// The entry of the type that `owner` has, without typedefs and qualifiers.
pub fn underlying<'a>(owner: &Entry<'a>) -> Option<Entry<'a>> {
    let next = |entry: &Entry<'a>| entry.follow(gimli::DW_AT_type);
    let mut chain = std::iter::successors(next(owner), next).take(MAX_CHAIN);
    let found = chain.find(|entry| {
        !matches!(
            entry.tag(),
            gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_atomic_type
        )
    })?;
    found.follow(gimli::DW_AT_signature).or(Some(found))
}

fn base_kind<'a>(entry: &Entry, name: &str, size: u64) -> Option<Kind<'a>> {
    let encoding = DwAte(entry.number(gimli::DW_AT_encoding)?.try_into().ok()?);
    let is_signed = matches!(encoding, gimli::DW_ATE_signed | gimli::DW_ATE_signed_char);
    let is_long = name.contains("long double") || name.contains("64x") || name.contains("80");
    Some(match encoding {
        // Bytes in another order, or fewer bits than the size has, would be shown wrongly.
        _ if entry.has(gimli::DW_AT_endianity) || name.contains("_BitInt") || size == 0 => {
            return None;
        }
        _ if size == 1 && matches!(name, "char" | "char8_t") => Kind::Character { is_signed },
        gimli::DW_ATE_signed
        | gimli::DW_ATE_signed_char
        | gimli::DW_ATE_unsigned
        | gimli::DW_ATE_unsigned_char
        | gimli::DW_ATE_UTF => Kind::Integer { is_signed },
        gimli::DW_ATE_boolean => Kind::Boolean,
        gimli::DW_ATE_float if is_long && size > 8 => Kind::LongDouble,
        gimli::DW_ATE_float => Kind::Float,
        // clang calls them all `complex`, and the widest is nearly always of long doubles.
        gimli::DW_ATE_complex_float if !name.contains("128") => {
            Kind::Complex { is_long: size > 16 }
        }
        _ => return None,
    })
}

fn enumeration<'a>(entry: &Entry<'a>, size: Option<u64>) -> Option<(Kind<'a>, u64)> {
    let base = underlying(entry).filter(|it| it.tag() == gimli::DW_TAG_base_type);
    let size = size.or_else(|| base.as_ref()?.number(gimli::DW_AT_byte_size))?;
    let enumerator = |it: &Entry| Some((it.number(gimli::DW_AT_const_value)?, it.name()));
    let children = entry.children()?;
    let names: Vec<_> = children
        .iter()
        .filter_map(enumerator)
        .take(MAX_ENUMERATORS)
        .collect();
    let encoding = base.as_ref().unwrap_or(entry).number(gimli::DW_AT_encoding);
    let is_signed = match encoding.map(|it| DwAte(it as u8)) {
        Some(encoding) => matches!(encoding, gimli::DW_ATE_signed | gimli::DW_ATE_signed_char),
        None => names.iter().any(|it| (it.0 as i64) < 0),
    };
    Some((Kind::Enumeration { is_signed, names }, size))
}

/// The length of each of an array's dimensions, if it is a constant.
fn dimensions(array: &Entry) -> Option<Vec<Option<u64>>> {
    let count = |range: &Entry| {
        let last = || Some(range.number(gimli::DW_AT_upper_bound)?.wrapping_add(1));
        range.number(gimli::DW_AT_count).or_else(last)
    };
    let counts: Vec<_> = array.children()?.iter().map(count).collect();
    (1..MAX_CHAIN).contains(&counts.len()).then_some(counts)
}

fn array<'a>(entry: &Entry<'a>) -> Option<Type<'a>> {
    // Nested arrays are gathered here, so that a cycle can't recurse.
    let (mut counts, mut innermost) = (dimensions(entry)?, entry.clone());
    let is_plain_array = |it: &Entry| it.tag() == gimli::DW_TAG_array_type;
    while let Some(inner) = underlying(&innermost).filter(is_plain_array) {
        counts.extend(dimensions(&inner)?);
        innermost = inner;
        (counts.len() < MAX_CHAIN).then_some(())?;
    }
    let mut ty = type_of(&innermost);
    if ty.size == 0 {
        ty = ty.completed();
    }
    let mut is_vector = innermost.has(gimli::DW_AT_GNU_vector);
    for count in counts.into_iter().rev() {
        let size = (count.unwrap_or(0).checked_mul(ty.size)).filter(|&size| size < MAX_SIZE)?;
        let element = Link::to(ty);
        ty = match std::mem::take(&mut is_vector) {
            true => Type::new(Kind::Vector, size.next_power_of_two()),
            false => Type::new(Kind::Array { element, count }, size),
        };
    }
    Some(ty)
}

fn record<'a>(entry: &Entry<'a>, name: &str) -> Option<Record<'a>> {
    let children = entry.children()?;
    let mut members = Vec::new();
    for child in &children {
        match child.tag() {
            // Before DWARF 5, a static member is a member that is only declared.
            gimli::DW_TAG_member if child.has(gimli::DW_AT_declaration) => {}
            gimli::DW_TAG_member | gimli::DW_TAG_inheritance => members.push(Member {
                name: match child.tag() {
                    gimli::DW_TAG_member => child.name(),
                    _ => String::new(),
                },
                position: position(child),
                bits: child
                    .number(gimli::DW_AT_bit_size)
                    .map(|bits| bits.min(MAX_SIZE)),
                ty: link(child),
            }),
            gimli::DW_TAG_variant_part => return None,
            _ => {}
        }
    }
    let convention = entry.number(gimli::DW_AT_calling_convention);
    Some(Record {
        members,
        is_union: entry.tag() == gimli::DW_TAG_union_type,
        passing: match convention.map(|it| gimli::DwCc(it as u8)) {
            Some(gimli::DW_CC_pass_by_value) => Passing::ByValue,
            Some(gimli::DW_CC_pass_by_reference) => Passing::ByReference,
            _ => passing(entry, name, &children),
        },
    })
}

/// A member's offset in bits.
fn position(member: &Entry) -> Option<u64> {
    let bytes = match member.get(gimli::DW_AT_data_member_location) {
        None => 0,
        Some(Attribute::Exprloc(expression)) => {
            let mut operations = expression.operations(member.unit.parsed.encoding());
            match (operations.next().ok()?, operations.next().ok()?) {
                (Some(Operation::PlusConstant { value }), None) => value,
                _ => return None,
            }
        }
        Some(_) => member.number(gimli::DW_AT_data_member_location)?,
    };
    let bits = match member.number(gimli::DW_AT_bit_offset) {
        None => member.number(gimli::DW_AT_data_bit_offset).unwrap_or(0),
        // The older way counts from the most significant bit of a storage unit, and can be negative.
        Some(from_top)
            if member
                .unit
                .dwarf
                .debug_info
                .reader()
                .endian()
                .is_big_endian() =>
        {
            from_top
        }
        Some(from_top) => (member.number(gimli::DW_AT_byte_size)?.wrapping_mul(8))
            .wrapping_sub(from_top)
            .wrapping_sub(member.number(gimli::DW_AT_bit_size)?),
    };
    Some(bytes.checked_mul(8)?.wrapping_add(bits)).filter(|&position| position < MAX_SIZE)
}

/// The definition of a declared record. Units of C may each mean another by one name,
/// and then there is none.
fn definition<'a>(declaration: &Entry<'a>) -> Option<Type<'a>> {
    let layout = |ty: &Type| match &ty.kind {
        Kind::Record(record) => {
            let member = |it: &Member| (it.name.clone(), it.position, it.bits);
            Some((
                ty.size,
                record.members.iter().map(member).collect::<Vec<_>>(),
            ))
        }
        _ => None,
    };
    let definitions = declaration.info.definitions(declaration.qualified_name()?);
    let mut types = definitions.take(MAX_CHAIN).filter_map(|entry| read(&entry));
    let first = types.next()?;
    let expected = layout(&first)?;
    (types.all(|other| layout(&other).as_ref() == Some(&expected))).then_some(first)
}
