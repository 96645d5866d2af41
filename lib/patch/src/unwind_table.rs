//! Unwind information for stubs.
//!
//! A stub is described as a frame that interrupted the instruction which it stands
//! for, as a signal's frame is. An unwinder goes on from there with the module's own
//! tables, so saved registers and cleanups need no copies.

use crate::Placement;
use crate::template::{Row, Template};
use crate::x86_64::DWARF_REGISTERS;

/// An unwinder reads an entry from its start, and each entry costs 25 bytes.
const ROWS_PER_ENTRY: usize = 64;
const HEADER_BYTES: usize = 12;
const INDEX_ENTRY_BYTES: usize = 8;

const UNSIGNED_4: u8 = 0x03;
const SIGNED_4_FROM_HERE: u8 = 0x1b;
const SIGNED_4_FROM_HEADER: u8 = 0x3b;

const DW_CFA_ADVANCE_LOC: u8 = 0x40;
const DW_CFA_ADVANCE_LOC4: u8 = 0x04;
const DW_CFA_DEF_CFA: u8 = 0x0c;
const DW_CFA_DEF_CFA_OFFSET: u8 = 0x0e;
const DW_CFA_VAL_EXPRESSION: u8 = 0x16;
const DW_OP_CONST8U: u8 = 0x0e;

/// An `.eh_frame_hdr` and an `.eh_frame` to be put at `at`. Their size depends only on `template`.
pub fn write(template: &Template, placement: &Placement, at: u64) -> Vec<u8> {
    let entries = template.rows.chunks(ROWS_PER_ENTRY);
    let common = (HEADER_BYTES + INDEX_ENTRY_BYTES * entries.len()).next_multiple_of(8);
    let mut table = vec![1, SIGNED_4_FROM_HERE, UNSIGNED_4, SIGNED_4_FROM_HEADER];
    put(&mut table, common as u32 - 4);
    put(&mut table, entries.len() as u32);
    table.resize(common, 0);
    put_record(&mut table, put_common_entry);
    for (number, rows) in entries.enumerate() {
        let next = template.rows.get((number + 1) * ROWS_PER_ENTRY);
        let end = next.map_or(template.bytes.len() as u32, |row| row.offset);
        let start = (placement.code.wrapping_sub(at) as u32).wrapping_add(rows[0].offset);
        let indexed = [start, table.len() as u32].map(u32::to_le_bytes);
        table[HEADER_BYTES + INDEX_ENTRY_BYTES * number..][..INDEX_ENTRY_BYTES]
            .copy_from_slice(indexed.as_flattened());
        put_record(&mut table, |table| {
            let here = table.len() as u32;
            put(table, here - common as u32);
            put(table, start.wrapping_sub(here + 4));
            put(table, end - rows[0].offset);
            table.push(0);
            put_rows(table, rows, placement.bias);
        });
    }
    put(&mut table, 0);
    table
}

fn put(table: &mut Vec<u8>, word: u32) {
    table.extend(word.to_le_bytes());
}

/// Adds what `write` adds, padded and with its length in front.
fn put_record(table: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = table.len();
    put(table, 0);
    write(table);
    table.resize(table.len().next_multiple_of(8), 0);
    let length = (table.len() - start - 4) as u32;
    table[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

fn put_common_entry(table: &mut Vec<u8>) {
    const VERSION: u8 = 1;
    const ALIGNMENTS_1_AND_MINUS_8: [u8; 2] = [1, 0x78];
    let (stack_pointer, return_address) = DWARF_REGISTERS;
    put(table, 0);
    table.push(VERSION);
    // `S` says that the caller's address is that of an instruction yet to run.
    table.extend(b"zRS\0");
    table.extend(ALIGNMENTS_1_AND_MINUS_8);
    table.extend([return_address, 1, SIGNED_4_FROM_HERE]);
    table.extend([DW_CFA_DEF_CFA, stack_pointer, 0]);
}

fn put_rows(table: &mut Vec<u8>, rows: &[Row], bias: u64) {
    let (mut offset, mut pushed, mut original) = (rows[0].offset, 0, None);
    for row in rows {
        match row.offset - offset {
            0 => {}
            bytes @ 1..0x40 => table.push(DW_CFA_ADVANCE_LOC | bytes as u8),
            bytes => {
                table.push(DW_CFA_ADVANCE_LOC4);
                put(table, bytes);
            }
        }
        if row.pushed != pushed {
            table.push(DW_CFA_DEF_CFA_OFFSET);
            match row.pushed {
                0..0x80 => table.push(row.pushed as u8),
                _ => table.extend([row.pushed as u8 | 0x80, (row.pushed >> 7) as u8]),
            }
        }
        if original != Some(row.original) {
            table.extend([DW_CFA_VAL_EXPRESSION, DWARF_REGISTERS.1, 9, DW_OP_CONST8U]);
            table.extend(row.original.wrapping_add(bias).to_le_bytes());
        }
        (offset, pushed, original) = (row.offset, row.pushed, Some(row.original));
    }
}
