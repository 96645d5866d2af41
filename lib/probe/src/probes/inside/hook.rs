//! The code that goes into each region, and how to take a thread out of it.

use crate::{Memory, Registers};
use byteorder::{ByteOrder, NativeEndian};
use object::{Object, ObjectSection, ObjectSymbol};
use std::mem::offset_of;
use std::ops::Range;
use std::sync::LazyLock;
use trtools_runtime::layout::capture::Frame;

/// Its addresses are offsets from its start.
pub struct Hook {
    pub bytes: &'static [u8],
    /// Its `Home`.
    pub home: u64,
    /// The assembly, which stubs call. The rest is C.
    pub assembly: Range<u64>,
    /// Where the C returns to.
    back: u64,
}

pub static HOOK: LazyLock<Hook> =
    LazyLock::new(|| Hook::parse().expect("it is built with this crate"));

/// A call of the hook that has been cut short.
pub struct Exit {
    /// As they would be when it had returned.
    pub registers: Registers,
    pub point: u32,
    /// The head of the thread's lane, if the call has completed its record.
    pub new_head: u64,
    /// The word on the stack that must be cleared.
    pub marker: u64,
}

impl Hook {
    fn parse() -> Option<Self> {
        let file = object::File::parse(trtools_runtime::CAPTURE).ok()?;
        let text = file.section_by_name(".text")?;
        let symbol = |name| Some(file.symbol_by_name(name)?.address() - text.address());
        Some(Self {
            bytes: text.data().ok()?,
            home: symbol("_trhome")?,
            assembly: symbol("_trhook")?..symbol("_trhook_end")?,
            back: symbol("_trback")?,
        })
    }

    /// Whether the offset is in the C code.
    pub fn is_in_body(&self, offset: u64) -> bool {
        offset < self.bytes.len() as u64 && !self.assembly.contains(&offset)
    }

    /// The way out for a thread that is in the C code of the copy at `start`.
    pub fn exit(&self, start: u64, registers: &Registers, memory: Memory) -> Option<Exit> {
        /// More than the C code uses of the stack.
        const DEEPEST: usize = 2048;
        let mut stack = [0; DEEPEST];
        let length = memory.read(registers.sp(), &mut stack);
        let mut words = stack[..length].chunks_exact(8).map(NativeEndian::read_u64);
        let marker = registers.sp() + 8 * words.position(|word| word == start + self.back)? as u64;
        let mut frame = [0; size_of::<Frame>()];
        memory.read_exact(words.next()?, &mut frame).then_some(())?;
        let word = |offset: usize| NativeEndian::read_u64(&frame[offset..]);
        let mut registers = registers.diverted(word(offset_of!(Frame, back)));
        for number in 0..16 {
            registers.set(
                number,
                word(offset_of!(Frame, registers) + 8 * number as usize),
            );
        }
        registers.set_status_flags(word(offset_of!(Frame, flags)) as u16);
        Some(Exit {
            registers,
            point: word(offset_of!(Frame, slot)) as u32,
            new_head: word(offset_of!(Frame, new_head)),
            marker,
        })
    }
}
