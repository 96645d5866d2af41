//! The pieces that clang's machine outliner cuts out of functions. They look like functions,
//! but the flags, which a site overwrites, may be in use where they begin and end.

use super::flow::{self, Flow};
use crate::asm::{Listing, Statement};
use rustc_hash::FxHashSet;

/// Whether a symbol names such a piece.
pub fn is_piece(name: &[u8]) -> bool {
    name.starts_with(b"OUTLINED_FUNCTION_")
}

/// The names of the pieces that may read the flags that they are entered with.
pub fn flag_readers<'a>(listing: &'a Listing<'a>) -> FxHashSet<&'a [u8]> {
    const READERS: &str = "adc adox ccmp cfcmov cmov ctest fcmov lahf pushf rcl rcr sbb set";
    let reads = |statement: &Statement| {
        let begins = |start: &str| statement.name.starts_with(start.as_bytes());
        matches!(flow::of(statement), Flow::Branch(_)) || READERS.split(' ').any(begins)
    };
    let statements = &listing.statements;
    let labels = (statements.iter().enumerate()).filter(|(_, it)| is_piece(it.name));
    let mut readers = FxHashSet::default();
    for (index, label) in labels {
        let is_before_end = |it: &&Statement| {
            !matches!(flow::of(it), Flow::Return | Flow::Jump(_))
                && !it.name.starts_with(b"cmp")
                && !it.name.starts_with(b"test")
        };
        let code = statements[index..].iter().filter(|it| it.is_compiled());
        if code.take_while(is_before_end).any(reads) {
            readers.insert(label.name);
        }
    }
    readers
}
