//! Answers a module that introduces itself: it sends its table of names, and waits
//! for the slots to be filled in and for its bit vector.

use crate::memory::text_of_name;
use crate::recording::Recording;
use crate::sys::{self, segment::Segment};
use anyhow::{Context, Result, ensure};
use byteorder::{ByteOrder, NativeEndian};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use trtools_cli::warn;
use trtools_format::names::HIDES_CHILDREN;
use trtools_procfs as procfs;
use trtools_replay::catalog::SlotCatalog;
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
    /// Whether its ids are those of another PID namespace.
    pub is_foreign: bool,
    /// The traits in the module's table of names.
    pub traits: u32,
}

/// Answers the module that `id` has introduced with `message`, and lets it go on.
/// Returns `None` if the module is not to be traced, having said why unless that was asked for.
pub fn greet(
    recording: Recording,
    id: ThreadId,
    message: &Event,
    catalog: &mut SlotCatalog,
) -> Option<Newcomer> {
    let error = match answer(recording, id, message, catalog) {
        Ok(newcomer) => return newcomer,
        Err(error) => error,
    };
    // A process that was killed while it waited has missed nothing.
    if procfs::name_if_running(id.pid).is_some() {
        warn(format_args!(
            "a module of process {} is not traced: {error:#}",
            id.pid
        ));
    }
    None
}

fn answer(
    recording: Recording,
    id: ThreadId,
    message: &Event,
    catalog: &mut SlotCatalog,
) -> Result<Option<Newcomer>> {
    let segment = Segment::open(message.word.load(Relaxed))
        .context("it could not share its names; check `ipcs -l`")?;
    let hello: &Hello = segment.at(0).context(CUT_SHORT)?;
    ensure!(
        hello.cookie.load(SeqCst) == recording.cookie(),
        "its introduction is damaged"
    );
    let revision = message.place.load(Relaxed);
    let is_wanted = !recording.leaves_out(id.pid);
    let result = is_wanted
        .then(|| fill_in(id, &segment, hello, revision, catalog))
        .transpose();
    let answer = match result {
        Ok(Some(_)) => ANSWER_TRACE,
        _ => ANSWER_IGNORE,
    };
    hello.answer.store(answer, SeqCst);
    sys::futex_wake(&hello.answer);
    if matches!(result, Ok(Some(_))) && revision != REVISION.into() {
        recording.note_old_runtime(id.pid);
    }
    result
}

/// What a module with these traits is told to beware of.
pub fn cautions(traits: u32) -> u32 {
    if traits & HIDES_CHILDREN != 0 {
        CAUTION_HIDDEN_CHILDREN
    } else {
        0
    }
}

fn fill_in(
    id: ThreadId,
    segment: &Segment,
    hello: &Hello,
    revision: u64,
    catalog: &mut SlotCatalog,
) -> Result<Newcomer> {
    let table_words = hello.table_bytes.load(SeqCst) as usize / 4;
    let words: &[AtomicU32] = segment
        .slice(size_of::<Hello>(), table_words + MASK_BYTES / 4)
        .context(CUT_SHORT)?;
    let pid = segment.status()?.creator;
    let (table, mask) = words.split_at(table_words);
    let answer = catalog.add(copy_out(table), || path_of_module(pid, segment, hello))?;
    if hello.narrow_place.load(SeqCst) != 0 {
        catalog.keep_on(&answer, EMULATED);
    } else if revision != REVISION.into() {
        catalog.keep_on(&answer, NEEDS_RELINKING);
    }
    copy_in(table, &answer.table);
    copy_in(mask, &answer.mask);
    hello.mask_bytes.store(answer.mask.len() as u32, SeqCst);
    hello.cautions.store(cautions(answer.traits), SeqCst);
    Ok(Newcomer {
        name: text_of_name(&copy_out(&hello.name)).into_owned(),
        is_foreign: pid != id.pid,
        traits: answer.traits,
    })
}

fn path_of_module(pid: u32, segment: &Segment, hello: &Hello) -> String {
    // An emulator shifts all of a 32-bit program's addresses, as it did this segment's.
    let shift = match hello.narrow_place.load(SeqCst) {
        0 => None,
        place => procfs::segment_start(pid, segment.id())
            .and_then(|start| start.checked_sub(place.into())),
    };
    let address = hello.address.load(SeqCst).wrapping_add(shift.unwrap_or(0));
    let path = procfs::file_at(pid, address).unwrap_or_default();
    path.to_string_lossy().into_owned()
}

fn copy_out(words: &[AtomicU32]) -> Vec<u8> {
    let bytes = |word: &AtomicU32| word.load(Relaxed).to_ne_bytes();
    words.iter().flat_map(bytes).collect()
}

fn copy_in(words: &[AtomicU32], bytes: &[u8]) {
    for (word, new) in words.iter().zip(bytes.chunks_exact(4)) {
        word.store(NativeEndian::read_u32(new), Relaxed);
    }
}
