//! The result of planning, and the bytes that it gives for one place in a process.

use crate::sites::{Contents, Moved};
use crate::x86_64::Patch;
use crate::{Point, Refusal, unwind_table};
use std::ops::Range;

/// The functions whose entry stubs call [`Hooks::notice`] with their index in this list.
pub const NOTICED: [&str; 2] = ["_dl_debug_state", "_dl_find_object"];

/// Every site that a file could get. Its addresses are the file's own.
pub struct Plan {
    /// In order of address. A function's bit in the mask is its index plus 1.
    pub functions: Vec<Function>,
    /// The `syscall` instructions, in order of address.
    pub syscalls: Vec<Syscall>,
    /// Whether it makes 32-bit system calls too, which get no sites.
    pub has_old_syscalls: bool,
    /// Any subset of them may be written.
    pub sites: Vec<Site>,
    /// The undefined function symbols, without versions.
    pub imports: Vec<String>,
    /// Whether some of the file was built with trace points.
    pub has_trace_points: bool,
    /// The addresses of all loaded segments.
    pub extent: Range<u64>,
    /// The size of all stubs.
    pub code_bytes: usize,
    /// The number of slots, which have 8 bytes each.
    pub slots: usize,
    /// There are none unless it is from [`plan_probes`](crate::plan_probes).
    pub points: Vec<Point>,
    pub(crate) contents: Contents,
}

/// A function, with its cold parts.
#[derive(Debug, PartialEq)]
pub struct Function {
    /// Its first instruction.
    pub address: u64,
    /// Its names, the best first. There are none if it has no symbol.
    pub names: Vec<String>,
    /// The source file of a local symbol, or else empty.
    pub source: String,
    /// The bytes that its prologue subtracts from the stack pointer.
    pub frame_bytes: u32,
    /// The slot for its entry, its returns and its computed jumps.
    pub slot: u32,
    /// Where its direct tail calls go, and the slot for each target.
    pub tail_calls: Vec<(TailTarget, u32)>,
    /// All the sites that it needs. There are none if it is refused. Another function may need
    /// some of them too, so its bit must stay clear until all of them are written.
    pub sites: Vec<u32>,
    /// The site at its entry.
    pub entry_site: Option<u32>,
    /// If it switches stacks, and so is refused: the site at its entry that passes its slot to the exit hook.
    pub switch_site: Option<u32>,
    /// Why it can't be traced.
    pub refusal: Option<Refusal>,
}

/// Where a direct tail call goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TailTarget {
    /// An index into [`Plan::functions`].
    Function(usize),
    /// A symbol that the dynamic loader finds.
    Import(String),
}

/// A `syscall` instruction.
#[derive(Debug, PartialEq)]
pub struct Syscall {
    /// Where it is.
    pub address: u64,
    /// The call's number, if it is provably constant.
    pub number: Option<u32>,
    /// Whether it is the one that makes all of glibc's cancellable calls, none of which starts a child.
    pub is_cancellable: bool,
    /// The site that calls [`Hooks::before_syscall`], if there is room for one.
    pub before: Option<u32>,
    /// The site that calls [`Hooks::after_syscall`], if there is room for one.
    pub after: Option<u32>,
}

/// A stub, and the edits that lead to it.
#[derive(Debug, PartialEq)]
pub struct Site {
    /// Where its stub goes, as offsets from [`Placement::code`].
    pub stub: Range<usize>,
}

/// Addresses in a process. All but `bias` must be within 2 GB of the module.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement {
    /// What to add to an address in the file to get the one in the process.
    pub bias: u64,
    /// The stubs.
    pub code: u64,
    /// The slots.
    pub slots: u64,
    /// The bit vector of enabled functions.
    pub mask: u64,
    /// The routines that stubs call.
    pub hooks: Hooks,
}

