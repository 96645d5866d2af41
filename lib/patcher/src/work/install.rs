//! Writes one module's stubs, agent and sites into a process.

use super::agent::IMAGE;
use super::region::{Header, Region};
use super::surroundings::Surroundings;
use super::syscalls::SyscallSites;
use super::text::{self, Text};
use super::threads::Threads;
use super::wanted::Wanted;
use libc::{MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use std::mem::offset_of;
use trtools_collect::outside::Memory;
use trtools_format::names::Mark;
use trtools_patch::Edit;
use trtools_probe::Visit;
use trtools_replay::catalog::word_of;
use trtools_runtime::layout::{CAUTION_HIDDEN_CHILDREN, EXIT, Module};

/// Why a site that was planned can't be written in one process.
pub const CHANGED: &str = "its code in memory differs from its file's";
pub const IN_USE: &str = "a signal handler may return into the middle of a site";

/// What is to be written for a module.
pub struct Job<'a> {
    pub wanted: &'a Wanted,
    region: Region,
    /// The region's, if it has been mapped.
    header: Option<Header>,
    /// The functions to turn on.
    pub functions: Vec<u32>,
    /// `None` if the module has been set up for this recording, and only gains functions.
    pub syscalls: Option<SyscallSites<'a>>,
    /// The sites that turned out not to be safe, and why.
    pub unsafe_sites: FxHashMap<u32, &'static str>,
    /// Each site with its edits, in order of site.
    sites: Vec<(u32, Vec<Edit>)>,
    /// What goes into the region's code, by address.
    code: Vec<(u64, Vec<u8>)>,
    slots: Vec<u8>,
    words: Vec<u32>,
}

impl<'a> Job<'a> {
    pub fn new(
        wanted: &'a Wanted,
        region: Region,
        header: Option<Header>,
        functions: Vec<u32>,
        syscalls: Option<SyscallSites<'a>>,
        slots: &[u32],
        words: Vec<u32>,
    ) -> Self {
        let (plan, placement) = (&wanted.file.plan, &region.placement);
        let mut sites = Vec::from_iter(
            functions
                .iter()
                .flat_map(|&index| &plan.functions[index as usize].sites)
                .copied(),
        );
        if let Some(syscalls) = &syscalls {
            sites.extend(&syscalls.sites);
            sites.extend(plan.functions.iter().filter_map(|it| it.switch_site));
            let noticed = wanted
                .file
                .noticed
                .iter()
                .flatten()
                .filter(|_| wanted.module.is_system());
            sites.extend(noticed.filter_map(|&index| plan.functions[index].entry_site));
        }
        sites.sort_unstable();
        sites.dedup();
        let stub = |&site: &u32| {
            (
                placement.code + plan.sites[site as usize].stub.start as u64,
                plan.stub(site, placement),
            )
        };
        let mut code = Vec::from_iter(sites.iter().map(stub));
        if header.is_none() && !sites.is_empty() {
            code.push((region.unwind, plan.unwind_table(placement, region.unwind)));
        }
        let mut slots = Vec::from_iter(slots.iter().map(|&word| u64::from(word)));
        for function in plan.functions.iter().filter(|it| it.refusal.is_none()) {
            // Events name a computed jump's target by its address, so an entry must give its own.
            slots[function.slot as usize] |= function.address.wrapping_add(wanted.bias) << 32;
        }
        for function in plan.functions.iter().filter(|it| it.switch_site.is_some()) {
            slots[function.slot as usize] = (word_of(Mark::Departure) - EXIT).into();
        }
        Self {
            wanted,
            region,
            header,
            functions,
            syscalls,
            unsafe_sites: FxHashMap::default(),
            sites: sites
                .into_iter()
                .map(|site| (site, plan.edits(site, placement)))
                .collect(),
            code,
            slots: slots.into_iter().flat_map(u64::to_ne_bytes).collect(),
            words,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }

    fn write_header(
        &self,
        owner: u32,
        witness: (u64, u32),
        memory: &Memory,
        visit: &Visit,
    ) -> io::Result<()> {
        let header = Header {
            text: self.wanted.module.text.range.start,
            fingerprint: self.wanted.file.fingerprint,
            owner,
            witness,
        };
        text::write(memory, visit, self.region.start, &header.bytes())
    }

    /// Does what other threads can't notice. A stub that is there already gets the same bytes.
    pub fn write_stubs(&self, memory: &Memory, visit: &mut Visit) -> io::Result<()> {
        let Region {
            start,
            agent,
            data,
            end,
            ..
        } = self.region;
        if self.header.is_none() {
            // Some systems forbid making memory executable once it has been writable.
            let flags = (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE) as u64;
            let code = (PROT_READ | PROT_EXEC) as u64;
            visit.syscall(
                libc::SYS_mmap,
                [start, end - start, code, flags, u64::MAX, 0],
            )?;
            visit.syscall(
                libc::SYS_mprotect,
                [data, end - data, (PROT_READ | PROT_WRITE) as u64, 0, 0, 0],
            )?;
            text::write(memory, visit, agent, &IMAGE.bytes_at(agent))?;
        }
        let ranges = self
            .code
            .iter()
            .map(|(address, bytes)| *address..address + bytes.len() as u64);
        let pieces = self
            .code
            .iter()
            .map(|(address, bytes)| (*address, &bytes[..]));
        Text::read(memory, ranges).write(pieces, memory, visit)?;
        match self.header {
            None => self.write_header(0, (0, 0), memory, visit),
            Some(_) => Ok(()),
        }
    }

    /// Does the rest. Any thread that could be running the module must be stopped.
    pub fn write_sites(
        &mut self,
        threads: &Threads,
        surroundings: &Surroundings,
        memory: &Memory,
        visit: &Visit,
    ) -> io::Result<()> {
        let (plan, bias, placement) = (
            &self.wanted.file.plan,
            self.wanted.bias,
            self.region.placement,
        );
        let mut text = Text::read(
            memory,
            self.sites
                .iter()
                .flat_map(|(_, edits)| edits)
                .map(Edit::range),
        );
        self.find_unsafe_sites(&text, threads);
        let sites = Vec::from_iter(
            self.sites
                .iter()
                .filter(|(site, _)| !self.unsafe_sites.contains_key(site)),
        );
        let is_written = |site: u32| sites.binary_search_by_key(&site, |it| it.0).is_ok();
        if let Some(syscalls) = &self.syscalls {
            let hides_children = syscalls.hides_children(self.wanted.module.is_system())
                || !syscalls.sites.iter().all(|&site| is_written(site));
            self.set_up_agent(surroundings, hides_children, memory)?;
            let mut edits = sites.iter().flat_map(|(_, edits)| edits);
            let witness =
                edits.find_map(|it| Some((it.address, u32::from_ne_bytes(*it.new.first_chunk()?))));
            self.write_header(
                surroundings.cookie(),
                witness.unwrap_or_default(),
                memory,
                visit,
            )?;
        }
        memory.write(placement.slots, 0, &self.slots)?;
        memory.write(
            self.region.words,
            0,
            &Vec::from_iter(self.words.iter().flat_map(|it| it.to_ne_bytes())),
        )?;
        for &(tid, address) in &threads.running_at {
            let address = address.wrapping_sub(bias);
            if plan.site_inside(address).is_some_and(is_written) {
                visit.divert(
                    tid,
                    plan.moved(address, &placement)
                        .ok_or(io::ErrorKind::Interrupted)?,
                )?;
            }
        }
        // Each site's edits go in order, so that the program can run if this process dies between two.
        for round in 0..sites
            .iter()
            .map(|(_, edits)| edits.len())
            .max()
            .unwrap_or(0)
        {
            let edits = sites.iter().filter_map(|(_, edits)| edits.get(round));
            text.write(
                edits.map(|edit| (edit.address, &edit.new[..])),
                memory,
                visit,
            )?;
        }
        let mut mask = memory.read(placement.mask, self.region.mask_bytes)?;
        let traced = self
            .functions
            .iter()
            .copied()
            .filter(|&it| self.why_unsafe(it).is_none());
        let marked = (0..)
            .zip(&plan.functions)
            .filter_map(|(index, it)| it.switch_site.and(Some(index)));
        for bit in traced.chain(marked).map(|index| index + 1) {
            mask[bit as usize / 8] |= 1 << (bit % 8);
        }
        memory.write(placement.mask, 0, &mask)
    }

    /// Why a function was left out of this process, if it was.
    pub fn why_unsafe(&self, function: u32) -> Option<&'static str> {
        let sites = &self.wanted.file.plan.functions[function as usize].sites;
        sites
            .iter()
            .find_map(|site| self.unsafe_sites.get(site))
            .copied()
    }

