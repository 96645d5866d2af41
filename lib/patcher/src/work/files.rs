//! The plan of each module's file, made once however many processes load it.

use super::words::Words;
use super::{lock, modules::Module};
use anyhow::{Result, anyhow};
use object::{Object, ObjectSegment};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::fs::File;
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use trtools_binary::debug_file::{self, Search};
use trtools_format::names::{ESCAPES_HANDLERS, MARKS_SWITCHES, PATCHED, SWITCHES_STACKS};
use trtools_format::pattern::{Definitions, Selection};
use trtools_patch::{NOTICED, Plan};
use trtools_procfs::{Mapping, Root};

/// A file that can be patched.
pub struct Planned {
    pub path: String,
    /// The last part of the path.
    pub name: String,
    pub build_id: Option<String>,
    pub definitions: Definitions,
    pub plan: Plan,
    /// The same for two plans only if they have the same stubs, in any patcher.
    pub fingerprint: u64,
    /// As a table of names would have them.
    pub traits: u32,
    /// The index of each of the [`NOTICED`] functions that it has.
    pub noticed: [Option<usize>; NOTICED.len()],
    /// The functions that each list of rules chooses, by the rules' indexes.
    pub chosen: Mutex<FxHashMap<Vec<usize>, Vec<u32>>>,
    pub words: Mutex<Words>,
    /// Where each segment of code is in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
}

/// A file's device, inode, size and time of change.
type Identity = (u64, u64, u64, i64, i64);
type Outcome = Result<Arc<Planned>, String>;

#[derive(Default)]
pub struct Files(Mutex<FxHashMap<Identity, Arc<OnceLock<Outcome>>>>);

impl Files {
    /// The plan for a module that this thread has.
    pub fn plan(&self, module: &Module, tid: u32) -> Result<Arc<Planned>> {
        let file = module.text.open(tid, module.is_executable)?;
        let it = file.metadata()?;
        let identity = (it.dev(), it.ino(), it.size(), it.mtime(), it.mtime_nsec());
        let cell = lock(&self.0).entry(identity).or_default().clone();
        let outcome = cell.get_or_init(|| {
            let planned = Planned::read(&file, identity, module, tid);
            planned.map(Arc::new).map_err(|error| format!("{error:#}"))
        });
        outcome.clone().map_err(|reason| anyhow!(reason))
    }

