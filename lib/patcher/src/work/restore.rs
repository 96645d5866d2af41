//! Puts the code of patched processes back as it was.

use super::files::Planned;
use super::region::{Header, Region, Regions};
use super::text::{self, Text};
use super::threads::{self, Threads};
use super::{Work, modules};
use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;
use trtools_collect::outside::Memory;
use trtools_patch::Edit;
use trtools_probe::Visit;
use trtools_procfs as procfs;

/// Tests the cookie of the recording that patched a module.
pub type IsOwner<'a> = &'a (dyn Fn(u32) -> bool + Sync);

/// A module that may have edits in it.
pub struct Patched {
    pub region: Region,
    header: Header,
    file: Arc<Planned>,
}

impl Work {
    /// Restores every process that runs one of these programs, as [`modules::image_of`] knows them.
    pub fn restore_all(&self, images: &FxHashSet<u64>, is_owner: IsOwner) {
        let mut seen = FxHashSet::default();
        // Until a process is restored, it may fork more that are not.
        loop {
            let mut family = procfs::processes();
            family.retain(|&pid| {
                seen.insert(pid)
                    && modules::image_of(procfs::living_thread(pid))
                        .is_some_and(|it| images.contains(&it))
            });
            if family.is_empty() {
                return;
            }
            // A child of `vfork` shares its parent's memory, which is safe to write only when that one is stopped.
            family.sort_by_cached_key(|&pid| {
                std::iter::successors(Some(pid), |&it| procfs::parent(it)).count()
            });
            for pid in family {
                let result =
                    threads::persist(pid, |patience| self.restore(pid, is_owner, patience));
                if let Some(error) = result
                    .err()
                    .filter(|it| !threads::is_an_end(it, procfs::living_thread(pid)))
                {
                    self.remarks.warn_of(
                        pid,
                        &format!("keeps its patches, which are turned off: {error:#}"),
                    );
                }
            }
        }
    }

    /// The modules of a thread's process that such an owner has patched.
    pub fn patched(&self, tid: u32, memory: &Memory, is_owner: IsOwner) -> Result<Vec<Patched>> {
        let mappings = procfs::mappings(tid)?;
        let (regions, mut found) = (Regions::find(memory, &mappings), Vec::new());
        for module in modules::find(tid, &mappings) {
            if !regions
                .at(&module.text)
                .iter()
                .any(|(_, header)| is_owner(header.owner))
            {
                continue;
            }
            // Another file may have been loaded in the place of the one that was patched.
            let Ok(file) = self.files.plan(&module, tid) else {
                continue;
            };
            if let Some(((start, header), bias)) =
                regions.of(&module.text, &file).zip(file.bias(&module.text))
                && is_owner(header.owner)
            {
                let region = Region::new(start, bias, &file.plan);
                found.push(Patched {
                    region,
                    header,
                    file,
                });
            }
        }
        Ok(found)
    }

    fn restore(&self, pid: u32, is_owner: IsOwner, patience: Duration) -> Result<()> {
        let tid = procfs::living_thread(pid);
        let memory = Memory(procfs::open_memory(tid)?);
        let patched = self.patched(tid, &memory, is_owner)?;
        if patched.is_empty() {
            return Ok(());
        }
        let sites = Vec::from_iter(patched.iter().map(|module| module.sites_in_place(&memory)));
        let mut visit = Visit::begin(tid, patience).map_err(|error| {
            match procfs::has_memory(procfs::living_thread(pid)) {
                true if procfs::has_ended(tid) => io::ErrorKind::Interrupted.into(),
                _ => error,
            }
        })?;
        visit.stop_all(patience)?;
        let (threads, mut is_whole) = (Threads::read(&visit, &memory)?, true);
        for (module, sites) in patched.iter().zip(sites) {
            // Another patcher may have got here first.
            if Header::read(&memory, module.region.start) == Some(module.header) {
                is_whole &= module.restore(sites, &threads, &memory, &visit)?;
            }
        }
        ensure!(
            is_whole,
            io::Error::new(
                io::ErrorKind::Interrupted,
                "a signal handler is to return into a site"
            )
        );
        Ok(())
    }
}

impl Patched {
    /// The edits of each site that has any in the process.
    fn sites_in_place(&self, memory: &Memory) -> Vec<Vec<Edit>> {
        let plan = &self.file.plan;
        let mut sites = Vec::from_iter(
            (0..plan.sites.len() as u32).map(|site| plan.edits(site, &self.region.placement)),
        );
        let text = Text::read(memory, sites.iter().flatten().map(Edit::range));
        sites.retain(|edits| edits.iter().any(|edit| text.has(edit.address, &edit.new)));
        sites
    }

    /// Returns whether all of it could be.
    fn restore(
        &self,
        mut sites: Vec<Vec<Edit>>,
        threads: &Threads,
        memory: &Memory,
        visit: &Visit,
    ) -> io::Result<bool> {
        let region = &self.region;
        memory.write(
            region.placement.mask,
            0,
            &vec![0; region.mask_bytes as usize],
        )?;
        let mut text = Text::read(memory, sites.iter().flatten().map(Edit::range));
        for edits in &mut sites {
            edits.retain(|edit| text.has(edit.address, &edit.new));
        }
        // A site of several edits may have a jump in padding, where no thread can be left.
        let jumps = sites.iter().filter(|edits| edits.len() > 1).flatten();
        let jumps = FxHashMap::from_iter(
            jumps.filter_map(|edit| Some((edit.address, edit.jump_target()?))),
        );
        for (tid, address) in &threads.running_at {
            if let Some(&target) = jumps.get(address) {
                visit.divert(*tid, target)?;
            }
        }
        let awaited =
            FxHashSet::from_iter(threads.interrupted_at().filter(|it| jumps.contains_key(it)));
        sites.retain(|edits| !edits.iter().any(|edit| awaited.contains(&edit.address)));
        for round in (0..sites.iter().map(Vec::len).max().unwrap_or(0)).rev() {
            let edits = sites.iter().filter_map(|edits| edits.get(round));
            text.write(
                edits.map(|edit| (edit.address, &edit.old[..])),
                memory,
                visit,
            )?;
        }
        if awaited.is_empty() {
            let header = Header {
                owner: 0,
                witness: (0, 0),
                ..self.header
            };
            text::write(memory, visit, region.start, &header.bytes())?;
        }
        Ok(awaited.is_empty())
    }
}
