//! Answers a module that introduces itself: it sends its table of names, and waits
//! for the slots to be filled in and for its bit vector.

use crate::memory::text_of_name;
use crate::recording::Recording;
use crate::sys::{self, segment::Segment};
use anyhow::{Context, Result, ensure};
use byteorder::{ByteOrder, NativeEndian};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use trtools_cli::warn;
use trtools_format::names::HIDES_CHILDREN;
use trtools_procfs as procfs;
use trtools_replay::catalog::{Answer, ModuleFile, SlotCatalog};
use trtools_replay::pairing::ThreadId;
use trtools_runtime::layout::pool::REVISION;
use trtools_runtime::layout::*;

/// Why `--budget` can't turn off a module's functions.
pub const NEEDS_RELINKING: &str = "it has the runtime of release 0.1.0; relink it";
const EMULATED: &str = "it is emulated; leave out its hot functions with -x";
const CUT_SHORT: &str = "its introduction is cut short";

/// What a module's introduction told of its process.
pub struct Newcomer {
    /// The kernel's name for the process.
    pub name: String,
    /// If its records carry the ids of another PID namespace: its id in ours.
    pub foreign_as: Option<u32>,
    /// The traits in the module's table of names.
    pub traits: u32,
}

/// A module's [`Hello`], and where that lies.
pub struct Introduction<'a> {
    pub hello: &'a Hello,
    pub segment: &'a Segment,
    /// The process, by the id that `tracex` sees.
    pub pid: u32,
}

impl Introduction<'_> {
    /// Adds the module with this `table` to the catalog, and fills in all of the answer that is in the [`Hello`].
    pub fn admit(
        &self,
        table: Vec<u8>,
        catalog: &mut SlotCatalog,
    ) -> Result<(Arc<Answer>, Newcomer)> {
        let hello = self.hello;
        let answer = catalog.add_file(table, || self.file_of_module())?;
        if self.is_emulated() {
            catalog.keep_on(&answer, EMULATED);
        }
        hello.mask_bytes.store(answer.mask.len() as u32, SeqCst);
        hello.cautions.store(cautions(answer.traits), SeqCst);
        let newcomer = Newcomer {
            name: text_of_name(&copy_out(&hello.name)).into_owned(),
            foreign_as: None,
            traits: answer.traits,
        };
        Ok((answer, newcomer))
    }

    /// Lets the module go on.
    pub fn reply(&self, is_traced: bool) {
        let answer = if is_traced {
            ANSWER_TRACE
        } else {
            ANSWER_IGNORE
        };
        self.hello.answer.store(answer, SeqCst);
        sys::futex_wake(&self.hello.answer);
    }

    fn is_emulated(&self) -> bool {
        self.hello.narrow_place.load(SeqCst) != 0
    }

    fn file_of_module(&self) -> ModuleFile {
        let Self {
            hello,
            segment,
            pid,
        } = *self;
        // An emulator shifts all of a 32-bit program's addresses, as it did the introduction's.
        let offset = std::ptr::from_ref(hello) as usize - segment.pages().start;
        let shift = match hello.narrow_place.load(SeqCst) {
            0 => None,
            place => procfs::segment_start(pid, segment.id())
                .and_then(|start| (start + offset as u64).checked_sub(place.into())),
        };
        let address = hello.address.load(SeqCst).wrapping_add(shift.unwrap_or(0));
        let Some(mapping) = procfs::mapping_at(pid, address) else {
            return ModuleFile::default();
        };
        let file = mapping.open(procfs::living_thread(pid), false).ok();
        ModuleFile::opened(mapping.path.to_string_lossy().into_owned(), file)
    }
}

/// Answers a module whose introduction is in the segment that `message` names. Release 0.1.0 knows no other way.
pub fn answer_in_segment(
    recording: Recording,
    id: ThreadId,
    message: &Event,
    catalog: &mut SlotCatalog,
) -> Result<Option<Newcomer>> {
    let segment = Segment::open(message.word.load(Relaxed))
        .context("it could not share its names; check `ipcs -l`")?;
    let introduction = Introduction {
        hello: segment.at(0).context(CUT_SHORT)?,
        segment: &segment,
        pid: segment.status()?.creator,
    };
    ensure!(
        introduction.hello.cookie.load(SeqCst) == recording.cookie(),
        "its introduction is damaged"
    );
    let is_old = message.place.load(Relaxed) != u64::from(REVISION);
    let fill_in = || -> Result<Newcomer> {
        let table_words = introduction.hello.table_bytes.load(SeqCst) as usize / 4;
        let words: &[AtomicU32] = segment
            .slice(size_of::<Hello>(), table_words + MASK_BYTES / 4)
            .context(CUT_SHORT)?;
        let (table, mask) = words.split_at(table_words);
        let (answer, mut newcomer) = introduction.admit(copy_out(table), catalog)?;
        if is_old {
            recording.forgo_values(&answer, introduction.pid);
            copy_in(table, &answer.table);
        } else {
            copy_in(
                table,
                &recording.table_for(&answer, introduction.pid, catalog),
            );
        }
        copy_in(mask, &answer.mask);
        if is_old {
            recording.note_old_runtime(introduction.pid);
            newcomer.foreign_as = Some(introduction.pid).filter(|&pid| pid != id.pid);
        }
        if is_old && !introduction.is_emulated() {
            catalog.keep_on(&answer, NEEDS_RELINKING);
        }
        Ok(newcomer)
    };
    let result = (!recording.leaves_out(id.pid)).then(fill_in).transpose();
    introduction.reply(matches!(result, Ok(Some(_))));
    result
}

/// Says that a process's records carry ids that `tracex` can't check.
pub fn warn_of_foreign_ids(pid: u32) {
    warn(format_args!(
        "process {pid} is in another PID namespace and has the runtime of release 0.1.0, so it is \
         shown by its own ids, and may be confused with others that have the same; relink it"
    ));
}

/// What a module with these traits is told to beware of.
pub fn cautions(traits: u32) -> u32 {
    if traits & HIDES_CHILDREN != 0 {
        CAUTION_HIDDEN_CHILDREN
    } else {
        0
    }
}

pub fn copy_out(words: &[AtomicU32]) -> Vec<u8> {
    let bytes = |word: &AtomicU32| word.load(Relaxed).to_ne_bytes();
    words.iter().flat_map(bytes).collect()
}

pub fn copy_in(words: &[AtomicU32], bytes: &[u8]) {
    for (word, new) in words.iter().zip(bytes.chunks_exact(4)) {
        word.store(NativeEndian::read_u32(new), Relaxed);
    }
}
