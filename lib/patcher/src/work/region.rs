//! The memory beside a module that holds its stubs and its agent. It is never unmapped, since
//! a thread may be inside, and a later recording uses it again.
//!
//! ```text
//! header, stubs, their unwind table, the agent's code | the agent's data, slots, words, mask
//! ```

use super::agent::{IMAGE, PAGE};
use super::files::Planned;
use byteorder::{ByteOrder, NativeEndian};
use rustc_hash::FxHashMap;
use std::ops::Range;
use trtools_collect::outside::Memory;
use trtools_patch::{Placement, Plan};
use trtools_procfs::Mapping;

const MAGIC: u64 = u64::from_le_bytes(*b"trpatch1");
const HEADER_BYTES: u64 = 64;

/// What a region says of itself.
#[derive(Clone, Copy, PartialEq)]
pub struct Header {
    /// Where its module's code is mapped.
    pub text: u64,
    /// That of the plan that it was made for.
    pub fingerprint: u64,
    /// The cookie of the recording whose edits may be in the module; 0 if none are.
    pub owner: u32,
    /// The address of four bytes that were written, and those. If they are gone, the module has been loaded anew.
    pub witness: (u64, u32),
}

impl Header {
    pub fn read(memory: &Memory, start: u64) -> Option<Self> {
        let mut words = [0; 6];
        NativeEndian::read_u64_into(&memory.read(start, 48).ok()?, &mut words);
        let [magic, text, fingerprint, owner, address, bytes] = words;
        (magic == MAGIC).then_some(Self {
            text,
            fingerprint,
            owner: owner as u32,
            witness: (address, bytes as u32),
        })
    }

    /// Whether this recording's edits are in the module.
    pub fn is_in_place(&self, cookie: u32, memory: &Memory) -> bool {
        let (address, bytes) = self.witness;
        self.owner == cookie
            && memory
                .read_word(address, 0)
                .is_ok_and(|found| found == bytes)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let words = [
            MAGIC,
            self.text,
            self.fingerprint,
            self.owner.into(),
            self.witness.0,
            self.witness.1.into(),
        ];
        words.into_iter().flat_map(u64::to_ne_bytes).collect()
    }
}

/// A process's regions, by their modules' code: the start and header of each.
pub struct Regions(FxHashMap<u64, Vec<(u64, Header)>>);

impl Regions {
    pub fn find(memory: &Memory, mappings: &[Mapping]) -> Self {
        let mut regions = FxHashMap::<_, Vec<_>>::default();
        for start in
            (mappings.iter().filter(|it| it.is_code() && it.inode == 0)).map(|it| it.range.start)
        {
            if let Some(header) = Header::read(memory, start) {
                regions
                    .entry(header.text)
                    .or_default()
                    .push((start, header));
            }
        }
        Self(regions)
    }

    /// Whether any has an owner that passes the test.
    pub fn has_owner(&self, test: impl Fn(u32) -> bool) -> bool {
        self.0
            .values()
            .flatten()
            .any(|(_, header)| test(header.owner))
    }

    /// Those made for a module at this address, which may since have been unloaded.
    pub fn at(&self, text: &Mapping) -> &[(u64, Header)] {
        self.0.get(&text.range.start).map_or(&[], Vec::as_slice)
    }

    /// The one made for this file at this address.
    pub fn of(&self, text: &Mapping, file: &Planned) -> Option<(u64, Header)> {
        self.at(text)
            .iter()
            .copied()
            .find(|(_, header)| header.fingerprint == file.fingerprint)
    }
}

/// Where a region's parts are.
#[derive(Clone, Copy)]
pub struct Region {
    pub start: u64,
    pub placement: Placement,
    pub unwind: u64,
    pub agent: u64,
    /// The first page that is data.
    pub data: u64,
    /// The word of each function that has been dealt with, by its bit; else 0.
    pub words: u64,
    pub mask_bytes: u64,
    pub end: u64,
}

impl Region {
    pub fn new(start: u64, bias: u64, plan: &Plan) -> Self {
        let bits = plan.functions.len() as u64 + 1;
        let code = start + HEADER_BYTES;
        let unwind = (code + plan.code_bytes as u64).next_multiple_of(8);
        let agent = (unwind + plan.unwind_bytes() as u64).next_multiple_of(PAGE);
        let slots = (agent + IMAGE.end).next_multiple_of(64);
        let words = slots + 8 * plan.slots as u64;
        let (mask, mask_bytes) = (words + 4 * bits, bits.div_ceil(32) * 4);
        Self {
            start,
            placement: Placement {
                bias,
                code,
                slots,
                mask,
                hooks: IMAGE.hooks_at(agent),
            },
            unwind,
            agent,
            data: agent + IMAGE.code_bytes,
            words,
            mask_bytes,
            end: (mask + mask_bytes).next_multiple_of(PAGE),
        }
    }

    /// One in a gap between the `taken` ranges, which are in order. It is added to them.
    pub fn in_gap(taken: &mut Vec<Range<u64>>, bias: u64, plan: &Plan) -> Option<Self> {
        let start = trtools_patch::room_beside(plan, bias, Self::new(0, bias, plan).end, taken)?;
        Some(Self::new(start, bias, plan))
    }

    /// The address of its agent's `Module`.
    pub fn module(&self) -> u64 {
        self.agent + IMAGE.module
    }

    /// The address of its agent's `Agent`.
    pub fn state(&self) -> u64 {
        self.agent + IMAGE.state
    }

    /// Its stubs and its agent's code, each as a `Stretch`.
    pub fn stretches(&self) -> [[u64; 3]; 2] {
        [
            [self.placement.code, self.unwind, self.unwind],
            [self.agent, self.data, self.agent + IMAGE.frames],
        ]
    }
}
