//! Turns tracing on and off in a running process, by writing its memory. The
//! process is never stopped: its first hook joins the recording.

use anyhow::{Context, Result, anyhow, bail, ensure};
use byteorder::{ByteOrder, NativeEndian};
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use trtools_collect::Recording;
use trtools_collect::Segment;
use trtools_collect::{NEEDS_RELINKING, cautions};
use trtools_procfs::{self as procfs, status_numbers, why_memory_is_closed};
use trtools_replay::catalog::SlotCatalog;
use trtools_runtime::layout::pool::REVISION;
use trtools_runtime::layout::{COLLECTOR_ALIVE, LAYOUT, Lane, MAGIC, MASK_BYTES, Module, Shared};

/// The most that is searched of a module's data, or taken as its table.
const MAX_BYTES: u64 = 1 << 30;

/// While this lasts, the process's modules wait in their last destructor, so
/// none that has been seen is unmapped. See `attach_flag` in the runtime.
struct Hold {
    memory: File,
    sign: u64,
}

impl Hold {
    fn take(target: &Target) -> Result<Self> {
        let pid = target.pid;
        let mappings = procfs::process_mappings(pid).map_err(|error| refusal(pid, &error))?;
        let stack = mappings.iter().find(|mapping| mapping.is_stack());
        let (stack, own_pid) = stack
            .zip(status_numbers(pid, "NSpid").pop())
            .ok_or_else(|| refusal(pid, &io::ErrorKind::NotFound.into()))?;
        let hold = Self {
            memory: target.memory.try_clone()?,
            sign: stack.range.end - size_of::<usize>() as u64,
        };
        hold.memory
            .write_all_at(&own_pid.to_ne_bytes(), hold.sign)?;
        Ok(hold)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // The process may have ended.
        let _ = self.memory.write_all_at(&[0; 4], self.sign);
    }
}

/// A running process.
pub struct Target {
    pid: u32,
    memory: File,
    /// The writable mappings that have been searched, and the module found in each.
    searched: Vec<(u64, PathBuf, Option<u64>)>,
}

impl Target {
    /// Opens a process, and makes sure that it has trace points.
    pub fn open(pid: u32) -> Result<Self> {
        let mut target = Self {
            pid,
            memory: procfs::open_memory(procfs::living_thread(pid))
                .map_err(|error| refusal(pid, &error))?,
            searched: Vec::new(),
        };
        ensure!(
            procfs::shares_namespace(procfs::living_thread(pid), "ipc"),
            "process {pid} is in another IPC namespace; run tracex there: nsenter -t {pid} -i tracex ..."
        );
        ensure!(
            !target.new_modules()?.is_empty(),
            "process {pid} has no trace points; build it with `make CC=\"trcc -f $PWD/ordfile gcc\"`"
        );
        target.searched.clear();
        Ok(target)
    }

    /// Its id in its own PID namespace.
    pub fn own_pid(&self) -> u32 {
        status_numbers(self.pid, "NSpid").pop().unwrap_or(self.pid)
    }

    /// The user that it runs as.
    pub fn uid(&self) -> Result<u32> {
        const EFFECTIVE: usize = 1;
        let users = status_numbers(self.pid, "Uid");
        users
            .get(EFFECTIVE)
            .copied()
            .context("the process has ended")
    }

    /// Enables functions in the modules that it has loaded since the last call. Returns their traits.
    pub fn enable(&mut self, recording: Recording, catalog: &mut SlotCatalog) -> Result<u32> {
        let _hold = Hold::take(self)?;
        let mut answers = Vec::new();
        for (module, path) in self.new_modules()? {
            self.check_free(module, recording)?;
            self.disable_module(module)?;
            let table = self.read_address(module, offset_of!(Module, table))?;
            let end = self.read_address(module, offset_of!(Module, table_end))?;
            let section = self.read(table, end.saturating_sub(table))?;
            let answer = catalog.add(section, || path.clone()).context(path)?;
            if self.read_word(module, offset_of!(Module, layout))? == LAYOUT {
                catalog.keep_on(&answer, NEEDS_RELINKING);
            }
            answers.push((module, table, answer));
        }
        let traits = answers
            .iter()
            .fold(0, |traits, (_, _, answer)| traits | answer.traits);
        let mut all_cautions = cautions(traits);
        for (module, ..) in &answers {
            all_cautions |= self.read_word(*module, offset_of!(Module, cautions))?;
        }
        for (module, table, answer) in &answers {
            self.memory.write_all_at(&answer.table, *table)?;
            self.write(*module, offset_of!(Module, hot), &0_u64.to_ne_bytes())?;
            for (offset, word) in [
                (offset_of!(Module, cautions), all_cautions),
                (offset_of!(Module, mask_bytes), answer.mask.len() as u32),
                (offset_of!(Module, segment), recording.segment.id()),
                (offset_of!(Module, cookie), recording.cookie()),
            ] {
                self.write(*module, offset, &word.to_ne_bytes())?;
            }
        }
        // The bit vectors go last, and close together, since setting them starts the hooks.
        for (module, _, answer) in &answers {
            let mask = self.read_address(*module, offset_of!(Module, mask))?;
            self.memory.write_all_at(&answer.mask, mask)?;
        }
        Ok(traits)
    }

