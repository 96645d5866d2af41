//! Finds a file's uses of `vfork`, `clone` and coroutines. The first two could make the runtime
//! mistake a child for its parent, and the last move a thread between stacks.

use crate::asm::{self, Kind, Listing, Statement};
use rustc_hash::FxHashSet;
use trtools_format::names::{HIDES_CHILDREN, SWITCHES_STACKS};

/// Returns the file's traits, the flags for its table of names. `movers` are the words that can
/// move the thread pointer. `announce` gets each statement that names `vfork` or `clone`, with
/// that name, and returns whether the runtime will be told of the child.
pub fn traits(
    listing: &Listing,
    movers: &[&str],
    mut announce: impl FnMut(&Statement, &[u8]) -> bool,
) -> u32 {
    let signs = [&["vfork", "clone", "makecontext", "swapcontext"], movers].concat();
    let mentions = listing.mentioning(&signs);
    // Ignore names that the file defines itself: a program may have its own function `clone`.
    let defined: FxHashSet<_> = (mentions.iter())
        .filter(|s| s.kind == Kind::Label)
        .map(|s| s.name)
        .collect();
    let mut traits = 0;
    for statement in mentions {
        if statement.kind != Kind::Instruction && !statement.is_data() {
            continue;
        }
        for name in asm::symbols(statement.operands).chain([statement.name]) {
            let hides = match name {
                b"makecontext" | b"swapcontext" => {
                    traits |= SWITCHES_STACKS;
                    false
                }
                b"vfork" | b"__vfork" | b"clone" | b"__clone" => {
                    !defined.contains(name) && !announce(statement, name)
                }
                _ => movers.iter().any(|mover| mover.as_bytes() == name),
            };
            traits |= if hides { HIDES_CHILDREN } else { 0 };
        }
    }
    traits
}
