//! Decides which functions get new ordinals.

use crate::program::{Program, Symbol};
use anyhow::{Result, bail};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use trtools_format::ordfile::{Entry, Ordfile, base_name};

/// Adds the ordinals built into `programs`, then their other functions.
pub fn number(ordfile: &mut Ordfile, programs: &[Program]) -> Result<()> {
    let mut recovered: BTreeMap<u32, Entry> = BTreeMap::new();
    let mut instrumented = FxHashSet::default();
    for program in programs {
        for entry in &program.built_in {
            let first = recovered
                .entry(entry.ordinal)
                .or_insert_with(|| entry.clone());
            if first.name != entry.name {
                bail!(
                    "{}: ordinal {} is both {} and {}, which were built from different \
                     ordfiles; rebuild them with one, or use `tracex -- CMD`, which needs none",
                    program.name,
                    entry.ordinal,
                    first.name,
                    entry.name
                );
            }
            first.source = common_source(&first.source, &entry.source).to_owned();
            instrumented.insert((entry.name.as_str(), base_name(&entry.source)));
        }
    }
    for entry in recovered.values() {
        match ordfile.get(entry.ordinal) {
            None => ordfile.insert(entry)?,
            Some(listed) if listed.name == entry.name => {}
            Some(listed) => bail!(
                "it gives ordinal {} to {}, but the program gives it to {}",
                entry.ordinal,
                listed.name,
                entry.name
            ),
        }
    }
    for symbol in programs.iter().flat_map(|program| &program.symbols) {
        if !instrumented.contains(&(&symbol.name, &symbol.source)) && !is_listed(ordfile, symbol) {
            ordfile.add(&symbol.name, &symbol.source)?;
        }
    }
    Ok(())
}

/// What an ordfile must have said for statics of these two files to share an ordinal.
fn common_source<'a>(one: &'a str, other: &str) -> &'a str {
    match base_name(one) {
        _ if one == other => one,
        base if base == base_name(other) => base,
        _ => "",
    }
}

/// An entry from trcc has the whole path of which a symbol table has the end.
fn is_listed(ordfile: &Ordfile, symbol: &Symbol) -> bool {
    let mut namesakes = ordfile.named(&symbol.name);
    namesakes.any(|entry| base_name(&entry.source) == symbol.source)
}

/// A warning about the statics that `program` can't tell apart, if it has any.
pub fn shared_names(program: &Program) -> Option<String> {
    const SHOWN: usize = 5;
    let mut namesakes: BTreeMap<(&str, &str), (usize, bool)> = BTreeMap::new();
    for symbol in &program.symbols {
        let (count, any_local) = namesakes.entry((&symbol.name, &symbol.source)).or_default();
        *count += 1;
        *any_local |= symbol.local;
    }
    let numbered: FxHashSet<&str> = program.built_in.iter().map(|entry| &*entry.name).collect();
    let shared: BTreeSet<&str> = (namesakes.into_iter())
        .filter(|&((name, _), (count, local))| count > 1 && local && !numbered.contains(name))
        .map(|((name, _), _)| name)
        .collect();
    let mut list = Vec::from_iter(shared.iter().copied().take(SHOWN)).join(", ");
    if shared.len() > SHOWN {
        list += &format!(" and {} more", shared.len() - SHOWN);
    }
    (!shared.is_empty()).then(|| {
        format!(
            "{}: static functions that can't be told apart share an ordinal: {list}; \
             trcc keeps them apart",
            program.name
        )
    })
}
