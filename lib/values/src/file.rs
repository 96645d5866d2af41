//! Open ELF files. They are held from the start, since the process that they were
//! found through may be gone by the time they are read.

use anyhow::{Context, Result, bail, ensure};
use object::{CompressionFormat, Object, ObjectSection, ReadCache};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use trtools_binary::debug_file::{self, Search};

/// A section that claims to have been compressed more than this is damaged.
const MAX_COMPRESSION: u64 = 1024;

pub type Elf<'a> = object::File<'a, &'a ReadCache<&'a File>>;

/// The lock is for the file's position.
pub struct ElfFile(Mutex<File>);

/// A module's files.
pub struct Files {
    pub module: ElfFile,
    /// The file with its debug information, if that is another.
    pub separate: Option<ElfFile>,
    /// What `dwz` moved out of that, or the name of the file that should have it.
    pub supplement: Result<Option<ElfFile>, String>,
    pub root: Root,
    /// The module's path as its process sees it.
    pub path: PathBuf,
}

/// Where a process's file system is seen.
#[derive(Clone)]
pub struct Root(PathBuf);

impl Root {
    /// Opens a regular file of the process's, or else of ours. The caller checks that it is the right one.
    pub fn open(&self, path: &Path) -> Option<File> {
        let theirs = self.0.join(path.strip_prefix("/").unwrap_or(path));
        let found = [&theirs, path].into_iter().find(|path| path.is_file())?;
        File::open(found).ok()
    }
}

impl Files {
    pub fn open(path: &Path, root: &Path) -> Result<Self> {
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        let module = ElfFile::from(File::open(path)?);
        let path = match path.strip_prefix(root) {
            Ok(inside) if root != Path::new("/") => Path::new("/").join(inside),
            _ => (path.canonicalize().or_else(|_| path.read_link())).unwrap_or(path.to_owned()),
        };
        let root = Root(root.to_owned());
        let search = Search {
            module: &path,
            roots: &debug_file::roots(&[]),
            open: &|path| root.open(path),
        };
        let found =
            module.read(|elf, _| Ok((!elf.has_debug_symbols()).then(|| search.find(elf))))?;
        let (debug_path, separate) = match found.flatten() {
            Some((path, file)) => (path, Some(ElfFile::from(file))),
            None => (path.clone(), None),
        };
        let link = separate.as_ref().unwrap_or(&module).read(|elf, _| {
            Ok(elf.gnu_debugaltlink()?.map(|(name, id)| {
                let file = search.supplement(&debug_path, name, id).map(ElfFile::from);
                file.ok_or_else(|| String::from_utf8_lossy(name).into_owned())
            }))
        });
        Ok(Self {
            module,
            separate,
            supplement: link.ok().flatten().transpose(),
            root,
            path,
        })
    }
}

impl From<File> for ElfFile {
    fn from(file: File) -> Self {
        Self(Mutex::new(file))
    }
}

impl ElfFile {
    pub fn read<T>(&self, read: impl FnOnce(&Elf, &File) -> Result<T>) -> Result<T> {
        let file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        read(&object::File::parse(&ReadCache::new(&*file))?, &file)
    }
}

/// The bytes of a section, decompressed. A missing section has none.
pub fn section_bytes(elf: &Elf, file: &File, name: &str) -> Result<Arc<[u8]>> {
    let older_name = || elf.section_by_name(&name.replacen(".debug", ".zdebug", 1));
    let Some(section) = elf.section_by_name(name).or_else(older_name) else {
        return Ok(Arc::default());
    };
    let range = section.compressed_file_range()?;
    ensure!(
        range.compressed_size <= file.metadata()?.len()
            && range.uncompressed_size / MAX_COMPRESSION <= range.compressed_size,
        "{name} has an impossible size"
    );
    let stored = filled(range.compressed_size, |out| {
        file.read_exact_at(out, range.offset)
    })?;
    let size = range.uncompressed_size;
    match range.format {
        CompressionFormat::None => Ok(stored),
        CompressionFormat::Zlib => filled(size, |out| {
            flate2::bufread::ZlibDecoder::new(&*stored).read_exact(out)
        }),
        CompressionFormat::Zstandard => filled(size, |out| {
            zstd::Decoder::with_buffer(&*stored)?.read_exact(out)
        }),
        _ => bail!("{name} is compressed in an unknown way"),
    }
}

fn filled(size: u64, fill: impl FnOnce(&mut [u8]) -> std::io::Result<()>) -> Result<Arc<[u8]>> {
    let size = usize::try_from(size)?;
    // An `Arc` that can't be allocated would abort.
    Vec::<u8>::new().try_reserve_exact(size)?;
    let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, size).collect();
    fill(Arc::get_mut(&mut bytes).context("the buffer is shared")?)?;
    Ok(bytes)
}
