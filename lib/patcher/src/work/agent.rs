//! The agent: the copy of the runtime that goes beside each patched module.

use anyhow::{Context, Result};
use byteorder::{ByteOrder, LittleEndian};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, RelocationFlags};
use std::sync::LazyLock;
use trtools_patch::Hooks;
use trtools_runtime::AGENT;
use trtools_runtime::layout::agent::LAST_SYSCALL;

pub const PAGE: u64 = 4096;

/// The agent's file, laid out as in memory. Its addresses are offsets from its start.
pub struct Image {
    /// All but the zeros at its end.
    bytes: Vec<u8>,
    /// Each place that holds an address, and the offset that it points to.
    pointers: Vec<(u64, u64)>,
    /// The size of the pages that hold its code. Its data follow.
    pub code_bytes: u64,
    pub end: u64,
    /// Its `.eh_frame_hdr`.
    pub frames: u64,
    /// Its `Module`.
    pub module: u64,
    /// Its `Agent`.
    pub state: u64,
    hooks: Hooks,
    guarded: u64,
}

pub static IMAGE: LazyLock<Image> =
    LazyLock::new(|| Image::parse().expect("it is built with this crate"));

impl Image {
    fn parse() -> Result<Self> {
        let file = object::File::parse(AGENT)?;
        let symbol = |name: &'static str| {
            file.symbol_by_name(name)
                .map(|it| it.address())
                .context(name)
        };
        let (mut bytes, mut code_bytes, mut end) = (Vec::new(), 0, 0);
        for segment in file.segments() {
            bytes.resize(segment.address() as usize, 0);
            bytes.extend(segment.data()?);
            (code_bytes, end) = (
                segment.address() & !(PAGE - 1),
                segment.address() + segment.size(),
            );
        }
        // The others are of weak symbols, which stay null.
        let relative = RelocationFlags::Elf {
            r_type: object::elf::R_X86_64_RELATIVE,
        };
        let pointers = (file.dynamic_relocations().into_iter().flatten())
            .filter(|(_, relocation)| relocation.flags() == relative)
            .map(|(place, relocation)| (place, relocation.addend() as u64));
        Ok(Self {
            bytes,
            pointers: pointers.collect(),
            code_bytes,
            end,
            frames: file
                .section_by_name(".eh_frame_hdr")
                .context("no unwind table")?
                .address(),
            module: symbol("_trmodule")?,
            state: symbol("_tragent")?,
            guarded: symbol("_trguarded")?,
            hooks: Hooks {
                entry: symbol("_trentry_from_stub")?,
                late_entry: symbol("_trlate_entry")?,
                exit: symbol("_trexit")?,
                jump: symbol("_trjump")?,
                before_syscall: symbol("_trbefore_syscall")?,
                after_syscall: symbol("_trafter_syscall")?,
                notice: symbol("_trnotice")?,
            },
        })
    }

    /// Its bytes, to be put at `start`.
    pub fn bytes_at(&self, start: u64) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &(place, target) in &self.pointers {
            LittleEndian::write_u64(&mut bytes[place as usize..], start + target);
        }
        bytes
    }

    pub fn hooks_at(&self, start: u64) -> Hooks {
        let hooks = &self.hooks;
        Hooks {
            entry: start + hooks.entry,
            late_entry: start + hooks.late_entry,
            exit: start + hooks.exit,
            jump: start + hooks.jump,
            before_syscall: start + hooks.before_syscall,
            after_syscall: start + hooks.after_syscall,
            notice: start + hooks.notice,
        }
    }

    /// Whether it must be told of this system call, whatever is being traced.
    pub fn guards(&self, number: u32) -> bool {
        self.bytes[(self.guarded + u64::from(number.min(LAST_SYSCALL))) as usize] != 0
    }
}
