//! The ordfile, which gives each function a number.

mod excerpt;
mod grow;
mod index;
mod line;

pub use grow::Locked;

use anyhow::{Context, Result, bail};
use excerpt::Excerpt;
use index::Index;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

/// The largest ordinal. The smallest is 1.
pub const MAX_ORDINAL: u32 = (1 << 22) - 1;

/// Stands in for the first byte of appended lines until all of them are
/// written, so that nobody reads half of an append.
const UNFINISHED: u8 = 0x18;

const NO_ROW: u32 = u32::MAX;

/// One line of an ordfile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The function's number.
    pub ordinal: u32,
    /// Its symbol, mangled.
    pub name: String,
    /// The file of a local symbol; empty if there is none.
    pub source: String,
}

/// An ordfile in memory. It is an index over the text, and makes an [`Entry`]
/// only on demand.
#[derive(Debug, Default)]
pub struct Ordfile {
    text: String,
    rows: Vec<Row>,
    row_of_ordinal: Vec<u32>,
    by_name: OnceLock<Index>,
    /// By name and base name: a header's static function can be in 50,000 files.
    by_file: OnceLock<Index>,
    entries: OnceLock<Vec<Entry>>,
}

#[derive(Debug)]
struct Row {
    ordinal: u32,
    name: Range<u32>,
    source: Range<u32>,
    entry: OnceLock<Box<Entry>>,
}

impl Ordfile {
    /// Reads an ordfile.
    pub fn load(path: &Path) -> Result<Self> {
        if path != Path::new("-") && !path.exists() {
            let path = path.display();
            bail!("the ordfile {path} does not exist; make it with `trord {path} PROGRAM`");
        }
        Self::from_bytes(read_text_bytes(path)?, path)
    }

    /// Like [`Ordfile::load`], but far quicker on a large file, since entries
    /// whose names are not among `wanted` may be left out.
    pub fn load_for(path: &Path, wanted: &[(&str, Option<&str>)]) -> Result<Self> {
        let file = path
            .is_file()
            .then(|| std::fs::File::open(path).ok())
            .flatten();
        let mut excerpt = Excerpt::new(wanted);
        match file.is_some_and(|file| excerpt.catch_up(&file)) {
            true => Self::from_bytes(excerpt.into_text(), path),
            false => Self::load(path),
        }
    }

    fn from_bytes(mut bytes: Vec<u8>, path: &Path) -> Result<Self> {
        bytes.truncate(finished_length(&bytes));
        let text = if bytes.is_ascii() && memchr::memchr2(b'\r', 0, &bytes).is_none() {
            String::from_utf8(bytes)?
        } else {
            trtools_cli::decode_text(&bytes).with_context(|| not_an_ordfile(path))?
        };
        let lines = memchr::memchr_iter(b'\n', text.as_bytes()).count();
        let mut ordfile = Self {
            rows: Vec::with_capacity(lines.min(MAX_ORDINAL as usize) + 1024),
            text,
            ..Self::default()
        };
        let mut start = 0;
        for number in 1..=lines + 1 {
            let rest = &ordfile.text.as_bytes()[start..];
            let end = start + memchr::memchr(b'\n', rest).unwrap_or(rest.len());
            ordfile
                .index_line(start..end)
                .with_context(|| format!("{}:{number}", trtools_cli::input_name(path)))?;
            start = end + 1;
        }
        // A script or a header can parse as nothing but comments, and appending would damage it.
        let is_code = |line: &str| {
            let marks = ["#!", "#include", "#define", "#pragma"];
            marks.iter().any(|mark| line.starts_with(mark))
        };
        if ordfile.rows.is_empty() && ordfile.text.lines().any(is_code) {
            bail!("{} is source code, not an ordfile", path.display());
        }
        Ok(ordfile)
    }

