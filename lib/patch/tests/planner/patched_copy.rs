//! Writes a plan into a copy of a file, with hooks that write each event to a descriptor.

use crate::{program, sh};
use object::{Object, ObjectSegment};
use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use trtools_patch::{Hooks, Placement, Plan};
use trtools_testkit::Scratch;

const PAGE: u64 = 4096;
/// The distance between the hooks in `hooks.s`.
const HOOK_BYTES: u64 = 128;

pub const ENTRY: u64 = 0;
pub const EXIT: u64 = 1;
pub const JUMP: u64 = 2;
pub const BEFORE_SYSCALL: u64 = 3;
pub const AFTER_SYSCALL: u64 = 4;
pub const NOTICE: u64 = 5;
/// Its events are those of [`ENTRY`].
const LATE_ENTRY: u64 = 6;

#[derive(Debug)]
pub struct Event {
    pub hook: u64,
    /// What the stub pushed last. Each slot holds its own number.
    pub value: u64,
    /// The stack pointer before the stub pushed anything for the hook.
    pub place: u64,
    /// What the stub pushed first, such as a jump's target.
    pub first_value: u64,
}

pub struct PatchedCopy<'a> {
    elf: &'a [u8],
    plan: &'a Plan,
    /// The content of the segment that is added.
    added: Vec<u8>,
    pub placement: Placement,
    pub unwind_table: u64,
}

impl<'a> PatchedCopy<'a> {
    pub fn new(scratch: &Scratch, elf: &'a [u8], plan: &'a Plan) -> Self {
        let source = program("hooks.s");
        sh(
            scratch,
            &format!("as {source} -o hooks.o; objcopy -Obinary -j.text hooks.o hooks"),
        );
        let start = plan.extent.end.next_multiple_of(PAGE);
        let mut added = Vec::new();
        let mut add = |bytes: Vec<u8>| {
            added.resize(added.len().next_multiple_of(8), 0);
            added.extend(&bytes);
            start + (added.len() - bytes.len()) as u64
        };
        let hooks = add(std::fs::read(scratch.path("hooks")).unwrap());
        let hook = |number| hooks + number * HOOK_BYTES;
        let placement = Placement {
            bias: 0,
            code: add(vec![0; plan.code_bytes]),
            slots: add((0..plan.slots as u64).flat_map(u64::to_le_bytes).collect()),
            mask: add(vec![0; plan.functions.len() / 8 + 1]),
            hooks: Hooks {
                entry: hook(ENTRY),
                late_entry: hook(LATE_ENTRY),
                exit: hook(EXIT),
                jump: hook(JUMP),
                before_syscall: hook(BEFORE_SYSCALL),
                after_syscall: hook(AFTER_SYSCALL),
                notice: hook(NOTICE),
            },
        };
        let unwind_table = add(vec![0; plan.unwind_bytes()]);
        let mut copy = Self {
            elf,
            plan,
            added,
            placement,
            unwind_table,
        };
        (copy.added_from(unwind_table))
            .copy_from_slice(&plan.unwind_table(&placement, unwind_table));
        for (site, found) in plan.sites.iter().enumerate() {
            let stub = plan.stub(site as u32, &placement);
            copy.added_from(placement.code)[found.stub.clone()].copy_from_slice(&stub);
        }
        copy
    }

    fn added_from(&mut self, address: u64) -> &mut [u8] {
        &mut self.added[(address - self.placement.hooks.entry) as usize..]
    }

    /// Sets the bits of the functions whose indices are `chosen`, and clears the rest.
    pub fn enable(&mut self, mut chosen: impl FnMut(usize) -> bool) {
        let count = self.plan.functions.len();
        let mask = self.added_from(self.placement.mask);
        mask[..=count / 8].fill(0);
        for bit in (0..count).filter(|&it| chosen(it)).map(|it| it + 1) {
            mask[bit / 8] |= 1 << (bit % 8);
        }
    }

    /// Writes the file with as many edits as `count` chooses, from a site and the number that it has.
    pub fn write(&self, scratch: &Scratch, name: &str, mut count: impl FnMut(u32, usize) -> usize) {
        let (mut bytes, file) = (self.elf.to_vec(), object::File::parse(self.elf).unwrap());
        for site in 0..self.plan.sites.len() as u32 {
            let edits = self.plan.edits(site, &self.placement);
            for edit in &edits[..count(site, edits.len())] {
                let segment = file
                    .segments()
                    .filter(|it| it.address() <= edit.address)
                    .last()
                    .unwrap();
                let offset = segment.file_range().0 + edit.address - segment.address();
                bytes[offset as usize..][..edit.new.len()].copy_from_slice(&edit.new);
            }
        }
        self.add_segment(&mut bytes);
        scratch.write(name, bytes);
        std::fs::set_permissions(scratch.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Its header takes the place of the last note's, which comes after those of the other segments.
    fn add_segment(&self, bytes: &mut Vec<u8>) {
        const NOTE: u8 = 4;
        const LOAD_AS_CODE: u64 = 1 | 5 << 32;
        let count = usize::from(bytes[56]);
        let header = (0..count)
            .map(|it| 64 + 56 * it)
            .rfind(|&it| bytes[it..it + 4] == [NOTE, 0, 0, 0]);
        bytes.resize(bytes.len().next_multiple_of(PAGE as usize), 0);
        let (address, size) = (self.placement.hooks.entry, self.added.len() as u64);
        let fields = [
            LOAD_AS_CODE,
            bytes.len() as u64,
            address,
            address,
            size,
            size,
            PAGE,
        ];
        bytes[header.unwrap()..][..56].copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        bytes.extend(&self.added);
    }
}

/// Runs a command, and returns what it printed and its events.
#[track_caller]
pub fn run(scratch: &Scratch, command: &str) -> (String, Vec<Event>) {
    let output = sh(scratch, &format!("{command} 9>events"));
    let bytes = std::fs::read(scratch.path("events")).unwrap();
    let words: Vec<u64> = (bytes.as_chunks().0.iter())
        .map(|it| u64::from_le_bytes(*it))
        .collect();
    let events = (words.as_chunks().0.iter()).map(|&[hook, value, place, first_value]| Event {
        hook,
        value,
        place,
        first_value,
    });
    (output, events.collect())
}

/// Checks that each exit ends the innermost call, with the stack as at its entry.
/// Returns how often each function was entered, by its address.
#[track_caller]
pub fn count_calls(plan: &Plan, events: &[Event]) -> HashMap<u64, usize> {
    let mut owners = vec![0; plan.slots];
    for function in &plan.functions {
        let tail_calls = function.tail_calls.iter().map(|it| it.1);
        for slot in tail_calls.chain([function.slot]) {
            owners[slot as usize] = function.address;
        }
    }
    let (mut open, mut counts) = (Vec::new(), HashMap::new());
    for event in events.iter().filter(|it| it.hook <= JUMP) {
        let call = (owners[event.value as usize], event.place);
        if event.hook == ENTRY {
            open.push(call);
            *counts.entry(call.0).or_default() += 1;
        } else {
            let innermost = open.pop();
            assert!(
                innermost == Some(call),
                "{call:x?} ends within {innermost:x?}"
            );
        }
    }
    counts
}
