//! What a descriptor's `fdinfo` says, and the mount that it leads to.

use crate::Thread;
use std::ffi::OsString;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// The state of an open file.
#[derive(Clone, Copy, Debug)]
pub struct OpenFile {
    /// Where the next read or write goes.
    pub offset: i64,
    /// The flags of `open`, as they are now.
    pub flags: u32,
    /// The id of the mount that it is on.
    pub mount: u32,
}

/// A mounted file system.
#[derive(Clone, Debug)]
pub struct Mount {
    /// Where it is, as seen from the thread's root.
    pub point: PathBuf,
    /// Its type, such as `ext4`.
    pub kind: String,
}

impl Thread {
    /// The state of one of its descriptors.
    pub fn open_file(self, fd: RawFd) -> Option<OpenFile> {
        let bytes = std::fs::read(self.path(&format!("fdinfo/{fd}"))).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name| Some(text.lines().find_map(|it| it.strip_prefix(name))?.trim());
        Some(OpenFile {
            offset: field("pos:")?.parse().ok()?,
            flags: u32::from_str_radix(field("flags:")?, 8).ok()?,
            mount: field("mnt_id:")?.parse().ok()?,
        })
    }

    /// The mount with this id, if the thread can see it. The kernel's own, such as that of pipes,
    /// are never seen.
    pub fn mount(self, id: u32) -> Option<Mount> {
        let (table, id) = (
            std::fs::read(self.path("mountinfo")).ok()?,
            format!("{id} "),
        );
        let mut lines = table.split(|&byte| byte == b'\n');
        let line = lines.find(|line| line.starts_with(id.as_bytes()))?;
        let mut fields = line.split(|&byte| byte == b' ');
        let point = OsString::from_vec(unescape(fields.nth(4)?)).into();
        let kind = unescape(fields.skip_while(|&field| field != b"-").nth(1)?);
        let kind = String::from_utf8_lossy(&kind).into_owned();
        Some(Mount { point, kind })
    }
}

/// The kernel writes blanks and backslashes in a field as `\` and three octal digits.
fn unescape(field: &[u8]) -> Vec<u8> {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        bytes.push((digits.iter()).fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    bytes
}
