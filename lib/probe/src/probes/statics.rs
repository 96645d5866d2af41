//! Static probes: their breakpoints, their semaphores and their arguments.

use super::module::Module;
use super::space::Space;
use super::text::{Role, Text};
use super::{Chooser, Probes};
use crate::{Memory, Registers};
use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use trtools_binary::image::Placed;
use trtools_binary::static_probes::{Argument, Operand};

/// The static probes that are enabled in one address space.
#[derive(Clone, Default)]
pub struct Statics {
    /// By address and tag.
    sites: BTreeMap<(u64, u32), Site>,
    /// By address. Several sites may share one.
    semaphores: BTreeMap<u64, Semaphore>,
}

#[derive(Clone)]
struct Site {
    arguments: Vec<Argument>,
    bias: u64,
}

#[derive(Clone)]
struct Semaphore {
    /// One of its sites, with whose module it goes.
    site: u64,
    /// The count before we raised it.
    original: u16,
}

impl Statics {
    /// The tags of the probes at an address.
    pub fn tags_at(&self, address: u64) -> Vec<u32> {
        let sites = self.sites.range((address, 0)..=(address, u32::MAX));
        sites.map(|(&(_, tag), _)| tag).collect()
    }

    /// Forgets the probes of code that is no longer mapped.
    pub fn forget(&mut self, code: &Range<u64>) {
        self.sites.retain(|(address, _), _| !code.contains(address));
        self.semaphores.retain(|_, it| !code.contains(&it.site));
    }

    fn raise(&mut self, address: u64, site: u64, text: &Text) -> Option<()> {
        if let Entry::Vacant(vacancy) = self.semaphores.entry(address) {
            let original = count_at(address, text)?;
            (text.write(address, &original.checked_add(1)?.to_ne_bytes())).ok()?;
            vacancy.insert(Semaphore { site, original });
        }
        Some(())
    }

    /// Takes our part out of each count. They are remembered, since a child that we have not
    /// heard of yet may have a raised copy.
    pub fn lower_semaphores(&self, text: &Text) {
        for (&address, semaphore) in &self.semaphores {
            if let Some(count) = count_at(address, text).filter(|&it| it > semaphore.original) {
                // It fails only where the process or the mapping has just gone.
                let _ = text.write(address, &(count - 1).to_ne_bytes());
            }
        }
    }
}

fn count_at(address: u64, text: &Text) -> Option<u16> {
    let bytes = text.read(address..address.checked_add(2)?);
    Some(u16::from_ne_bytes(bytes.try_into().ok()?))
}

impl Space {
    pub(super) fn offer_statics(
        &mut self,
        module: &Module,
        placed: Placed,
        chooser: &mut dyn Chooser,
    ) {
        for probe in &placed.image.static_probes {
            let (address, bias) = (probe.address.wrapping_add(placed.bias), placed.bias);
            // The linker keeps the notes of code that it has discarded.
            if !module.text.contains(&address) {
                continue;
            }
            let names = &placed.image.functions.names_around(probe.address);
            let Some(tag) = chooser.choose_static(self.pid, module, names, probe) else {
                continue;
            };
            let arguments = probe.arguments.clone();
            (self.statics.sites).insert((address, tag), Site { arguments, bias });
            self.text.add(address, Role::Static);
            if let Some(semaphore) = probe.semaphore.map(|it| it.wrapping_add(bias))
                && self.statics.raise(semaphore, address, &self.text).is_none()
            {
                self.warnings.push(format!(
                    "{}:{} in {} may not fire, since its semaphore can't be set",
                    probe.provider, probe.name, module.name
                ));
            }
        }
    }
}

impl Probes {
    /// An argument of the static probe at which a thread has stopped. Those past the last are 0.
    /// For one that can't be read, the error is the note's description of it.
    pub fn static_argument(
        &self,
        tid: u32,
        registers: &Registers,
        tag: u32,
        index: usize,
    ) -> Result<u64, String> {
        let space = self.threads.get(&tid).map(|it| it.space.borrow());
        let site = (space.as_ref()).and_then(|it| it.statics.sites.get(&(registers.ip(), tag)));
        match site.and_then(|site| Some((site.arguments.get(index)?, site.bias))) {
            Some((argument, bias)) => value(argument, bias, registers, Memory::of(tid))
                .ok_or_else(|| argument.text.clone()),
            None => Ok(0),
        }
    }
}

fn value(argument: &Argument, bias: u64, registers: &Registers, memory: Memory) -> Option<u64> {
    let operand: &Operand = argument.operand.as_ref()?;
    let size = Some(usize::from(argument.size.unsigned_abs())).filter(|it| (1..=8).contains(it))?;
    let mut sum = (operand.constant).wrapping_add(if operand.is_in_file { bias } else { 0 });
    for (name, factor) in &operand.registers {
        sum = sum.wrapping_add(registers.part_by_name(name)?.wrapping_mul(*factor));
    }
    let mut bytes = sum.to_le_bytes();
    if operand.is_in_memory && !memory.read_exact(sum, &mut bytes[..size]) {
        return None;
    }
    let unused = 64 - 8 * size;
    let high = u64::from_le_bytes(bytes) << unused;
    Some(match argument.size < 0 {
        true => (high as i64 >> unused) as u64,
        false => high >> unused,
    })
}
