//! Where a module's functions are defined, from its DWARF.

use crate::symbols::{self, Kind, Table};
use crate::{build_id, debug_file, with_elf};
use anyhow::{Result, anyhow, bail};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

/// A module's symbols and its tables of lines.
pub struct Lines {
    dwarf: addr2line::Loader,
    /// The functions of each name, sorted by the file that they came from.
    symbols: FxHashMap<String, Vec<Symbol>>,
}

struct Symbol {
    address: u64,
    /// The base name of a local symbol's file; empty for a global one.
    file: String,
}

impl Lines {
    /// Opens the debug information of the module that was at `path`, and had these
    /// `build_ids` if any are known. `roots` are as [`debug_file::roots`] gives them.
    pub fn open(path: &Path, build_ids: &[String], roots: &[PathBuf]) -> Result<Self> {
        let path = debug_file_of(path, build_ids, roots)?;
        let mut symbols: FxHashMap<String, Vec<Symbol>> = FxHashMap::default();
        with_elf(&path, |elf| {
            let all = symbols::in_code(elf, Table::Full).flatten();
            for symbol in all.filter(|symbol| symbol.kind != Kind::Label) {
                let name = symbol.name.split('@').next().unwrap_or_default();
                symbols.entry(name.into()).or_default().push(Symbol {
                    address: symbol.address,
                    file: base_name(&symbol.source).to_owned(),
                });
            }
            Ok(())
        })?;
        for namesakes in symbols.values_mut() {
            namesakes.sort_by(|one, other| one.file.cmp(&other.file));
        }
        let dwarf = addr2line::Loader::new(&path).map_err(|error| anyhow!("{error}"))?;
        Ok(Self { dwarf, symbols })
    }

    /// The file and line of the function with this symbol, and this `source` if it is static.
    /// There are several if that doesn't tell it from its namesakes.
    pub fn places(&self, name: &str, source: &str) -> Vec<(&str, u32)> {
        let mut symbols = self.symbols.get(name).map_or(&[][..], Vec::as_slice);
        if symbols.len() > 1 {
            let file = base_name(source);
            symbols = &symbols[symbols.partition_point(|symbol| *symbol.file < *file)..];
            symbols = &symbols[..symbols.partition_point(|symbol| symbol.file == file)];
        }
        let mut places = Vec::from_iter(symbols.iter().filter_map(|it| self.place(it.address)));
        places.dedup();
        let source = source.trim_start_matches(['.', '/']);
        let is_its = |(file, _): &(&str, u32)| Path::new(file).ends_with(source);
        if places.iter().any(is_its) {
            places.retain(is_its);
        }
        places
    }

    /// The file and line at `address`. A function may begin with code that was inlined
    /// from elsewhere, so this takes the outermost frame, which is the function's own.
    fn place(&self, address: u64) -> Option<(&str, u32)> {
        let (mut frames, mut outermost) = (self.dwarf.find_frames(address).ok()?, None);
        while let Some(frame) = frames.next().ok()? {
            outermost = frame.location;
        }
        outermost.and_then(|place| Some((place.file?, place.line?)))
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn debug_file_of(module: &Path, build_ids: &[String], roots: &[PathBuf]) -> Result<PathBuf> {
    if module.to_string_lossy().starts_with('[') {
        bail!("the kernel doesn't know a loadable module's file; name its functions instead");
    }
    let id = match build_ids {
        [] => return debug_file::find(module, roots),
        [id] => id,
        _ => bail!("the recording has several builds of it; record one of them alone"),
    };
    let is_that_build = |path: &Path| build_id::at(path).as_ref() == Some(id);
    if is_that_build(module) {
        return debug_file::find(module, roots);
    }
    let (folder, name) = id.split_at_checked(2).unwrap_or_default();
    let by_id = format!(".build-id/{folder}/{name}.debug");
    let mut kept = roots.iter().map(|root| root.join(&by_id));
    kept.find(|path| is_that_build(path)).ok_or_else(|| {
        let fate = if module.exists() {
            "has changed"
        } else {
            "is gone"
        };
        anyhow!(
            "it {fate} since it was loaded; put back the build whose id is {id}, \
             or its debug file as /usr/lib/debug/{by_id}"
        )
    })
}
