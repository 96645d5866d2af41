//! Appending to an ordfile while other compilers read it and append too.

use super::{Entry, MAX_ORDINAL, Ordfile, UNFINISHED, excerpt::Excerpt, finished_length, line};
use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{FlockOperation, flock};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use trtools_cli::Output;

const HEADING: &str = "# trtools ordfile: ORDINAL NAME [SOURCE-FILE]\n";

impl Ordfile {
    /// Appends each of `wanted` that has no entry with exactly that name and
    /// source, creating the file if need be, and returns the result as
    /// [`Ordfile::load_for`] would.
    pub fn grow(path: &Path, wanted: &[(&str, Option<&str>)]) -> Result<Self> {
        let mut locked = match Locked::open_for(path, Some(wanted)) {
            Ok(locked) => locked,
            // A read-only ordfile will do if it is complete.
            Err(refusal) => {
                let is_complete = |ordfile: &Self| {
                    let mut wanted = wanted.iter();
                    wanted.all(|(name, source)| ordfile.has_exactly(name, source.unwrap_or("")))
                };
                let readable = path.is_file().then(|| Self::load(path).ok()).flatten();
                return readable.filter(is_complete).ok_or(refusal);
            }
        };
        for (name, source) in wanted {
            locked.add(name, source.unwrap_or(""))?;
        }
        locked.save()
    }

    /// Adds `entry`, unless it is there; an error if its ordinal is taken.
    pub fn insert(&mut self, entry: &Entry) -> Result<()> {
        ensure!(!entry.name.is_empty(), "a function has no name");
        if self.get(entry.ordinal) == Some(entry) {
            return Ok(());
        }
        if self.text.is_empty() {
            self.text += HEADING;
        }
        let start = self.text.len();
        self.text += &line::format(entry.ordinal, &entry.name, &entry.source);
        let indexed = self.index_line(start..self.text.len());
        match indexed {
            Ok(()) => self.text.push('\n'),
            Err(_) => self.text.truncate(start),
        }
        self.entries.take();
        indexed
    }

    /// Gives the next ordinal to a function, unless it has one under exactly
    /// this name and source.
    pub fn add(&mut self, name: &str, source: &str) -> Result<()> {
        if self.has_exactly(name, source) {
            return Ok(());
        }
        let ordinal = self.row_of_ordinal.len().max(1) as u32;
        if ordinal > MAX_ORDINAL {
            bail!(
                "no ordinal is left above {MAX_ORDINAL}; renumber with `trord --fresh`, \
                 or give each library an ordfile of its own"
            );
        }
        self.insert(&Entry {
            ordinal,
            name: name.to_owned(),
            source: source.to_owned(),
        })
    }

    /// Whether a file begins as the ordfiles that the tools make do.
    pub fn has_heading(path: &Path) -> bool {
        let mut start = [0; HEADING.len()];
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start == HEADING.as_bytes()
    }

    /// The text of the file.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// An ordfile that no other process can change until this is saved or dropped.
pub struct Locked {
    ordfile: Ordfile,
    file: File,
    path: PathBuf,
    /// How much of the text the file held.
    saved: usize,
    /// Where to append, if the file is whole lines of UTF-8.
    append_at: Option<u64>,
}

impl Locked {
    /// Waits for the lock and reads the file, creating it if need be.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_for(path, None)
    }

