//! Brings a process's code up to date with what is wanted. All that can be is worked out
//! first, while the process runs.

use super::install::Job;
use super::region::{Header, Region, Regions};
use super::surroundings::Surroundings;
use super::syscalls::SyscallSites;
use super::threads::{self, Threads};
use super::wanted::Wanted;
use super::{Work, lock, modules};
use anyhow::{Context, Result};
use byteorder::{ByteOrder, NativeEndian};
use std::ops::Range;
use std::time::Duration;
use trtools_collect::outside::Memory;
use trtools_probe::Visit;
use trtools_procfs as procfs;

/// Why a process is being patched.
pub enum Occasion<'a> {
    /// A program is starting, and its one thread is stopped.
    Start(&'a mut Visit),
    /// This thread has loaded libraries.
    Load(u32, Duration),
    /// Any thread may be anywhere.
    Attach(u32, Duration),
}

impl Work {
    /// Whether this recording has patched a thread's process.
    pub fn is_patched(&self, tid: u32) -> bool {
        let regions = || {
            Some(Regions::find(
                &Memory(procfs::open_memory(tid).ok()?),
                &procfs::mappings(tid).ok()?,
            ))
        };
        match regions() {
            Some(regions) => regions.has_owner(|owner| owner == self.setup.cookie),
            None if !threads::has_ended(tid) => {
                let reason = procfs::why_memory_is_closed(tid);
                self.remarks
                    .warn_of(tid, &format!("is not patched any further: {reason}"));
                false
            }
            None => false,
        }
    }

    pub fn patch_new_libraries(&self, tid: u32) {
        let result = threads::persist(tid, |patience| self.sync(Occasion::Load(tid, patience)));
        if let Some(error) = result.err().filter(|error| !threads::is_an_end(error, tid)) {
            (self.remarks).warn_of(
                tid,
                &format!("has loaded a library that is not patched: {error:#}"),
            );
        }
    }

    /// Returns whether there was anything to do.
    pub fn sync(&self, occasion: Occasion) -> Result<bool> {
        let (tid, finished_call) = match &occasion {
            Occasion::Start(visit) => (visit.tid(), Some(visit.registers(visit.tid())?.ip() - 2)),
            Occasion::Load(tid, _) | Occasion::Attach(tid, _) => (*tid, None),
        };
        let is_open = self.is_open.read().unwrap_or_else(|it| it.into_inner());
        if !*is_open {
            return Ok(false);
        }
        let pid = procfs::process_of(tid).unwrap_or(tid);
        let _turn = lock(&self.turns[pid as usize % self.turns.len()]);
        let (memory, mappings) = (Memory(procfs::open_memory(tid)?), procfs::mappings(tid)?);
        let regions = Regions::find(&memory, &mappings);
        let mut taken = Vec::from_iter(mappings.iter().map(|it| it.range.clone()));
        let mut modules = modules::find(tid, &mappings);
        // Only imports can add to a module that has been patched. The loader's region lists the others.
        modules.retain(|module| {
            let is_done =
                |(_, header): &(_, Header)| header.is_in_place(self.setup.cookie, &memory);
            self.setup.choice.libcalls
                || module.is_system()
                || !regions.at(&module.text).iter().any(is_done)
        });
        let wanted = self.wanted(tid, modules)?;
        let (mut jobs, mut placed) = (Vec::new(), Vec::new());
        for wanted in &wanted {
            let found = regions.of(&wanted.module.text, &wanted.file);
            match place(wanted, found, &mut taken) {
                Ok(region) => {
                    placed.push((wanted, region));
                    jobs.extend(self.prepare(
                        wanted,
                        region,
                        found.map(|it| it.1),
                        finished_call,
                        &memory,
                    )?);
                }
                Err(error) => self
                    .remarks
                    .warn(format!("{} is not patched: {error}", wanted.module.name)),
            }
        }
        if jobs.is_empty() {
            return Ok(false);
        }
        let surroundings = Surroundings::of(tid, self)?;
        lock(&self.images).extend(modules::image_of(tid));

        let mut own_visit = None;
        let (visit, wait_for_all) = match occasion {
            Occasion::Start(visit) => (visit, None),
            // A library that is running may have what a new one imports, or have come during an attach.
            Occasion::Load(_, patience)
                if !self.setup.choice.libcalls && self.is_attached.get().is_none() =>
            {
                (own_visit.insert(Visit::begin(tid, patience)?), None)
            }
            Occasion::Load(_, patience) | Occasion::Attach(_, patience) => (
                own_visit.insert(Visit::begin(tid, patience)?),
                Some(patience),
            ),
        };
        for job in &jobs {
            job.write_stubs(&memory, visit)
                .with_context(|| format!("cannot make room beside {}", job.wanted.module.name))?;
        }
        super::unwinder::tell(&placed, &memory)?;
        if let Some(patience) = wait_for_all {
            visit.stop_all(patience)?;
        }
        let threads = Threads::read(visit, &memory)?;
        for job in &mut jobs {
            job.write_sites(&threads, &surroundings, &memory, visit)
                .context("cannot write to its code")?;
        }
        drop(own_visit);
        jobs.iter().for_each(|job| self.remark_on_job(job));
        Ok(true)
    }

    /// What a module lacks, if anything. `header` is its region's, if that has been mapped.
    fn prepare<'a>(
        &self,
        wanted: &'a Wanted,
        region: Region,
        header: Option<Header>,
        finished_call: Option<u64>,
        memory: &Memory,
    ) -> Result<Option<Job<'a>>> {
        let plan = &wanted.file.plan;
        let resumed = header.filter(|it| it.is_in_place(self.setup.cookie, memory));
        let mut words = vec![0; plan.functions.len() + 1];
        if resumed.is_some() {
            NativeEndian::read_u32_into(
                &memory.read(region.words, 4 * words.len() as u64)?,
                &mut words,
            );
        }
        let slots = self.list(wanted)?;
        let mut functions = Vec::new();
        for &index in &wanted.functions {
            let function = &plan.functions[index as usize];
            let word = if function.refusal.is_none() {
                slots[function.slot as usize]
            } else {
                0
            };
            if std::mem::replace(&mut words[index as usize + 1], word) != word {
                functions.push(index);
            }
        }
        let finished = finished_call.map(|address| address.wrapping_sub(wanted.bias));
        let syscalls = resumed
            .is_none()
            .then(|| SyscallSites::of(plan, self.setup.choice.syscalls, finished));
        let job = Job::new(wanted, region, header, functions, syscalls, &slots, words);
        if job.is_empty() {
            self.remark_on_job(&job);
            return Ok(None);
        }
        Ok(Some(job))
    }
}

fn place(
    wanted: &Wanted,
    found: Option<(u64, Header)>,
    taken: &mut Vec<Range<u64>>,
) -> Result<Region> {
    let (bias, plan) = (wanted.bias, &wanted.file.plan);
    (found.map(|(start, _)| Region::new(start, bias, plan)))
        .or_else(|| Region::in_gap(taken, bias, plan))
        .context("there is no free address within 2 GB of it")
}
