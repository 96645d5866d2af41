//! Types, as far as capturing needs them. Typedefs and qualifiers are already gone.

use std::rc::Rc;

/// How many members one question about a type may visit. Damaged DWARF can have cycles.
const MAX_VISITS: u32 = 4096;
const MAX_DEPTH: u32 = 48;

#[derive(Clone)]
pub struct Type<'a> {
    /// For messages. It may be empty.
    pub name: String,
    pub size: u64,
    /// The alignment that the source asked for, or 0.
    pub alignment: u64,
    pub kind: Kind<'a>,
    /// Where its characters are, if it is one of C++'s strings.
    pub string: Option<StringClass>,
}

#[derive(Clone)]
pub enum Kind<'a> {
    Void,
    Integer {
        is_signed: bool,
    },
    /// Plain `char`, of which strings are made.
    Character {
        is_signed: bool,
    },
    Boolean,
    Enumeration {
        is_signed: bool,
        names: Vec<(u64, String)>,
    },
    Float,
    LongDouble,
    Complex {
        is_long: bool,
    },
    Vector,
    MemberPointer,
    Pointer(Link<'a>),
    Reference(Link<'a>),
    Array {
        element: Link<'a>,
        count: Option<u64>,
    },
    Record(Record<'a>),
    /// A record that is only declared here. The link searches the other units.
    Declared(Link<'a>),
    Unknown,
}

/// A struct, class or union.
#[derive(Clone)]
pub struct Record<'a> {
    pub members: Vec<Member<'a>>,
    pub is_union: bool,
    pub passing: Passing,
}

/// Whether C++ lets a record be copied into registers or onto the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    ByValue,
    ByReference,
    /// By value, unless a member or base forbids it.
    AsMembers,
    Unknown,
}

#[derive(Clone)]
pub struct Member<'a> {
    /// It is empty for a base class, and for an anonymous struct or union.
    pub name: String,
    /// In bits from the record's start. A virtual base has none.
    pub position: Option<u64>,
    /// A bit-field's width.
    pub bits: Option<u64>,
    pub ty: Link<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StringClass {
    /// libstdc++'s `std::string`: a pointer, then the length.
    Gnu,
    /// Its older form: a pointer, with the length three words before the characters.
    GnuShared,
    /// libc++'s, whose layout depends on its length.
    Llvm,
    GnuView,
    LlvmView,
}

/// A type that is read only when it is needed.
#[derive(Clone)]
pub struct Link<'a>(Rc<dyn Fn() -> Type<'a> + 'a>);

impl<'a> Link<'a> {
    pub fn new(read: impl Fn() -> Type<'a> + 'a) -> Self {
        Self(Rc::new(read))
    }

    pub fn to(ty: Type<'a>) -> Self {
        Self::new(move || ty.clone())
    }

    pub fn get(&self) -> Type<'a> {
        self.0()
    }
}

impl<'a> Type<'a> {
    pub fn new(kind: Kind<'a>, size: u64) -> Self {
        Self {
            name: String::new(),
            size,
            alignment: 0,
            kind,
            string: None,
        }
    }

    pub fn unknown() -> Self {
        Self::new(Kind::Unknown, 0)
    }

    /// Its definition, if it is only declared and another unit has one.
    pub fn completed(self) -> Self {
        let Kind::Declared(definition) = &self.kind else {
            return self;
        };
        let definition = definition.get();
        match definition.kind {
            Kind::Record(_) => definition,
            _ => self,
        }
    }

    /// Whether it is passed as integers are.
    pub fn is_integral(&self) -> bool {
        use Kind::*;
        matches!(
            self.kind,
            Integer { .. }
                | Character { .. }
                | Boolean
                | Enumeration { .. }
                | MemberPointer
                | Pointer(_)
                | Reference(_)
        )
    }

    /// Whether a caller passes the address of a copy in its place, if that is known.
    pub fn is_passed_by_reference(&self, budget: &mut Budget) -> Option<bool> {
        if let Some(class) = self.string {
            return Some(!class.is_view());
        }
        let of = |link: &Link, budget: &mut Budget| {
            budget.descend(|budget| link.get().is_passed_by_reference(budget))
        };
        match &self.kind {
            Kind::Unknown => None,
            Kind::Declared(definition) => of(definition, budget),
            Kind::Array { element, .. } => of(element, budget),
            Kind::Record(record) => match record.passing {
                Passing::ByValue => Some(false),
                Passing::ByReference => Some(true),
                Passing::Unknown => None,
                Passing::AsMembers => {
                    let mut answer = Some(false);
                    for member in &record.members {
                        match of(&member.ty, budget) {
                            Some(true) => return Some(true),
                            Some(false) => {}
                            None => answer = None,
                        }
                    }
                    answer
                }
            },
            _ => Some(false),
        }
    }

    /// The alignment that it has as an argument, if that is known.
    pub fn aligned_to(&self, budget: &mut Budget) -> Option<u64> {
        let of = |link: &Link, budget: &mut Budget| {
            budget.descend(|budget| link.get().aligned_to(budget))
        };
        let natural = match &self.kind {
            _ if self.string.is_some() => 8,
            Kind::Unknown | Kind::Void => return None,
            Kind::Declared(inner) | Kind::Array { element: inner, .. } => of(inner, budget)?,
            Kind::Record(record) => {
                let (mut most, mut is_packed) = (1, false);
                for member in &record.members {
                    let alignment = of(&member.ty, budget)?;
                    is_packed |= member.bits.is_none() && member.position? / 8 % alignment != 0;
                    most = most.max(alignment);
                }
                match is_packed || !self.size.is_multiple_of(most) {
                    true => 1,
                    false => most,
                }
            }
            Kind::Complex { .. } => self.size / 2,
            Kind::MemberPointer => self.size.min(8),
            _ => self.size,
        };
        Some(natural.max(self.alignment).max(1))
    }
}

impl StringClass {
    pub fn is_view(self) -> bool {
        matches!(self, Self::GnuView | Self::LlvmView)
    }
}

/// Bounds a walk through nested types.
#[derive(Default)]
pub struct Budget {
    visits: u32,
    depth: u32,
}

impl Budget {
    /// Runs `visit` one level down, unless the walk has gone too far.
    pub fn descend<T>(&mut self, visit: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.visits >= MAX_VISITS || self.depth >= MAX_DEPTH {
            return None;
        }
        self.visits += 1;
        self.depth += 1;
        let answer = visit(self);
        self.depth -= 1;
        answer
    }
}
