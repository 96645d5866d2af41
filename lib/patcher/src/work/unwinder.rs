//! Lets a program's own unwinder through the stubs and agents.

use super::region::{Header, Region};
use super::wanted::Wanted;
use byteorder::{ByteOrder, NativeEndian};
use rustc_hash::FxHashSet;
use std::io;
use std::mem::offset_of;
use trtools_collect::outside::Memory;
use trtools_runtime::layout::agent::{Agent, NOTICE_FIND_OBJECT, STRETCHES, Stretch};

/// Adds the regions' code to the list by which an agent answers for `_dl_find_object`.
pub fn tell(placed: &[(&Wanted, Region)], memory: &Memory) -> io::Result<()> {
    const BYTES: usize = size_of::<Stretch>();
    let is_mapped = |(_, region): &&(_, Region)| Header::read(memory, region.start).is_some();
    let placed = Vec::from_iter(placed.iter().filter(is_mapped));
    for (_, home) in placed
        .iter()
        .filter(|(it, _)| it.file.noticed[NOTICE_FIND_OBJECT as usize].is_some())
    {
        let list = home.state() + offset_of!(Agent, stretches) as u64;
        let bytes = memory.read(list, u64::from(STRETCHES) * BYTES as u64)?;
        let starts = bytes.chunks(BYTES).map(NativeEndian::read_u64);
        let known = FxHashSet::from_iter(starts.take_while(|&start| start != 0));
        let new = placed
            .iter()
            .flat_map(|(_, region)| region.stretches())
            .filter(|it| !known.contains(&it[0]));
        for (index, [start, end, frames]) in (known.len()..STRETCHES as usize).zip(new) {
            // Other threads read the list meanwhile, as far as the first entry with no end.
            for (offset, word) in [
                (offset_of!(Stretch, start), start),
                (offset_of!(Stretch, frames), frames),
                (offset_of!(Stretch, end), end),
            ] {
                memory.write(list, index * BYTES + offset, &word.to_ne_bytes())?;
            }
        }
    }
    Ok(())
}