    /// Clears the bits that were set for `recording`, where the process has not yet done so itself.
    pub fn disable(&self, recording: Recording) {
        let Ok(_hold) = Hold::take(self) else { return };
        for module in self.searched.iter().filter_map(|&(_, _, module)| module) {
            // It may have been unloaded, and the process may have ended.
            let ours = self.is_module(module)
                && self
                    .read_word(module, offset_of!(Module, cookie))
                    .is_ok_and(|found| found == recording.cookie());
            if ours {
                let _ = self.disable_module(module);
            }
        }
    }

    /// Whether the program that was attached to has ended, or been replaced by `exec`.
    pub fn is_gone(&self) -> bool {
        let any = self.searched.first().map_or(0, |&(start, ..)| start);
        matches!(self.memory.read_at(&mut [0], any), Ok(0))
    }

    fn disable_module(&self, module: u64) -> io::Result<()> {
        let bytes = self.read_word(module, offset_of!(Module, mask_bytes))? as usize;
        let mask = self.read_address(module, offset_of!(Module, mask))?;
        self.memory
            .write_all_at(&vec![0; bytes.min(MASK_BYTES)], mask)
    }

    fn check_free(&self, module: u64, recording: Recording) -> Result<()> {
        let pid = self.pid;
        let layout = self.read_word(module, offset_of!(Module, layout))?;
        if layout == LAYOUT {
            recording.note_old_runtime(pid);
        }
        ensure!(
            matches!(layout, LAYOUT | REVISION),
            "another release of trtools built process {pid}; rebuild it"
        );
        let cookie = self.read_word(module, offset_of!(Module, cookie))?;
        let segment = self.read_word(module, offset_of!(Module, segment))?;
        if cookie != 0
            && let Ok(segment) = Segment::open(segment)
            && let Some([shared]) = segment.slice::<Shared>(0, 1)
            && shared.cookie.load(SeqCst) == cookie
        {
            match shared.collector.load(SeqCst) & COLLECTOR_ALIVE {
                // Its recorder was killed. A thread that still owns a lane there would go on writing to it.
                0 => {
                    let cpus = shared.cpus.load(SeqCst) as usize;
                    for lane in segment
                        .slice::<Lane>(size_of::<Shared>(), cpus)
                        .unwrap_or_default()
                    {
                        lane.owner.store(0, SeqCst);
                    }
                }
                collector if collector == std::process::id() => {}
                collector => bail!(
                    "process {pid} is being recorded by tracex {collector}; stop that one first"
                ),
            }
        }
        Ok(())
    }

    /// Finds the runtime's state in the data of each executable and library not yet searched.
    fn new_modules(&mut self) -> Result<Vec<(u64, String)>> {
        let mappings =
            procfs::process_mappings(self.pid).map_err(|error| refusal(self.pid, &error))?;
        let is_code = |path: &Path| mappings.iter().any(|m| m.path == path && m.is_code());
        let data = mappings
            .iter()
            .filter(|m| m.is_data() && m.path.is_absolute() && is_code(&m.path));
        let mut found = Vec::new();
        let mut searched = Vec::new();
        for mapping in data {
            let start = mapping.range.start;
            let known = self
                .searched
                .iter()
                .find(|(at, path, _)| *at == start && *path == mapping.path);
            // A library that was loaded again at the same address has a fresh state.
            let unchanged = |module: &Option<u64>| {
                module.is_none_or(|at| {
                    self.read_word(at, offset_of!(Module, cookie))
                        .is_ok_and(|c| c != 0)
                })
            };
            if let Some(known) = known.filter(|(_, _, module)| unchanged(module)) {
                searched.push(known.clone());
                continue;
            }
            let Ok(bytes) = self.read(start, mapping.range.end - start) else {
                continue;
            };
            let magic = MAGIC.to_ne_bytes();
            let mut candidates = memchr::memmem::find_iter(&bytes, &magic)
                .map(|at| start + at as u64)
                .peekable();
            let has_candidate = candidates.peek().is_some();
            let module = candidates.find(|&at| self.is_module(at));
            // One whose start-up has not run yet is looked at again.
            if module.is_some() || !has_candidate {
                searched.push((start, mapping.path.clone(), module));
            }
            found.extend(module.map(|at| (at, mapping.path.to_string_lossy().into_owned())));
        }
        self.searched = searched;
        Ok(found)
    }

    fn is_module(&self, at: u64) -> bool {
        self.read_word(at, offset_of!(Module, magic))
            .is_ok_and(|magic| magic == MAGIC)
            && self
                .read_address(at, offset_of!(Module, address))
                .is_ok_and(|own| own == at)
    }

    fn read(&self, at: u64, bytes: u64) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; bytes.min(MAX_BYTES) as usize];
        self.memory.read_exact_at(&mut buffer, at).map(|()| buffer)
    }

    fn read_word(&self, module: u64, offset: usize) -> io::Result<u32> {
        Ok(NativeEndian::read_u32(
            &self.read(module + offset as u64, 4)?,
        ))
    }

    fn read_address(&self, module: u64, offset: usize) -> io::Result<u64> {
        Ok(NativeEndian::read_u64(
            &self.read(module + offset as u64, 8)?,
        ))
    }

    fn write(&self, module: u64, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, module + offset as u64)
    }
}

fn refusal(pid: u32, error: &io::Error) -> anyhow::Error {
    let reason = match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM | libc::ESRCH) => why_memory_is_closed(pid),
        _ if error.kind() == io::ErrorKind::NotFound => {
            return anyhow!("there is no running process {pid}; find its id with `pgrep`");
        }
        _ => error.to_string(),
    };
    anyhow!("may not attach to process {pid}: {reason}")
}
