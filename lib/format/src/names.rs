//! The table of names that `trinsert` builds into each object.
//!
//! The linker joins the objects' blocks into one section. A block is four
//! words in the target's byte order (magic, length, slot count, traits), the
//! slots, the source file's name, and the records. A slot is a word that a
//! trace point passes to its hook; the recorder fills it in, so objects that
//! were numbered apart can meet in one recording. A block with the trait
//! [`HAS_MARKS`] has one more slot at the end for each [`Mark`].

use crate::varint;
use anyhow::{Context, Result, bail};
use byteorder::{BigEndian, ByteOrder, LittleEndian};
use rustc_hash::FxHashMap;
use std::fmt::Write;

pub use trtools_binary::names::SECTION;

/// The longest name that gets trace points. Such a name still fits in a chunk of a
/// trace file, and in a line of trace text.
pub const MAX_NAME_BYTES: usize = 1 << 20;

const MAGIC: u32 = u32::from_le_bytes(*b"trn1");
const HEADER_BYTES: usize = 16;

/// [`Table::traits`]: the code can start a child in its own memory, or move its
/// thread pointer, without the runtime being told.
pub const HIDES_CHILDREN: u32 = 1;
/// [`Table::traits`]: the code makes coroutines.
pub const SWITCHES_STACKS: u32 = 2;
/// [`Table::traits`]: the code has [`Mark`]s.
pub const HAS_MARKS: u32 = 4;
/// [`Table::traits`]: a signal handler may run on an alternate stack, or leave by a jump.
pub const ESCAPES_HANDLERS: u32 = 8;
/// [`Table::traits`]: some of its marks are at switches of stacks.
pub const MARKS_SWITCHES: u32 = 16;
/// [`Table::traits`]: no object has this table. It lists functions that are being patched.
pub const PATCHED: u32 = 32;
/// [`Table::traits`]: the code is a kernel's, and tells the runtime when it switches tasks.
pub const ANNOUNCES_SWITCHES: u32 = 1 << 8;

const END: u8 = 0;
const GLOBAL_FUNCTION: u8 = 1;
const LOCAL_FUNCTION: u8 = 2;
const ALIAS: u8 = 3;
const TAIL_CALL: u8 = 4;

/// The numbers above, with the names that they have in the C that also reads the table.
pub const NUMBERS: [(&str, u64); 7] = [
    ("NAMES_MAGIC", MAGIC as u64),
    ("NAMES_HIDES_CHILDREN", HIDES_CHILDREN as u64),
    ("NAMES_END", END as u64),
    ("NAMES_GLOBAL", GLOBAL_FUNCTION as u64),
    ("NAMES_LOCAL", LOCAL_FUNCTION as u64),
    ("NAMES_ALIAS", ALIAS as u64),
    ("NAMES_TAIL_CALL", TAIL_CALL as u64),
];

/// A place where the stack pointer moves by other means than calls and returns. While the
/// bit of ordinal 0 is set, the code there passes the mark's slot to the exit hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The thread is about to switch to another stack.
    Departure,
    /// A switch has brought it back here.
    Return,
    /// A `longjmp` or an exception has brought it here.
    Landing,
}

impl Mark {
    /// Every mark, in the order of their slots.
    pub const ALL: [Self; 3] = [Self::Departure, Self::Return, Self::Landing];

    /// An expression for the address of its slot, in the one block of a file that [`HAS_MARKS`].
    pub fn slot(self) -> String {
        format!("{MARKS_LABEL}+{}", 4 * self as usize)
    }
}

const MARKS_LABEL: &str = ".Ltrmarks";

/// An instrumented function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function<'a> {
    /// Its number in the ordfile, and its bit in the bit vector.
    pub ordinal: u32,
    /// Its symbol.
    pub name: &'a str,
    /// The source file of a local symbol. It is empty for a global one.
    pub source: &'a str,
    /// Other symbols for the same code.
    pub aliases: Vec<&'a str>,
    /// The bytes that its prologue reserves on the stack.
    pub frame_bytes: u32,
    /// The distance from its start to where its entry hook returns.
    pub hook_offset: u32,
    /// The offset of its slot in the section.
    pub slot: usize,
    /// The symbols that it jumps to, each with the offset of that jump's slot.
    pub tail_calls: Vec<(&'a str, usize)>,
}

/// The content of a module's section.
#[derive(Debug, Default)]
pub struct Table<'a> {
    /// The functions, in the section's order.
    pub functions: Vec<Function<'a>>,
    /// What some object does that a recorder must allow for, as bits.
    pub traits: u32,
}

