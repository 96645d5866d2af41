//! The pointers into code that a module's data and symbols hold.

use super::Module;
use anyhow::{Context, Result};
use object::elf::{R_X86_64_IRELATIVE, R_X86_64_JUMP_SLOT, R_X86_64_NONE, R_X86_64_RELATIVE};
use object::elf::{SHF_ALLOC, SHF_EXECINSTR, SHT_PROGBITS};
use object::read::elf::{ElfFile64, Rela, SectionHeader};
use object::{Object, ObjectSection, ObjectSymbol, SymbolIndex};
use rustc_hash::FxHashMap;
use std::ops::Range;

const DAMAGED: &str = "it is damaged: its relocations can't be read";

/// Ways into a module's code that its instructions don't show.
#[derive(Default)]
pub struct Pointers<'a> {
    /// Addresses in code that data holds, or may hold.
    pub in_data: Vec<u64>,
    /// Addresses in code that other modules can name.
    pub exported: Vec<u64>,
    /// Places in code that the loader writes to.
    pub relocated_code: Vec<u64>,
    /// The restartable sequences, which the kernel knows by their addresses.
    pub restartable: Vec<Range<u64>>,
    /// The symbol for each word that a PLT jumps through.
    pub linkage_names: FxHashMap<u64, &'a str>,
    /// The address in code that each relocated word is given.
    relocated_words: FxHashMap<u64, u64>,
}

impl<'a> Pointers<'a> {
    pub(super) fn read(elf: &ElfFile64<'a>, module: &Module) -> Result<Self> {
        let (mut all, code, endian) = (Self::default(), module.code_span(), elf.endian());
        for section in elf.sections() {
            let header = section.elf_section_header();
            let flags = header.sh_flags(endian).0;
            if flags & SHF_ALLOC.0 == 0 {
                continue;
            }
            if let Some((relocations, _)) = header.rela(endian, elf.data()).context(DAMAGED)? {
                for relocation in relocations {
                    all.add_relocation(elf, relocation, &code);
                }
            } else if let Some(places) = header.relr(endian, elf.data()).context(DAMAGED)? {
                for place in places {
                    all.add_word(place, module.word_at(place), &code);
                }
            } else if module.is_fixed
                && flags & SHF_EXECINSTR.0 == 0
                && header.sh_type(endian) == SHT_PROGBITS
            {
                let unaligned = section.address().wrapping_neg() as usize % 8;
                let bytes = section.data().ok().and_then(|it| it.get(unaligned..));
                let words = bytes.unwrap_or_default().as_chunks().0.iter();
                let words = words.map(|word| u64::from_le_bytes(*word));
                all.in_data.extend(words.filter(|it| code.contains(it)));
            }
        }
        let defined = elf.dynamic_symbols().filter(|it| !it.is_undefined());
        let addresses = defined.filter(|it| it.kind() != object::SymbolKind::Tls);
        all.exported = (addresses.map(|it| it.address()))
            .filter(|it| code.contains(it))
            .collect();
        all.add_restartable(elf, module);
        Ok(all)
    }

    fn add_relocation(
        &mut self,
        elf: &ElfFile64<'a>,
        relocation: &object::elf::Rela64<object::Endianness>,
        code: &Range<u64>,
    ) {
        let endian = elf.endian();
        let (place, addend) = (relocation.r_offset(endian), relocation.r_addend(endian));
        let kind = relocation.r_type(endian, false);
        if kind == R_X86_64_RELATIVE || kind == R_X86_64_IRELATIVE {
            self.add_word(place, Some(addend as u64), code);
        } else if kind != R_X86_64_NONE {
            let index = SymbolIndex(relocation.r_sym(endian, false) as usize);
            let table = elf.dynamic_symbol_table();
            let symbol =
                table.and_then(|it| object::ObjectSymbolTable::symbol_by_index(&it, index).ok());
            let defined = symbol.filter(|it| !it.is_undefined());
            let value = defined.map(|it| it.address().wrapping_add_signed(addend));
            self.add_word(place, value, code);
            if kind == R_X86_64_JUMP_SLOT
                && let Some(name) = symbol.and_then(|it| it.name().ok())
            {
                self.linkage_names.insert(place, name);
            }
        }
    }

    fn add_word(&mut self, place: u64, value: Option<u64>, code: &Range<u64>) {
        if code.contains(&place) {
            self.relocated_code.push(place);
        }
        if let Some(value) = value.filter(|it| code.contains(it)) {
            self.in_data.push(value);
            self.relocated_words.insert(place, value);
        }
    }

    fn add_restartable(&mut self, elf: &ElfFile64, module: &Module) {
        const DESCRIPTOR_BYTES: usize = 32;
        let Some(section) = elf.section_by_name("__rseq_cs") else {
            return;
        };
        let descriptors = super::range_of(&section).step_by(DESCRIPTOR_BYTES);
        for place in descriptors.take_while(|&it| module.word_at(it).is_some()) {
            let relocated = self.relocated_words.get(&(place + 8)).copied();
            let start = relocated.or_else(|| module.word_at(place + 8));
            if let Some((start, length)) = start.zip(module.word_at(place + 16)) {
                self.restartable.push(start..start.saturating_add(length));
            }
        }
    }
}
