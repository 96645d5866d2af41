//! Enables the functions of the kernel's loadable modules.

use crate::sys::device::{Device, Module};
use anyhow::{Context, Result};
use std::io::ErrorKind::NotFound;
use trtools_replay::catalog::{ModuleFile, SlotCatalog};

/// Follows the modules of a kernel, in the order in which they were loaded.
pub struct Modules<'a> {
    device: &'a Device,
    /// The lowest number that a module can have if it is yet to be seen.
    next: u32,
}

impl<'a> Modules<'a> {
    /// `None` if the kernel can't have modules with trace points.
    pub fn of(device: &'a Device) -> Option<Self> {
        let asked = device.read_module(u32::MAX);
        let is_unknown = asked.is_err_and(|error| error.raw_os_error() == Some(libc::ENOTTY));
        (!is_unknown).then_some(Self { device, next: 0 })
    }

    /// Enables the modules that have come since the last call, and returns their bits. The
    /// kernel sets those by itself only if it is recording.
    pub fn enable_new(&mut self, catalog: &mut SlotCatalog) -> Result<Vec<u8>> {
        let mut bits = Vec::new();
        loop {
            let module = match self.device.read_module(self.next) {
                Err(error) if error.kind() == NotFound => return Ok(bits),
                read => read.context("cannot read a module's table of names")?,
            };
            let Module {
                number,
                name,
                table,
            } = module;
            self.next = number + 1;
            // The kernel doesn't know a module's file, so this is the name that kallsyms gives it.
            let file = || ModuleFile {
                path: format!("[{name}]"),
                build_id: None,
            };
            let failure = || format!("cannot enable the module {name}");
            let answer = catalog.add_file(table, file).with_context(failure)?;
            match self.device.fill_module(number, &answer.table, &answer.mask) {
                // It has been unloaded meanwhile.
                Err(error) if error.kind() == NotFound => {}
                filled => filled.with_context(failure)?,
            }
            add_bits(&mut bits, &answer.mask);
        }
    }
}

/// Sets in one bit vector the bits of another.
pub fn add_bits(bits: &mut Vec<u8>, more: &[u8]) {
    bits.resize(bits.len().max(more.len()), 0);
    for (byte, more) in bits.iter_mut().zip(more) {
        *byte |= more;
    }
}
