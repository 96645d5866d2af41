//! The few lines of a large ordfile that one compiled file needs.

use super::{MAX_ORDINAL, UNFINISHED, line};
use memchr::{memchr, memchr_iter, memchr2, memchr3, memrchr};
use rustc_hash::FxHashSet;
use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// Small enough to stay in the cache; touching fresh memory costs more than parsing.
const CHUNK_BYTES: usize = 64 << 10;
/// A longer line is left to the full reader.
const MAX_CHUNK_BYTES: usize = 2 * crate::names::MAX_NAME_BYTES;

/// An ordfile's comments, its lines for some names, and its last entry, which
/// has the highest ordinal.
pub struct Excerpt<'a> {
    names: FxHashSet<Cow<'a, [u8]>>,
    text: Vec<u8>,
    highest: u32,
    last_entry: Vec<u8>,
    /// How much of the file has been read.
    pub file_bytes: u64,
}

impl<'a> Excerpt<'a> {
    pub fn new(wanted: &[(&'a str, Option<&str>)]) -> Self {
        let escaped = |&(name, _): &(&'a str, _)| match line::escape_name(name) {
            Cow::Borrowed(name) => name.as_bytes().into(),
            Cow::Owned(name) => name.into_bytes().into(),
        };
        Self {
            names: wanted.iter().map(escaped).collect(),
            text: Vec::new(),
            highest: 0,
            last_entry: Vec::new(),
            file_bytes: 0,
        }
    }

    /// Reads on, and returns whether it got to the end. It stops short of an append
    /// that is under way, and of whatever is not just as the tools write it, with
    /// rising ordinals. That is for the full reader to accept or explain.
    pub fn catch_up(&mut self, file: &File) -> bool {
        let mut buffer = vec![0; CHUNK_BYTES];
        while let Ok(length) = file.read_at(&mut buffer, self.file_bytes) {
            match memrchr(b'\n', &buffer[..length]) {
                Some(end) if self.take(&buffer[..=end]).is_some() => {}
                None if length == buffer.len() && length < MAX_CHUNK_BYTES => {
                    buffer.resize(2 * length, 0);
                }
                _ => return length == 0,
            }
        }
        false
    }

    pub fn into_text(mut self) -> Vec<u8> {
        self.text.extend(self.last_entry);
        self.text
    }

    fn take(&mut self, lines: &[u8]) -> Option<()> {
        let odd = memchr3(b'\r', b'\t', 0, lines).or(memchr(UNFINISHED, lines));
        let is_plain = lines.is_ascii() && memchr2(b'\x0b', b'\x0c', lines).is_none();
        if odd.is_some() || !is_plain && str::from_utf8(lines).is_err() {
            return None;
        }
        // The full reader drops byte order marks and unusual spaces, so a name
        // that has other bytes than plain ASCII may turn out to be a wanted one.
        let may_read_otherwise = |name: &[u8]| !is_plain && !name.iter().all(u8::is_ascii_graphic);
        let (mut start, mut entry) = (0, &self.last_entry[..]);
        for end in memchr_iter(b'\n', lines) {
            let line = &lines[start..=end];
            start = end + 1;
            if !matches!(line[0], b'#' | b'\n') {
                let (ordinal, name) =
                    ordinal_and_name(line).filter(|&(next, _)| next > self.highest)?;
                (self.highest, entry) = (ordinal, line);
                if !self.names.contains(name) && !may_read_otherwise(name) {
                    continue;
                }
            }
            self.text.extend_from_slice(line);
        }
        self.last_entry = entry.to_vec();
        self.file_bytes += lines.len() as u64;
        Some(())
    }
}

fn ordinal_and_name(line: &[u8]) -> Option<(u32, &[u8])> {
    let digits = line
        .iter()
        .take(8)
        .position(|byte| !byte.is_ascii_digit())?;
    let ordinal = line[..digits]
        .iter()
        .fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
    let rest = line[digits..].strip_prefix(b" ")?;
    let name = &rest[..memchr(b' ', rest).unwrap_or(rest.len() - 1)];
    let is_name = name
        .first()
        .is_some_and(|&first| first.is_ascii_graphic() && first != b'#');
    (is_name && ordinal <= MAX_ORDINAL).then_some((ordinal, name))
}

#[cfg(test)]
mod tests {
    use crate::ordfile::Ordfile;

    #[test]
    fn an_excerpt_answers_as_the_whole_file_does() {
        let lines = (1..20_000).map(|n| format!("{} f{} dir {n}/a.c\n", 2 * n, n % 9973));
        let tidy: String = lines.collect();
        for (tail, is_partial) in [
            ("", true),
            ("# end\n", true),
            (&format!("50000 {}\n", "long".repeat(50_000)), true),
            ("50000 f\u{feff}5\n50001 g\u{a0}\n50002 z\n", true),
            ("50000 f5\x0c#note\n50001 z\n", true),
            ("7 f5\n", false),
            ("50000\tf5\n", false),
            ("50000 f5", false),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, tidy.clone() + tail).unwrap();
            let whole = Ordfile::load(file.path()).unwrap();
            let part = Ordfile::load_for(file.path(), &[("f5", None)]).unwrap();
            assert!(part.named("f5").eq(whole.named("f5")), "{tail}");
            assert_eq!(part.entries().len() < 10, is_partial, "{tail:.20}");

            let highest = whole
                .entries()
                .iter()
                .map(|entry| entry.ordinal)
                .max()
                .unwrap();
            Ordfile::grow(file.path(), &[("f5", Some("dir 5/a.c")), ("new", None)]).unwrap();
            let after = Ordfile::load(file.path()).unwrap();
            assert_eq!(after.entries().len(), whole.entries().len() + 1);
            assert_eq!(after.find("new", None).unwrap().ordinal, highest + 1);
        }
    }
}
