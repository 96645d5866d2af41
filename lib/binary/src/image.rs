//! What the file of an x86_64 module says about its code, and where that is in a process.

use crate::debug_file::Search;
use crate::dynamic;
use crate::functions::{Collector, Function, Functions};
use crate::static_probes::{self, StaticProbe, only_symbol};
use crate::unwind::Frames;
use anyhow::{Context, Result, bail, ensure};
use object::elf::{PF_X, PT_DYNAMIC, PT_LOAD};
use object::read::elf::ProgramHeader;
use object::{Architecture, Object, ReadCache, ReadRef};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

const PAGE: u64 = 4096;

/// A module's file. Its addresses are the file's own, and [`Placed`] converts them.
pub struct Image {
    /// The address of the first byte that is mapped as code.
    mapped_from: u64,
    /// The unused bytes from the end of the code to the end of its last page.
    pub padding: Range<u64>,
    /// The address of the value of `DT_DEBUG`, which only an executable has. The
    /// dynamic loader stores a pointer there to the state that it shows to debuggers.
    pub loader_state_pointer: Option<u64>,
    /// The functions of the file and of its debug file.
    pub functions: Functions,
    /// The unwind tables.
    pub frames: Frames,
    /// The probes of `sys/sdt.h`.
    pub static_probes: Vec<StaticProbe>,
}

impl Image {
    /// Reads `file`, which is mapped as code from `offset` on. Its `path` and the
    /// `debug_roots` lead to its debug file, whose symbols are read too.
    pub fn read(file: File, offset: u64, path: &Path, debug_roots: &[PathBuf]) -> Result<Self> {
        Self::read_with(file, offset, &[Search::among_ours(path, debug_roots)])
    }

    /// The same, with the debug file that the first of these `searches` finds.
    pub fn read_with(file: File, offset: u64, searches: &[Search]) -> Result<Self> {
        Self::parse(&ReadCache::new(file), offset, searches)
    }

    /// Reads a module that has no file, such as the vDSO, from a copy of its mapping.
    pub fn from_bytes(bytes: &[u8], debug_roots: &[PathBuf]) -> Result<Self> {
        Self::parse(bytes, 0, &[Search::among_ours(Path::new(""), debug_roots)])
    }

    /// The image in a process that has mapped its code at `address`.
    pub fn placed_at(&self, address: u64) -> Placed<'_> {
        Placed {
            image: self,
            bias: address.wrapping_sub(self.mapped_from),
        }
    }

    fn parse<'data>(data: impl ReadRef<'data>, offset: u64, searches: &[Search]) -> Result<Self> {
        const FOREIGN: &str = "it is not an x86_64 ELF file";
        let file = object::File::parse(data).ok().context(FOREIGN)?;
        let object::File::Elf64(elf) = &file else {
            bail!(FOREIGN);
        };
        ensure!(
            elf.architecture() == Architecture::X86_64 && elf.is_little_endian(),
            FOREIGN
        );
        let endian = elf.endian();
        let segments = |kind| {
            (elf.elf_program_headers().iter()).filter(move |segment| segment.p_type(endian) == kind)
        };
        let code = segments(PT_LOAD)
            .filter(|segment| segment.p_flags(endian).0 & PF_X.0 != 0)
            .find(|segment| {
                let (start, size) = segment.file_range(endian);
                (start & !(PAGE - 1)..start.saturating_add(size)).contains(&offset)
            })
            .context("the mapped part of it is not code")?;
        let start = code.p_vaddr(endian);
        let mapped_from = (start.wrapping_sub(code.p_offset(endian))).wrapping_add(offset);
        let end = start.wrapping_add(code.p_memsz(endian));
        let later = segments(PT_LOAD)
            .map(|it| it.p_vaddr(endian))
            .filter(|&it| it >= end);
        let padding = end..later.fold(end.wrapping_add(PAGE - 1) & !(PAGE - 1), u64::min);
        let mut functions = Collector::default();
        functions.add(&file);
        // If the debug file can't be read, the module's own symbols still serve.
        let separate = searches.iter().find_map(|search| search.find(&file));
        let separate = separate.map(|(_, separate)| ReadCache::new(separate));
        let debug = (separate.as_ref()).and_then(|it| object::File::parse(it).ok());
        debug.iter().for_each(|debug| functions.add(debug));
        let symbol =
            |name: &str| only_symbol(&file, name).or_else(|| only_symbol(debug.as_ref()?, name));
        let loader_state_pointer = segments(PT_DYNAMIC).next().and_then(|segment| {
            let offset = dynamic::debug_value_offset(segment.data(endian, data).ok()?)?;
            Some(segment.p_vaddr(endian).wrapping_add(offset))
        });
        Ok(Self {
            mapped_from,
            padding,
            loader_state_pointer,
            functions: functions.finish(),
            frames: Frames::of(&file),
            static_probes: static_probes::read(elf, &symbol),
        })
    }
}

/// A module's file, placed at its address in a process.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    /// The file.
    pub image: &'a Image,
    /// What to add to an address in the file to get the one in the process.
    pub bias: u64,
}

impl Placed<'_> {
    /// The file's address for one in the process.
    pub fn in_file(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    /// The process's addresses for a range in the file.
    pub fn in_process(&self, range: Range<u64>) -> Range<u64> {
        range.start.wrapping_add(self.bias)..range.end.wrapping_add(self.bias)
    }

    /// Where `function` begins in the process.
    pub fn address_of(&self, function: &Function) -> u64 {
        function.range.start.wrapping_add(self.bias)
    }
}
