//! What a module's symbols and unwind tables say about where a function's code lies.

use super::Body;
use crate::image::Placed;
use std::ops::Range;

/// The module around a function, as it is mapped in a process.
pub struct Surroundings<'a> {
    /// The module's file.
    pub placed: Placed<'a>,
    /// Where its code is mapped.
    pub text: Range<u64>,
    /// Reads the program's own bytes, without any breakpoints that were put in. It
    /// gives fewer than were asked for if the rest can't be read.
    pub read: &'a dyn Fn(Range<u64>) -> Vec<u8>,
}

impl Surroundings<'_> {
    /// The function at `entry`, with none of its code followed yet. It ends where its
    /// symbol says, or else where its unwind entry does, or else at the next function.
    pub fn body_at(&self, entry: u64) -> Body {
        let Placed { image, bias } = self.placed;
        let (functions, start) = (&image.functions, self.placed.in_file(entry));
        let symbol = functions.around(start).filter(|it| it.range.start == start);
        let end = (symbol.map(|it| it.range.end).filter(|&end| end > start))
            .or_else(|| Some(image.frames.extent(start)?.end))
            .or_else(|| functions.next_after(start))
            .map_or(u64::MAX, |end| end.wrapping_add(bias));
        let cold = functions.cold_parts_of(symbol.map_or(&[], |it| &it.names));
        Body::new(
            entry..end.clamp(entry, self.text.end),
            cold.filter_map(|part| self.mapped(part)),
        )
    }

    /// Whether a short function just before `body` jumps into the middle of it, and so
    /// leaves by its exits. Variants of one routine in assembly often do.
    pub fn is_joined(&self, body: &Body) -> bool {
        const NEARBY: u64 = 192;
        let (frames, start) = (&self.placed.image.frames, self.placed.in_file(body.entry));
        let nearby = frames.starts_within(start.saturating_sub(NEARBY)..start);
        nearby
            .filter_map(|other| frames.extent(other))
            .any(|other| {
                let other = self.placed.in_process(other.start..other.end.min(start));
                !body.contains(other.start)
                    && body.is_joined_by(&(self.read)(other.clone()), other.start)
            })
    }

    /// The cold part that the jump from `from` to `to` enters, if it is not a tail call.
    pub(super) fn cold_part(&self, from: u64, to: u64) -> Option<Range<u64>> {
        let image = self.placed.image;
        let (from, to) = (self.placed.in_file(from), self.placed.in_file(to));
        let part = image.functions.cold_part_around(to).or_else(|| {
            // A stripped file has no names for cold parts, so the unwind tables must tell.
            let is_nameless = image.functions.around(to).is_none();
            (is_nameless && image.frames.is_jump_to_cold_part(from, to))
                .then(|| image.frames.extent(to))?
        })?;
        self.mapped(part)
    }

    /// Whether an exception can land in the function at `entry`.
    pub(super) fn has_landing_pads(&self, entry: u64) -> bool {
        (self.placed.image.frames).has_landing_pads(self.placed.in_file(entry))
    }

    /// Where a range of the file is in the process, if all of it is mapped as code.
    fn mapped(&self, in_file: Range<u64>) -> Option<Range<u64>> {
        let part = self.placed.in_process(in_file);
        (self.text.contains(&part.start) && (part.start..=self.text.end).contains(&part.end))
            .then_some(part)
    }
}
