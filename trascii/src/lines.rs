//! `--lines`: where each function is defined, from its module's DWARF.

use anyhow::{Result, anyhow};
use object::{Object, ObjectSymbol, SymbolKind};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use trtools_cli::warn;
use trtools_format::debug_file::{self, with_elf};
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
    /// Each name's are in the order of their files.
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

    /// `file:line`, if that can be told.
    pub fn locate(&mut self, function: &Function) -> Option<String> {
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
            let mut file = "";
            for symbol in elf.symbols() {
                let name = symbol.name().unwrap_or_default();
                match symbol.kind() {
                    SymbolKind::File => file = base_name(name),
                    SymbolKind::Text if !symbol.is_undefined() => {
                        symbols.entry(name.to_owned()).or_default().push(Symbol {
                            address: symbol.address(),
                            file: if symbol.is_local() { file } else { "" }.to_owned(),
                        });
                    }
                    _ => {}
                }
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

    /// Code that was inlined may come first in a function, and the outermost frame is not that.
    fn place(&self, address: u64) -> Option<(&str, u32)> {
        let (mut frames, mut outermost) = (self.dwarf.find_frames(address).ok()?, None);
        while let Some(frame) = frames.next().ok()? {
            outermost = frame.location;
        }
        outermost.and_then(|place| Some((place.file?, place.line?)))
    }
}
