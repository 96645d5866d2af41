//! What planning needs from an ELF file, apart from the meaning of its instructions.

mod pointers;

pub use pointers::Pointers;

use anyhow::{Context, Result, bail, ensure};
use object::elf::{ET_DYN, ET_EXEC, PF_X, PT_LOAD, SHF_ALLOC, SHF_EXECINSTR};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{Architecture, File, Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;
use std::ops::Range;
use trtools_binary::functions::Functions;
use trtools_binary::stretches::Stretches;
use trtools_binary::{is_elf, names};

/// A jump reaches no farther.
const LARGEST_EXTENT: u64 = 1 << 31;
/// No process has addresses so high, and sums of lower ones can't overflow.
const ADDRESS_LIMIT: u64 = 1 << 56;

/// An executable or a library.
pub struct Module<'a> {
    segments: Vec<Segment<'a>>,
    /// The addresses of all loaded segments.
    pub extent: Range<u64>,
    /// The sections of code other than PLTs, in order.
    pub code: Vec<Range<u64>>,
    /// The PLTs.
    pub linkage: Vec<Range<u64>>,
    /// Where a process starts.
    pub entry_point: u64,
    /// Whether it can be loaded at only one address, so that any number may be a pointer.
    pub is_fixed: bool,
    /// The table of names, if it was built with trace points.
    pub names_table: Option<Range<u64>>,
    /// The undefined function symbols.
    pub imports: Vec<String>,
    /// The start of each basic block that clang has given a section of its own, and that of its function.
    pub blocks: FxHashMap<u64, u64>,
    pub stretches: Stretches,
    pub pointers: Pointers<'a>,
}

struct Segment<'a> {
    address: u64,
    bytes: &'a [u8],
    is_executable: bool,
}

impl<'a> Module<'a> {
    /// Reads a file, and the functions that it and its `debug_file` have symbols for.
    pub fn read(bytes: &'a [u8], debug_file: Option<&[u8]>) -> Result<(Self, Functions)> {
        ensure!(is_elf(bytes), "it is not an ELF file");
        let file = File::parse(bytes).context("it is damaged")?;
        let elf = supported(&file)?;
        let (segments, extent) = read_segments(elf)?;
        let mut module = Self {
            segments,
            extent,
            code: Vec::new(),
            linkage: Vec::new(),
            entry_point: elf.entry(),
            is_fixed: elf.elf_header().e_type(elf.endian()) == ET_EXEC,
            names_table: elf.section_by_name(names::SECTION).map(|it| range_of(&it)),
            imports: read_imports(elf),
            blocks: read_blocks(elf),
            stretches: Stretches::of(elf),
            pointers: Pointers::default(),
        };
        module.find_code(elf)?;
        module.pointers = Pointers::read(elf, &module)?;
        // If the debug file can't be read, the module's own symbols still serve.
        let debug_file = debug_file.and_then(|bytes| File::parse(bytes).ok());
        let functions = Functions::of([&file].into_iter().chain(&debug_file));
        Ok((module, functions))
    }

    fn find_code(&mut self, elf: &ElfFile64) -> Result<()> {
        let wanted = SHF_ALLOC.0 | SHF_EXECINSTR.0;
        for section in elf.sections().filter(|section| section.size() > 0) {
            if section.elf_section_header().sh_flags(elf.endian()).0 & wanted != wanted {
                continue;
            }
            let range = range_of(&section);
            let is_loaded = self
                .segment_at(range.start)
                .is_some_and(|it| it.is_executable)
                && self.bytes_from(range.start).len() as u64 >= section.size();
            ensure!(is_loaded, "it is damaged: some of its code is not loaded");
            match section.name().unwrap_or_default() {
                name if name.starts_with(".plt") || name == ".iplt" => self.linkage.push(range),
                _ => self.code.push(range),
            }
        }
        self.code.sort_unstable_by_key(|range| range.start);
        let mut all: Vec<_> = self.code.iter().chain(&self.linkage).collect();
        all.sort_unstable_by_key(|range| range.start);
        let bytes: u64 = all.iter().map(|it| it.end - it.start).sum();
        ensure!(
            all.windows(2).all(|pair| pair[0].end <= pair[1].start)
                && bytes <= elf.data().len() as u64,
            "it is damaged: its sections of code overlap"
        );
        Ok(())
    }

