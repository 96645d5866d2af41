//! Turns tracing on and off in a running process, by writing its memory. The
//! process is never stopped: its first hook joins the recording.

use crate::hints;
use anyhow::{Context, Result, anyhow, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::OsStr;
use std::io;
use std::mem::offset_of;
use std::sync::Arc;
use trtools_cli::warn;
use trtools_collect::outside::{Hold, Memory, Search, cautions_of, check_free, why_shut_out};
use trtools_collect::{NEEDS_RELINKING, Recording, cautions, warn_of_foreign_ids};
use trtools_procfs::{self as procfs, Mapping, status_numbers, why_memory_is_closed};
use trtools_replay::catalog::{Answer, ModuleFile, SlotCatalog};
use trtools_runtime::layout::desk::{CAUTION_LOCKS_MEMORY, CAUTION_OUTSIDE, CAUTION_SANDBOXED};
use trtools_runtime::layout::pool::REVISION;
use trtools_runtime::layout::{CAUTION_HIDDEN_CHILDREN, LAYOUT, Module};

/// A running process.
pub struct Target {
    pid: u32,
    own_pid: u32,
    is_native: bool,
    memory: Memory,
    stack_end: u64,
    search: Search,
    /// The `CAUTION_` constants that its surroundings call for.
    cautions: u32,
    /// The modules that have been set up for the recording.
    enabled: FxHashSet<u64>,
    has_old_runtime: bool,
    /// What to say, once a module has tried to join and failed.
    shut_out: Option<&'static str>,
}

/// A module that is about to be set up.
struct Setup {
    module: u64,
    table: u64,
    is_old: bool,
    answer: Arc<Answer>,
    /// What its table is to hold.
    filled_table: Vec<u8>,
}

impl Target {
    /// Opens a process, and makes sure that it has trace points unless it is to be patched.
    pub fn open(pid: u32, is_patched: bool) -> Result<Self> {
        let tid = procfs::living_thread(pid);
        let memory = Memory(procfs::open_memory(tid).map_err(|error| refusal(pid, &error))?);
        let mappings = mappings(pid)?;
        let stack = mappings.iter().find(|mapping| mapping.is_stack());
        let (stack, ids) = (stack.zip(procfs::own_ids(pid)))
            .ok_or_else(|| refusal(pid, &io::ErrorKind::NotFound.into()))?;
        ensure!(
            is_patched || !Search::default().new_modules(&memory, &mappings).is_empty(),
            "process {pid} has no trace points; run `{}`, or build it with `make CC=\"trcc -f $PWD/ordfile gcc\"`",
            hints::command_for_plain_program()
        );
        let cautions = check_seccomp(pid)? | cautions_of(tid);
        Ok(Self {
            pid,
            own_pid: ids.pid,
            is_native: ids.is_native,
            memory,
            stack_end: stack.range.end,
            search: Search::default(),
            cautions,
            enabled: FxHashSet::default(),
            has_old_runtime: false,
            shut_out: None,
        })
    }

    /// Its id in its own PID namespace.
    pub fn own_pid(&self) -> u32 {
        self.own_pid
    }

    /// Whether some of its records carry the ids of another PID namespace.
    pub fn has_foreign_ids(&self) -> bool {
        self.has_old_runtime && !self.is_native
    }

    /// Puts the recording where the process can reach it.
    pub fn prepare(&self, recording: Recording) -> Result<()> {
        const EFFECTIVE: usize = 1;
        const FAILURE: &str = "cannot share memory with the process";
        let users = status_numbers(self.pid, "Uid");
        let uid = users.get(EFFECTIVE).context("the process has ended")?;
        recording.give_to(*uid).context(FAILURE)?;
        let modules = Search::default().new_modules(&self.memory, &mappings(self.pid)?);
        let is_old =
            |(module, _): &(u64, String)| self.layout(*module).is_ok_and(|it| it == LAYOUT);
        if self.cautions & (CAUTION_OUTSIDE | CAUTION_LOCKS_MEMORY) != 0
            && !modules.iter().any(is_old)
        {
            recording.move_to_files(|| {}).context(FAILURE)?;
        }
        Ok(())
    }

    /// Enables functions in the modules that it has loaded since the last call. Returns their traits.
    pub fn enable(&mut self, recording: Recording, catalog: &mut SlotCatalog) -> Result<u32> {
        let (mut setups, mappings) = (Vec::new(), mappings(self.pid)?);
        let modules = self.search.new_modules(&self.memory, &mappings);
        if modules.is_empty() {
            return Ok(0);
        }
        let by_path = mappings.iter().map(|it| (it.path.as_os_str(), it));
        let first_mappings = FxHashMap::from_iter(by_path.rev());
        for (module, path) in modules {
            // A library that finds its process being recorded introduces itself.
            if self.memory.cookie(module) == recording.cookie() {
                continue;
            }
            if self.enabled.contains(&module) && self.memory.has_mask(module) {
                self.shut_out = self.shut_out.or_else(|| Some(self.why_shut_out()));
            }
            if self.shut_out.is_none() {
                let mapping = first_mappings.get(OsStr::new(&path)).copied();
                setups.extend(self.plan(module, path, mapping, recording, catalog)?);
            }
        }
        let traits = setups
            .iter()
            .fold(0, |traits, it| traits | it.answer.traits);
        if !setups.is_empty() {
            self.enabled.extend(setups.iter().map(|it| it.module));
            self.set_up(setups, recording, cautions(traits))?;
        }
        Ok(traits)
    }

    /// Says so if the process could not join.
    pub fn warn_if_shut_out(&self) {
        let has_left = |&module: &u64| {
            self.memory.is_module(module)
                && self.memory.cookie(module) == 0
                && self.memory.has_mask(module)
        };
        let has_any_left = self.enabled.iter().any(has_left);
        if let Some(why) = self
            .shut_out
            .or_else(|| has_any_left.then(|| self.why_shut_out()))
        {
            warn(format_args!("process {} {why}", self.pid));
        }
    }

    fn why_shut_out(&self) -> &'static str {
        match self.has_old_runtime {
            true => {
                "is not traced, since it could not map the recording; \
                     relink it with this release, or raise its `ulimit -l` and `ulimit -v`"
            }
            false => why_shut_out(self.pid),
        }
    }

    /// Clears the bits that were set for `recording`, where the process has not yet done so itself.
    pub fn disable(&self, recording: Recording) {
        let hold = self.hold();
        for module in self.search.modules() {
            // It may have been unloaded, and the process may have ended.
            if hold.keeps(module) && self.memory.cookie(module) == recording.cookie() {
                let _ = self.memory.clear_mask(module);
            }
        }
    }

    /// Whether the program that was attached to has ended, or been replaced by `exec`.
    pub fn is_gone(&self) -> bool {
        self.memory.is_gone()
    }

    fn hold(&self) -> Hold<'_> {
        Hold::new(&self.memory, self.stack_end, self.own_pid)
    }

    fn layout(&self, module: u64) -> io::Result<u32> {
        self.memory.read_word(module, offset_of!(Module, layout))
    }

    /// Makes sure that a module can be recorded, and returns its layout unless it has been unloaded.
    fn check(&self, module: u64) -> Result<Option<u32>> {
        let hold = self.hold();
        if !hold.keeps(module) {
            return Ok(None);
        }
        let (pid, layout) = (self.pid, self.layout(module)?);
        ensure!(
            matches!(layout, LAYOUT | REVISION),
            "another release of trtools built process {pid}; rebuild it"
        );
        check_free(&self.memory, module, pid)?;
        Ok(Some(layout))
    }

    /// Adds a module to the catalog, unless it has been unloaded.
    fn plan(
        &mut self,
        module: u64,
        path: String,
        mapping: Option<&Mapping>,
        recording: Recording,
        catalog: &mut SlotCatalog,
    ) -> Result<Option<Setup>> {
        let Some(layout) = self.check(module)? else {
            return Ok(None);
        };
        let is_old = layout == LAYOUT;
        if is_old {
            self.admit_old_runtime(recording)?;
        }
        let (memory, hold) = (&self.memory, self.hold());
        if !hold.keeps(module) {
            return Ok(None);
        }
        memory.clear_mask(module)?;
        let table = memory.read_address(module, offset_of!(Module, table))?;
        let end = memory.read_address(module, offset_of!(Module, table_end))?;
        let section = memory.read(table, end.saturating_sub(table))?;
        drop(hold);
        let open = || mapping?.open(procfs::living_thread(self.pid), false).ok();
        let answer = catalog.add_file(section, || ModuleFile::opened(path.clone(), open()));
        let answer = answer.context(path)?;
        let filled_table = if is_old {
            catalog.keep_on(&answer, NEEDS_RELINKING);
            recording.forgo_values(&answer, self.pid);
            answer.table.clone()
        } else {
            recording.table_for(&answer, self.pid, catalog)
        };
        Ok(Some(Setup {
            module,
            table,
            is_old,
            answer,
            filled_table,
        }))
    }

    fn admit_old_runtime(&mut self, recording: Recording) -> Result<()> {
        let pid = self.pid;
        ensure!(
            self.cautions & CAUTION_OUTSIDE == 0,
            "it is in another IPC namespace, and has the runtime of release 0.1.0; \
             relink it, or run tracex there: nsenter -t {pid} -i tracex ..."
        );
        ensure!(
            recording.admits_old_runtime(),
            "it has the runtime of release 0.1.0, which needs more memory; relink it, or leave out --buffer"
        );
        recording.note_old_runtime(pid);
        if !std::mem::replace(&mut self.has_old_runtime, true) && !self.is_native {
            warn_of_foreign_ids(pid);
        }
        Ok(())
    }

    fn set_up(
        &self,
        setups: Vec<Setup>,
        recording: Recording,
        mut cautions: u32,
    ) -> io::Result<()> {
        let (memory, hold) = (&self.memory, self.hold());
        for Setup { module, .. } in &setups {
            cautions |= memory
                .read_word(*module, offset_of!(Module, cautions))
                .unwrap_or(0)
                & !CAUTION_OUTSIDE;
        }
        for Setup {
            module,
            table,
            is_old,
            answer,
            filled_table,
        } in setups.iter().filter(|it| hold.keeps(it.module))
        {
            memory.write(*table, 0, filled_table)?;
            memory.write(*module, offset_of!(Module, hot), &0_u64.to_ne_bytes())?;
            let newer = [
                (offset_of!(Module, cautions), cautions | self.cautions),
                (offset_of!(Module, door), recording.door().unwrap_or(0)),
                (offset_of!(Module, network), recording.network()),
                (
                    offset_of!(Module, native_pid),
                    if self.is_native { self.pid } else { 0 },
                ),
            ];
            let older = [(
                offset_of!(Module, cautions),
                cautions & CAUTION_HIDDEN_CHILDREN,
            )];
            let last = [
                (offset_of!(Module, mask_bytes), answer.mask.len() as u32),
                (offset_of!(Module, segment), recording.segment.id()),
                (offset_of!(Module, cookie), recording.cookie()),
            ];
            let first = if *is_old { &older[..] } else { &newer[..] };
            for (offset, word) in first.iter().chain(&last) {
                memory.write(*module, *offset, &word.to_ne_bytes())?;
            }
        }
        // The bit vectors go last, and close together, since setting them starts the hooks.
        for Setup { module, answer, .. } in &setups {
            if hold.keeps(*module) && memory.cookie(*module) == recording.cookie() {
                memory.write_mask(*module, &answer.mask)?;
            }
        }
        Ok(())
    }
}

fn mappings(pid: u32) -> Result<Vec<Mapping>> {
    procfs::process_mappings(pid).map_err(|error| refusal(pid, &error))
}

/// Returns the caution that the process's seccomp mode calls for. Each thread has a mode of its own.
fn check_seccomp(pid: u32) -> Result<u32> {
    const STRICT: u32 = 1;
    let threads = procfs::threads(pid).into_iter();
    let modes =
        FxHashSet::from_iter(threads.filter_map(|tid| procfs::status_number(tid, "Seccomp")));
    ensure!(
        !modes.contains(&STRICT),
        "process {pid} is under strict seccomp, which would kill it at the runtime's first system call; \
         run it without, or under a filter that allows the calls that the manual's page on containers lists"
    );
    if modes.iter().all(|&mode| mode == 0) {
        return Ok(0);
    }
    warn(format_args!(
        "process {pid} is under a seccomp filter, and may be killed or stay untraced unless that allows \
         the calls that the manual's page on containers lists"
    ));
    Ok(CAUTION_SANDBOXED)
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
