//! The file that a user names as the kernel, and whether it is the one that is running.

use crate::sys;
use anyhow::{Context, Result, bail};
use byteorder::{ByteOrder, LittleEndian};
use object::Object;
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use trtools_binary::{is_elf, nm, with_elf};
use trtools_format::names::Table;
use trtools_runtime::layout::kernel::Description;

/// The symbols of [`Description::landmarks`].
const LANDMARKS: [&str; 4] = ["_trentry", "_etext", "_trmask", "_end"];
/// Where a bzImage has its magic number.
const BOOT_MAGIC: usize = 0x202;
/// Where it has the offset of its version string, which counts from [`BOOT_SECTOR`].
const BOOT_VERSION: usize = 0x20e;
/// The size of its boot sector.
const BOOT_SECTOR: usize = 0x200;

#[derive(Clone, Copy)]
enum Kind {
    Vmlinux,
    BootImage,
    SymbolMap,
}

/// Whether an argument names a kernel, and not a program to run.
pub fn is_kernel(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_usual_name = ["vmlinux", "vmlinuz", "bzImage", "System.map"]
        .iter()
        .any(|usual| name.split('-').next() == Some(usual));
    kind_of(path).is_some() || is_usual_name && trtools_cli::find_program(path.as_ref()).is_err()
}

fn kind_of(path: &Path) -> Option<Kind> {
    // Only a regular file is read: a pipe or a terminal could block, or lose the command's input.
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut head = Vec::new();
    (&file).take(1024).read_to_end(&mut head).ok()?;
    if is_elf(&head) {
        let is_linux = with_elf(path, |elf| {
            let has = |section| elf.section_by_name(section).is_some();
            Ok(has(".init.text") && has("__ex_table"))
        });
        return is_linux.ok()?.then_some(Kind::Vmlinux);
    }
    if head.get(BOOT_MAGIC..BOOT_MAGIC + 4) == Some(b"HdrS") {
        return Some(Kind::BootImage);
    }
    let text = trtools_cli::decode_text(&head).ok()?;
    let first = text.lines().find(|line| !line.trim().is_empty())?;
    parse_symbol(first).map(|_| Kind::SymbolMap)
}

/// The name and address in a line of `System.map`.
fn parse_symbol(line: &str) -> Option<(&str, u64)> {
    let symbol = nm::Line::parse(line)?;
    Some((symbol.name, symbol.address?))
}

/// A kernel's file.
pub struct Image<'a> {
    path: &'a Path,
    kind: Kind,
}

impl<'a> Image<'a> {
    /// Finds out whether the file is a `vmlinux`, a boot image or a `System.map`.
    pub fn open(path: &'a Path) -> Result<Self> {
        const CURE: &str = "name the running kernel's vmlinux, bzImage or System.map";
        let name = path.display();
        fs::metadata(path)
            .and_then(|found| found.is_file().then(|| File::open(path)).transpose())
            .map_err(|error| anyhow::anyhow!("cannot read {name}: {error}; {CURE}"))?;
        let kind = kind_of(path).with_context(|| format!("{name} is not a kernel; {CURE}"))?;
        Ok(Self { path, kind })
    }

    /// Fails unless the file belongs to the running kernel, whose driver gave the
    /// description `running` and the `table` of names.
    pub fn check(&self, running: &Description, table: &Table) -> Result<()> {
        let difference = match self.kind {
            Kind::Vmlinux => self.compare_build_id(running)?,
            Kind::BootImage => self.compare_version()?,
            Kind::SymbolMap => self.compare_symbols(running, table)?,
        };
        if let Some(difference) = difference {
            bail!(
                "{} is not the running kernel: {difference}; boot it, or name the file of the build \
                 that is running",
                self.path.display()
            );
        }
        Ok(())
    }

    fn map(&self) -> Result<memmap2::Mmap> {
        (File::open(self.path).and_then(|file| sys::map_file(&file)))
            .with_context(|| format!("cannot read {}", self.path.display()))
    }

    fn compare_build_id(&self, running: &Description) -> Result<Option<String>> {
        let hex = |id: &[u8]| -> String { id.iter().map(|byte| format!("{byte:02x}")).collect() };
        let words = running.build_id.iter().map(|word| word.load(Relaxed));
        let running: Vec<u8> = words.flat_map(u32::to_ne_bytes).collect();
        let bytes = self.map()?;
        let elf = object::File::parse(&*bytes)?;
        let Some(id) = elf.build_id().ok().flatten() else {
            return Ok(Some("it has no build id".into()));
        };
        let (id, running) = (hex(id), hex(&running));
        Ok((!running.starts_with(&id)).then(|| format!("its build id is {id}, not {running}")))
    }

    /// A boot image says `RELEASE (BUILDER) VERSION`; the version has the time of the build.
    fn compare_version(&self) -> Result<Option<String>> {
        let bytes = self.map()?;
        let offset = bytes.get(BOOT_VERSION..BOOT_VERSION + 2);
        let start = BOOT_SECTOR + usize::from(offset.map_or(0, LittleEndian::read_u16));
        let text = bytes.get(start..).unwrap_or_default().split(|&b| b == 0);
        let own = String::from_utf8_lossy(text.into_iter().next().unwrap_or_default());
        let running = trtools_procfs::kernel_version()
            .context("cannot read /proc/version; mount /proc, or name vmlinux")?;
        let agrees = own.split_once(" #").is_some_and(|(release, version)| {
            running.starts_with(&format!("Linux version {release} "))
                && running.trim_end().ends_with(&format!(" #{version}"))
        });
        Ok((!agrees).then(|| format!("it is Linux {:.100}", own.escape_debug().to_string())))
    }

    fn compare_symbols(&self, running: &Description, table: &Table) -> Result<Option<String>> {
        let text = trtools_cli::read_text(self.path)?;
        let symbols: FxHashMap<_, _> = text.lines().filter_map(parse_symbol).collect();
        let functions = table.functions.iter().map(|function| function.name);
        let mut needed = ["_text"].into_iter().chain(LANDMARKS).chain(functions);
        if let Some(name) = needed.find(|name| !symbols.contains_key(name)) {
            return Ok(Some(format!("it lacks {name}")));
        }
        let is_moved = |(name, distance): &(&str, &std::sync::atomic::AtomicU64)| {
            symbols[name].wrapping_sub(symbols["_text"]) != distance.load(Relaxed)
        };
        let moved = LANDMARKS.into_iter().zip(&running.landmarks).find(is_moved);
        Ok(moved.map(|(name, _)| format!("it has {name} at another address")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_map_is_a_kernel_but_a_script_or_a_program_is_not() {
        let holds_kernel = |text: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, text).unwrap();
            is_kernel(file.path())
        };
        assert!(holds_kernel("\nffffffff81000000 T _text\n"));
        assert!(!holds_kernel("#!/bin/sh\n"));
        // This is also a line of nm's, in POSIX's layout.
        assert!(!holds_kernel("echo a 1\n"));
        assert!(!is_kernel(&std::env::current_exe().unwrap()));
    }
}