/// What only some readers of a section want.
#[derive(Default)]
struct Extras<'a> {
    marks: Vec<(Mark, usize)>,
    units: Vec<&'a str>,
}

impl<'a> Table<'a> {
    /// Reads a section.
    pub fn parse(section: &'a [u8]) -> Result<Self> {
        Ok(Self::parse_with_marks(section)?.0)
    }

    /// The same, and gives the marks of all its objects, each with the offset of its slot.
    pub fn parse_with_marks(section: &'a [u8]) -> Result<(Self, Vec<(Mark, usize)>)> {
        Self::parse_whole(section).map(|(table, extras)| (table, extras.marks))
    }

    /// The same, and gives for each function the source file that was compiled. That is empty
    /// for a global function that many objects may have, as they do one that is defined in a header.
    pub(crate) fn parse_with_units(section: &'a [u8]) -> Result<(Self, Vec<&'a str>)> {
        Self::parse_whole(section).map(|(table, extras)| (table, extras.units))
    }

    fn parse_whole(section: &'a [u8]) -> Result<(Self, Extras<'a>)> {
        let (mut table, mut extras) = (Self::default(), Extras::default());
        let mut offset = 0;
        while let Some(first) = section[offset..].first_chunk::<4>() {
            let word: fn(&[u8]) -> u32 = match first {
                // A zero word between blocks is the runtime's placeholder, or the linker's padding.
                [0, 0, 0, 0] => {
                    offset += 4;
                    continue;
                }
                _ if LittleEndian::read_u32(first) == MAGIC => LittleEndian::read_u32,
                _ if BigEndian::read_u32(first) == MAGIC => BigEndian::read_u32,
                _ => bail!("its table of names is damaged or from a newer trinsert; rebuild it"),
            };
            offset += table
                .parse_block(&section[offset..], offset, word, &mut extras)
                .context("its table of names is damaged; rebuild it")?;
        }
        Ok((table, extras))
    }

    /// Whether it has objects from more than one ordfile, as two names for one ordinal show.
    pub fn is_mixed(&self) -> bool {
        let mut names = FxHashMap::default();
        (self.functions.iter()).any(|f| *names.entry(f.ordinal).or_insert(f.name) != f.name)
    }

    /// Adds the block that `bytes` begin with, which is at `offset` in the section, and
    /// returns its length. `word` reads a word in the block's byte order.
    fn parse_block(
        &mut self,
        bytes: &'a [u8],
        offset: usize,
        word: fn(&[u8]) -> u32,
        extras: &mut Extras<'a>,
    ) -> Option<usize> {
        let take_word = |input: &mut &[u8]| input.split_off(..4).map(word);
        let take_number = |input: &mut &[u8]| u32::try_from(varint::take(input)?).ok();
        let mut header = bytes.get(4..HEADER_BYTES)?;
        let length = take_word(&mut header)? as usize;
        let slots_end = HEADER_BYTES + 4 * take_word(&mut header)? as usize;
        let traits = take_word(&mut header)?;
        self.traits |= traits;
        let mut slots = (offset + HEADER_BYTES..offset + slots_end).step_by(4);
        let input = &mut bytes.get(slots_end..length)?;
        let source = varint::take_text(input)?;
        loop {
            match *input.split_off_first()? {
                END => {
                    extras.units.resize(self.functions.len(), source);
                    if traits & HAS_MARKS != 0 {
                        extras.marks.extend(Mark::ALL.into_iter().zip(slots));
                    }
                    return Some(length);
                }
                kind @ (GLOBAL_FUNCTION | LOCAL_FUNCTION) => self.functions.push(Function {
                    ordinal: take_number(input).filter(|&n| n <= crate::ordfile::MAX_ORDINAL)?,
                    frame_bytes: take_number(input)?,
                    hook_offset: take_word(input)?,
                    name: varint::take_text(input)?,
                    source: if kind == LOCAL_FUNCTION { source } else { "" },
                    aliases: Vec::new(),
                    slot: slots.next()?,
                    tail_calls: Vec::new(),
                }),
                ALIAS => (self.functions.last_mut()?.aliases).push(varint::take_text(input)?),
                TAIL_CALL => (self.functions.last_mut()?.tail_calls)
                    .push((varint::take_text(input)?, slots.next()?)),
                _ => return None,
            }
        }
    }
}

