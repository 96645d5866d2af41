//! The values of the event that comes next.

use trtools_format::annotation::{Annotation, VALUES};
use trtools_format::events::one_line;

/// An observer hears of an event's values just before the event. It must clear them at every event.
#[derive(Default)]
pub struct Pending(String);

impl Pending {
    /// Keeps an annotation's text if it is values, and returns whether it is.
    pub fn add(&mut self, annotation: &Annotation) -> bool {
        let is_values = annotation.kind.number == VALUES.number;
        if is_values {
            append(&mut self.0, &annotation.text);
        }
        is_values
    }

    /// For [`trtools_format::values::pairs`].
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Forgets them.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// Adds values to others.
#[inline]
pub fn append(values: &mut String, more: &str) {
    if !more.is_empty() {
        values.extend((!values.is_empty()).then_some(' '));
        *values += &one_line(more);
    }
}