    fn open_for(path: &Path, wanted: Option<&[(&str, Option<&str>)]>) -> Result<Self> {
        let mut excerpt = None;
        // Nearly all is read before the lock is taken, so that compilers don't queue for it.
        let read_ahead = |file: &File| {
            excerpt = wanted.map(Excerpt::new);
            excerpt.iter_mut().for_each(|it| _ = it.catch_up(file));
        };
        let (file, size) = lock(path, read_ahead).with_context(|| {
            let path = path.display();
            format!("cannot write the ordfile {path}; name a file in a writable folder")
        })?;
        trtools_cli::ensure_size(&path.to_string_lossy(), size)?;
        let is_whole = |it: &mut Excerpt| it.catch_up(&file) && it.file_bytes == size;
        let (bytes, append_at) = match excerpt.take_if(is_whole) {
            Some(excerpt) => (excerpt.into_text(), Some(size)),
            None => read_whole(&file).with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut ordfile = Ordfile::from_bytes(bytes, path)?;
        if !ordfile.text.is_empty() && !ordfile.text.ends_with('\n') {
            ordfile.text.push('\n');
        }
        Ok(Self {
            saved: ordfile.text.len(),
            ordfile,
            file,
            path: path.to_owned(),
            append_at,
        })
    }

    /// The content, to read or add to.
    pub fn ordfile(&mut self) -> &mut Ordfile {
        &mut self.ordfile
    }

    fn add(&mut self, name: &str, source: &str) -> Result<()> {
        let added = self.ordfile.add(name, source);
        added.with_context(|| self.path.display().to_string())
    }

    /// Writes all of the additions or none, and lets go of the lock.
    pub fn save(self) -> Result<Ordfile> {
        let text = self.ordfile.text.as_bytes();
        let size = self.append_at.unwrap_or(self.saved as u64) + (text.len() - self.saved) as u64;
        trtools_cli::ensure_size(
            &format!("{}, with the new functions,", self.path.display()),
            size,
        )?;
        match (self.append_at, &text[self.saved..]) {
            (_, []) => {}
            (Some(at), added) => append(&self.file, at, added)
                .with_context(|| format!("cannot add to {}", self.path.display()))?,
            (None, _) => Output::write_whole(&self.path, text)?,
        }
        Ok(self.ordfile)
    }
}

/// The locked file and its size. `prepare` sees it before the wait.
fn lock(path: &Path, mut prepare: impl FnMut(&File)) -> io::Result<(File, u64)> {
    loop {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        prepare(&file);
        rustix::io::retry_on_intr(|| flock(&file, FlockOperation::LockExclusive))?;
        let (held, named) = (file.metadata()?, fs::metadata(path)?);
        // The holder before us may have put a new file in this one's place.
        if (held.dev(), held.ino()) == (named.dev(), named.ino()) {
            return Ok((file, held.len()));
        }
    }
}

/// The content, and the value for [`Locked::append_at`].
fn read_whole(mut file: &File) -> io::Result<(Vec<u8>, Option<u64>)> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let finished = &bytes[..finished_length(&bytes)];
    let appendable = finished.last().is_none_or(|&last| last == b'\n')
        && memchr::memchr(0, finished).is_none()
        && std::str::from_utf8(finished).is_ok();
    let append_at = appendable.then_some(finished.len() as u64);
    Ok((bytes, append_at))
}

/// Writes the lines with [`UNFINISHED`] as their first byte, and then corrects
/// that byte. Readers ignore the lines until then.
fn append(file: &File, at: u64, lines: &[u8]) -> io::Result<()> {
    file.set_len(at)?;
    file.write_all_at(&[&[UNFINISHED], &lines[1..]].concat(), at)
        .and_then(|()| file.write_all_at(&lines[..1], at))
        .or_else(|failure| file.set_len(at).and(Err(failure)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn grown(before: &[u8], wanted: &[(&str, Option<&str>)]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, before).unwrap();
        let returned = Ordfile::grow(file.path(), wanted).unwrap();
        let loaded = Ordfile::load(file.path()).unwrap();
        for &(name, source) in wanted {
            let entry = loaded.find(name, source).unwrap();
            assert_eq!(returned.find(name, source), Some(entry));
            assert_eq!((&*entry.name, &*entry.source), (name, source.unwrap_or("")));
        }
        fs::read_to_string(&file).unwrap()
    }

    #[test]
    fn comments_stay_and_namesakes_stay_apart() {
        let wanted = [("f", None), ("f", Some("a/u.c")), ("f", Some("b/u.c"))];
        let after = "# mine\n5 f\n6 f a/u.c\n7 f b/u.c\n";
        let wide: Vec<u8> = "\u{feff}# mine\r\n5 f\r\n"
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect();
        assert_eq!(grown(b"# mine\n5 f", &wanted), after);
        assert_eq!(grown(&wide, &wanted), after);
        assert_eq!(grown(after.as_bytes(), &wanted), after);
    }

    #[test]
    fn an_interrupted_append_is_dropped() {
        assert_eq!(
            grown(b"1 f\n\x18 g\n3 half_a_na", &[("h", None)]),
            "1 f\n2 h\n"
        );
    }

    #[test]
    fn parallel_writers_agree() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("ordfile");
        let write = |writer: usize| -> Vec<Entry> {
            let add = |round| {
                let (own, shared) = (format!("own{writer}_{round}"), format!("shared{round}"));
                let ordfile = Ordfile::grow(path, &[(&own, None), (&shared, None)]).unwrap();
                Ordfile::load(path).unwrap();
                [own, shared].map(|name| ordfile.find(&name, None).unwrap().clone())
            };
            (0..50).flat_map(add).collect()
        };
        let given: Vec<Entry> = std::thread::scope(|scope| {
            let writers = [0, 1, 2, 3].map(|writer| scope.spawn(move || write(writer)));
            writers
                .into_iter()
                .flat_map(|writer| writer.join().unwrap())
                .collect()
        });
        let last = Ordfile::load(path).unwrap();
        assert_eq!(last.entries().len(), 250);
        assert!(
            given
                .iter()
                .all(|entry| last.get(entry.ordinal) == Some(entry))
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_name_and_path_survive(
            name in "[a2x0 #\\\\\n\r\t\0\u{18}\u{a0}\u{feff}é]{1,8}",
            source in "[a2x0 #\\\\\n\r\t\0/\u{a0}é]{1,8}",
        ) {
            grown(b"", &[(&name, Some(&source)), (&name, None)]);
        }
    }
}
