//! An earlier recording that a module still names.

use super::memory::Memory;
use crate::Segment;
use anyhow::{Result, bail};
use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;
use trtools_runtime::layout::pool::{COMPACT, PAGE_BYTES};
use trtools_runtime::layout::{COLLECTOR_ALIVE, Hot, Lane, MAGIC, Module, Shared};

/// Fails if another `tracex` is recording the module. If that one was killed, this takes
/// its lanes from their owners, who would otherwise go on writing to them.
pub fn check_free(memory: &Memory, module: u64, pid: u32) -> Result<()> {
    let cookie = memory.cookie(module);
    if cookie == 0 {
        return Ok(());
    }
    let hot = memory.read_address(module, offset_of!(Module, hot))?;
    let collector =
        release_if_dead(memory, hot, cookie).or_else(|| collector_to_be(memory, module, cookie));
    match collector.map(|word| word & COLLECTOR_ALIVE) {
        None | Some(0) => Ok(()),
        Some(collector) => {
            bail!("process {pid} is being recorded by tracex {collector}; stop that one first")
        }
    }
}

/// The collector of a recording that the module has yet to join.
fn collector_to_be(memory: &Memory, module: u64, cookie: u32) -> Option<u32> {
    let segment =
        Segment::open(memory.read_word(module, offset_of!(Module, segment)).ok()?).ok()?;
    let shared: &Shared = segment.at(0)?;
    (shared.cookie.load(SeqCst) == cookie).then(|| shared.collector.load(SeqCst))
}

/// The collector of one that it has joined, which may be in files that only the process can reach.
fn release_if_dead(memory: &Memory, hot: u64, cookie: u32) -> Option<u32> {
    let lanes = memory.read_address(hot, offset_of!(Hot, lanes)).ok()?;
    let shared = lanes.checked_sub(size_of::<Shared>() as u64)?;
    let word = |offset| memory.read_word(shared, offset).ok();
    if (
        word(offset_of!(Shared, magic))?,
        word(offset_of!(Shared, cookie))?,
    ) != (MAGIC, cookie)
    {
        return None;
    }
    let collector = word(offset_of!(Shared, collector))?;
    if collector & COLLECTOR_ALIVE == 0 {
        let stride = match word(offset_of!(Shared, layout))? {
            COMPACT => PAGE_BYTES as usize,
            _ => size_of::<Lane>(),
        };
        for cpu in 0..memory.read_word(hot, offset_of!(Hot, cpus)).ok()? as usize {
            memory
                .write(lanes, cpu * stride + offset_of!(Lane, owner), &[0; 8])
                .ok()?;
        }
    }
    Some(collector)
}
