//! `/proc/TID/maps`.

mod file;

use crate::living_thread;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A stretch of a process's memory.
#[derive(Clone)]
pub struct Mapping {
    /// Its addresses.
    pub range: Range<u64>,
    /// Where in its file it begins.
    pub offset: u64,
    /// Its file's inode, or its System V segment; 0 for neither.
    pub inode: u64,
    /// Its file, or a name such as `[stack]`; empty for none.
    pub path: PathBuf,
    device: u64,
    rights: [u8; 4],
}

impl Mapping {
    /// Whether it is executable, and private, so that writing to it changes no file.
    pub fn is_code(&self) -> bool {
        self.rights.ends_with(b"xp")
    }

    /// Whether it is writable and private, and not executable.
    pub fn is_data(&self) -> bool {
        self.rights == *b"rw-p"
    }

    /// Whether it is the first thread's stack.
    pub fn is_stack(&self) -> bool {
        self.path.as_os_str() == "[stack]"
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        let (rights, offset, device, inode) = (text()?, text()?, text()?, text()?);
        let (major, minor) = device.split_once(':')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
            device: rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32),
            rights: rights.as_bytes().try_into().ok()?,
        })
    }
}

/// The thread's mappings, in order of address. One that has ended has none.
pub fn mappings(tid: u32) -> io::Result<Vec<Mapping>> {
    let maps = fs::read(format!("/proc/{tid}/maps"))?;
    let lines = maps.split(|&byte| byte == b'\n');
    Ok(lines.filter_map(Mapping::parse).collect())
}

/// A process's mappings, even if its first thread has ended.
pub fn process_mappings(pid: u32) -> io::Result<Vec<Mapping>> {
    mappings(living_thread(pid))
}

/// The address at which a process has a System V segment attached, if it has.
pub fn segment_start(pid: u32, segment: u32) -> Option<u64> {
    let mut all = process_mappings(pid).ok()?.into_iter();
    all.find(|it| it.inode == segment.into() && it.path.to_string_lossy().starts_with("/SYSV"))
        .map(|mapping| mapping.range.start)
}

/// The file that a process has mapped at `address`.
pub fn file_at(pid: u32, address: u64) -> Option<PathBuf> {
    Some(mapping_at(pid, address)?.path)
}

/// The mapping that holds an address.
pub fn mapping_at(pid: u32, address: u64) -> Option<Mapping> {
    // The kernel writes only the lines that are read, and a new library is usually among the first.
    let maps = File::open(format!("/proc/{}/maps", living_thread(pid))).ok()?;
    let lines = BufReader::with_capacity(4096, maps).split(b'\n');
    (lines.map_while(Result::ok))
        .filter_map(|line| Mapping::parse(&line))
        .find(|mapping| mapping.range.contains(&address))
}

/// Opens, for writing too, the shared memory that this process has at `range`. That needs privilege.
pub fn open_own_mapping(Range { start, end }: Range<usize>) -> io::Result<File> {
    let path = format!("/proc/self/map_files/{start:x}-{end:x}");
    File::options().read(true).write(true).open(path)
}

/// Opens the file that a thread has mapped at `range`, and knows as `path`.
pub fn open_mapped_file(
    tid: u32,
    range: &Range<u64>,
    path: &Path,
    is_executable: bool,
) -> io::Result<File> {
    let mut all = mappings(tid)?.into_iter();
    let first = all.find(|it| it.range.contains(&range.start));
    let mut mapping = first.ok_or(io::ErrorKind::NotFound)?;
    mapping.path = path.into();
    mapping.open(tid, is_executable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_blanks_and_bytes() {
        let line = b"1000-3000 r-xp 0000a000 08:01 77     /my \xff/lib.so (deleted)";
        let found = Mapping::parse(line).unwrap();
        assert!(found.is_code() && !found.is_data());
        assert_eq!(found.range, 0x1000..0x3000);
        assert_eq!((found.offset, found.inode), (0xa000, 77));
        let path = found.path.as_os_str().as_bytes();
        assert_eq!(path, b"/my \xff/lib.so (deleted)");
    }
}
