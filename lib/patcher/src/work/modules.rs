//! The executable and the libraries that a process has mapped.

use rustc_hash::FxHashSet;
use trtools_procfs::{self as procfs, Mapping};

/// One of them.
#[derive(Clone)]
pub struct Module {
    /// Its first mapping of code.
    pub text: Mapping,
    /// The last part of its path.
    pub name: String,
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
                is_executable: is(executable),
                is_loader: is(loader.or(executable)),
            }
        })
        .collect()
}
