//! The framing of a raw file.

use anyhow::{Context, Result, bail};
use byteorder::{ByteOrder, LittleEndian};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use trtools_format::trace::begins_with;
use trtools_runtime::collector::{RAW_BLOCK_LIMIT, RAW_MAGIC, RAW_VERSION};

/// A raw file, and how far it has been read.
pub struct Blocks {
    file: BufReader<File>,
    /// Where the latest block begins.
    pub offset: u64,
    next: u64,
}

/// What comes next in the file.
pub enum Block {
    Sound(Vec<u8>),
    Damaged,
    Missing,
}

/// Whether `path` is a regular file that begins as a raw file does.
pub fn is_raw(path: &Path) -> bool {
    begins_with(path, RAW_MAGIC)
}

impl Blocks {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        let mut blocks = Self {
            file: BufReader::new(file),
            offset: 0,
            next: 0,
        };
        blocks.take(RAW_MAGIC.len() as u64)?;
        match blocks.take_word()? {
            Some(version) if u64::from(version) != RAW_VERSION => bail!(
                "{name} is in raw format {version}, and this release reads format {RAW_VERSION}; \
                 read it with the release that made its collector"
            ),
            _ => Ok(blocks),
        }
    }

    pub fn next(&mut self) -> io::Result<Block> {
        self.offset = self.next;
        let (Some(length), Some(checksum)) = (self.take_word()?, self.take_word()?) else {
            return Ok(Block::Missing);
        };
        if u64::from(length) > RAW_BLOCK_LIMIT {
            return Ok(Block::Damaged);
        }
        Ok(match self.take(length.into())? {
            None => Block::Missing,
            Some(bytes) if crc32fast::hash(&bytes) == checksum => Block::Sound(bytes),
            Some(_) => Block::Damaged,
        })
    }

    fn take_word(&mut self) -> io::Result<Option<u32>> {
        Ok(self.take(4)?.as_deref().map(LittleEndian::read_u32))
    }

    fn take(&mut self, count: u64) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        self.next += (&mut self.file).take(count).read_to_end(&mut bytes)? as u64;
        Ok(Some(bytes).filter(|bytes| bytes.len() as u64 == count))
    }
}
