//! A command to start.

use crate::Error;
use crate::sys::process::Image;
use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use trtools_cli::find_program;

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
                path: CString::new(find_program(self.name())?.as_os_str().as_bytes())?,
                words: words.map(CString::new).collect::<Result<_, _>>()?,
                variables: variables.map(CString::new).collect::<Result<_, _>>()?,
            })
        };
        prepare().map_err(|cause| Error::cannot_run(self.name(), cause))
    }
}
