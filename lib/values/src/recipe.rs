//! The list of loads that the runtime follows at a function's sites.

use trtools_format::values::Shape;

/// The most bytes of a string that are kept.
pub const TEXT_BYTES: u16 = 128;
/// The most bytes that one [`Step::Fetch`] reads.
pub const FETCH_BYTES: u16 = 128;
/// The most items that one capture makes.
pub const MAX_ITEMS: usize = 16;
/// The most steps that one capture has.
pub const MAX_STEPS: usize = 128;

/// What to capture for one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recipe {
    /// Before its first instruction.
    pub entry: Capture,
    /// Just before it returns.
    pub exit: Capture,
}

/// What to capture at one end of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capture {
    /// They make the items that the shape's fields take, in order.
    pub steps: Vec<Step>,
    /// What the items mean. Without fields, nothing is recorded.
    pub shape: Shape,
}

/// One step of a machine that has a 64-bit *value*, a *length* and a *block* of bytes.
/// After a failed read, whatever is derived from it makes unreadable items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The value becomes a register's, by its DWARF number. On x86_64 those are 0 to 15, and 17
    /// to 24 for the low halves of `%xmm0` to `%xmm7`; `%rsp` points to the return address.
    /// On MIPS they are 2 to 11.
    Register(u8),
    /// On x86_64, the value becomes the 8 bytes this far above the return address's own place.
    /// It is read directly, so DWARF must vouch that the caller put an argument there.
    Stack(u16),
    /// The value becomes this.
    Constant(u64),
    /// This is added to the value.
    Add(i32),
    /// The block becomes this many bytes at the address in the value. It costs a system call.
    Fetch(u16),
    /// The value becomes 1, 2, 4 or 8 bytes of the block, in the program's byte order, without a sign.
    Pick {
        /// Where they are in the block.
        offset: u8,
        /// How many.
        bytes: u8,
    },
    /// The length becomes the value.
    KeepLength,
    /// The value is the next item.
    Word,
    /// The next item is the string at the value, which ends at a zero byte or after this many
    /// bytes. A null pointer makes the word 0. It costs a system call.
    Text(u32),
    /// Likewise, but the string has the length's number of bytes, zeros and all.
    CountedText,
}
