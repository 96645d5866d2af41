//! Checks a plan with another decoder than the planner's. The fuzz target uses this too.

use object::{Object, ObjectSection, ObjectSegment, SectionKind};
use std::collections::HashSet;
use std::ops::Range;
use trtools_patch::{Placement, Plan, Refusal};
use yaxpeax_arch::{AddressBase, LengthedInstruction};
use yaxpeax_x86::long_mode::{InstDecoder, Opcode, Operand};

/// What is known of a byte of the original code.
const STARTS_INSTRUCTION: u8 = 1;
const EDITED: u8 = 2;
const INSIDE_JUMP: u8 = 4;
const VISITED: u8 = 8;

/// A file as it would be loaded, with its stubs after it.
#[derive(Clone)]
pub struct Image {
    start: u64,
    bytes: Vec<u8>,
    marks: Vec<u8>,
    placement: Placement,
    /// The instructions that neither follow another nor have a direct jump to them.
    pub reached_indirectly: Vec<u64>,
}

struct Step {
    end: u64,
    target: Option<u64>,
    goes_on: bool,
    is_filler: bool,
}

impl Image {
    pub fn load(elf: &[u8], plan: &Plan) -> Self {
        let file = object::File::parse(elf).unwrap();
        let (start, code) = (plan.extent.start, plan.extent.end + 16);
        let size = (code - start) as usize + plan.code_bytes;
        let mut image = Self {
            start,
            bytes: vec![0; size],
            marks: vec![0; size],
            placement: Placement {
                code,
                ..Placement::default()
            },
            reached_indirectly: Vec::new(),
        };
        // The hooks are outside the image, so calls of them aren't followed.
        let (hooks, beyond) = (&mut image.placement.hooks, start + size as u64);
        [hooks.entry, hooks.late_entry, hooks.exit, hooks.jump] = [beyond; 4];
        [hooks.before_syscall, hooks.after_syscall, hooks.notice] = [beyond; 3];
        for segment in file.segments() {
            image.write(segment.address(), segment.data().unwrap());
        }
        for (site, found) in plan.sites.iter().enumerate() {
            let stub = plan.stub(site as u32, &image.placement);
            image.write(code + found.stub.start as u64, &stub);
        }
        let code = file.sections().filter(|it| it.kind() == SectionKind::Text);
        let code = code.map(|it| it.address()..it.address().saturating_add(it.size()));
        image.sweep(
            code.filter(|it| it.start >= start && it.end <= plan.extent.end),
            plan,
        );
        image
    }

    fn offset(&self, address: u64) -> Option<usize> {
        Some(address.wrapping_sub(self.start) as usize).filter(|&it| it < self.bytes.len())
    }

