//! What a file tells the dynamic loader.

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::dynamic::{DT_DEBUG, Dynamic, dyn64};
use goblin::elf::program_header::{PT_DYNAMIC, ProgramHeader};

/// The offset of the value of `DT_DEBUG` in an x86_64 file's dynamic segment.
pub fn debug_value_offset(segment: &[u8]) -> Option<u64> {
    // Only the segment has been read from the file, so it starts at offset 0.
    let header = ProgramHeader {
        p_type: PT_DYNAMIC,
        p_filesz: segment.len() as u64,
        ..ProgramHeader::default()
    };
    let layout = Ctx::new(Container::Big, Endian::Little);
    let entries = Dynamic::parse(segment, &[header], layout).ok()??.dyns;
    let index = entries.iter().position(|entry| entry.d_tag == DT_DEBUG)?;
    Some((index * dyn64::SIZEOF_DYN + std::mem::offset_of!(dyn64::Dyn, d_val)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use goblin::elf::dynamic::{DT_NEEDED, DT_NULL};

    #[test]
    fn the_entry_is_found_only_before_the_end_of_the_list() {
        let offset = |tags: [u64; 3]| {
            let words = tags.into_iter().flat_map(|tag| [tag, DT_DEBUG]);
            debug_value_offset(&Vec::from_iter(words.flat_map(u64::to_le_bytes)))
        };
        assert_eq!(offset([DT_NEEDED, DT_DEBUG, DT_NULL]), Some(24));
        assert_eq!(offset([DT_NEEDED, DT_NULL, DT_DEBUG]), None);
    }
}
