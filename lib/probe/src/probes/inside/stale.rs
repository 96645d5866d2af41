//! Takes out the sites that a killed tracer has left. Each region has a log of its edits for that.

use crate::probes::Probes;
use crate::probes::text::Text;
use crate::procfs;
use crate::sys::ptrace;
use byteorder::{ByteOrder, NativeEndian};
use std::ops::Range;
use trtools_patch::Edit;

/// It is also the name of a pool's file.
const MAGIC: &[u8; 8] = b"trprobe\0";
const LONGEST_EDIT: usize = 7;
pub const LOG_ENTRY_BYTES: u64 = 24;

/// The start of a region, whose log lies at its end.
pub fn header(log: &Range<u64>) -> Vec<u8> {
    [*MAGIC, log.start.to_ne_bytes(), log.end.to_ne_bytes()].concat()
}

/// The address, and then each version's length and bytes.
pub fn log_entry(edit: &Edit) -> Vec<u8> {
    let mut entry = edit.address.to_ne_bytes().to_vec();
    for bytes in [&edit.old, &edit.new] {
        entry.push(bytes.len() as u8);
        entry.extend(
            bytes
                .iter()
                .copied()
                .chain([0; LONGEST_EDIT])
                .take(LONGEST_EDIT),
        );
    }
    entry
}

/// The edits of the region with which `mapped` begins, if it does, and the region's end.
fn read_log(text: &Text, mapped: &Range<u64>) -> Option<(Vec<Edit>, u64)> {
    let header = text.read(mapped.start..mapped.start + 24);
    let (start, end) = header.strip_prefix(MAGIC)?.get(..16)?.split_at(8);
    let [start, end] = [start, end].map(NativeEndian::read_u64);
    [mapped.start + 1, start, end, mapped.end]
        .is_sorted()
        .then_some(())?;
    let version = |bytes: &[u8]| Some(bytes[1..].get(..usize::from(bytes[0]))?.to_vec());
    let entry = |bytes: &[u8]| {
        let (address, old, new) = (
            NativeEndian::read_u64(bytes),
            version(&bytes[8..16])?,
            version(&bytes[16..])?,
        );
        (address != 0 && old.len() == new.len()).then_some(Edit { address, old, new })
    };
    let log = text.read(start..end);
    Some((
        log.chunks_exact(LOG_ENTRY_BYTES as usize)
            .map_while(entry)
            .collect(),
        end,
    ))
}

impl Probes {
    /// Their regions stay, since a thread or a signal's frame may still be in one.
    pub(in crate::probes) fn remove_stale_sites(&mut self, tid: u32) -> Option<()> {
        let shared = self.space_of(tid)?;
        for mapping in procfs::mappings(tid)
            .ok()?
            .iter()
            .filter(|it| it.is_code() && it.inode == 0)
        {
            // The kernel joins the mappings of regions that lie side by side.
            let mut rest = mapping.range.clone();
            while let Some((mut edits, end)) = read_log(&shared.borrow().text, &rest) {
                let threads = self.hold_others(tid);
                let text = &shared.borrow().text;
                edits.retain(|edit| text.read(edit.range()) == edit.new);
                for tid in threads {
                    let Some(mut registers) = ptrace::registers(tid) else {
                        continue;
                    };
                    // A thread at a jump in padding must go on. One that is in a system call is
                    // in the program's own code, where the kernel may take it back a step.
                    let is_in_call = registers.syscall_number() >= 0;
                    let here =
                        (edits.iter()).find(|it| it.address == registers.ip() && !is_in_call);
                    if let Some(target) = here.and_then(Edit::jump_target) {
                        registers.set_ip(target);
                        ptrace::set_registers(tid, &registers);
                    }
                }
                text.restore(&edits);
                rest.start = end;
            }
        }
        Some(())
    }
}
