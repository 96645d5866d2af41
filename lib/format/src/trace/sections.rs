//! Unpacks a chunk's sections, and reads the ones that hold names.
//!
//! Here `None` means that the chunk is malformed although its checksum holds.

use super::layout::{MAX_CHUNK_BYTES, section};
use super::{Function, Thread};
use crate::annotation::Annotation;
use crate::demangle::demangle;
use crate::events::Cataloguer;
use crate::varint::{take, take_text};
use byteorder::{LE, ReadBytesExt};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use zstd::bulk::Decompressor;

/// The unpacked sections of one chunk, by tag.
#[derive(Default)]
pub(super) struct Sections([Vec<u8>; section::VALUES as usize + 1]);

impl Sections {
    pub fn get(&self, tag: u8) -> &[u8] {
        &self.0[usize::from(tag)]
    }

    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(Vec::clear);
    }

    /// Unpacks the sections whose tag is `last_tag` or less.
    pub fn unpack(
        &mut self,
        mut payload: &[u8],
        last_tag: u8,
        zstd: &mut Decompressor,
    ) -> Option<()> {
        self.clear();
        while !payload.is_empty() {
            let (tag, codec) = (payload.read_u8().ok()?, payload.read_u8().ok()?);
            let size = payload.read_u32::<LE>().ok()? as usize;
            let stored_size = payload.read_u32::<LE>().ok()? as usize;
            let stored = payload.split_off(..stored_size)?;
            if tag > last_tag {
                continue;
            }
            let out = &mut self.0[usize::from(tag)];
            match codec {
                section::PLAIN => out.extend_from_slice(stored),
                section::ZSTD if size <= MAX_CHUNK_BYTES => {
                    out.reserve_exact(size);
                    zstd.decompress_to_buffer(stored, out).ok()?;
                }
                _ => return None,
            }
            (out.len() == size).then_some(())?;
        }
        Some(())
    }

    /// Calls `visit` with each function, in the order of their indexes.
    pub fn each_function(&self, mut visit: impl FnMut(&Function)) -> Option<()> {
        let (mut rest, mut modules) = (self.get(section::MODULES), Vec::new());
        while !rest.is_empty() {
            modules.push(Arc::<str>::from(take_text(&mut rest)?));
        }
        let (mut rest, mut function) = (self.get(section::FUNCTIONS), Function::default());
        while !rest.is_empty() {
            take_text(&mut rest)?.clone_into(&mut function.name);
            take_text(&mut rest)?.clone_into(&mut function.source);
            function.shares_name = take(&mut rest)? & section::SHARES_NAME != 0;
            function.ordinal = take(&mut rest)?.try_into().ok()?;
            function.module = modules
                .get(usize::try_from(take(&mut rest)?).ok()?)?
                .clone();
            visit(&function);
        }
        Some(())
    }

    /// Calls `visit` with each thread, in the order of their indexes.
    pub fn each_thread(&self, mut visit: impl FnMut(Thread)) -> Option<()> {
        let mut rest = self.get(section::THREADS);
        while !rest.is_empty() {
            visit(Thread {
                tid: take(&mut rest)?.try_into().ok()?,
                pid: take(&mut rest)?.try_into().ok()?,
                name: take_text(&mut rest)?.into(),
            });
        }
        Some(())
    }
}

/// Gives the functions of all chunks one numbering, and decides their labels.
#[derive(Default)]
pub(super) struct Names {
    pub known: Cataloguer,
    mangled: bool,
    indexes: FxHashMap<Function, u32>,
    /// The source of each name; `None` for one that several functions have.
    sources: FxHashMap<String, Option<String>>,
    /// All the recording's names, if they were read before. Then these stay empty.
    shared: Option<Arc<Names>>,
}

impl Names {
    pub fn new(mangled: bool) -> Self {
        Self {
            mangled,
            ..Self::default()
        }
    }

    pub fn sharing(names: Arc<Self>) -> Self {
        Self {
            mangled: names.mangled,
            shared: Some(names),
            ..Self::default()
        }
    }

    /// Whichever holds the names.
    pub fn complete(&self) -> &Self {
        self.shared.as_deref().unwrap_or(self)
    }

    /// A thread's index; `None` if the shared names lack it, so that the file has changed.
    pub fn thread(&mut self, thread: Thread) -> Option<u32> {
        match &self.shared {
            Some(shared) => shared.known.find_thread(&thread),
            None => Some(self.known.thread(thread)),
        }
    }

    /// Notes that a function exists, and returns whether its name is shared.
    pub fn note(&mut self, function: &Function) -> bool {
        let only = match self.sources.get_mut(&function.name) {
            Some(only) => only,
            None => {
                (self.sources.entry(function.name.clone())).or_insert(Some(function.source.clone()))
            }
        };
        only.take_if(|only| function.shares_name || *only != function.source);
        only.is_none()
    }

    /// As [`Self::thread`], for a function.
    pub fn function(&mut self, function: &Function) -> Option<u32> {
        let known = self.complete().indexes.get(function).copied();
        if known.is_some() || self.shared.is_some() {
            return known;
        }
        let is_shared = self.note(function);
        let label = self.label(function, is_shared);
        let index = self.known.add_function(function.clone(), &label);
        self.indexes.insert(function.clone(), index);
        Some(index)
    }

    /// Passes an annotation on. One that names a function gets its label.
    pub fn annotate(&mut self, mut annotation: Annotation) {
        if let Some(function) = annotation.function.take() {
            let is_other = |only: &Option<String>| only.as_ref() != Some(&function.source);
            let is_shared = (self.complete().sources.get(&function.name))
                .map_or(function.shares_name, is_other);
            annotation.text = self.label(&function, is_shared);
        }
        self.known.annotate(annotation);
    }

    fn label(&self, Function { name, source, .. }: &Function, is_shared: bool) -> String {
        let label = match self.mangled {
            true => name.clone(),
            false => demangle(name).into_owned(),
        };
        match is_shared && !source.is_empty() {
            true => format!("{source}:{label}"),
            false => label,
        }
    }
}