    fn index_line(&mut self, span: Range<usize>) -> Result<()> {
        let Some((ordinal, name, source)) = line::parse(&self.text[span])? else {
            return Ok(());
        };
        if let Some(row) = self.row(ordinal) {
            if self.field(&row.name) == name && self.field(&row.source) == source {
                return Ok(());
            }
            let owner = self.field(&row.name);
            bail!(
                "ordinal {ordinal} already belongs to {owner:.200}; give {name:.200} an unused one"
            );
        }
        let place = |field: &str| {
            let start = (field.as_ptr().addr() - self.text.as_ptr().addr()) as u32;
            start..start + field.len() as u32
        };
        if let Some(by_name) = self.by_name.get_mut() {
            by_name.push(name);
        }
        if let Some(by_file) = self.by_file.get_mut() {
            by_file.push((name, base_name(source)));
        }
        let index = self.rows.len() as u32;
        self.rows.push(Row {
            ordinal,
            name: place(name),
            source: place(source),
            entry: OnceLock::new(),
        });
        if self.row_of_ordinal.len() <= ordinal as usize {
            self.row_of_ordinal.resize(ordinal as usize + 1, NO_ROW);
        }
        self.row_of_ordinal[ordinal as usize] = index;
        Ok(())
    }

    /// The function with this ordinal.
    pub fn get(&self, ordinal: u32) -> Option<&Entry> {
        self.row(ordinal).map(|row| self.entry(row))
    }

    /// Every function, in the order of the file.
    pub fn entries(&self) -> &[Entry] {
        self.entries
            .get_or_init(|| self.rows.iter().map(|row| self.make_entry(row)).collect())
    }

    /// The entry for a symbol. `source` is `None` for a global one. A local one
    /// takes the entry with the same path, else one with just its base name,
    /// else (if `source` is itself a base name) one whose path ends in it, else
    /// one with no source. A global one takes the entry with no source, else the
    /// only one of its name: some linkers list what they don't export as local.
    pub fn find(&self, name: &str, source: Option<&str>) -> Option<&Entry> {
        let source = line::escape_source(source.unwrap_or(""));
        let rank = |listed: &str| {
            [
                listed == source,
                listed == base_name(&source),
                !source.is_empty() && base_name(listed) == source,
                listed.is_empty(),
            ]
            .iter()
            .position(|&fits| fits)
        };
        let only_one = || {
            let mut namesakes = source.is_empty().then(|| self.rows_named(name))?;
            namesakes.next().filter(|_| namesakes.next().is_none())
        };
        (self
            .rows_in(name, base_name(&source))
            .chain(self.rows_in(name, "")))
        .filter_map(|row| Some((rank(self.field(&row.source))?, row)))
        .min_by_key(|&(rank, row)| (rank, row.ordinal))
        .map(|(_, row)| row)
        .or_else(only_one)
        .map(|row| self.entry(row))
    }

    /// Every function of this name, whatever its file.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Entry> {
        self.rows_named(name).map(|row| self.entry(row))
    }

    /// Whether it has a function of this name whose file has this base name.
    pub fn has_in_file(&self, name: &str, base: &str) -> bool {
        self.rows_in(name, &line::escape_source(base))
            .next()
            .is_some()
    }

    fn has_exactly(&self, name: &str, source: &str) -> bool {
        let source = line::escape_source(source);
        self.rows_in(name, base_name(&source))
            .any(|row| self.field(&row.source) == source)
    }

    fn rows_named(&self, name: &str) -> impl Iterator<Item = &Row> {
        let (name, key) = (line::escape_name(name), |row: &Row| self.field(&row.name));
        let index = (self.by_name).get_or_init(|| Index::new(self.rows.iter().map(key)));
        let candidates = index.candidates(&*name).map(|at| &self.rows[at]);
        candidates.filter(move |row| key(row) == name)
    }

    /// `base` is escaped already.
    fn rows_in(&self, name: &str, base: &str) -> impl Iterator<Item = &Row> {
        let name = line::escape_name(name);
        let key = |row: &Row| (self.field(&row.name), base_name(self.field(&row.source)));
        let index = (self.by_file).get_or_init(|| Index::new(self.rows.iter().map(key)));
        let candidates = index.candidates((&*name, base)).map(|at| &self.rows[at]);
        candidates.filter(move |row| key(row) == (&name, base))
    }

    fn row(&self, ordinal: u32) -> Option<&Row> {
        self.rows
            .get(*self.row_of_ordinal.get(ordinal as usize)? as usize)
    }

    fn field(&self, span: &Range<u32>) -> &str {
        &self.text[span.start as usize..span.end as usize]
    }

    fn entry<'a>(&self, row: &'a Row) -> &'a Entry {
        row.entry.get_or_init(|| Box::new(self.make_entry(row)))
    }

    fn make_entry(&self, row: &Row) -> Entry {
        Entry {
            ordinal: row.ordinal,
            name: line::unescape(self.field(&row.name)),
            source: line::unescape(self.field(&row.source)),
        }
    }
}

