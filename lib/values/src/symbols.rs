//! A module's functions, by name and by address.

use crate::file::Files;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use trtools_binary::symbols::{self, Kind, Table};

pub struct Symbol {
    pub name: Arc<str>,
    /// A local symbol's file, as the compiler named it.
    pub source: Arc<str>,
    pub address: u64,
    pub size: u64,
    pub is_local: bool,
    pub is_weak: bool,
    pub is_hidden: bool,
}

#[derive(Default)]
pub struct Symbols {
    by_address: Vec<Symbol>,
    by_name: FxHashMap<Arc<str>, Vec<usize>>,
}

impl Symbols {
    pub fn read(files: &Files) -> Self {
        let tables = [
            (Some(&files.module), Table::Full),
            (files.separate.as_ref(), Table::Full),
            (Some(&files.module), Table::Dynamic),
        ];
        let read = |(file, table): (Option<&crate::file::ElfFile>, Table)| {
            let found = file?.read(|elf, _| Ok(functions(symbols::in_code(elf, table))));
            found.ok().filter(|found| !found.is_empty())
        };
        let mut by_address = tables.into_iter().find_map(read).unwrap_or_default();
        by_address.sort_by_key(|symbol| symbol.address);
        let mut by_name: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, symbol) in by_address.iter().enumerate() {
            by_name.entry(symbol.name.clone()).or_default().push(index);
        }
        Self {
            by_address,
            by_name,
        }
    }

    pub fn named(&self, name: &str) -> Vec<&Symbol> {
        let indices = self.by_name.get(name).into_iter().flatten();
        indices.map(|&index| &self.by_address[index]).collect()
    }

    pub fn at(&self, address: u64) -> &[Symbol] {
        let rest = &self.by_address[self.by_address.partition_point(|it| it.address < address)..];
        &rest[..rest.partition_point(|it| it.address == address)]
    }

    pub fn covering(&self, address: u64) -> Option<&Symbol> {
        let before = self.by_address.partition_point(|it| it.address <= address);
        (self.by_address[..before].last()).filter(|it| address - it.address < it.size)
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.by_address.iter().map(|symbol| symbol.address)
    }
}

fn functions<'a>(table: impl Iterator<Item = Result<symbols::Symbol<'a>>>) -> Vec<Symbol> {
    let mut source: Arc<str> = Arc::default();
    let convert = |symbol: symbols::Symbol| {
        if *source != *symbol.source {
            source = symbol.source.as_ref().into();
        }
        Symbol {
            name: symbol.name.split('@').next().unwrap_or_default().into(),
            source: source.clone(),
            address: symbol.address,
            size: symbol.size,
            is_local: symbol.is_local,
            is_weak: symbol.is_weak,
            is_hidden: symbol.is_hidden,
        }
    };
    let functions = table.flatten().filter(|it| it.kind == Kind::Function);
    functions.map(convert).collect()
}

/// What a symbol's suffixes say that the compiler did to the function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    None,
    /// It was local until link-time optimisation needed it elsewhere.
    Promoted,
    /// It lost parameters, and kept its result.
    Parameters,
    /// It may have lost its result too.
    Anything,
    /// It is a stretch of a function's code that is jumped to, or a thunk.
    Fragment,
}

impl Change {
    pub fn of(symbol: &str) -> Self {
        let symbol = symbol.split('@').next().unwrap_or_default();
        if ["_ZTh", "_ZTv", "_ZTc"]
            .iter()
            .any(|it| symbol.starts_with(it))
        {
            return Self::Fragment;
        }
        // A function without a symbol is named after its module, as in `libz.so.1+0x40`.
        if symbol.contains("+0x") {
            return Self::None;
        }
        let of_suffix = |suffix: &str| match suffix {
            "lto_priv" | "localalias" | "__uniq" => Self::None,
            _ if suffix.parse::<u128>().is_ok() => Self::None,
            "llvm" => Self::Promoted,
            "constprop" => Self::Parameters,
            "cold" | "resume" | "destroy" | "cleanup" | "resolver" => Self::Fragment,
            _ => Self::Anything,
        };
        let suffixes = symbol.split('.').skip(1);
        suffixes.map(of_suffix).max().unwrap_or(Self::None)
    }
}
