//! The executable and the libraries that a process has mapped.

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use trtools_probe::Memory;
use trtools_procfs::{self as procfs, Mapping};

/// One of them.
#[derive(Clone)]
pub struct Module {
    /// Its first mapping of code.
    pub text: Mapping,
    /// The last part of its path.
    pub name: String,
    /// The name by which it was run, if it is the executable. That may be a link's.
    pub alias: Option<String>,
    /// Where the file's first page is mapped, which may be more than once.
    pub heads: Vec<u64>,
    pub is_executable: bool,
    /// Whether it is the dynamic loader, or an executable that has none.
    pub is_loader: bool,
}

impl Module {
    /// Whether it makes the system calls that start threads, children and programs, or switches stacks.
    pub fn is_system(&self) -> bool {
        let is_known = ["libc.", "libc-", "libpthread", "ld-", "libboost_context"]
            .map(|it| self.name.starts_with(it));
        self.is_loader || is_known.contains(&true)
    }
}

/// A number that a process shares with its forked children, until they run other programs.
pub fn image_of(tid: u32) -> Option<u64> {
    procfs::auxiliary_value(tid, libc::AT_RANDOM)
}

/// Fails for valgrind, which maps its guest's modules as code, and translates them in its own way.
pub fn check_runs_natively(tid: u32) -> Result<()> {
    let program = procfs::executable(tid).unwrap_or_default();
    ensure!(
        !program.to_string_lossy().ends_with("-amd64-linux"),
        "valgrind translates the code that it runs"
    );
    Ok(())
}

fn name_as_run(tid: u32) -> Option<String> {
    let (address, mut path) = (procfs::auxiliary_value(tid, libc::AT_EXECFN)?, Vec::new());
    Memory::of(tid).read_string(address, libc::PATH_MAX as usize, &mut path);
    Some(String::from_utf8_lossy(&path).rsplit('/').next()?.into())
}

/// The modules among a thread's mappings.
pub fn find(tid: u32, mappings: &[Mapping]) -> Vec<Module> {
    let at = |kind| {
        let address = procfs::auxiliary_value(tid, kind)?;
        mappings.iter().find(|it| it.range.contains(&address))
    };
    let (executable, loader) = (at(libc::AT_ENTRY), at(libc::AT_BASE));
    let is_file = |it: &&Mapping| {
        let path = it.path.as_os_str().as_encoded_bytes();
        path.starts_with(b"/") && !path.starts_with(b"/dev/zero") && !path.starts_with(b"/SYSV")
    };
    let mut heads = FxHashMap::<u64, Vec<u64>>::default();
    for mapping in mappings.iter().filter(|it| it.offset == 0 && it.inode != 0) {
        heads
            .entry(mapping.inode)
            .or_default()
            .push(mapping.range.start);
    }
    let mut seen = FxHashSet::default();
    (mappings.iter().filter(|it| it.is_code()).filter(is_file))
        // The later parts of a module that `mprotect` has split are as far from the file's start.
        .filter(|it| seen.insert((it.inode, it.range.start.wrapping_sub(it.offset))))
        .map(|text| {
            let is = |other: Option<&Mapping>| other.is_some_and(|it| it.has_file_of(text));
            let name = text.former_path().file_name().unwrap_or_default();
            Module {
                text: text.clone(),
                name: name.to_string_lossy().into_owned(),
                alias: is(executable).then(|| name_as_run(tid)).flatten(),
                heads: heads.get(&text.inode).cloned().unwrap_or_default(),
                is_executable: is(executable),
                is_loader: is(loader.or(executable)),
            }
        })
        .collect()
}
