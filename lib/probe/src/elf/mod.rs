//! What a module's file says about its code. Addresses here are the file's own.

mod frames;
mod symbols;

pub use frames::{Frames, RegisterValues};
pub use symbols::{Function, Symbols};

use anyhow::{Context, Result, ensure};
use object::elf::{PF_X, PT_DYNAMIC, PT_LOAD};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, LittleEndian as Little, Object, ReadRef};
use std::ops::Range;
use std::path::{Path, PathBuf};
use trtools_format::debug_file;

const PAGE: u64 = 4096;

pub struct Image {
    /// The address of the byte at the file offset that was asked about.
    pub address_of_offset: u64,
    /// The unused rest of that segment's last page.
    pub padding: Range<u64>,
    pub dynamic_section: Option<u64>,
    pub symbols: Symbols,
    pub frames: Frames,
}

impl Image {
    /// Reads the file that is mapped as code from `offset`, and its debug file.
    pub fn parse<'data>(
        data: impl ReadRef<'data>,
        offset: u64,
        path: &Path,
        debug_roots: &[PathBuf],
    ) -> Result<Self> {
        const FOREIGN: &str = "it is not an x86_64 ELF file";
        let elf = ElfFile64::<Little, _>::parse(data).ok().context(FOREIGN)?;
        ensure!(elf.architecture() == Architecture::X86_64, FOREIGN);
        let segments = |kind| {
            (elf.elf_program_headers().iter()).filter(move |segment| segment.p_type(Little) == kind)
        };
        let code = segments(PT_LOAD)
            .filter(|segment| segment.p_flags(Little).0 & PF_X.0 != 0)
            .find(|segment| {
                let (start, size) = segment.file_range(Little);
                (start & !(PAGE - 1)..start.saturating_add(size)).contains(&offset)
            })
            .context("the mapped part of it is not code")?;
        let start = code.p_vaddr(Little);
        let address_of_offset = (start.wrapping_sub(code.p_offset(Little))).wrapping_add(offset);
        let end = start.wrapping_add(code.p_memsz(Little));
        let later = segments(PT_LOAD)
            .map(|it| it.p_vaddr(Little))
            .filter(|&it| it >= end);
        let padding = end..later.fold(end.wrapping_add(PAGE - 1) & !(PAGE - 1), u64::min);
        let mut symbols = symbols::Collector::default();
        symbols.add(&elf);
        if let Some(separate) = debug_file::separate(&elf, path, debug_roots)
            && let Ok(file) = std::fs::File::open(separate)
            && let Ok(debug) = ElfFile64::<Little, _>::parse(&object::ReadCache::new(file))
        {
            symbols.add(&debug);
        }
        Ok(Self {
            address_of_offset,
            padding,
            dynamic_section: segments(PT_DYNAMIC).next().map(|it| it.p_vaddr(Little)),
            symbols: symbols.finish(),
            frames: Frames::of(&elf),
        })
    }
}