    fn find_unsafe_sites(&mut self, text: &Text, threads: &Threads) {
        let (plan, bias) = (&self.wanted.file.plan, self.wanted.bias);
        let addresses = threads.stack_words().map(|word| word.wrapping_sub(bias));
        let in_use = FxHashSet::from_iter(
            addresses
                .filter(|it| plan.extent.contains(it))
                .filter_map(|it| plan.site_inside(it)),
        );
        for (site, edits) in &self.sites {
            // A site can serve two functions, and may have been written for the other.
            if edits.iter().all(|edit| text.has(edit.address, &edit.new)) {
                continue;
            }
            if !edits
                .iter()
                .all(|edit| text.has(edit.address, &edit.old) || text.has(edit.address, &edit.new))
            {
                self.unsafe_sites.insert(*site, CHANGED);
            } else if in_use.contains(site) {
                self.unsafe_sites.insert(*site, IN_USE);
            }
        }
    }

    fn set_up_agent(
        &self,
        surroundings: &Surroundings,
        hides_children: bool,
        memory: &Memory,
    ) -> io::Result<()> {
        let (region, module) = (&self.region, self.region.module());
        memory.write(
            region.placement.mask,
            0,
            &vec![0; region.mask_bytes as usize],
        )?;
        memory.write(region.state(), 0, &surroundings.state)?;
        for (offset, address) in [
            (offset_of!(Module, address), module),
            (offset_of!(Module, table), region.words),
            (offset_of!(Module, table_end), region.placement.mask),
            (offset_of!(Module, mask), region.placement.mask),
            (offset_of!(Module, hot), 0),
        ] {
            memory.write(module, offset, &address.to_ne_bytes())?;
        }
        let hidden = if hides_children {
            CAUTION_HIDDEN_CHILDREN
        } else {
            0
        };
        let own = [
            (offset_of!(Module, mask_bytes), region.mask_bytes as u32),
            (offset_of!(Module, traits), self.wanted.file.traits),
            (offset_of!(Module, cautions), surroundings.cautions | hidden),
        ];
        (own.iter().chain(&surroundings.fields))
            .try_for_each(|(offset, word)| memory.write(module, *offset, &word.to_ne_bytes()))
    }
}