/// The section that lists these functions, without marks. Their slots are numbered anew.
pub fn encode(functions: &[Function], traits: u32) -> Vec<u8> {
    let mut section = Vec::new();
    for block in functions.chunk_by(|one, next| one.source == next.source) {
        let (start, source) = (section.len(), block[0].source);
        let slots: usize = block.iter().map(|it| 1 + it.tail_calls.len()).sum();
        section.resize(start + HEADER_BYTES + 4 * slots, 0);
        varint::put_text(&mut section, source);
        for function in block {
            section.push(if source.is_empty() {
                GLOBAL_FUNCTION
            } else {
                LOCAL_FUNCTION
            });
            varint::put(&mut section, function.ordinal.into());
            varint::put(&mut section, function.frame_bytes.into());
            section.extend(function.hook_offset.to_le_bytes());
            varint::put_text(&mut section, function.name);
            let aliases = function.aliases.iter().map(|&name| (ALIAS, name));
            let targets = function
                .tail_calls
                .iter()
                .map(|&(name, _)| (TAIL_CALL, name));
            for (kind, name) in aliases.chain(targets) {
                section.push(kind);
                varint::put_text(&mut section, name);
            }
        }
        section.push(END);
        section.resize(section.len().next_multiple_of(4), 0);
        let header = [MAGIC, (section.len() - start) as u32, slots as u32, traits];
        LittleEndian::write_u32_into(&header, &mut section[start..][..HEADER_BYTES]);
    }
    section
}

/// What [`BlockWriter::function`] records.
pub struct FunctionRecord<'a> {
    /// As in [`Function`].
    pub ordinal: u32,
    /// As in [`Function`].
    pub name: &'a str,
    /// Whether the symbol is local to its file.
    pub local: bool,
    /// As in [`Function`].
    pub frame_bytes: u32,
    /// An assembler expression for [`Function::hook_offset`].
    pub hook_offset: &'a str,
}

/// Writes one block as assembly.
pub struct BlockWriter {
    label: String,
    slots: usize,
    traits: u32,
    records: String,
}

impl BlockWriter {
    /// Starts a block, at a local `label` that no other code uses.
    pub fn new(label: String, source: &str) -> Self {
        let mut block = Self {
            label,
            slots: 0,
            traits: 0,
            records: String::new(),
        };
        block.put(&[], source);
        block
    }

    /// Adds a function, and returns an expression for its slot's address.
    pub fn function(&mut self, function: &FunctionRecord) -> String {
        let mut bytes = vec![if function.local {
            LOCAL_FUNCTION
        } else {
            GLOBAL_FUNCTION
        }];
        varint::put(&mut bytes, function.ordinal.into());
        varint::put(&mut bytes, function.frame_bytes.into());
        self.put_bytes(&bytes);
        let _ = writeln!(self.records, "\t.4byte\t{}", function.hook_offset);
        self.put(&[], function.name);
        self.next_slot()
    }

    /// Adds another name for the latest function.
    pub fn alias(&mut self, name: &str) {
        self.put(&[ALIAS], name);
    }

    /// Adds a jump from the latest function, and returns its slot likewise.
    pub fn tail_call(&mut self, target: &str) -> String {
        self.put(&[TAIL_CALL], target);
        self.next_slot()
    }

    /// Sets [`Table::traits`].
    pub fn set_traits(&mut self, traits: u32) {
        self.traits = traits;
    }

    /// The block's assembly, for the caller to put in [`SECTION`].
    pub fn finish(self) -> String {
        let Self {
            label,
            slots,
            traits,
            records,
        } = self;
        let marks = if traits & HAS_MARKS == 0 {
            0
        } else {
            Mark::ALL.len()
        };
        let mut fill = format!("\t.fill\t{slots},4,0\n");
        if marks > 0 {
            let _ = writeln!(fill, "{MARKS_LABEL}:\n\t.fill\t{marks},4,0");
        }
        let slots = slots + marks;
        format!(
            "\t.balign\t4\n{label}:\n\t.4byte\t{MAGIC:#x},{label}_end-{label},{slots},{traits}\n\
             {fill}{records}\t.byte\t{END}\n\t.balign\t4\n{label}_end:\n"
        )
    }

    fn next_slot(&mut self) -> String {
        self.slots += 1;
        format!("{}+{}", self.label, HEADER_BYTES + 4 * (self.slots - 1))
    }

    fn put(&mut self, prefix: &[u8], text: &str) {
        let mut bytes = prefix.to_vec();
        varint::put_text(&mut bytes, text);
        self.put_bytes(&bytes);
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.records.push_str("\t.ascii\t\"");
        for &byte in bytes {
            if byte.is_ascii_alphanumeric() || b"_./".contains(&byte) {
                self.records.push(byte.into());
            } else {
                let _ = write!(self.records, "\\{byte:03o}");
            }
        }
        self.records.push_str("\"\n");
    }
}
