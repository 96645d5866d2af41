//! The breakpoints in one address space, and the bytes that they cover.

use crate::x86_64::displace::Displaced;
use crate::x86_64::{BREAKPOINT, MAX_INSTRUCTION};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use trtools_patch::Edit;

const PAGE: u64 = 4096;

/// Why there is a breakpoint. At one address, they are served in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A call has returned here.
    Landing,
    /// The loader is changing the list of modules.
    Loader,
    /// The program's first instruction.
    ProgramStart,
    /// An indirect function is being resolved.
    Resolver,
    SignalAction,
    SignalMask,
    /// The start of a probed function.
    Entry,
    /// A probe with this tag on an instruction.
    Instruction(u32),
    /// A probe of `sys/sdt.h`.
    Static,
    /// A return or jump in the function that starts at this address.
    Edge(u64),
}

#[derive(Clone)]
pub struct Site {
    original: u8,
    /// A lifted site is remembered, since a thread may have trapped on it already.
    pub is_lifted: bool,
    pub roles: Vec<Role>,
    /// Decoded at the first hit, when relocations have been applied.
    instruction: Option<Rc<Displaced>>,
}

#[derive(Clone)]
pub struct Text {
    /// `/proc/PID/mem`, which can write to read-only code, even while threads run.
    memory: Rc<File>,
    sites: BTreeMap<u64, Site>,
    unplanted: Vec<(u64, Role)>,
    /// The jumps to stubs, by address. A breakpoint may lie on one.
    edits: BTreeMap<u64, Rc<Edit>>,
    /// Set once the kernel has let code be read and not written.
    pub is_read_only: bool,
}

impl Text {
    pub fn open(tid: u32) -> io::Result<Self> {
        Ok(Self {
            memory: Rc::new(crate::procfs::open_memory(tid)?),
            sites: BTreeMap::new(),
            unplanted: Vec::new(),
            edits: BTreeMap::new(),
            is_read_only: false,
        })
    }

    /// The same breakpoints, in the copy that `fork` has made for `child`.
    pub fn copied_to(self, child: u32) -> io::Result<Self> {
        Ok(Self {
            sites: self.sites,
            unplanted: self.unplanted,
            edits: self.edits,
            ..Self::open(child)?
        })
    }

    /// Whether it has no breakpoint and no jump to a stub.
    pub fn is_untouched(&self) -> bool {
        self.sites.is_empty() && self.edits.is_empty()
    }

    pub fn site(&self, address: u64) -> Option<&Site> {
        self.sites.get(&address)
    }

    /// The program's own bytes, as many as can be read.
    pub fn read(&self, range: Range<u64>) -> Vec<u8> {
        const LONGEST_EDIT: u64 = 6;
        let mut bytes = self.read_edited(range.clone());
        for edit in self
            .edits
            .range(range.start.saturating_sub(LONGEST_EDIT)..range.end)
            .map(|it| it.1)
        {
            for (address, &old) in edit.range().zip(&edit.old) {
                let offset = address.wrapping_sub(range.start) as usize;
                bytes
                    .get_mut(offset)
                    .into_iter()
                    .for_each(|byte| *byte = old);
            }
        }
        bytes
    }

    /// The bytes that would run if there were no breakpoints.
    fn read_edited(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = self.read_raw(range.clone());
        for (address, site) in self
            .sites
            .range(range.start..range.start + bytes.len() as u64)
        {
            bytes[(address - range.start) as usize] = site.original;
        }
        bytes
    }

    fn read_raw(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let length = self.memory.read_at(&mut bytes, range.start).unwrap_or(0);
        bytes.truncate(length);
        bytes
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }

    /// Gives a function that does what [`Self::write`] does, without borrowing `self`.
    pub fn writer(&self) -> impl Fn(u64, &[u8]) -> Option<()> + use<> {
        let memory = self.memory.clone();
        move |address, bytes| memory.write_all_at(bytes, address).ok()
    }

