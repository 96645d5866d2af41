//! Cuts the code into parts at each symbol and unwind entry, and decodes every byte of it.

use super::{Code, Contents, Marks, Part};
use crate::Refusal;
use crate::instruction::{Flow, Instruction};
use crate::x86_64::{self, Decoder};
use std::ops::Range;
use trtools_binary::functions::{Function as Symbol, Functions};

/// No alignment leaves as many bytes as this.
const WIDEST_GAP: u64 = 64;

/// A place where something says that code begins.
#[derive(Default)]
struct Start {
    address: u64,
    /// It equals `address` if no size is given.
    end: u64,
    symbol: Option<Symbol>,
    unwind_entry: Option<usize>,
}

pub fn decode(code: &mut Code, symbols: Functions) {
    let module = code.module;
    let bytes: u64 = module.code.iter().map(|it| it.end - it.start).sum();
    code.instructions.reserve(bytes as usize / 3);
    code.marks.reserve(bytes as usize / 3);
    let mut starts = starts(code, symbols).into_iter().peekable();
    for (number, section) in module.code.iter().enumerate() {
        while starts.next_if(|it| it.address < section.start).is_some() {}
        let (mut address, mut declared_end) = (section.start, 0);
        while address < section.end {
            let start = starts.next_if(|it| it.address == address);
            let limit = (starts.peek()).map_or(section.end, |it| it.address.min(section.end));
            if start.is_none() && address > section.start && add_gap(code, address..limit) {
                address = limit;
                continue;
            }
            declared_end = declared_end.max(start.as_ref().map_or(0, |it| it.end));
            let end = match start {
                Some(_) if declared_end > address => declared_end.min(limit),
                _ => limit,
            };
            address = add_part(code, start.unwrap_or_default(), address..end, limit);
        }
        if let Some(next) = module.code.get(number + 1) {
            add_gap(code, section.end..next.start);
        }
    }
}

/// Takes the zeros that align the next section or function for padding of the last part, if they are.
fn add_gap(code: &mut Code, gap: Range<u64>) -> bool {
    let length = gap.end - gap.start;
    let bytes = code.module.bytes_from(gap.start).get(..length as usize);
    let follows_end = (code.instructions.last())
        .is_some_and(|it| it.end() == gap.start && (it.is_filler() || !it.falls_through()));
    let is_padding = (1..WIDEST_GAP).contains(&length)
        && follows_end
        && bytes.is_some_and(|bytes| bytes.iter().all(|&byte| matches!(byte, 0 | 0x90 | 0xcc)));
    if let (Some(part), Some(&marks), true) = (code.parts.last_mut(), code.marks.last(), is_padding)
    {
        part.instructions.end += 1;
        code.marks.push(marks);
        code.instructions
            .push(Instruction::trap(gap.start, length as u8));
    }
    is_padding
}

fn starts(code: &Code, symbols: Functions) -> Vec<Start> {
    let (functions, cold_parts) = symbols.into_lists();
    let named = functions.into_iter().chain(cold_parts).map(|symbol| Start {
        address: symbol.range.start,
        end: symbol.range.end,
        symbol: Some(symbol).filter(|it| !is_type_hash(it)),
        unwind_entry: None,
    });
    let entries = code.module.stretches.entries.iter().enumerate();
    // glibc's entry for the return from a signal begins in the last byte of its padding.
    let unwound = entries.map(|(index, stretch)| Start {
        address: stretch.range.start
            + u64::from(
                stretch.is_signal_return
                    && x86_64::returns_from_signal(code.module, stretch.range.start + 1),
            ),
        end: stretch.range.end,
        symbol: None,
        unwind_entry: Some(index),
    });
    let mut starts: Vec<Start> = named.chain(unwound).collect();
    starts.sort_by_key(|start| start.address);
    starts.dedup_by(|later, first| {
        let is_same = later.address == first.address;
        if is_same {
            first.end = first.end.max(later.end);
            first.unwind_entry = first.unwind_entry.or(later.unwind_entry);
        }
        is_same
    });
    starts
}