/// The last component of a path.
pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn read_text_bytes(path: &Path) -> Result<Vec<u8>> {
    trtools_cli::read_checked(path, |head| {
        trtools_cli::ensure_text(head).with_context(|| not_an_ordfile(path))
    })
}

fn not_an_ordfile(path: &Path) -> String {
    format!("{} is not an ordfile", trtools_cli::input_name(path))
}

/// The length of a file without an append that is under way or was interrupted.
fn finished_length(bytes: &[u8]) -> usize {
    memchr::memchr_iter(UNFINISHED, bytes)
        .find(|&at| at == 0 || bytes[at - 1] == b'\n')
        // A binary file can hold the mark by chance, and must not be cut there.
        .filter(|_| memchr::memchr(0, bytes).is_none())
        .unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Ordfile> {
        Ordfile::from_bytes(text.into(), Path::new("ord"))
    }

    #[test]
    fn a_local_takes_the_closest_entry() {
        let ordfile =
            parse("1 f\n2 f util.c\n3 f a/util.c\n4 g b/my file.c\n5 h a.c\n6 h b.c").unwrap();
        let find = |name, source| ordfile.find(name, source).map(|entry| entry.ordinal);
        assert_eq!(find("f", None), Some(1));
        assert_eq!(find("f", Some("a/util.c")), Some(3));
        assert_eq!(find("f", Some("b/util.c")), Some(2));
        assert_eq!(find("f", Some("other.c")), Some(1));
        assert_eq!(find("g", Some("my file.c")), Some(4));
        assert_eq!(find("g", Some("c/my file.c")), None);
        assert_eq!(find("g", None), Some(4));
        assert_eq!(find("h", None), None);
    }

    #[test]
    fn one_static_name_in_many_files_needs_no_long_search() {
        let mut ordfile = Ordfile::default();
        for file in 1..=20_000 {
            ordfile.add("init", &format!("dir/{file}.c")).unwrap();
        }
        assert_eq!(ordfile.find("init", Some("77.c")).unwrap().ordinal, 77);
        assert!(ordfile.has_in_file("init", "77.c") && !ordfile.has_in_file("init", ""));
        let by_file = ordfile.by_file.get().unwrap();
        assert_eq!(by_file.candidates(("init", "77.c")).count(), 1);
    }

    #[test]
    fn untidy_files_read_the_same() {
        let tidy = parse("1 main\n7 f a b.c\n").unwrap();
        let untidy = parse("\u{feff}# x\r\n\r\n 1\tmain # top\r\n1 main\n007  f  a b.c  ").unwrap();
        assert_eq!(tidy.entries(), untidy.entries());
        assert_eq!(untidy.get(7).unwrap().source, "a b.c");
    }

    #[test]
    fn errors_name_the_line() {
        for (text, complaint) in [
            ("1 f\nmain\n", "ord:2: expected"),
            ("1 f\n2\n", "ord:2: expected"),
            ("0 f\n", "ord:1: ordinal 0 is out of range"),
            ("4194304 f\n", "ord:1: ordinal 4194304 is out of range"),
            ("1 f\n\n1 g\n", "ord:3: ordinal 1 already belongs to f"),
            ("0000000000001139 T main\n", "ord:1: this is an nm listing"),
            ("\x7fELF\0\n\x18", "ord is not an ordfile"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.starts_with(complaint), "{error}");
        }
    }
}
