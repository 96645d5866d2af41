//! Inputs that are read whole.

use crate::{decode_text, ensure_text};
use anyhow::{Context, Result, ensure};
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The most that is read into memory from one input.
const MAX_INPUT_BYTES: u64 = 1 << 30;
/// Enough of an input to tell what kind it is.
const HEAD_BYTES: u64 = 4096;

/// What messages call an input.
pub fn input_name(path: &Path) -> Cow<'_, str> {
    match path.to_string_lossy() {
        name if name == "-" => "standard input".into(),
        name => name,
    }
}

/// Fails if an input of this size can't be read whole.
pub fn ensure_size(name: &str, bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MAX_INPUT_BYTES,
        "{name} is over the limit of 1 GiB"
    );
    Ok(())
}

/// Reads a whole file, or standard input for `-`.
pub fn read_input(path: &Path) -> Result<Vec<u8>> {
    read_checked(path, |_| Ok(()))
}

/// The same, if `check` accepts its first few kilobytes. So a device or a huge
/// file of the wrong kind is refused at once.
pub fn read_checked(path: &Path, check: impl FnOnce(&[u8]) -> Result<()>) -> Result<Vec<u8>> {
    let name = input_name(path);
    let unreadable = || format!("cannot read {name}");
    let (mut source, size) = open(path).with_context(unreadable)?;
    let mut bytes = Vec::new();
    let head = source.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes);
    let has_more = head.with_context(unreadable)? as u64 == HEAD_BYTES;
    check(&bytes)?;
    ensure_size(&name, size)?;
    // A terminal would wait for a second end of input.
    if has_more {
        bytes.reserve_exact(size.saturating_sub(HEAD_BYTES) as usize + 1);
        let mut rest = source.take(MAX_INPUT_BYTES + 1 - HEAD_BYTES);
        rest.read_to_end(&mut bytes).with_context(unreadable)?;
    }
    ensure_size(&name, bytes.len() as u64)?;
    Ok(bytes)
}

/// Reads a file, or standard input for `-`, through [`decode_text`].
pub fn read_text(path: &Path) -> Result<String> {
    let name = || input_name(path).into_owned();
    decode_text(&read_checked(path, |head| {
        ensure_text(head).with_context(name)
    })?)
    .with_context(name)
}

/// An input and its size, which is 0 if unknown.
fn open(path: &Path) -> io::Result<(Box<dyn Read>, u64)> {
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin()), 0));
    }
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    Ok((Box::new(file), size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_or_a_huge_file_is_refused_unread() {
        let error = read_text(Path::new("/dev/zero")).unwrap_err();
        assert!(format!("{error:#}").starts_with("/dev/zero: this is a binary file"));
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MAX_INPUT_BYTES + 1).unwrap();
        let error = read_input(file.path()).unwrap_err();
        assert!(error.to_string().ends_with("over the limit of 1 GiB"));
    }
}
