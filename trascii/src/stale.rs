//! Checks that an ordfile is the one that a traced program was built with.

use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;
use trtools_format::events::one_line;
use trtools_format::ordfile::Ordfile;
use trtools_format::trace::Recording;

/// Fails unless the ordfile fits at least one module: in some chunk of the trace, it
/// must give each of that module's ordinals the same name. One module is enough,
/// because the others may have been built from ordfiles of their own.
pub fn check(path: &Path, recording: &Recording) -> Result<()> {
    let ordfile = Ordfile::load(path)?;
    let mut example = None;
    let agrees = recording.search_functions(|functions| {
        let mut modules = BTreeMap::new();
        for function in functions.iter().filter(|function| function.ordinal != 0) {
            let listed = ordfile.get(function.ordinal).map(|entry| &entry.name);
            let same = listed == Some(&function.name);
            *modules.entry(&function.module).or_insert(true) &= same;
            if !same && example.is_none() {
                example = Some(format!(
                    "function {} is {} in the trace, and {} there",
                    function.ordinal,
                    one_line(&function.name),
                    one_line(listed.map_or("missing", String::as_str))
                ));
            }
        }
        match modules.values().any(|&agrees| agrees) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    })?;
    match example {
        Some(example) if !agrees => bail!(
            "{} is stale: {example}; name the ordfile that the program was built with, \
             or none, since the trace has the names",
            path.display()
        ),
        _ => Ok(()),
    }
}
