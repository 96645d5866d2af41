//! The files that a thread sees, which in a container are not ours.

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat, openat2};
use rustix::io::Errno;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

/// Finds a file without opening it, which could block on a FIFO or set off a device.
const FIND: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A thread's root directory.
pub struct Root {
    folder: OwnedFd,
    /// How `/proc` writes it: `/`, unless the thread is under `chroot`.
    shown: PathBuf,
}

impl Root {
    /// That of thread `tid`.
    pub fn of(tid: u32) -> io::Result<Self> {
        let link = format!("/proc/{tid}/root");
        Ok(Self {
            folder: open(&link, FIND, Mode::empty())?,
            shown: fs::read_link(link)?,
        })
    }

    /// The thread's own path for one that `/proc` gives.
    pub fn own_path(&self, shown: &Path) -> PathBuf {
        Path::new("/").join(shown.strip_prefix(&self.shown).unwrap_or(shown))
    }

    /// Opens the regular file that the thread would find at `path`.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let relative = path.strip_prefix("/").unwrap_or(path);
        // Otherwise a symbolic link to an absolute path would lead to our own files.
        let inside = ResolveFlags::IN_ROOT;
        let found = match openat2(&self.folder, relative, FIND, Mode::empty(), inside) {
            // The call is from Linux 5.6, may be filtered, and gives up if a folder is renamed meanwhile.
            Err(Errno::NOSYS | Errno::PERM | Errno::AGAIN) => {
                openat(&self.folder, relative, FIND, Mode::empty())
            }
            found => found,
        };
        open_found(found?)
    }
}

/// Opens the regular file that we ourselves find at `path`.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    open_found(open(path, FIND, Mode::empty())?)
}

fn open_found(found: OwnedFd) -> io::Result<File> {
    let found = File::from(found);
    match found.metadata()?.is_file() {
        true => File::open(format!("/proc/self/fd/{}", found.as_raw_fd())),
        false => Err(io::Error::other("it is not a regular file")),
    }
}