    fn write(&mut self, address: u64, bytes: &[u8]) {
        self.bytes[(address - self.start) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn step(&self, address: u64) -> Option<Step> {
        let bytes = &self.bytes[self.offset(address)?..];
        let instruction = InstDecoder::default().decode_slice(bytes).ok()?;
        let end = address.wrapping_offset(instruction.len());
        let opcode = instruction.opcode();
        let is_jump = opcode.is_jcc()
            || matches!(
                opcode,
                Opcode::JMP | Opcode::CALL | Opcode::JRCXZ | Opcode::LOOP
            );
        let target = is_jump.then(|| match instruction.operand(0) {
            Operand::ImmediateI8 { imm } => Some(end.wrapping_add_signed(imm.into())),
            Operand::ImmediateI32 { imm } => Some(end.wrapping_add_signed(imm.into())),
            _ => None,
        });
        Some(Step {
            end,
            target: target.flatten(),
            goes_on: !matches!(opcode, Opcode::JMP | Opcode::RETURN),
            is_filler: matches!(opcode, Opcode::NOP | Opcode::INT),
        })
    }

    /// Decodes the original code from end to end, starting afresh at each function.
    fn sweep(&mut self, sections: impl Iterator<Item = Range<u64>>, plan: &Plan) {
        let mut targets = HashSet::new();
        for section in sections {
            let (mut address, mut is_fallen_into) = (section.start, true);
            let (mut functions, mut is_code) = (plan.functions.iter().peekable(), true);
            while address < section.end {
                while let Some(function) = functions.next_if(|it| it.address <= address) {
                    is_code = !matches!(
                        function.refusal,
                        Some(Refusal::HoldsData | Refusal::OverlappingInstructions)
                    );
                }
                let limit = functions
                    .peek()
                    .map_or(section.end, |it| it.address.min(section.end));
                // After an instruction that this decoder lacks, no boundary is certain.
                let mut end = limit;
                if let Some(step) = self.step(address).filter(|it| is_code && it.end <= limit) {
                    self.marks[(address - self.start) as usize] |= STARTS_INSTRUCTION;
                    targets.extend(step.target);
                    if !is_fallen_into && !step.is_filler {
                        self.reached_indirectly.push(address);
                    }
                    is_fallen_into = step.goes_on && (is_fallen_into || !step.is_filler);
                    end = step.end;
                }
                address = end;
            }
        }
        self.reached_indirectly.retain(|it| !targets.contains(it));
    }

    /// Makes as many of each site's edits as `count` chooses, from the number that it has.
    pub fn patch(&mut self, plan: &Plan, mut count: impl FnMut(usize) -> usize) {
        for site in 0..plan.sites.len() {
            let edits = plan.edits(site as u32, &self.placement);
            for edit in &edits[..count(edits.len())] {
                let offset = self.offset(edit.address).unwrap();
                let range = offset..offset + edit.new.len();
                assert_eq!(edit.old.len(), edit.new.len());
                // The others change only the distance of a jump.
                let is_new_jump = matches!(edit.new.len(), 2 | 5 | 6);
                let is_fresh = self.marks[offset] & EDITED == 0;
                assert!(
                    is_fresh && self.bytes[range.clone()] == edit.old,
                    "{edit:x?} overlaps another"
                );
                for at in range {
                    let is_inside = at > offset || !is_new_jump;
                    self.marks[at] |= EDITED | if is_inside { INSIDE_JUMP } else { 0 };
                }
                self.write(edit.address, &edit.new);
            }
        }
    }

    /// Follows the patched code from `roots`, and panics if it comes to the middle of an edit.
    pub fn explore(&mut self, roots: impl Iterator<Item = u64>) {
        let mut pending: Vec<(u64, u64)> = roots.map(|it| (it, it)).collect();
        while let Some((from, address)) = pending.pop() {
            let Some(offset) = self.offset(address) else {
                continue;
            };
            let marks = self.marks[offset];
            assert!(
                marks & INSIDE_JUMP == 0,
                "{from:#x} leads to {address:#x}, inside a site"
            );
            let is_code =
                marks & (STARTS_INSTRUCTION | EDITED) != 0 || address >= self.placement.code;
            self.marks[offset] |= VISITED;
            if let Some(step) = self
                .step(address)
                .filter(|_| is_code && marks & VISITED == 0)
            {
                let next = step
                    .target
                    .into_iter()
                    .chain(step.goes_on.then_some(step.end));
                pending.extend(next.map(|to| (address, to)));
            }
        }
    }
}

/// Explores from `roots` with every edit made, and then with random parts of them.
pub fn check(image: &Image, plan: &Plan, roots: &[u64], partial_rounds: u64) {
    for round in 0..=partial_rounds {
        let (mut image, mut random) = (image.clone(), fastrand::Rng::with_seed(round));
        image.patch(plan, |all| {
            if round == 0 {
                all
            } else {
                random.usize(..=all)
            }
        });
        image.explore(roots.iter().copied());
    }
}

/// The entries of the functions that have sites.
pub fn entries(plan: &Plan) -> Vec<u64> {
    let patched = plan.functions.iter().filter(|it| it.refusal.is_none());
    patched.map(|it| it.address).collect()
}