/// Each hook keeps every register, and pops what the stub pushed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hooks {
    /// Gets a function's slot.
    pub entry: u64,
    /// Gets how much deeper the stack is than at the entry, and then the function's slot.
    pub late_entry: u64,
    /// Gets the slot of a function or of a tail call.
    pub exit: u64,
    /// Gets a computed jump's target, and then the function's slot.
    pub jump: u64,
    /// Gets the call's number, or -1. It must keep the flags.
    pub before_syscall: u64,
    /// Gets the call's number, or -1. It must keep the flags.
    pub after_syscall: u64,
    /// Gets an index into [`NOTICED`].
    pub notice: u64,
}

/// A change to a process's code.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// The address in the process.
    pub address: u64,
    /// The file's bytes.
    pub old: Vec<u8>,
    /// As many bytes to put in their place.
    pub new: Vec<u8>,
}

impl Edit {
    /// Where it jumps to, if it begins with a jump of five bytes.
    pub fn jump_target(&self) -> Option<u64> {
        let distance = i32::from_le_bytes(*self.new.strip_prefix(&[0xe9])?.first_chunk()?);
        Some((self.address + 5).wrapping_add_signed(distance.into()))
    }

    /// The addresses that it changes.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.new.len() as u64
    }
}

impl Plan {
    /// The bytes of a site's stub.
    pub fn stub(&self, site: u32, placement: &Placement) -> Vec<u8> {
        let range = self.sites[site as usize].stub.clone();
        self.contents.template.placed(range, placement)
    }

    /// A site's edits. The program can run after any prefix of them, so undo them in reverse.
    pub fn edits(&self, site: u32, placement: &Placement) -> Vec<Edit> {
        let patches = self.contents.patches_of[site as usize].clone();
        let edit = |(patch, old): &(Patch, [u8; 6])| {
            let new = patch.bytes(placement.code.wrapping_sub(placement.bias));
            Edit {
                address: patch.range().start.wrapping_add(placement.bias),
                old: old[..new.len()].to_vec(),
                new,
            }
        };
        self.contents.patches[patches].iter().map(edit).collect()
    }

    /// The site whose edits would break a thread that resumed at `address` in the file.
    pub fn site_inside(&self, address: u64) -> Option<u32> {
        Some(self.moved_from(address)?.site)
    }

    /// Where in the process a thread goes instead of resuming at `address` in the file.
    pub fn moved(&self, address: u64, placement: &Placement) -> Option<u64> {
        Some(placement.code + u64::from(self.moved_from(address)?.stub))
    }

    /// The site whose stub has a copy of the instruction at `address`, and where in the process that is.
    pub fn copy_of(&self, address: u64, placement: &Placement) -> Option<(u32, u64)> {
        let copy = self.copy_from(address)?;
        Some((copy.site, placement.code + u64::from(copy.stub)))
    }

    /// The address in the file of the instruction whose copy is at `address` in the process.
    pub fn original_of(&self, address: u64, placement: &Placement) -> Option<u64> {
        let is_there = |it: &&Moved| placement.code + u64::from(it.stub) == address;
        Some(self.contents.moved.iter().rfind(is_there)?.address)
    }

    fn moved_from(&self, address: u64) -> Option<&Moved> {
        self.copy_from(address).filter(|it| !it.is_first)
    }

    fn copy_from(&self, address: u64) -> Option<&Moved> {
        let moved = &self.contents.moved;
        Some(&moved[moved.binary_search_by_key(&address, |it| it.address).ok()?])
    }

    /// The number of edits that all sites have.
    pub fn edit_count(&self) -> usize {
        self.contents.patches.len()
    }

    /// The size of [`Self::unwind_table`].
    pub fn unwind_bytes(&self) -> usize {
        let measure = || self.unwind_table(&Placement::default(), 0).len();
        *self.contents.unwind_bytes.get_or_init(measure)
    }

    /// An `.eh_frame_hdr` and then an `.eh_frame` for all stubs, to be put at `at`.
    pub fn unwind_table(&self, placement: &Placement, at: u64) -> Vec<u8> {
        unwind_table::write(&self.contents.template, placement, at)
    }
}
