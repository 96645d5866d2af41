//! Walks one file's chunks, stepping over damage.

use super::layout::{CHUNK_MAGIC, FILE_MAGIC, MAX_CHUNK_BYTES, VERSION, chunk};
use super::{ChunkHeader, FileHeader, Origin, lasting};
use crate::text::Micros;
use crate::varint;
use anyhow::{Context, Result, bail};
use byteorder::{ByteOrder, LE};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A trace file, and how far it has been read.
pub(super) struct Scanner {
    pub path: PathBuf,
    /// `None` if it is damaged.
    pub header: Option<FileHeader>,
    pub size: u64,
    pub offset: u64,
    /// The recording's CPUs, once the `END` chunk has been read.
    pub listed_cpus: Option<Vec<u64>>,
    /// Whether a chunk before the wanted time is read after all if it may have a lasting annotation.
    pub keeps_lasting: bool,
    /// If there is one, the chunks for it are read into it.
    origin: Option<Origin>,
    file: File,
    /// The end of the latest sound chunk of events.
    time: u64,
    finished: bool,
}

/// A chunk whose header is sound.
struct Located {
    header: ChunkHeader,
    length: u64,
    checksum: u32,
}

impl Scanner {
    pub fn open(path: &Path) -> Result<Self> {
        Self::of(path, File::open(path))
    }

    /// The same file from its start, even if it has lost its name.
    pub fn reopen(&self) -> Result<Self> {
        Self::of(&self.path, self.file.try_clone())
    }

    /// Adds what the file says to `origin`. Of the other chunks, only the headers are read.
    pub fn add_to(&self, origin: Origin) -> Result<Origin> {
        let mut scanner = self.reopen()?;
        scanner.origin = Some(origin);
        // Damage is reported when the events are read.
        while (scanner.next_chunk(u64::MAX, &mut Vec::new(), &mut Vec::new())?).is_some() {}
        Ok(scanner.origin.unwrap_or_default())
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.file.metadata().ok()?.modified().ok()
    }

    fn of(path: &Path, file: io::Result<File>) -> Result<Self> {
        let (size, file) = (file.and_then(|file| Ok((file.metadata()?.len(), file))))
            .with_context(|| format!("cannot read {}", path.display()))?;
        let mut bytes = [0; FileHeader::BYTES];
        let sound = file.read_exact_at(&mut bytes, 0).is_ok()
            && bytes.starts_with(&FILE_MAGIC)
            && checksum_holds(&bytes);
        let version = LE::read_u32(&bytes[8..]);
        if sound && version != VERSION {
            bail!(
                "{} is in trace format {version}, and this release reads format {VERSION}; \
                 read it with the release that recorded it",
                path.display()
            );
        }
        Ok(Self {
            path: path.to_owned(),
            header: sound.then(|| FileHeader {
                cpu: LE::read_u32(&bytes[12..]),
                recording: LE::read_u64(&bytes[16..]),
                start_unix_ns: LE::read_u64(&bytes[24..]),
                clock: LE::read_u32(&bytes[32..]),
            }),
            size,
            offset: size.min(FileHeader::BYTES as u64),
            listed_cpus: None,
            keeps_lasting: false,
            origin: None,
            file,
            time: 0,
            finished: false,
        })
    }

