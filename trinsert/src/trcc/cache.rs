//! The compiled runtime and `trtools.h`, kept between commands.

use super::compiler::Compiler;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, iter};
use tempfile::TempDir;
use trtools_cli::Output;

/// The cache folder. Nobody else may write to it, because its files are linked into programs.
pub struct Cache {
    folder: PathBuf,
    /// A folder for this one command, if no lasting one can be used.
    temporary: Option<TempDir>,
}

impl Cache {
    /// The user's cache folder, or failing that one beside the ordfile.
    pub fn open(ordfile: Option<&Path>) -> Result<Self> {
        let setting = |name| {
            env::var_os(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let user = setting("XDG_CACHE_HOME").or_else(|| Some(setting("HOME")?.join(".cache")));
        let places = [
            user.map(|user| user.join("trtools")),
            ordfile.map(|file| file.with_file_name(".trcc")),
        ];
        if let Some(folder) = places
            .iter()
            .flatten()
            .find_map(|place| private_folder(place))
        {
            return Ok(Self {
                folder,
                temporary: None,
            });
        }
        let mut builder = tempfile::Builder::new();
        builder
            .prefix("trcc-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let temporary = builder
            .tempdir()
            .context("cannot make a folder for the runtime; set XDG_CACHE_HOME")?;
        Ok(Self {
            folder: temporary.path().to_owned(),
            temporary: Some(temporary),
        })
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary.is_some()
    }

    /// Lets `#include <trtools.h>` work. It goes by the environment, since an
    /// option would draw a warning wherever nothing is preprocessed.
    pub fn with_header(&self, mut driver: Command) -> Command {
        let folder = self
            .folder
            .join(format!("include-{}", digest(trtools_runtime::HEADER)));
        let header = folder.join("trtools.h");
        let write = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder)?;
            Output::write_whole(&header, trtools_runtime::HEADER.as_bytes())
        };
        // A dependency file must not name a header that is gone by the next make.
        if self.is_temporary() || !header.exists() && write().is_err() {
            return driver;
        }
        for name in ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
            let theirs = env::var_os(name).filter(|list| !list.is_empty());
            let folders = theirs
                .iter()
                .flat_map(env::split_paths)
                .chain([folder.clone()]);
            driver.envs(env::join_paths(folders).map(|list| (name, list)));
        }
        driver
    }

    /// The runtime's object file for this compiler and target.
    pub fn runtime(&self, compiler: &Compiler, target_flags: &[OsString]) -> Result<PathBuf> {
        let version = compiler.file().ok().and_then(|file| version(&file));
        let key = digest((
            compiler.program,
            version,
            target_flags,
            trtools_runtime::source(),
        ));
        // No `.o`: libtool and CMake would take it from the output of `-v` for
        // one of the compiler's own files, and remember it.
        let path = self.folder.join(format!("runtime-{key}"));
        if !path.exists() {
            let workshop = TempDir::new_in(&self.folder)?;
            let object = workshop.path().join("trace.o");
            let command = iter::once(compiler.program.into()).chain(target_flags.iter().cloned());
            trtools_runtime::build(&object, &command.collect::<Vec<_>>())?;
            fs::rename(object, &path)?;
        }
        Ok(path)
    }
}

/// Makes `place` if need be, and returns it if only this user or root can change it.
fn private_folder(place: &Path) -> Option<PathBuf> {
    const OTHERS_WRITE: u32 = 0o002;
    const STICKY: u32 = 0o1000;
    let user = rustix::process::geteuid().as_raw();
    let guards_its_entries = |folder: &Path| {
        fs::metadata(folder).is_ok_and(|found| {
            [0, user].contains(&found.uid())
                && found.mode() & (OTHERS_WRITE | STICKY) != OTHERS_WRITE
        })
    };
    let place = std::path::absolute(place).ok()?;
    let existing = place
        .ancestors()
        .find_map(|folder| folder.canonicalize().ok())?;
    let is_public = fs::metadata(&existing).ok()?.mode() & OTHERS_WRITE != 0;
    if is_public || !existing.ancestors().all(guards_its_entries) {
        return None;
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&place)
        .ok()?;
    let found = fs::metadata(&place).ok()?;
    (found.uid() == user && found.mode() & 0o722 == 0o700).then(|| place.canonicalize().ok())?
}

fn version(file: &Path) -> Option<(PathBuf, u64, SystemTime)> {
    let found = fs::metadata(file).ok()?;
    Some((file.to_owned(), found.len(), found.modified().ok()?))
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
