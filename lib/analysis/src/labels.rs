//! Functions that are known only by the names that a reader printed.

use trtools_format::events::{Catalog, KnownFunction};
use trtools_format::trace::Function;

/// Adds a function to a catalog that lacks its label, so that patterns can match it. Returns its index.
pub fn add_label(catalog: &mut Catalog, label: String) -> u32 {
    let (source, name) = trtools_format::pattern::split_label(&label).unwrap_or(("", &label));
    let function = Function {
        name: name.to_owned(),
        source: source.to_owned(),
        ..Function::default()
    };
    let identity = catalog.functions.len() as u32;
    catalog.functions.push(KnownFunction {
        function,
        label,
        identity,
    });
    identity
}