    /// The same for several modules, which are planned side by side.
    pub fn plan_all(&self, modules: &[&Module], tid: u32) -> Vec<Result<Arc<Planned>>> {
        // Each takes memory in proportion to its file.
        const MOST_THREADS: usize = 4;
        let (next, plans) = (
            AtomicUsize::new(0),
            Vec::from_iter(modules.iter().map(|_| OnceLock::new())),
        );
        let work = || {
            let indexes = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            for index in indexes.take_while(|&it| it < modules.len()) {
                let _ = plans[index].set(self.plan(modules[index], tid));
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..modules.len().min(MOST_THREADS) {
                // If no thread can be had, this one does it all.
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        plans.into_iter().filter_map(OnceLock::into_inner).collect()
    }

    /// All the plans so far.
    pub fn all(&self) -> Vec<Arc<Planned>> {
        let cells = lock(&self.0);
        cells
            .values()
            .filter_map(|cell| cell.get()?.clone().ok())
            .collect()
    }
}

#[allow(unsafe_code)]
fn map(file: &File) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: the mapping is brief, and linkers replace a program's file, not rewrite it.
    unsafe { memmap2::Mmap::map(file) }
}

impl Planned {
    fn read(file: &File, identity: Identity, module: &Module, tid: u32) -> Result<Self> {
        let (bytes, path) = (map(file)?, module.text.former_path());
        let elf = object::File::parse(&*bytes);
        let debug = elf
            .as_ref()
            .ok()
            .and_then(|elf| find_debug_file(elf, path, tid));
        let plan = trtools_patch::plan(&bytes, debug.as_deref())?;
        let elf = elf?;
        let code = elf.segments().filter(|it| it.permissions().executable());
        let segments = code.map(|segment| {
            let (start, size) = segment.file_range();
            (start..start.saturating_add(size), segment.address())
        });
        let index_of = |name: &str| {
            (plan.functions.iter()).position(|it| it.names.iter().any(|it| it == name))
        };
        let shape = (
            plan.code_bytes,
            plan.slots,
            plan.sites.len(),
            plan.functions.len(),
        );
        let (path, build_id) = (path.to_string_lossy(), trtools_binary::build_id::of(&elf));
        Ok(Self {
            definitions: Definitions::of(&path, build_id.as_slice()),
            path: path.into_owned(),
            build_id,
            name: module.name.clone(),
            fingerprint: FxBuildHasher.hash_one((identity, shape, trtools_runtime::AGENT)),
            traits: traits(&plan, &module.name),
            noticed: NOTICED.map(index_of),
            chosen: Default::default(),
            words: Mutex::new(Words::new(&plan)),
            segments: segments.collect(),
            plan,
        })
    }

    /// What to add to its addresses, in a process where `text` is a mapping of its code.
    pub fn bias(&self, text: &Mapping) -> Option<u64> {
        // Segments may share a page of the file, and the mapping is of the one that fills most of it.
        let end = text.offset + (text.range.end - text.range.start);
        let overlap = |bytes: &Range<u64>| {
            bytes
                .end
                .min(end)
                .saturating_sub(bytes.start.max(text.offset))
        };
        let (bytes, address) = self
            .segments
            .iter()
            .max_by_key(|(bytes, _)| overlap(bytes))?;
        let offset_of_zero = bytes.start.wrapping_sub(*address);
        Some((text.range.start.wrapping_sub(text.offset)).wrapping_add(offset_of_zero))
    }

    /// Whether `selection` chooses the function with this index.
    pub fn is_chosen(&self, index: usize, selection: &Selection) -> bool {
        let (function, definitions) = (&self.plan.functions[index], &self.definitions);
        match &function.names[..] {
            [] => selection.matches_in(definitions, [&*self.name_of(index)], ""),
            names => selection.matches_in(
                definitions,
                names.iter().map(String::as_str),
                &function.source,
            ),
        }
    }

    /// A function's best name, which is made from its address if it has no symbol.
    pub fn name_of(&self, function: usize) -> String {
        let function = &self.plan.functions[function];
        let by_address = || format!("{}+{:#x}", self.name, function.address);
        function.names.first().cloned().unwrap_or_else(by_address)
    }
}

/// Looks among our own files, and then among those that the thread sees.
fn find_debug_file(elf: &object::File, path: &Path, tid: u32) -> Option<memmap2::Mmap> {
    let roots = debug_file::roots(&[]);
    let among_theirs = || {
        let root = Root::of(tid).ok()?;
        let search = Search {
            module: &root.own_path(path),
            roots: &roots,
            open: &|path| root.open(path).ok(),
        };
        search.find(elf)
    };
    let (_, file) = Search::among_ours(path, &roots)
        .find(elf)
        .or_else(among_theirs)?;
    map(&file).ok()
}

fn traits(plan: &Plan, name: &str) -> u32 {
    const MARKED: u32 = SWITCHES_STACKS | MARKS_SWITCHES;
    // The C library can switch stacks, but few of its users do.
    let switches =
        !name.starts_with("libc.") && plan.functions.iter().any(|it| it.switch_site.is_some());
    // A static program has the C library's functions only if it uses them.
    let own = plan.functions.iter().filter(|_| plan.imports.is_empty());
    let used = plan.imports.iter().chain(own.flat_map(|it| &it.names));
    used.fold(
        PATCHED | (u32::from(switches) * MARKED),
        |traits, name| match name.as_str() {
            "swapcontext" | "jump_fcontext" => traits | MARKED,
            "makecontext" => traits | SWITCHES_STACKS,
            "sigaltstack" => traits | ESCAPES_HANDLERS,
            _ => traits,
        },
    )
}