/// Decodes `range` and what padding follows it before `limit`. Returns where that ends.
fn add_part(code: &mut Code, start: Start, mut range: Range<u64>, limit: u64) -> u64 {
    let (first, is_cut_into) = (code.instructions.len(), ends_in_mid_instruction(code));
    let mut has_ended = false;
    let (mut runs_on, mut has) = (false, Contents::default());
    for instruction in Decoder::new(code.module, range.start..limit) {
        // The unwind entry of `clone` ends before its system call, and its code goes on.
        if instruction.address >= range.end && !instruction.is_filler() && !runs_on {
            break;
        }
        // A symbol with no size reaches the next one, and mold puts zeros between them.
        let rest = || {
            code.module
                .bytes_from(instruction.address)
                .iter()
                .take((limit - instruction.address) as usize)
        };
        if has_ended && limit - instruction.address < WIDEST_GAP && rest().all(|&byte| byte == 0) {
            range.end = range.end.min(instruction.address);
            break;
        }
        if instruction.flow != Flow::Nop {
            runs_on = goes_on_for_certain(&instruction);
            has_ended = !instruction.falls_through();
        }
        if !instruction.is_filler() && instruction.end() > range.end {
            range.end = if instruction.address < range.end {
                instruction.end()
            } else {
                limit
            };
        }
        has.add(&instruction);
        code.instructions.push(instruction);
    }
    let body = &code.instructions[first..];
    let end = body.last().map_or(limit, Instruction::end);
    let is_declared = start.symbol.is_some() || start.unwind_entry.is_some();
    let entry = (start.unwind_entry).map(|it| &code.module.stretches.entries[it]);
    let is_signal_return = entry.is_some_and(|it| it.is_signal_return);
    let is_restorer =
        (start.symbol.iter().flat_map(|it| &it.names)).any(|name| name == "__restore_rt");
    let is_code = is_declared && (is_signal_return || !is_restorer) && !has.invalid_bytes;
    let is_block = start.symbol.is_none() && code.module.blocks.contains_key(&range.start);
    let is_copied =
        (start.symbol.iter().flat_map(|it| &it.names)).any(|name| name.starts_with("Builtins_"));
    let marks = Marks {
        part: code.parts.len() as u32,
        ..Marks::default()
    };
    code.marks.resize(code.instructions.len(), marks);
    code.parts.push(Part {
        range,
        instructions: first..code.instructions.len(),
        owner: None,
        runs_on: runs_on || body.iter().all(|it| it.flow == Flow::Nop),
        flaw: match is_code {
            _ if is_copied => Some(Refusal::Copied),
            true => is_cut_into.then_some(Refusal::OverlappingInstructions),
            false => Some(Refusal::HoldsData),
        },
        thunk: x86_64::thunk(code.module, body),
        has_cold_name: is_block
            || (start.symbol.as_ref()).is_some_and(|it| it.names.iter().all(|it| is_cold(it))),
        has,
        is_signal_return: is_signal_return || is_restorer,
        symbol: start.symbol,
        unwind_entry: start.unwind_entry,
        detached: Vec::new(),
        has_jump_table: false,
        has_address_taken: false,
    });
    end
}

/// Whether the last part's last instruction may be running on into the next part's bytes.
fn ends_in_mid_instruction(code: &Code) -> bool {
    let last = code.parts.last().zip(code.instructions.last());
    last.is_some_and(|(part, it)| part.is_declared() && it.flow == Flow::Invalid)
}

/// A call or a trap at the end of a part is one that doesn't come back.
fn goes_on_for_certain(instruction: &Instruction) -> bool {
    instruction.falls_through() && !matches!(instruction.flow, Flow::Call | Flow::Trap)
}

/// Whether it is `f.cold` or `f.cold.1`, or clang's `f.eh`.
fn is_cold(name: &str) -> bool {
    let stem = name.trim_end_matches(|it: char| it.is_ascii_digit());
    name.ends_with(".cold") || name.ends_with(".eh") || stem.ends_with(".cold.")
}

/// With -fsanitize=kcfi, `__cfi_f` is no code: it holds a hash that callers read just before `f`.
fn is_type_hash(symbol: &Symbol) -> bool {
    let is_hash = |name: &str| {
        name.starts_with("__cfi_") && !matches!(name, "__cfi_check" | "__cfi_check_fail")
    };
    symbol.names.iter().any(|name| is_hash(name))
}
