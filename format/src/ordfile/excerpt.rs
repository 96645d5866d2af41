//! The few lines of a large ordfile that one compiled file needs.

use super::{MAX_ORDINAL, UNFINISHED, line};
use memchr::{memchr, memchr_iter, memchr3, memrchr};
use rustc_hash::FxHashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// Small enough to stay in the cache; touching fresh memory costs more than parsing.
const CHUNK_BYTES: usize = 64 << 10;

/// An ordfile's comments, its lines for some names, and its last entry, which
/// has the highest ordinal.
pub struct Excerpt {
    pub text: Vec<u8>,
    /// The length of the whole file.
    pub file_bytes: u64,
}

/// `None` unless the file is just as the tools write it, with rising ordinals.
/// Anything else is for the full reader to accept or explain.
pub fn read<'a>(file: &File, names: impl Iterator<Item = &'a str>) -> Option<Excerpt> {
    let names: Vec<_> = names.map(line::escape_name).collect();
    let names: FxHashSet<&[u8]> = names.iter().map(|name| name.as_bytes()).collect();
    let (mut text, mut file_bytes) = (Vec::new(), 0);
    let (mut highest, mut last_entry) = (0, Vec::new());
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let length = file.read_at(&mut buffer, file_bytes).ok()?;
        if length == 0 {
            text.extend(last_entry);
            return Some(Excerpt { text, file_bytes });
        }
        let lines = &buffer[..=memrchr(b'\n', &buffer[..length])?];
        let is_odd = memchr3(b'\r', b'\t', 0, lines)
            .or(memchr(UNFINISHED, lines))
            .is_some();
        if is_odd || !lines.is_ascii() && str::from_utf8(lines).is_err() {
            return None;
        }
        let (mut start, mut entry) = (0, &last_entry[..]);
        for end in memchr_iter(b'\n', lines) {
            let line = &lines[start..=end];
            start = end + 1;
            if !matches!(line[0], b'#' | b'\n') {
                let (ordinal, name) = ordinal_and_name(line).filter(|&(next, _)| next > highest)?;
                (highest, entry) = (ordinal, line);
                if !names.contains(name) {
                    continue;
                }
            }
            text.extend_from_slice(line);
        }
        last_entry = entry.to_vec();
        file_bytes += lines.len() as u64;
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
            ("7 f5\n", false),
            ("50000\tf5\n", false),
            ("50000 f5", false),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, tidy.clone() + tail).unwrap();
            let whole = Ordfile::load(file.path()).unwrap();
            let part = Ordfile::load_for(file.path(), &[("f5", None)]).unwrap();
            assert!(part.named("f5").eq(whole.named("f5")), "{tail}");
            assert_eq!(part.entries().len() < 10, is_partial, "{tail}");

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
