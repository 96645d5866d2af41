//! A command to start, and the search for its file.

use crate::Error;
use crate::sys::process::{self, Image};
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

/// A command line, and additions to its environment.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The command and its arguments.
    pub words: Vec<OsString>,
    /// Variables to set.
    pub env: Vec<(OsString, OsString)>,
}

impl Launch {
    /// The command `words`, in our own environment.
    pub fn new(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self {
            words: words.into_iter().map(Into::into).collect(),
            env: Vec::new(),
        }
    }

    pub(crate) fn name(&self) -> &OsStr {
        self.words.first().map_or(OsStr::new(""), |word| word)
    }

    /// Searches `PATH` here, so that the trace begins with one `execve`.
    pub(crate) fn image(&self) -> Result<Image, Error> {
        let prepare = || {
            let replaced = |name: &OsString| self.env.iter().any(|(new, _)| new == name);
            let variables = (env::vars_os().filter(|(name, _)| !replaced(name)))
                .chain(self.env.iter().cloned())
                .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
            let words = self.words.iter().map(|word| word.as_bytes());
            Ok(Image {
                path: CString::new(find(self.name())?.as_os_str().as_bytes())?,
                words: words.map(CString::new).collect::<Result<_, _>>()?,
                variables: variables.map(CString::new).collect::<Result<_, _>>()?,
            })
        };
        prepare().map_err(|cause| Error::cannot_run(self.name(), cause))
    }
}

fn find(name: &OsStr) -> io::Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return check(Path::new(name)).map(|()| name.into());
    }
    let mut failure = io::Error::from_raw_os_error(libc::ENOENT);
    let folders = env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    for path in env::split_paths(&folders).map(|folder| folder.join(name)) {
        match check(&path) {
            Ok(()) => return Ok(path),
            Err(error) if path.is_file() => failure = error,
            Err(_) => {}
        }
    }
    Err(failure)
}

fn check(path: &Path) -> io::Result<()> {
    if path.metadata()?.is_dir() {
        return Err(io::Error::from_raw_os_error(libc::EISDIR));
    }
    process::check_executable(&CString::new(path.as_os_str().as_bytes())?)
}
