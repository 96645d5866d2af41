//! The code of all stubs, before it is known where anything will be in a process.

use crate::Placement;
use std::ops::Range;

const SLOT_BYTES: u64 = 8;

/// Something that a stub refers to.
#[derive(Clone, Copy, Debug)]
pub enum Referent {
    /// An address in the file.
    File(u64),
    Slot(u32),
    /// A byte of the mask.
    Mask(u32),
    EntryHook,
    LateEntryHook,
    ExitHook,
    JumpHook,
    BeforeSyscallHook,
    AfterSyscallHook,
    NoticeHook,
}

impl Referent {
    fn address(self, placement: &Placement) -> u64 {
        match self {
            Self::File(address) => address.wrapping_add(placement.bias),
            Self::Slot(slot) => placement.slots.wrapping_add(u64::from(slot) * SLOT_BYTES),
            Self::Mask(byte) => placement.mask.wrapping_add(byte.into()),
            Self::EntryHook => placement.hooks.entry,
            Self::LateEntryHook => placement.hooks.late_entry,
            Self::ExitHook => placement.hooks.exit,
            Self::JumpHook => placement.hooks.jump,
            Self::BeforeSyscallHook => placement.hooks.before_syscall,
            Self::AfterSyscallHook => placement.hooks.after_syscall,
            Self::NoticeHook => placement.hooks.notice,
        }
    }
}

/// Four bytes that are to hold the distance from the end of their instruction to `referent`.
pub struct Fixup {
    pub offset: u32,
    pub instruction_end: u32,
    pub referent: Referent,
}

/// From `offset` on, a thread is as if at `original`, with `pushed` more bytes on its stack.
#[derive(Clone, Copy)]
pub struct Row {
    pub offset: u32,
    pub pushed: u32,
    pub original: u64,
}

#[derive(Default)]
pub struct Template {
    pub bytes: Vec<u8>,
    /// In order of offset.
    pub fixups: Vec<Fixup>,
    /// In order of offset.
    pub rows: Vec<Row>,
}

impl Template {
    /// The bytes in `range`, as they must be in a process.
    pub fn placed(&self, range: Range<usize>, placement: &Placement) -> Vec<u8> {
        let mut bytes = self.bytes[range.clone()].to_vec();
        let first = (self.fixups).partition_point(|it| (it.offset as usize) < range.start);
        let fixups = self.fixups[first..].iter();
        for fixup in fixups.take_while(|it| (it.offset as usize) < range.end) {
            let from = placement.code.wrapping_add(fixup.instruction_end.into());
            let distance = fixup.referent.address(placement).wrapping_sub(from) as u32;
            bytes[fixup.offset as usize - range.start..][..4]
                .copy_from_slice(&distance.to_le_bytes());
        }
        bytes
    }
}
