//! The recorder's waits and gaps, as rows beside the functions in trees and timelines.

use trtools_format::annotation::{AnnotationKind, KINDS};
use trtools_format::events::Catalog;

/// The identity that stands for a kind of overhead. These count down from the top, so no function has one.
pub fn identity(kind: &AnnotationKind) -> u32 {
    u32::MAX - kind.number as u32
}

/// The kind of overhead that an identity stands for, unless it is a function's.
pub fn kind_of(identity: u32) -> Option<&'static AnnotationKind> {
    let mut kinds = KINDS.iter().copied();
    kinds.find(|kind| self::identity(kind) == identity)
}

/// The shown name of a function, or of a kind of overhead.
pub fn label(identity: u32, catalog: &Catalog) -> &str {
    match kind_of(identity) {
        Some(kind) => kind.title.unwrap_or(kind.word),
        None => catalog.label(identity),
    }
}
