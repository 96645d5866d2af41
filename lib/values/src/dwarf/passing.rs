//! Works out whether a class is trivial for the purposes of calls, which gcc doesn't state.

use super::entry::Entry;
use super::types::underlying;
use crate::types::Passing;

/// How the class's own methods and bases let it be passed.
pub fn passing(class: &Entry, name: &str, children: &[Entry]) -> Passing {
    let constructor = name.split('<').next().unwrap_or_default();
    let (mut has_deleted, mut has_usable, mut is_doubtful) = (false, false, false);
    for child in children {
        if child
            .number(gimli::DW_AT_virtuality)
            .is_some_and(|it| it != 0)
        {
            return Passing::ByReference;
        }
        if child.tag() != gimli::DW_TAG_subprogram || child.has(gimli::DW_AT_artificial) {
            continue;
        }
        let is_deleted = child.has(gimli::DW_AT_deleted);
        let is_defaulted =
            child.number(gimli::DW_AT_defaulted) == Some(gimli::DW_DEFAULTED_in_class.0.into());
        let is_provided = !is_deleted && !is_defaulted;
        let method = child.name();
        if method.starts_with('~') && is_provided {
            return Passing::ByReference;
        }
        if method != constructor && method != "operator=" {
            continue;
        }
        let mut parameters = child.children().unwrap_or_default();
        parameters.retain(|it| {
            it.tag() == gimli::DW_TAG_formal_parameter && !it.has(gimli::DW_AT_artificial)
        });
        let Some(reference) = parameters.first().and_then(underlying) else {
            continue;
        };
        let is_move = reference.tag() == gimli::DW_TAG_rvalue_reference_type;
        let is_own = |it: Entry| it == *class || it.name() == name;
        if !(is_move || reference.tag() == gimli::DW_TAG_reference_type)
            || !underlying(&reference).is_some_and(is_own)
        {
            continue;
        }
        match method == constructor {
            // Declaring a move assignment deletes the implicit copy constructor.
            false => has_deleted |= is_move,
            // It is a copy constructor if the other parameters have defaults, which aren't stated.
            true if parameters.len() > 1 => is_doubtful = true,
            true if is_provided => return Passing::ByReference,
            true if is_deleted => has_deleted = true,
            true => has_usable = true,
        }
    }
    match (has_deleted && !has_usable, is_doubtful) {
        (true, _) => Passing::ByReference,
        (false, true) => Passing::Unknown,
        (false, false) => Passing::AsMembers,
    }
}
