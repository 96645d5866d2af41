//! The types of common functions of the C library, from `libc.txt`.

use crate::abi;
use crate::machine::Machine;
use crate::signature::{Signature, Variable};
use crate::types::{Kind, Link, Member, Passing, Record, Type};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// Each function's result and parameters, by its name.
static TABLE: LazyLock<FxHashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("libc.txt").lines();
    (lines.filter(|line| !line.starts_with('#')))
        .filter_map(|line| line.split_once(' '))
        .flat_map(|(names, types)| names.split(',').map(move |name| (name, types)))
        .collect()
});

/// What glibc puts before a name to make an alias.
const PREFIXES: [&str; 5] = ["__GI_", "__libc_", "_IO_", "new_", "_"];
/// How the names of an indirect function's targets go on after its own.
const VARIANTS: [&str; 6] = ["_sse", "_ssse", "_avx", "_evex", "_erms", "_generic"];

/// Whether a library with this name is the C library, or a part of older ones.
pub fn is_library(name: &str) -> bool {
    let stems = [
        "libc.so",
        "libc.musl",
        "ld-musl",
        "libpthread.so",
        "libdl.so",
    ];
    stems.iter().any(|stem| name.starts_with(stem))
}

/// The row for a function, an alias of it, or a version of it for one processor.
fn row(symbol: &str) -> Option<&'static str> {
    let mut name = symbol.split('@').next()?;
    if name.starts_with("__") {
        let ends = VARIANTS.iter().filter_map(|variant| name.find(variant));
        name = &name[..ends.min().unwrap_or(name.len())];
    }
    loop {
        if let Some(row) = TABLE.get(name) {
            return Some(row);
        }
        name = PREFIXES.iter().find_map(|it| name.strip_prefix(it))?;
    }
}

pub fn signature(machine: Machine, symbol: &str) -> Option<Signature<'static>> {
    let mut words: Vec<&str> = row(symbol)?.split(' ').collect();
    let is_variadic = words.pop_if(|word| *word == "...").is_some();
    let result = type_of(machine, words[0])?;
    let parameter = |word: &&'static str| {
        let (name, ty) = word.split_once(':')?;
        Some((name, type_of(machine, ty)?))
    };
    let parameters: Vec<_> = words[1..].iter().map(parameter).collect::<Option<_>>()?;
    let types: Vec<&Type> = parameters.iter().map(|it| &it.1).collect();
    let layout = abi::lay_out(machine, &types, &result);
    let variable = |((name, ty), place): ((&str, _), _)| Variable {
        name: name.to_owned(),
        ty,
        place,
    };
    let parameters = parameters.into_iter().zip(layout.parameters);
    Some(Signature {
        parameters: parameters.map(variable).collect(),
        result: variable((("", result), layout.result)),
        further: is_variadic.then_some(layout.further),
        is_partial: false,
    })
}

fn type_of(machine: Machine, word: &str) -> Option<Type<'static>> {
    let long = machine.pointer_bytes();
    let integer = |is_signed, size| Type::new(Kind::Integer { is_signed }, size);
    let pointer = |target| Type::new(Kind::Pointer(Link::to(target)), long);
    let string = || pointer(Type::new(Kind::Character { is_signed: true }, 1));
    Some(match word {
        "void" => Type::new(Kind::Void, 0),
        "int" => integer(true, 4),
        "uint" => integer(false, 4),
        "long" => integer(true, long),
        "size" => integer(false, long),
        "i64" => integer(true, 8),
        "u64" => integer(false, 8),
        "double" => Type::new(Kind::Float, 8),
        "ptr" => pointer(Type::new(Kind::Void, 0)),
        "buf" => pointer(integer(false, 1)),
        "str" => string(),
        "strs" => pointer(string()),
        "timespec" => {
            let member = |(name, position): (&str, u64)| Member {
                name: name.to_owned(),
                position: Some(position),
                bits: None,
                ty: Link::to(integer(true, long)),
            };
            let record = Record {
                members: [("tv_sec", 0), ("tv_nsec", long * 8)].map(member).into(),
                is_union: false,
                passing: Passing::ByValue,
            };
            let mut timespec = Type::new(Kind::Record(record), 2 * long);
            timespec.name = word.to_owned();
            pointer(timespec)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses() {
        for name in TABLE.keys() {
            assert!(signature(Machine::X86_64, name).is_some(), "{name}");
        }
    }

    #[test]
    fn aliases_and_variants_share_a_row_and_other_functions_do_not() {
        for (symbol, name) in [
            ("__open64", "open"),
            ("__GI___libc_malloc", "malloc"),
            ("__strlen_avx2", "strlen"),
            ("__memmove_avx_unaligned_erms", "memmove"),
            ("_IO_new_fopen", "fopen"),
            ("___pthread_mutex_lock", "pthread_mutex_lock"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
        ] {
            assert_eq!(row(symbol), Some(TABLE[name]), "{symbol}");
        }
        for symbol in [
            "_int_malloc",
            "__memcpy_chk_avx_unaligned",
            "_IO_file_open",
            "_",
        ] {
            assert_eq!(row(symbol), None, "{symbol}");
        }
    }
}
