//! The tree that the parser builds.

use crate::Description;
use crate::integer::{Int, Operator};
use crate::ir::Scope;
use crate::source::Position;

pub enum Item {
    Clause(Clause),
    Declaration(Storage, Declaration),
    Inline(Inline),
    Translator(Translator),
}

pub struct Clause {
    pub descriptions: Vec<Description>,
    pub predicate: Option<Expr>,
    pub body: Vec<Statement>,
}

pub struct Statement {
    pub position: Position,
    pub expr: Expr,
    /// For an `if`, its two blocks.
    pub branches: Option<[Vec<Statement>; 2]>,
}

pub struct Inline {
    pub declared: TypeName,
    pub value: Expr,
}

pub struct Translator {
    pub output: TypeName,
    pub input: TypeName,
    pub members: Vec<(Name, Expr)>,
}

pub struct Name {
    pub text: String,
    pub position: Position,
}

#[derive(Clone, Copy)]
pub enum Storage {
    Typedef,
    Variable(Scope),
}

pub struct Declaration {
    pub base: Specifier,
    pub declarators: Vec<Declarator>,
}

/// A type in a cast, or a declaration of at most one name.
pub struct TypeName {
    pub base: Specifier,
    pub declarator: Declarator,
}

pub enum Specifier {
    Void,
    String,
    Int(Int),
    /// A floating-point type of this size.
    Float(usize),
    Typedef(Name),
    Record {
        is_union: bool,
        tag: Option<Name>,
        members: Option<Vec<Declaration>>,
    },
    Enum(Vec<(Name, Option<Expr>)>),
}

pub struct Declarator {
    pub position: Position,
    pub name: Option<Name>,
    /// What is applied to the specifier's type, in order.
    pub derivations: Vec<Derivation>,
    pub bit_width: Option<Expr>,
}

pub enum Derivation {
    Pointer,
    Array(Option<Expr>),
    /// An associative array, or an inline with parameters.
    Keys(Vec<TypeName>),
    Function,
}

pub struct Expr {
    pub kind: Kind,
    /// Where it is in the source. For an operation, this is where the operator is.
    pub position: Position,
    /// The height of this tree.
    pub depth: usize,
}

pub enum Kind {
    Integer(u64, Int),
    String(Vec<u8>),
    Target,
    Variable(Scope, String),
    Aggregation(String),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<[Expr; 2]>),
    Assign(Option<Operator>, Box<[Expr; 2]>),
    /// `++` or `--`.
    Step {
        operator: Operator,
        is_postfix: bool,
        operand: Box<Expr>,
    },
    Choose(Box<[Expr; 3]>),
    Cast(Box<TypeName>, Box<Expr>),
    /// `xlate`
    Translate(Box<TypeName>, Box<Expr>),
    SizeOfType(Box<TypeName>),
    OffsetOf(Box<TypeName>, Name),
    Call(String, Vec<Expr>),
    Index(Box<Expr>, Vec<Expr>),
    Member {
        object: Box<Expr>,
        member: Name,
        is_arrow: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unary {
    Plus,
    Minus,
    Complement,
    Not,
    Dereference,
    AddressOf,
    SizeOf,
    Stringof,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Arithmetic(Operator),
    And,
    Or,
    Xor,
    Comma,
}

impl Expr {
    /// `name[keys]` as the name and its keys; anything else has none.
    pub fn without_keys(&self) -> (&Self, &[Self]) {
        match &self.kind {
            Kind::Index(whole, keys) => (whole, keys),
            _ => (self, &[]),
        }
    }
}

impl Kind {
    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        let (first, rest): (Option<&Expr>, &[Expr]) = match self {
            Self::Unary(_, operand)
            | Self::Step { operand, .. }
            | Self::Cast(_, operand)
            | Self::Translate(_, operand) => (Some(operand), &[]),
            Self::Member { object, .. } => (Some(object), &[]),
            Self::Index(array, keys) => (Some(array), keys),
            Self::Binary(_, operands) | Self::Assign(_, operands) => (None, &operands[..]),
            Self::Choose(operands) => (None, &operands[..]),
            Self::Call(_, arguments) => (None, arguments),
            _ => (None, &[]),
        };
        first.into_iter().chain(rest)
    }
}
