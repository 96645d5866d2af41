//! Tables of names and events that mostly make sense, so that a fuzzer gets past the first check.

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use trtools_format::names::{NUMBERS, Table};
use trtools_format::varint;
use trtools_runtime::layout::{ENTER, EXIT, JUMP, STACK_BITS};

/// A module's table of names.
#[derive(Arbitrary, Debug)]
pub struct Module {
    traits: u8,
    source: Name,
    functions: Vec<Function>,
    /// Where to put a byte afterwards.
    damage: Option<(u8, u8)>,
}

#[derive(Arbitrary, Debug)]
struct Function {
    name: Name,
    is_local: bool,
    ordinal: u8,
    frame_bytes: u16,
    alias: Option<Name>,
    tail_calls: [Option<Name>; 2],
}

/// One of so few names that they meet.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Name(u8);

impl Name {
    pub fn text(self) -> &'static str {
        ["a", "b", "c", "d", "slow", "off", "", "_Z1fv\n"][usize::from(self.0 % 8)]
    }
}

impl Module {
    /// The section, with its slots numbered as a board's collector would.
    pub fn encode(&self) -> Vec<u8> {
        let number = |name| NUMBERS.iter().find(|it| it.0 == name).unwrap().1;
        let (mut slots, mut records) = (Vec::new(), Vec::new());
        varint::put_text(&mut records, self.source.text());
        for function in &self.functions {
            let kind = ["NAMES_GLOBAL", "NAMES_LOCAL"][usize::from(function.is_local)];
            varint::put(&mut records, number(kind));
            varint::put(&mut records, function.ordinal.into());
            varint::put(&mut records, function.frame_bytes.into());
            records.extend(0u32.to_le_bytes());
            varint::put_text(&mut records, function.name.text());
            slots.push(4 * (slots.len() as u32 + 1));
            if let Some(alias) = function.alias {
                varint::put(&mut records, number("NAMES_ALIAS"));
                varint::put_text(&mut records, alias.text());
            }
            for target in function.tail_calls.iter().flatten() {
                varint::put(&mut records, number("NAMES_TAIL_CALL"));
                varint::put_text(&mut records, target.text());
                slots.push(4 * (slots.len() as u32 + 1) + 1);
            }
        }
        varint::put(&mut records, number("NAMES_END"));
        records.resize(records.len().next_multiple_of(4), 0);
        let header = [
            number("NAMES_MAGIC") as u32,
            (16 + 4 * slots.len() + records.len()) as u32,
            slots.len() as u32,
            self.traits.into(),
        ];
        let words = header.into_iter().chain(slots).flat_map(u32::to_le_bytes);
        let mut section: Vec<u8> = words.chain(records).collect();
        if let Some((at, byte)) = self.damage {
            let at = usize::from(at) % section.len();
            section[at] = byte;
        }
        section
    }
}

/// What a thread does next.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Move {
    /// Calls a function, with the stack pointer this much lower.
    Call(u8, u8),
    Return,
    /// Makes one of its function's direct tail calls, or else jumps to this function through a pointer.
    Jump(u8),
    /// Enters a function where the innermost was: the other half of a tail call.
    Arrive(u8),
    /// Forgets this many calls, as `longjmp` does.
    Leap(u8),
    /// Calls a function on one of a few other stacks, or returns from it there.
    Elsewhere(u8, u8, bool),
    /// Writes any word and place.
    Garbage(u32, u64),
}

/// The words that a function's trace points pass to the hooks.
struct Slots {
    own: u32,
    tail_calls: Vec<u32>,
}

/// Turns moves into events.
#[derive(Default)]
pub struct Program {
    functions: Vec<Slots>,
    /// By thread: the stack pointer and function of each open call.
    stacks: [Vec<(u64, usize)>; 4],
}

impl Program {
    /// Adds the functions of a table whose slots are filled in.
    pub fn load(&mut self, section: &[u8]) {
        let word = |slot| u32::from_le_bytes(*section[slot..].first_chunk().unwrap());
        let functions = Table::parse(section).unwrap_or_default().functions;
        self.functions.extend(functions.iter().map(|it| Slots {
            own: word(it.slot),
            tail_calls: it.tail_calls.iter().map(|&(_, slot)| word(slot)).collect(),
        }));
    }

    /// The word and place of the event that a move makes, if it makes one.
    pub fn make(&mut self, thread: u8, next: Move) -> Option<(u32, u64)> {
        let thread = usize::from(thread) % self.stacks.len();
        let (functions, stack) = (&self.functions, &mut self.stacks[thread]);
        let choose = |choice: u8| usize::from(choice).checked_rem(functions.len());
        // A function's index is also its address.
        let event = |function: usize, kind, sp: u64, code: usize| {
            let word = functions[function].own.wrapping_add(kind);
            Some((word, sp | (code as u64) << STACK_BITS))
        };
        let top = stack.last().copied();
        let sp = top.map_or((thread as u64 + 1) << 32, |(sp, _)| sp);
        match next {
            Move::Call(choice, drop) => {
                let (sp, callee) = (sp.saturating_sub(u64::from(drop).pow(2)), choose(choice)?);
                stack.push((sp, callee));
                event(callee, ENTER, sp, callee)
            }
            Move::Return => event(stack.pop()?.1, EXIT, sp, 0),
            Move::Jump(choice) => match functions[top?.1].tail_calls.get(usize::from(choice)) {
                Some(slot) => Some((slot.wrapping_add(EXIT), sp)),
                None => event(top?.1, JUMP, sp, choose(choice)?),
            },
            Move::Arrive(choice) => {
                let callee = choose(choice)?;
                stack.last_mut()?.1 = callee;
                event(callee, ENTER, sp, callee)
            }
            Move::Leap(calls) => {
                stack.truncate(stack.len().saturating_sub(calls.into()));
                None
            }
            Move::Elsewhere(choice, place, begins) => {
                let sp = (u64::from(place >> 4) << 14) + (u64::from(place & 15) << 9);
                event(choose(choice)?, if begins { ENTER } else { EXIT }, sp, 0)
            }
            Move::Garbage(word, place) => Some((word, place)),
        }
    }
}
