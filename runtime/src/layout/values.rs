//! How values travel: the recipes that `tracex` leaves in the annex, and the slots that hold what they capture.
//!
//! The slot of a function with values names a [`Recipe`], which has the word for its events. Each
//! such event comes just after a *group* of value slots. A value slot is an [`Event`] with eight of
//! the program's bytes as its place. Its time and word are the runtime's, so no value can forge an event.

use super::*;

layout! {
    /// In an event's word: it has a group of values. In a slot that is also [`pool::WATCHED`]: the rest is a recipe's offset.
    const VALUED: u32 = 1 << 25;
    /// How many functions can have values; a power of two.
    const RECIPES: u32 = 1 << 14;
    /// How many steps their captures can have together.
    const STEPS: u32 = 1 << 15;
    /// The most steps that one capture has.
    const CAPTURE_STEPS: u32 = 256;
    /// The most bytes of a string that are kept, and of a block that is fetched.
    const TEXT_BYTES: u32 = 128;
    /// The most values that the hooks capture by themselves.
    const QUICK_VALUES: u32 = 8;

    /// The word of a value slot, without its details. Like a mark, it is a tail call beyond the end of any table.
    const VALUE_SLOT: u32 = 0x3800_0000 | TAIL;
    /// The details, which are the slot's position in its group, its `HOLDS_` constant, and a length.
    const VALUE_DETAILS: u32 = 0x03ff_fffc;
    /// The position is from this bit up.
    const POSITION_SHIFT: u32 = 2;
    /// The `HOLDS_` constant is from this bit up.
    const HOLDS_SHIFT: u32 = 16;
    /// The length is from this bit up.
    const LENGTH_SHIFT: u32 = 20;
    /// The place is a number.
    const HOLDS_WORD: u32 = 0;
    /// The memory could not be read.
    const HOLDS_NOTHING: u32 = 1;
    /// The place has the next bytes of a string, the first in its lowest bits.
    const HOLDS_PIECE: u32 = 2;
    /// The same, and they are the string's last.
    const HOLDS_END: u32 = 3;
    /// The same, and the rest is cut off.
    const HOLDS_CUT: u32 = 4;
    /// The group before it is from `trtools_note`. The place is a stack pointer.
    const ENDS_NOTE: u32 = 5;
    /// The same for `trtools_value`.
    const ENDS_LABELLED: u32 = 6;

    /// [`Step::action`]: the value becomes the register whose DWARF number is the operand.
    const TAKE_REGISTER: u32 = 0;
    /// It becomes the word that far above the return address.
    const TAKE_STACK: u32 = 1;
    /// It becomes the operand.
    const TAKE_LOW_HALF: u32 = 2;
    /// The operand becomes its high half.
    const TAKE_HIGH_HALF: u32 = 3;
    /// The operand, with its sign, is added to it.
    const ADD_OPERAND: u32 = 4;
    /// The block becomes that many bytes at the value.
    const FETCH_BLOCK: u32 = 5;
    /// The value becomes bytes of the block. The operand is their offset, plus 256 times their number.
    const PICK_BYTES: u32 = 6;
    /// The length becomes the value.
    const KEEP_LENGTH: u32 = 7;
    /// The value is written.
    const PUT_WORD: u32 = 8;
    /// The string at the value is written. It ends at a zero, or after as many bytes as the operand says.
    const PUT_TEXT: u32 = 9;
    /// The same for a string that has the length.
    const PUT_COUNTED: u32 = 10;

    ---

    /// One step of a capture.
    struct Step {
        /// What it does.
        action: AtomicU32,
        /// To what.
        operand: AtomicU32,
    }

    /// What to capture at one end of a call.
    struct Capture {
        /// The size of the group and its event, if the hook can write them by itself; else 0.
        quick_bytes: AtomicU32,
        /// The index of its first step.
        first_step: AtomicU32,
        /// How many steps it has.
        steps: AtomicU32,
        /// For the hook, a signed byte for each value: its distance from the hook's stack pointer.
        places: [AtomicU32; 4],
    }

    /// What to record for one function.
    struct Recipe {
        /// What its slot would hold if it had no values, with [`VALUED`].
        word: AtomicU32,
        /// Makes the size a power of two.
        spare: AtomicU32,
        /// At its entry.
        entry: Capture,
        /// At its return.
        exit: Capture,
    }
}

const _: () = assert!(size_of::<Recipe>().is_power_of_two());

/// Whether an event's word is a value slot's.
#[inline]
pub fn is_value_slot(word: u32) -> bool {
    word & !VALUE_DETAILS == VALUE_SLOT
}

/// Where the hooks for x86_64 keep the register with this DWARF number, if they do.
pub fn place_of_register(number: u8) -> Option<i8> {
    // From the top down: rax, rcx, rdx, rsi, rdi, r8 and r9.
    let index = [0, 2, 1, 4, 5, 8, 9].iter().position(|&it| it == number)?;
    Some(-8 - 8 * index as i8)
}

/// Where they find the word that is `offset` above the function's return address, if a byte can say so.
pub fn place_on_stack(offset: u16) -> Option<i8> {
    offset.checked_add(16)?.try_into().ok()
}
