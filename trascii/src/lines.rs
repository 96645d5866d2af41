//! `--lines`: where each function is defined, from its module's DWARF.

use anyhow::{Result, anyhow};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use trtools_binary::symbols::{self, Kind, Table};
use trtools_binary::{debug_file, with_elf};
use trtools_cli::warn;
use trtools_format::events::one_line;
use trtools_format::ordfile::base_name;
use trtools_format::trace::Function;

/// Opens each module when its first function is asked for.
pub struct Locator {
    roots: Vec<PathBuf>,
    recorded: Option<SystemTime>,
    modules: HashMap<Arc<str>, Option<Module>>,
}

struct Module {
    dwarf: addr2line::Loader,
    /// The functions of each name, sorted by the file that they came from.
    symbols: HashMap<String, Vec<Symbol>>,
}

struct Symbol {
    address: u64,
    /// The base name of a local symbol's file; empty for a global one.
    file: String,
}

impl Locator {
    pub fn new(debug_dirs: &[PathBuf], recorded: Option<SystemTime>) -> Self {
        Self {
            roots: debug_file::roots(debug_dirs),
            recorded,
            modules: HashMap::new(),
        }
    }

    /// The `file:line` of the function's definition, if exactly one place fits.
    pub fn locate(&mut self, function: &Function) -> Option<String> {
        // A system call belongs to no module.
        if function.module.is_empty() && &*function.source == "sys" {
            return None;
        }
        let path = &function.module;
        let open = || {
            let (file, name) = (Path::new(&**path), one_line(path));
            let module = Module::open(file, &self.roots)
                .inspect_err(|error| warn(format_args!("no lines for `{name}`: {error:#}")))
                .ok()?;
            let modified = file.metadata().and_then(|found| found.modified());
            if modified.is_ok_and(|time| self.recorded.is_some_and(|recorded| time > recorded)) {
                warn(format_args!(
                    "`{name}` changed after the recording, so its lines may have moved"
                ));
            }
            Some(module)
        };
        (self
            .modules
            .entry(path.clone())
            .or_insert_with(open)
            .as_ref()?)
        .locate(function)
    }
}

impl Module {
    fn open(path: &Path, roots: &[PathBuf]) -> Result<Self> {
        let path = debug_file::find(path, roots)?;
        let mut symbols: HashMap<String, Vec<Symbol>> = HashMap::new();
        with_elf(&path, |elf| {
            let all = symbols::in_code(elf, Table::Full).flatten();
            for symbol in all.filter(|symbol| symbol.kind != Kind::Label) {
                symbols
                    .entry(symbol.name.into_owned())
                    .or_default()
                    .push(Symbol {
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

    fn locate(&self, function: &Function) -> Option<String> {
        let mut symbols = &self.symbols.get(&function.name)?[..];
        if symbols.len() > 1 {
            let file = base_name(&function.source);
            symbols = &symbols[symbols.partition_point(|symbol| *symbol.file < *file)..];
            symbols = &symbols[..symbols.partition_point(|symbol| symbol.file == file)];
        }
        let mut places: Vec<_> = (symbols.iter())
            .filter_map(|symbol| self.place(symbol.address))
            .collect();
        places.dedup();
        if places.len() > 1 {
            let source = function.source.trim_start_matches(['.', '/']);
            places.retain(|(file, _)| Path::new(file).ends_with(source));
        }
        match places[..] {
            [(file, line)] => Some(format!("{file}:{line}")),
            _ => None,
        }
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
