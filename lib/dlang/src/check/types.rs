//! D's types, and their layout by the x86-64 C rules.

use crate::integer::Int;
use crate::ir::Cell;
use rustc_hash::FxHashMap;

/// A type. Equal values are the same type; a typedef is just another name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Void,
    Int(Int),
    /// A floating-point type of this size. It takes up room in a struct, but has no operations.
    Float(usize),
    String,
    Pointer(Inner),
    Array {
        element: Inner,
        size: usize,
    },
    /// A struct or union: an index into [`Types::records`].
    Record(usize),
    /// What `ustack` gives.
    Stack,
    /// What `ufunc` and its kin give.
    Symbol,
}

impl Type {
    pub const INT: Self = Self::Int(Int::INT);
    pub const LONG: Self = Self::Int(Int::LONG);
    pub const SIZE: Self = Self::Int(Int::ULONG);

    /// How an integer or a pointer is held.
    pub fn scalar(self) -> Option<Int> {
        match self {
            Self::Int(int) => Some(int),
            Self::Pointer(_) => Some(Int::ULONG),
            _ => None,
        }
    }
}

/// A type inside another, kept in [`Types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inner(usize);

pub struct Record {
    /// `struct tag`
    pub name: String,
    /// `None` until its members have been declared.
    pub layout: Option<Layout>,
}

#[derive(Default)]
pub struct Layout {
    pub members: FxHashMap<String, Member>,
    /// The offset in bits at which the last member ends.
    bits: usize,
    alignment: usize,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub ty: Type,
    pub offset: usize,
    pub bit_field: Option<Cell>,
}

impl Layout {
    pub fn size(&self) -> usize {
        (self.bits.div_ceil(8)).next_multiple_of(self.alignment.max(1))
    }

    /// Finds room for a member. A bit-field never crosses a boundary of its
    /// type, and one without a name adds nothing to the alignment.
    pub fn place(&mut self, field: &Field, is_union: bool) -> Member {
        let unit = field.alignment * 8;
        let width = field.bit_width.unwrap_or(field.size * 8);
        let mut start = if is_union { 0 } else { self.bits };
        if field.bit_width.is_none() || width == 0 || start % unit + width > unit {
            start = start.next_multiple_of(unit);
        }
        self.bits = self.bits.max(start + width);
        if !field.is_padding {
            self.alignment = self.alignment.max(field.alignment);
        }
        let bit_field = field.bit_width.and(field.ty.scalar()).map(|int| Cell {
            int,
            shift: (start % unit) as u32,
            width: width as u32,
        });
        Member {
            ty: field.ty,
            offset: start / unit * field.alignment,
            bit_field,
        }
    }
}

/// A member that has yet to be placed.
pub struct Field {
    pub ty: Type,
    pub size: usize,
    pub alignment: usize,
    pub bit_width: Option<usize>,
    pub is_padding: bool,
}

#[derive(Default)]
pub struct Types {
    pub records: Vec<Record>,
    pub string_size: usize,
    inner: Vec<Type>,
    index: FxHashMap<Type, Inner>,
}

impl Types {
    pub fn keep(&mut self, ty: Type) -> Inner {
        *self.index.entry(ty).or_insert_with(|| {
            self.inner.push(ty);
            Inner(self.inner.len() - 1)
        })
    }

    pub fn pointer_to(&mut self, ty: Type) -> Type {
        Type::Pointer(self.keep(ty))
    }

    /// What a pointer points to, or an array or string holds.
    pub fn target(&self, ty: Type) -> Option<Type> {
        match ty {
            Type::Pointer(inner) | Type::Array { element: inner, .. } => Some(self.inner[inner.0]),
            Type::String => Some(Type::Int(Int::CHAR)),
            _ => None,
        }
    }

    /// A string, or an array of or pointer to bytes.
    pub fn is_text(&self, ty: Type) -> bool {
        matches!(self.target(ty), Some(Type::Int(Int { bytes: 1, .. })))
    }

    /// The size in bytes, or `None` for a type that no object can have.
    pub fn size(&self, ty: Type) -> Option<usize> {
        match ty {
            Type::Int(int) => Some(int.bytes.into()),
            Type::Pointer(_) => Some(8),
            Type::String => Some(self.string_size),
            Type::Float(size) | Type::Array { size, .. } => Some(size),
            Type::Record(index) => self.records[index].layout.as_ref().map(Layout::size),
            Type::Void | Type::Stack | Type::Symbol => None,
        }
    }

    pub fn alignment(&self, mut ty: Type) -> usize {
        loop {
            ty = match ty {
                Type::Array { element, .. } => self.inner[element.0],
                Type::String => return 1,
                Type::Record(index) => {
                    let layout = self.records[index].layout.as_ref();
                    return layout.map_or(0, |layout| layout.alignment).max(1);
                }
                _ => return self.size(ty).unwrap_or(1),
            }
        }
    }

    /// The type in backquotes, for a message.
    pub fn name(&self, mut ty: Type) -> String {
        let mut suffix = String::new();
        let base = loop {
            let (inner, mark) = match ty {
                Type::Pointer(inner) => (inner, "*"),
                Type::Array { element, .. } => (element, "[]"),
                Type::Void => break "void".to_owned(),
                Type::Int(int) => break int.name(),
                Type::Float(4) => break "float".to_owned(),
                Type::Float(_) => break "double".to_owned(),
                Type::String => break "string".to_owned(),
                Type::Record(index) => break self.records[index].name.clone(),
                Type::Stack => break "stack".to_owned(),
                Type::Symbol => break "symbol".to_owned(),
            };
            if suffix.len() < 40 {
                suffix.insert_str(0, mark);
            }
            ty = self.inner[inner.0];
        };
        format!("`{}`", format!("{base} {suffix}").trim_end())
    }
}
