//! The search for a command's file.

use rustix::fs::{Access, access};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, io};

/// The file that `execvp` would run for `name`, or the error that it would give.
pub fn find_program(name: &OsStr) -> io::Result<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return check(Path::new(name)).map(|()| name.into());
    }
    let mut failure = Errno::NOENT.into();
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
        return Err(Errno::ISDIR.into());
    }
    Ok(access(path, Access::EXEC_OK)?)
}