    fn segment_at(&self, address: u64) -> Option<&Segment<'a>> {
        self.segments[..self.segments.partition_point(|it| it.address <= address)].last()
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> &'a [u8] {
        let rest = |it: &Segment<'a>| it.bytes.get(usize::try_from(address - it.address).ok()?..);
        self.segment_at(address).and_then(rest).unwrap_or_default()
    }

    /// The addresses from the first section of code to the last.
    pub fn code_span(&self) -> Range<u64> {
        let ends = self.code.first().zip(self.code.last());
        ends.map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// The 8 bytes at `address`, as the file has them.
    pub fn word_at(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes_from(address).first_chunk()?))
    }
}

fn supported<'file, 'a>(file: &'file File<'a>) -> Result<&'file ElfFile64<'a>> {
    let (File::Elf64(elf), Architecture::X86_64, true) =
        (file, file.architecture(), file.is_little_endian())
    else {
        bail!("it is not for x86_64");
    };
    let kind = elf.elf_header().e_type(elf.endian());
    ensure!(
        kind == ET_EXEC || kind == ET_DYN,
        "it is neither an executable nor a shared library"
    );
    ensure!(elf.sections().next().is_some(), "it has no section headers");
    let marks_of_go = [".gopclntab", ".go.buildinfo", ".note.go.buildid"];
    ensure!(
        !(marks_of_go.iter()).any(|name| elf.section_by_name(name).is_some()),
        "it is a Go program, whose runtime reads its own program counters"
    );
    Ok(elf)
}

fn read_segments<'a>(elf: &ElfFile64<'a>) -> Result<(Vec<Segment<'a>>, Range<u64>)> {
    let endian = elf.endian();
    let (mut segments, mut end) = (Vec::new(), 0);
    for header in elf.elf_program_headers() {
        if header.p_type(endian) != PT_LOAD {
            continue;
        }
        let address = header.p_vaddr(endian);
        let bytes = (header.data(endian, elf.data()).ok())
            .context("it is damaged: a segment is outside the file")?;
        ensure!(address >= end, "it is damaged: its segments overlap");
        end = address.saturating_add(header.p_memsz(endian).max(bytes.len() as u64));
        segments.push(Segment {
            address,
            bytes,
            is_executable: header.p_flags(endian).0 & PF_X.0 != 0,
        });
    }
    let start = segments.first().context("it has nothing to load")?.address;
    ensure!(
        end < ADDRESS_LIMIT && end - start < LARGEST_EXTENT,
        "its segments are spread over more than 2 GB, or lie outside a process"
    );
    Ok((segments, start..end))
}

fn read_blocks(elf: &ElfFile64) -> FxHashMap<u64, u64> {
    let untyped = (elf.symbols())
        .filter(|it| it.is_local() && it.elf_symbol().st_type() == object::elf::STT_NOTYPE);
    let blocks = Vec::from_iter(
        untyped.filter_map(|it| Some((it.address(), it.name().ok()?.split_once(".__part.")?.0))),
    );
    let mut functions = FxHashMap::<&str, Vec<u64>>::default();
    for symbol in elf.symbols().take_while(|_| !blocks.is_empty()) {
        functions
            .entry(symbol.name().unwrap_or_default())
            .or_default()
            .push(symbol.address());
    }
    // Static functions of several files may have one name.
    let with_owner = |(start, name): (u64, &str)| {
        Some((
            start,
            *functions
                .get(name)?
                .iter()
                .min_by_key(|it| it.abs_diff(start))?,
        ))
    };
    blocks.into_iter().filter_map(with_owner).collect()
}

fn read_imports(elf: &ElfFile64) -> Vec<String> {
    let mut imports: Vec<String> = (elf.dynamic_symbols())
        .filter(|it| it.is_undefined())
        .filter(|it| {
            matches!(
                it.kind(),
                object::SymbolKind::Text | object::SymbolKind::Unknown
            )
        })
        .filter_map(|it| it.name().ok().filter(|name| !name.is_empty()))
        .map(str::to_owned)
        .collect();
    imports.sort_unstable();
    imports.dedup();
    imports
}

fn range_of<'a>(section: &impl ObjectSection<'a>) -> Range<u64> {
    section.address()..section.address().saturating_add(section.size())
}
