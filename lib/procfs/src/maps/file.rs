//! Opens the file behind a mapping, and never another that has its path.

use super::Mapping;
use crate::root::{Root, open_regular};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

impl Mapping {
    /// Its path, without the note that the file has been deleted.
    pub fn former_path(&self) -> &Path {
        let bytes = self.path.as_os_str().as_bytes();
        let kept = bytes.strip_suffix(b" (deleted)").unwrap_or(bytes);
        Path::new(std::ffi::OsStr::from_bytes(kept))
    }

    /// Whether both are of one file.
    pub fn has_file_of(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    /// Opens its file, given a thread that has it.
    pub fn open(&self, tid: u32, is_executable: bool) -> io::Result<File> {
        // The first two ways find even a deleted file, but the first needs privilege.
        let Range { start, end } = self.range;
        open_regular(format!("/proc/{tid}/map_files/{start:x}-{end:x}").as_ref())
            .or_else(|cause| match is_executable {
                true => File::open(format!("/proc/{tid}/exe")),
                false => Err(cause),
            })
            .or_else(|_| self.open_by_path(tid))
    }

    fn open_by_path(&self, tid: u32) -> io::Result<File> {
        let path = self.former_path();
        let theirs = Root::of(tid).and_then(|root| root.open(&root.own_path(path)));
        // It may have been mapped before the thread changed its root.
        let found = [theirs, open_regular(path)];
        let take = |is_it: &dyn Fn(&File) -> bool| {
            let right = found.iter().flatten().find(|file| is_it(file))?;
            Some(right.try_clone())
        };
        // On an overlay or on Btrfs, a file's numbers may differ from its mapping's.
        take(&|file| self.has_numbers_of(file))
            .or_else(|| take(&|file| self.has_bytes_of(file, tid)))
            .unwrap_or_else(|| match found {
                [Err(cause), _] if cause.kind() != ErrorKind::NotFound => Err(cause),
                _ => Err(io::Error::other(
                    "the file that was loaded is no longer at that path; run as root",
                )),
            })
    }

    fn has_numbers_of(&self, file: &File) -> bool {
        (file.metadata()).is_ok_and(|it| (it.dev(), it.ino()) == (self.device, self.inode))
    }

    fn has_bytes_of(&self, file: &File, tid: u32) -> bool {
        const BLOCK: usize = 1 << 16;
        let compare = || -> io::Result<bool> {
            let memory = File::open(format!("/proc/{tid}/mem"))?;
            // A mapping is of whole pages, so it may pass the file's end.
            let in_file = file.metadata()?.len().saturating_sub(self.offset);
            let length = in_file.min(self.range.end - self.range.start);
            let (mut stored, mut mapped) = (vec![0; BLOCK], vec![0; BLOCK]);
            for at in (0..length).step_by(BLOCK) {
                let count = BLOCK.min((length - at) as usize);
                file.read_exact_at(&mut stored[..count], self.offset + at)?;
                memory.read_exact_at(&mut mapped[..count], self.range.start + at)?;
                if stored[..count] != mapped[..count] {
                    return Ok(false);
                }
            }
            Ok(length > 0)
        };
        compare().unwrap_or(false)
    }
}
