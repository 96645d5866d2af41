//! Finds a file's uses of `vfork`, `clone`, coroutines and signal stacks. The first two could make the
//! runtime mistake a child for its parent, and the others move a thread between stacks.

use crate::asm::{self, Kind, Listing, Statement};
use rustc_hash::FxHashSet;
use trtools_format::names::{ESCAPES_HANDLERS, HIDES_CHILDREN, SWITCHES_STACKS};

/// Functions that switch stacks, in libraries that have no marks of their own: the C library,
/// Boost.Context, both libraries called libco, libcoro and libaco.
const SWITCHES: [&[u8]; 8] = [
    b"swapcontext",
    b"setcontext",
    b"jump_fcontext",
    b"ontop_fcontext",
    b"co_switch",
    b"coctx_swap",
    b"coro_transfer",
    b"acosw",
];
/// Every name that [`switches_stacks`] has one of these in it.
pub const SWITCH_WORDS: [&str; 5] = [
    "context",
    "co_switch",
    "coctx_swap",
    "coro_transfer",
    "acosw",
];

/// Whether a function is known to switch stacks.
pub fn switches_stacks(name: &[u8]) -> bool {
    let in_boost = name
        .strip_prefix(b"_ZN5boost7context6detail")
        .unwrap_or_default();
    SWITCHES.contains(&name)
        || in_boost.starts_with(b"13jump_fcontextE")
        || in_boost.starts_with(b"14ontop_fcontextE")
}

/// Returns the file's traits, the flags for its table of names. `movers` are the words that can
/// move the thread pointer. `announce` gets each statement that names `vfork` or `clone`, with
/// that name, and returns whether the runtime will be told of the child.
pub fn traits(
    listing: &Listing,
    movers: &[&str],
    mut announce: impl FnMut(&Statement, &[u8]) -> bool,
) -> u32 {
    let signs = [
        &["vfork", "clone", "sigaltstack", "sigsetjmp"],
        &SWITCH_WORDS[..],
        movers,
    ]
    .concat();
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
                _ if name == b"makecontext" || switches_stacks(name) && name != b"setcontext" => {
                    traits |= SWITCHES_STACKS;
                    false
                }
                b"sigaltstack" | b"sigsetjmp" | b"__sigsetjmp" => {
                    traits |= ESCAPES_HANDLERS;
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
