//! The files that a call names, by path or by descriptor.

use super::decode::{number_at, read_vec};
use super::types::{Returns, Type};
use super::{Call, Class, SocketAddress, Value};
use crate::Memory;
use std::os::fd::RawFd;

/// The kernel's default limit on a process's descriptors.
const MAX_DESCRIPTORS: usize = 1 << 20;

impl Call {
    /// The arguments that are descriptors or `AT_FDCWD`, and their positions from 0.
    pub fn descriptors(&self) -> impl Iterator<Item = (usize, RawFd)> {
        self.types().filter_map(|(index, kind)| {
            let fd = self.registers[index] as RawFd;
            match kind {
                Type::DirFd if fd == libc::AT_FDCWD => Some((index, fd)),
                Type::Fd | Type::DirFd if fd >= 0 => Some((index, fd)),
                _ => None,
            }
        })
    }

    /// At its entry, the descriptors that a `poll` or a `select` waits for.
    pub fn polled(&self, memory: Memory) -> Vec<RawFd> {
        let count = |index: usize| (self.registers[index] as u32 as usize).min(MAX_DESCRIPTORS);
        let read = |index: usize, size| read_vec(memory, self.registers[index], size);
        match self.syscall.name {
            "poll" | "ppoll" => {
                const SIZE: usize = size_of::<libc::pollfd>();
                let entries = read(0, count(1) * SIZE).unwrap_or_default();
                let all = entries.chunks(SIZE).map(|it| number_at(it, 0, 4) as RawFd);
                all.filter(|&fd| fd >= 0).collect()
            }
            "select" | "pselect6" => {
                let sets =
                    Vec::from_iter((1..=3).filter_map(|set| read(set, count(0).div_ceil(8))));
                let is_set = |fd: &usize| sets.iter().any(|set| set[fd / 8] >> (fd % 8) & 1 == 1);
                (0..count(0)).filter(is_set).map(|fd| fd as RawFd).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether the call returns a descriptor when it succeeds.
    pub fn returns_descriptor(&self) -> bool {
        matches!(self.syscall.returns, Returns::Value(kind) if matches!(kind.resolve(&self.registers), Type::Fd))
    }

    /// Once it has succeeded, the two descriptors that the call has made, and their
    /// argument's position.
    pub fn pair(&self, memory: Memory) -> Option<(usize, [RawFd; 2])> {
        let (index, _) = self.types().find(|(_, it)| matches!(it, Type::FdPair))?;
        let bytes = read_vec(memory, self.registers[index], 8)?;
        Some((index, [0, 4].map(|at| number_at(&bytes, at, 4) as RawFd)))
    }

    /// The paths among the arguments, each with the descriptor that it is relative to.
    pub fn paths(&self) -> impl Iterator<Item = (RawFd, &[u8])> {
        self.arguments().filter_map(|(index, value)| match value {
            Value::Text(path) => Some((self.start_of_path(index)?, &path.bytes[..])),
            Value::Socket(SocketAddress::Path(path)) if !path.bytes.is_empty() => {
                Some((libc::AT_FDCWD, &path.bytes[..]))
            }
            _ => None,
        })
    }

    /// The folder in which the text of an argument is looked up, unless it is no path.
    fn start_of_path(&self, index: usize) -> Option<RawFd> {
        if let [.., Type::DirFd, Type::Text] = self.syscall.arguments[..=index] {
            return Some(self.registers[index - 1] as RawFd);
        }
        let is_path = match self.syscall.name {
            "rename" | "link" | "mount" | "pivot_root" => index <= 1,
            // A symbolic link's target is only text to the call that makes it.
            "symlink" | "symlinkat" | "quotactl" | "inotify_add_watch" => index == 1,
            _ => index == 0 && Class::FILE.contains(self.syscall),
        };
        is_path.then_some(libc::AT_FDCWD)
    }
}
