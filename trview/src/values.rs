//! Gathers each call's arguments, result and notes.

use rustc_hash::FxHashMap;
use trtools_format::annotation::{Annotation, Scope};
use trtools_format::values::pairs;

/// The values of open calls, as trace text spells them.
#[derive(Default)]
pub struct CallValues {
    /// Those of the event that comes next.
    pending: String,
    /// By the call's number.
    arguments: FxHashMap<u64, String>,
}

impl CallValues {
    /// Returns whether the annotation holds values.
    pub fn note(&mut self, annotation: &Annotation) -> bool {
        let has_values = annotation.kind.scope == Scope::Event;
        if has_values {
            append(&mut self.pending, &annotation.text);
        }
        has_values
    }

    /// Whether neither the current event nor any open call has values.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty() && self.arguments.is_empty()
    }

    /// Keeps the current event's values for the call that it begins.
    #[inline(always)]
    pub fn begin(&mut self, call: u64) {
        if !self.pending.is_empty() {
            self.arguments
                .insert(call, std::mem::take(&mut self.pending));
        }
    }

    pub fn arguments(&self, call: u64) -> &str {
        self.arguments.get(&call).map_or("", String::as_str)
    }

    /// All the values of the call that the current event ends.
    #[inline(always)]
    pub fn end(&mut self, call: u64) -> String {
        if self.is_empty() {
            return String::new();
        }
        let mut all = self.abandon(call);
        append(&mut all, &self.take_pending());
        all
    }

    /// The arguments of a call that will have no end.
    pub fn abandon(&mut self, call: u64) -> String {
        self.arguments.remove(&call).unwrap_or_default()
    }

    /// The values of an event that pairs with nothing.
    pub fn take_pending(&mut self) -> String {
        std::mem::take(&mut self.pending)
    }
}

fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push(' ');
    }
    *text += more;
}

/// The labels and unquoted values in `text`, for formats whose keys must differ. A label
/// that is `taken`, or that came before, gets a number: `note`, `note#2`.
pub fn by_label(text: &str, taken: &[&str]) -> Vec<(String, String)> {
    let mut uses = FxHashMap::from_iter(taken.iter().map(|&label| (label.to_owned(), 1)));
    let mut unique = |label: &str| {
        let mut key = label.to_owned();
        while let Some(count) = uses.get_mut(&key) {
            *count += 1;
            key = format!("{key}#{count}");
        }
        uses.insert(key.clone(), 1);
        key
    };
    (pairs(text).map(|(label, value, _)| (unique(&label), value.unquoted().into()))).collect()
}