    /// Reads the next sound chunk of events that reaches `since` into `payload`.
    /// Of the chunks before it, only the headers are read.
    pub fn next_chunk(
        &mut self,
        since: u64,
        payload: &mut Vec<u8>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<ChunkHeader>> {
        while !self.finished {
            let mut problem = None;
            let found = self.step(since, payload, &mut problem);
            let name = self.path.display();
            warnings.extend(problem.map(|problem| format!("{name}: {problem}")));
            if let Some(header) = found.with_context(|| format!("cannot read {name}"))? {
                return Ok(Some(header));
            }
        }
        Ok(None)
    }

    fn step(
        &mut self,
        since: u64,
        payload: &mut Vec<u8>,
        problem: &mut Option<String>,
    ) -> Result<Option<ChunkHeader>> {
        let start = self.offset;
        let Some(found) = self.chunk_at(start) else {
            *problem = Some(self.skip_rubble()?);
            return Ok(None);
        };
        let header = found.header;
        let body = start + ChunkHeader::BYTES as u64;
        self.offset = body + found.length;
        let is_events = header.kind == chunk::EVENTS;
        let is_origin = header.kind == chunk::ORIGIN;
        let has_lasting =
            || self.keeps_lasting && lasting::may_be_in(&self.file, body..self.offset);
        let wanted = is_events && (header.last_time >= since || has_lasting())
            || header.kind == chunk::END
            || is_origin;
        let mut sound = self.offset <= self.size;
        if sound && wanted {
            payload.resize(found.length as usize, 0);
            self.file.read_exact_at(payload, body)?;
            sound = crc32fast::hash(payload) == found.checksum;
        }
        if !sound {
            // Bytes may have been dropped, so the length can't be trusted to find the next.
            let next = self.search(body)?;
            let missing = match is_events {
                true => describe(&header),
                false if is_origin => "the host, build ids or the time of day".to_owned(),
                false => "no events".to_owned(),
            };
            self.finished = next.is_none() && self.offset >= self.size;
            *problem = Some(if self.finished && self.offset > self.size {
                format!("the file is truncated; missing: {missing}, and all that followed")
            } else {
                format!("the chunk at byte {start} is damaged; missing: {missing}")
            });
            self.offset = next.unwrap_or(self.offset.min(self.size));
        } else if header.kind == chunk::END {
            let mut rest = &payload[..];
            self.listed_cpus = Some(std::iter::from_fn(|| varint::take(&mut rest)).collect());
            self.finished = true;
            *problem = (self.offset < self.size).then(|| {
                let extra = self.size - self.offset;
                format!("{extra} bytes after the end of the trace are ignored")
            });
        } else if let Some(origin) = self.origin.as_mut().filter(|_| is_origin) {
            origin.read(payload);
        } else if is_events && header.first_time < self.time {
            let skipped = describe(&header);
            *problem = Some(format!(
                "the chunk at byte {start} is out of order; skipped: {skipped}"
            ));
        } else if is_events {
            self.time = header.last_time;
            return Ok(wanted.then_some(header));
        }
        Ok(None)
    }

    /// Moves to the next sound chunk header, and says what was passed over.
    fn skip_rubble(&mut self) -> Result<String> {
        let (start, since) = (self.offset, Micros(self.time));
        let next = self.search(start)?;
        self.offset = next.unwrap_or(self.size);
        self.finished = next.is_none();
        Ok(match next.and_then(|offset| self.chunk_at(offset)) {
            Some(next) => format!(
                "bytes {start} to {} are damaged; missing: this CPU's events between {since} and {} us",
                self.offset,
                Micros(next.header.first_time)
            ),
            None => format!(
                "the file is truncated or its recording did not finish; \
                 missing: any events of this CPU after {since} us"
            ),
        })
    }

    fn chunk_at(&self, offset: u64) -> Option<Located> {
        let mut bytes = [0; ChunkHeader::BYTES];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        let length = LE::read_u32(&bytes[8..]);
        (bytes.starts_with(&CHUNK_MAGIC)
            && checksum_holds(&bytes)
            && length as usize <= MAX_CHUNK_BYTES)
            .then(|| Located {
                header: ChunkHeader {
                    kind: LE::read_u32(&bytes[4..]),
                    events: LE::read_u32(&bytes[12..]),
                    lost: LE::read_u64(&bytes[16..]),
                    first_time: LE::read_u64(&bytes[24..]),
                    last_time: LE::read_u64(&bytes[32..]),
                },
                length: length.into(),
                checksum: LE::read_u32(&bytes[40..]),
            })
    }

    /// The offset of the first sound chunk header from `offset` on.
    fn search(&self, mut offset: u64) -> Result<Option<u64>> {
        let mut window = vec![0; 1 << 16];
        while offset + ChunkHeader::BYTES as u64 <= self.size {
            window.truncate((self.size - offset).min(1 << 16) as usize);
            self.file.read_exact_at(&mut window, offset)?;
            let found = memchr::memmem::find_iter(&window, &CHUNK_MAGIC)
                .map(|at| offset + at as u64)
                .find(|&at| self.chunk_at(at).is_some());
            if found.is_some() {
                return Ok(found);
            }
            offset += (window.len() - (CHUNK_MAGIC.len() - 1)) as u64;
        }
        Ok(None)
    }

    /// Whether a chunk follows the place of the file header, whatever that holds.
    pub fn begins_with_chunk(&self) -> bool {
        self.chunk_at(FileHeader::BYTES as u64).is_some()
    }
}

/// What a chunk holds, for a warning.
pub(super) fn describe(header: &ChunkHeader) -> String {
    let (first, last) = (Micros(header.first_time), Micros(header.last_time));
    format!("{} events from {first} to {last} us", header.events)
}

fn checksum_holds(header: &[u8]) -> bool {
    let end = header.len() - 4;
    crc32fast::hash(&header[..end]) == LE::read_u32(&header[end..])
}
