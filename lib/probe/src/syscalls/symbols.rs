//! Names for the values of flag sets and enumerations.

use super::Value;
use std::fmt::Write;

/// A value's name applies where the bits under `mask` equal `value`.
pub(super) struct Symbol {
    pub mask: u64,
    pub value: u64,
    pub name: &'static str,
}

/// The names for one argument. Earlier ones take their bits first.
pub(super) struct Symbols {
    pub groups: &'static [&'static [Symbol]],
    pub rest: Rest,
}

/// How the bits without a name are shown, and how many bits there are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rest {
    Decimal,
    Hex,
    LongHex,
    Octal,
}

impl Symbols {
    /// `A|B|0x40`, or a plain number if no name applies.
    pub(super) fn describe(&self, register: u64) -> Value {
        let mut rest = match self.rest {
            Rest::LongHex => register,
            _ => u64::from(register as u32),
        };
        let (whole, mut taken, mut names) = (rest, 0, String::new());
        for symbol in self.groups.iter().copied().flatten() {
            if symbol.mask & taken == 0 && whole & symbol.mask == symbol.value {
                taken |= symbol.mask;
                rest &= !symbol.mask;
                names += if names.is_empty() { "" } else { "|" };
                names += symbol.name;
            }
        }
        let number = match self.rest {
            Rest::Decimal => Value::Signed((rest as i32).into()),
            Rest::Hex | Rest::LongHex => Value::Hex(rest),
            Rest::Octal => Value::Octal(rest),
        };
        if names.is_empty() {
            return number;
        }
        if rest != 0 {
            write!(names, "|{number}").expect("a string takes anything");
        }
        Value::Names(names)
    }
}

/// A constant's bits: bindings declare some as negative `int`s.
pub(super) const fn bits(constant: i128) -> u64 {
    if constant < 0 {
        constant as u32 as u64
    } else {
        constant as u64
    }
}

/// Constants of `module` that may be combined.
macro_rules! any_of {
    ($module:ident: $($name:ident)+) => {
        &[$(Symbol {
            mask: bits($module::$name as i128),
            value: bits($module::$name as i128),
            name: stringify!($name),
        }),+]
    };
}

/// Constants of `module` of which one fills the whole value, or the bits under a mask.
macro_rules! one_of {
    ($module:ident: $($name:ident)+) => { one_of!(u32::MAX => $module: $($name)+) };
    ($mask:expr => $module:ident: $($name:ident)+) => {
        &[$(Symbol {
            mask: $mask as u64,
            value: bits($module::$name as i128),
            name: stringify!($name),
        }),+]
    };
}

/// Declares argument types: `NAME: Rest = group, ...;`.
macro_rules! symbols {
    ($($name:ident: $rest:ident = $($group:expr),+;)+) => {
        $(pub(in crate::syscalls) const $name: Type = Type::Named(&Symbols {
            groups: &[$($group),+],
            rest: Rest::$rest,
        });)+
    };
}

pub(super) use {any_of, one_of, symbols};
