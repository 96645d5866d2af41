//! Looks for the annotations that hold for the rest of a trace, in a chunk that is being skipped.
//!
//! Only the operands are read, which are a small part of it. Without the codes they can't be
//! taken apart, so this tries every byte as the start of a remark. It misses none, and
//! seldom finds one that isn't there.

use super::layout::section;
use super::sections::Sections;
use crate::annotation::{Annotation, KINDS};
use crate::varint::take_bytes;
use byteorder::{ByteOrder, LE};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// A section's tag, codec and two lengths.
const SECTION_HEADER: usize = 10;

/// Whether the chunk with its payload at these bytes of `file` may have such an annotation.
pub(super) fn may_be_in(file: &File, payload: Range<u64>) -> bool {
    let Some(sections) = read_operands(file, payload) else {
        return false;
    };
    let operands = sections.get(section::OPERANDS);
    KINDS.iter().filter(|kind| kind.is_lasting()).any(|kind| {
        // The varint of each such kind's number is one byte.
        memchr::memchr_iter(kind.number as u8, operands).any(|at| {
            let found = take_bytes(&mut &operands[at + 1..]);
            (found.and_then(|bytes| Annotation::decode(kind, bytes)))
                .is_some_and(|it| !it.text.is_empty() && !it.text.contains(char::is_control))
        })
    })
}

fn read_operands(file: &File, mut rest: Range<u64>) -> Option<Sections> {
    let mut header = [0; SECTION_HEADER];
    loop {
        file.read_exact_at(&mut header, rest.start).ok()?;
        let length = SECTION_HEADER as u64 + u64::from(LE::read_u32(&header[6..]));
        (rest.start + length <= rest.end).then_some(())?;
        if header[0] == section::OPERANDS {
            let (mut bytes, mut sections) = (vec![0; length as usize], Sections::default());
            file.read_exact_at(&mut bytes, rest.start).ok()?;
            let mut zstd = zstd::bulk::Decompressor::new().ok()?;
            sections.unpack(&bytes, section::OPERANDS, &mut zstd)?;
            return Some(sections);
        }
        rest.start += length;
    }
}
