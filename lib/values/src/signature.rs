//! A function's parameters and result, and where each is at the function's sites.

use crate::types::Type;

pub struct Signature<'a> {
    /// Those of the source, after `this`.
    pub parameters: Vec<Variable<'a>>,
    pub result: Variable<'a>,
    /// Where the arguments after `...` are, if there is one.
    pub further: Option<crate::abi::Further>,
    /// Whether some parameters are missing from the list.
    pub is_partial: bool,
}

#[derive(Clone)]
pub struct Variable<'a> {
    /// It may be empty.
    pub name: String,
    pub ty: Type<'a>,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// In registers or constants. Bytes that no piece covers are lost.
    Pieces(Vec<Piece>),
    /// In memory, this far from the address in a word.
    Memory(Word, i64),
    /// Nowhere that we can be sure of, for this reason.
    Lost(&'static str),
}

/// Some bytes of a variable, which are the low ones of a word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub offset: u64,
    pub size: u64,
    pub word: Word,
}

/// A number that a site can work out: an origin, and the loads that lead on from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub origin: Origin,
    pub loads: Vec<Load>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Register(u8),
    Constant(u64),
    /// The address of the return address, above which the caller is known to have put arguments.
    Arguments,
    /// The 8 bytes this far above it.
    Stack(u16),
}

/// Replaces an address with the bytes at an offset from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    pub offset: i32,
    pub bytes: u8,
}

pub const OPTIMISED_AWAY: &str = "the compiler optimised it away, or doesn't say where it is";
pub const PARTIAL: &str =
    "clang left an unused parameter out of the debug information; use it, or build with -O1";

impl From<Origin> for Word {
    fn from(origin: Origin) -> Self {
        let loads = Vec::new();
        Self { origin, loads }
    }
}

impl Place {
    /// All of a variable of `size` bytes is in one word.
    pub fn whole(word: impl Into<Word>, size: u64) -> Self {
        Self::Pieces(vec![Piece {
            offset: 0,
            size,
            word: word.into(),
        }])
    }

    pub fn at(address: Origin, offset: i64) -> Self {
        Self::Memory(address.into(), offset)
    }
}
