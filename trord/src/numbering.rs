//! Decides which functions get new ordinals.

use crate::program::{Program, Symbol};
use anyhow::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};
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
        let Symbol { name, source, .. } = symbol;
        // An entry that trcc made has the source's whole path, while a symbol table has only
        // its base name.
        if !instrumented.contains(&(name, source)) && !ordfile.has_in_file(name, source) {
            ordfile.add(name, source)?;
        }
    }
    Ok(())
}

/// The source that an ordfile must have given, for static functions of these two files to
/// share an ordinal.
fn common_source<'a>(one: &'a str, other: &str) -> &'a str {
    match base_name(one) {
        _ if one == other => one,
        base if base == base_name(other) => base,
        _ => "",
    }
}

/// A warning about the statics that `program` can't tell apart, if it has any.
pub fn shared_names(program: &Program) -> Option<String> {
    let mut namesakes: FxHashMap<(&str, &str), (usize, bool)> = FxHashMap::default();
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
    let list = trtools_cli::first_few(shared.iter());
    (!shared.is_empty()).then(|| {
        format!(
            "{}: static functions that can't be told apart share an ordinal: {list}; \
             trcc keeps them apart",
            program.name
        )
    })
}
