//! The executable and libraries of a process.

use crate::procfs::{self, Mapping, Root};
use crate::{Memory, x86_64};
use anyhow::Context;
use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use trtools_binary::debug_file::Search;
use trtools_binary::image::{Image, Placed};

/// The code of one file in a process.
pub struct Module {
    /// The file's base name.
    pub name: String,
    /// Whether it is the program itself.
    pub is_executable: bool,
    /// Whether it is the dynamic loader.
    pub is_loader: bool,
    pub(super) text: Range<u64>,
    /// The first of its code's mappings.
    mapping: Mapping,
    /// Read when first needed: a large program has hundreds of libraries.
    image: OnceCell<Result<Image, String>>,
}

impl Module {
    fn is_vdso(&self) -> bool {
        self.mapping.inode == 0
    }

    pub(super) fn load(&self, tid: u32, debug_roots: &[PathBuf]) -> Result<Placed<'_>, &str> {
        let read = || {
            self.read(tid, debug_roots)
                .map_err(|why| format!("{why:#}"))
        };
        match self.image.get_or_init(read) {
            Ok(_) => self.loaded().ok_or(""),
            Err(why) => Err(why),
        }
    }

    pub(super) fn loaded(&self) -> Option<Placed<'_>> {
        let image = self.image.get()?.as_ref().ok()?;
        Some(image.placed_at(self.text.start))
    }

    /// The unused bytes after the code, where slots can go. The vDSO has none, since its
    /// code is followed by data that is in use.
    pub(super) fn padding(&self) -> Option<Range<u64>> {
        let placed = self.loaded().filter(|_| !self.is_vdso())?;
        Some(placed.in_process(placed.image.padding.clone())).filter(|it| {
            self.text.contains(&it.start) && (it.start..=self.text.end).contains(&it.end)
        })
    }

    fn read(&self, tid: u32, debug_roots: &[PathBuf]) -> anyhow::Result<Image> {
        if self.is_vdso() {
            return Image::from_bytes(&self.code(tid), debug_roots);
        }
        let (offset, path) = (self.mapping.offset, self.mapping.former_path());
        let file = (self.mapping.open(tid, self.is_executable))
            .with_context(|| format!("cannot open {}", path.display()))?;
        // A container's debug files may be inside it, or be kept on the host.
        let ours = Search::among_ours(path, debug_roots);
        let Ok(root) = Root::of(tid) else {
            return Image::read_with(file, offset, &[ours]);
        };
        let theirs = Search {
            module: &root.own_path(path),
            roots: debug_roots,
            open: &|path| root.open(path).ok(),
        };
        Image::read_with(file, offset, &[ours, theirs])
    }

    /// Its file. The vDSO has none, and is all in [`Self::code`].
    pub(super) fn open(&self, tid: u32) -> Option<std::io::Result<std::fs::File>> {
        (!self.is_vdso()).then(|| self.mapping.open(tid, self.is_executable))
    }

    pub(super) fn code(&self, tid: u32) -> Vec<u8> {
        let mut bytes = vec![0; (self.text.end - self.text.start) as usize];
        let length = Memory::of(tid).read(self.text.start, &mut bytes);
        bytes.truncate(length);
        bytes
    }

    fn is_still_in(&self, mappings: &[Mapping]) -> bool {
        // A program may make its code writable, or copy it to huge pages.
        mappings.iter().any(|mapping| {
            mapping.range.contains(&self.text.start)
                && (mapping.has_file_of(&self.mapping) || mapping.inode == 0 && mapping.is_code())
        })
    }
}

/// The modules of one process.
#[derive(Clone, Default)]
pub(super) struct Modules(Vec<Rc<Module>>);

impl Modules {
    pub fn iter(&self) -> impl Iterator<Item = &Rc<Module>> {
        self.0.iter()
    }

    pub fn around(&self, address: u64) -> Option<&Rc<Module>> {
        self.iter().find(|module| module.text.contains(&address))
    }

    /// Looks at the process again, and gives the modules that are gone and those that are new.
    pub fn refresh(&mut self, tid: u32) -> (Vec<Rc<Module>>, Vec<Rc<Module>>) {
        let mut mappings = procfs::mappings(tid).unwrap_or_default();
        if mappings.is_empty() {
            return Default::default();
        }
        let gone = (self.0.extract_if(.., |it| !it.is_still_in(&mappings))).collect();
        mappings.retain(|it| it.is_code() && (it.inode != 0 || it.path == Path::new("[vdso]")));
        let loader = procfs::auxiliary_value(tid, libc::AT_BASE)
            .and_then(|base| mappings.iter().find(|it| it.range.end > base));
        let executable = procfs::executable(tid).unwrap_or_default();
        let known = self.0.len();
        for parts in mappings.chunk_by(|a, b| a.has_file_of(b) && a.range.end == b.range.start) {
            let (first, last) = (&parts[0], &parts[parts.len() - 1]);
            if self.around(first.range.start).is_some() {
                continue;
            }
            let name = first.former_path().file_name().unwrap_or_default();
            self.0.push(Rc::new(Module {
                name: match first.inode {
                    0 => "linux-vdso.so.1".into(),
                    _ => name.to_string_lossy().into(),
                },
                is_executable: first.path == executable,
                is_loader: loader.is_some_and(|it| it.has_file_of(first)),
                text: first.range.start..last.range.end,
                mapping: first.clone(),
                image: OnceCell::new(),
            }));
        }
        let mut new = self.0[known..].to_vec();
        new.sort_by_key(|module| !module.is_executable);
        (gone, new)
    }

    /// The address of a `syscall` instruction that will stay mapped.
    pub fn find_syscall_gate(tid: u32) -> Option<u64> {
        let (_, modules) = Self::default().refresh(tid);
        let lasting = (modules.iter().filter(|it| it.is_vdso()))
            .chain(modules.iter().filter(|it| it.is_loader || it.is_executable));
        lasting.into_iter().find_map(|module| {
            let offset = memchr::memmem::find(&module.code(tid), &x86_64::SYSCALL)?;
            Some(module.text.start + offset as u64)
        })
    }
}
