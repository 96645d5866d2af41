//! The names of a recording's files.

use super::layout::FILE_MAGIC;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// `OUT.cpu<n>`.
pub fn cpu_file(out: &Path, cpu: u32) -> PathBuf {
    let mut name = out.as_os_str().to_owned();
    name.push(format!(".cpu{cpu}"));
    name.into()
}

/// The `OUT.cpu<n>` files that exist, by CPU.
pub fn cpu_files(out: &Path) -> io::Result<Vec<PathBuf>> {
    let first = std::path::absolute(cpu_file(out, 0))?;
    let (Some(folder), Some(name)) = (first.parent(), first.file_name()) else {
        return Ok(Vec::new());
    };
    let prefix = &name.as_bytes()[..name.len() - 1];
    let mut cpus = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        cpus.extend(name.as_bytes().strip_prefix(prefix).and_then(|digits| {
            let cpu: u32 = std::str::from_utf8(digits).ok()?.parse().ok()?;
            (cpu.to_string().as_bytes() == digits).then_some(cpu)
        }));
    }
    cpus.sort_unstable();
    Ok(cpus.into_iter().map(|cpu| cpu_file(out, cpu)).collect())
}

/// Whether `path` is a regular file that begins as a trace file does.
pub fn is_trace(path: &Path) -> bool {
    begins_with(path, FILE_MAGIC)
}

/// Whether `path` is a regular file with this magic number. A pipe is left unread.
pub fn begins_with(path: &Path, magic: [u8; 8]) -> bool {
    let mut start = [0; 8];
    path.is_file()
        && File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == magic
}