    /// The instruction under a breakpoint.
    pub fn instruction(&mut self, address: u64) -> Option<Rc<Displaced>> {
        if self.sites.get(&address)?.instruction.is_none() {
            let code = self.read_edited(address..address + MAX_INSTRUCTION as u64);
            self.sites.get_mut(&address)?.instruction =
                Displaced::decode(&code, address).map(Rc::new);
        }
        self.sites[&address].instruction.clone()
    }

    /// Asks for a breakpoint, which [`Self::plant`] writes.
    pub fn add(&mut self, address: u64, role: Role) {
        match self.sites.get_mut(&address) {
            Some(site) => site.add(role),
            None => self.unplanted.push((address, role)),
        }
    }

    pub fn remove_role(&mut self, address: u64, role: Role) {
        if let Some(site) = self.sites.get_mut(&address) {
            site.roles.retain(|&other| other != role);
        }
        self.unplanted.retain(|&other| other != (address, role));
    }

    /// The breakpoints that have been asked for, and not yet written.
    pub fn unplanted(&self) -> impl Iterator<Item = (u64, Role)> {
        self.unplanted.iter().copied()
    }

    /// Those in `range` that have been.
    pub fn planted(&self, range: &Range<u64>) -> impl Iterator<Item = (u64, Role)> + use<'_> {
        let sites = self.sites.range(range.clone());
        sites.flat_map(|(&address, site)| site.roles.iter().map(move |&role| (address, role)))
    }

    /// Takes out the breakpoints that have no role left, and gives their addresses. No thread may have trapped on one.
    pub fn remove_idle(&mut self) -> Vec<u64> {
        let mut idle = Vec::new();
        self.sites.retain(|&address, site| {
            idle.extend(
                site.roles
                    .is_empty()
                    .then_some((address, BREAKPOINT, site.original)),
            );
            !site.roles.is_empty()
        });
        self.exchange(&idle);
        idle.into_iter().map(|it| it.0).collect()
    }

    /// Where the edit at this address jumps to, if there is one that does.
    pub fn jump_at(&self, address: u64) -> Option<u64> {
        self.edits.get(&address)?.jump_target()
    }

    /// Writes the edits of sites, each site's in order, so that the program can run after any of the writes.
    pub fn edit(&mut self, sites: &[Vec<Edit>]) {
        for round in 0..sites.iter().map(Vec::len).max().unwrap_or(0) {
            let edits = sites.iter().filter_map(|it| it.get(round));
            self.exchange(&changes(edits, false));
        }
        (self.edits).extend(
            sites
                .iter()
                .flatten()
                .map(|it| (it.address, Rc::new(it.clone()))),
        );
    }

    /// Takes them out again, from under any breakpoints.
    pub fn undo(&mut self, sites: &[Vec<Edit>]) {
        for round in (0..sites.iter().map(Vec::len).max().unwrap_or(0)).rev() {
            let edits = sites.iter().filter_map(|it| it.get(round));
            self.exchange(&changes(edits, true));
        }
        for edit in sites.iter().flatten() {
            self.edits.remove(&edit.address);
            if let Some(site) = self.sites.get_mut(&edit.address) {
                (site.original, site.instruction) = (edit.old[0], None);
            }
        }
    }

    /// Takes out the edits that another tracer has left.
    pub fn restore(&self, edits: &[Edit]) {
        self.exchange(&changes(edits.iter(), true));
    }

    /// Writes the new breakpoints, and gives the addresses where that can't be done.
    pub fn plant(&mut self) -> Vec<u64> {
        let mut wanted = std::mem::take(&mut self.unplanted);
        wanted.sort_unstable();
        let mut refused = Vec::new();
        for page in wanted.chunk_by(|a, b| a.0 / PAGE == b.0 / PAGE) {
            let (first, last) = (page[0].0, page[page.len() - 1].0);
            let own = self.read_edited(first..last + MAX_INSTRUCTION as u64);
            let mut patched = self.read_raw(first..last + 1);
            let mut sites = Vec::new();
            for roles in page.chunk_by(|a, b| a.0 == b.0) {
                let (address, offset) = (roles[0].0, (roles[0].0 - first) as usize);
                let code = own.get(offset..).unwrap_or_default();
                match Displaced::decode(code, address).and(patched.get_mut(offset)) {
                    Some(byte) => sites.push((address, Site::new(byte, roles))),
                    None => refused.push(address),
                }
            }
            match self.write(first, &patched) {
                Ok(()) => self.sites.extend(sites),
                Err(cause) => {
                    self.is_read_only |= self.sites.is_empty()
                        && cause.raw_os_error() == Some(libc::EIO)
                        && !self.read_raw(first..last + 1).is_empty();
                    refused.extend(sites.iter().map(|(address, _)| address));
                }
            }
        }
        refused
    }

    /// Puts back the bytes under the breakpoints in `range`.
    pub fn lift(&mut self, range: Range<u64>) {
        let mut changes = Vec::new();
        for (&address, site) in self.sites.range_mut(range) {
            site.is_lifted = true;
            changes.push((address, BREAKPOINT, site.original));
        }
        self.exchange(&changes);
    }

    /// In a new child, writes the breakpoints that its parent got between the `fork` and our
    /// hearing of it.
    pub fn replant(&self) {
        let planted = self.sites.iter().filter(|(_, site)| !site.is_lifted);
        let changes = planted.map(|(&address, site)| (address, site.original, BREAKPOINT));
        self.exchange(&Vec::from_iter(changes));
    }

    /// Applies changes of the form (address, old byte, new byte), sorted by address. A byte
    /// that is not the old one is left alone, since the program has changed or unmapped that
    /// code.
    fn exchange(&self, changes: &[(u64, u8, u8)]) {
        for page in changes.chunk_by(|a, b| a.0 / PAGE == b.0 / PAGE) {
            let (first, last) = (page[0].0, page[page.len() - 1].0);
            let mut bytes = self.read_raw(first..last + 1);
            let mut is_changed = false;
            for &(address, old, new) in page {
                let byte = bytes.get_mut((address - first) as usize);
                if let Some(byte) = byte.filter(|byte| **byte == old) {
                    (*byte, is_changed) = (new, true);
                }
            }
            if is_changed {
                // It fails only where the process or the mapping has just gone.
                let _ = self.write(first, &bytes);
            }
        }
    }

    /// Forgets the breakpoints of code that is no longer mapped.
    pub fn forget(&mut self, range: &Range<u64>) {
        self.sites.retain(|address, _| !range.contains(address));
        self.edits.retain(|address, _| !range.contains(address));
        self.unplanted
            .retain(|(address, _)| !range.contains(address));
    }
}

/// The edits, or their undoing, as changes for [`Text::exchange`].
fn changes<'a>(edits: impl Iterator<Item = &'a Edit>, is_undoing: bool) -> Vec<(u64, u8, u8)> {
    let bytes = edits.flat_map(|it| it.range().zip(it.old.iter().zip(&it.new)));
    let mut changes = Vec::from_iter(bytes.map(|(address, (&old, &new))| match is_undoing {
        true => (address, new, old),
        false => (address, old, new),
    }));
    changes.sort_unstable();
    changes
}

impl Site {
    fn new(byte: &mut u8, roles: &[(u64, Role)]) -> Self {
        let mut site = Self {
            original: std::mem::replace(byte, BREAKPOINT),
            is_lifted: false,
            roles: Vec::new(),
            instruction: None,
        };
        roles.iter().for_each(|&(_, role)| site.add(role));
        site
    }

    fn add(&mut self, role: Role) {
        if let Err(index) = self.roles.binary_search(&role) {
            self.roles.insert(index, role);
        }
    }
}
