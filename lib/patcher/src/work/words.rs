//! The numbers that a file's events carry, which the collector's catalog gives out.

use super::wanted::Wanted;
use super::{Work, lock};
use crate::link::Report;
use anyhow::Result;
use byteorder::{ByteOrder, LittleEndian};
use trtools_format::names::{self, MAX_NAME_BYTES, Table};
use trtools_patch::{Plan, TailTarget};

pub struct Words {
    /// By function: whether the catalog has it.
    is_listed: Vec<bool>,
    /// By slot. A function that is not enabled has 0.
    pub slots: Vec<u32>,
}

impl Words {
    pub fn new(plan: &Plan) -> Self {
        Self {
            is_listed: vec![false; plan.functions.len()],
            slots: vec![0; plan.slots],
        }
    }
}

/// The start of a name that is too long for a trace.
fn clipped(name: &str) -> &str {
    let ends = (0..=name.len().min(MAX_NAME_BYTES)).rev();
    ends.into_iter()
        .find_map(|end| name.get(..end))
        .unwrap_or_default()
}

impl Work {
    /// Offers the catalog those of the wanted functions that it lacks, and returns the file's slots.
    pub fn list(&self, wanted: &Wanted) -> Result<Vec<u32>> {
        let (file, functions) = (&wanted.file, &wanted.functions);
        let (plan, mut words) = (&file.plan, lock(&file.words));
        let mut new = Vec::from_iter(functions.iter().map(|&index| index as usize));
        new.retain(|&index| !words.is_listed[index] && plan.functions[index].refusal.is_none());
        if new.is_empty() {
            return Ok(words.slots.clone());
        }
        let names = Vec::from_iter((0..plan.functions.len()).map(|index| file.name_of(index)));
        let entries = Vec::from_iter(new.iter().map(|&index| {
            let function = &plan.functions[index];
            let targets = function.tail_calls.iter().map(|(target, _)| match target {
                TailTarget::Function(index) => (clipped(&names[*index]), 0),
                TailTarget::Import(name) => (clipped(name), 0),
            });
            names::Function {
                ordinal: index as u32 + 1,
                name: clipped(&names[index]),
                source: &function.source,
                aliases: function
                    .names
                    .iter()
                    .skip(1)
                    .map(|name| clipped(name))
                    .collect(),
                frame_bytes: function.frame_bytes,
                hook_offset: 0,
                slot: 0,
                tail_calls: targets.collect(),
            }
        }));
        let answer = self.collector.ask(&Report::Table {
            tid: wanted.tid,
            path: file.path.clone(),
            build_id: file.build_id.clone(),
            table: names::encode(&entries, file.traits),
        })?;
        for (&index, entry) in new.iter().zip(Table::parse(&answer)?.functions) {
            let function = &plan.functions[index];
            let jumps = function.tail_calls.iter().zip(&entry.tail_calls);
            let pairs = jumps.map(|(ours, theirs)| (ours.1, theirs.1));
            for (slot, offset) in pairs.chain([(function.slot, entry.slot)]) {
                words.slots[slot as usize] = LittleEndian::read_u32(&answer[offset..]);
            }
            words.is_listed[index] = true;
        }
        Ok(words.slots.clone())
    }
}
