//! Records the running kernel for as long as a command runs.

mod driver;
mod image;
mod memory;
mod modules;

pub use image::is_kernel;
pub use memory::parse_buffer;

use crate::checks::{self, Numbering};
use crate::settings::{ClockChoice, Settings};
use crate::summary;
use crate::supervise::{self, News, Supervisor};
use anyhow::{Context, Result, ensure};
use driver::{Driver, HOW_TO_BUILD};
use image::Image;
use memory::Memory;
use modules::Modules;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use trtools_collect::clock::{Clock, Origin};
use trtools_collect::drain::Drain;
use trtools_collect::kernel::Tasks;
use trtools_format::names::{ANNOUNCES_SWITCHES, Table};
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::monotonic_ns;
use trtools_replay::pairing::Replay;
use trtools_replay::store::{Destination, Notice, Reason, Store, Totals};
use trtools_runtime::layout::kernel::OPTION_ONLY_COMMAND;

/// How often chunks are written, and the longest sleep. Each wake is itself work for the kernel.
const CHORES: Duration = Duration::from_millis(250);
/// Why a pattern may match nothing.
const UNTRACED: &str = "assembly, inlined, __init and noinstr functions have no trace points, \
     nor has a module that was not built through trcc";

/// A kernel to record, and the command that says for how long.
pub struct Subject {
    /// Its `vmlinux`, `bzImage` or `System.map`.
    pub file: PathBuf,
    /// The program and its arguments.
    pub words: Vec<OsString>,
    /// Whether to wait for the processes that outlive the command.
    pub wait_all: bool,
    /// Whether to keep only the command's tasks.
    pub only_command: bool,
    /// The size of each CPU's buffers, if the user chose it.
    pub buffer_bytes: Option<u32>,
}

/// Records as `settings` say.
pub fn run(
    subject: &Subject,
    settings: &Settings,
    numbering: Option<&Numbering>,
    mut catalog: SlotCatalog,
    destination: &Destination,
) -> Result<ExitCode> {
    let image = Image::open(&subject.file)?;
    // First, so that neither process has the device open, or much memory for exec to clear.
    let supervisor = Supervisor::new(true);
    let held = (supervisor.hold(&subject.words, None, None)).context("cannot start a process")?;
    let driver = Driver::open()?;
    let table = Table::parse(&driver.names).context("the running kernel")?;
    image.check(&driver.description, &table)?;
    ensure!(
        table.traits & ANNOUNCES_SWITCHES != 0,
        "the running kernel was not built through trcc; {HOW_TO_BUILD}"
    );
    numbering.map_or(Ok(()), |numbering| numbering.check_kernel(&table))?;
    let path = std::path::absolute(&subject.file).unwrap_or(subject.file.clone());
    let answer = catalog.add(driver.names.clone(), || path.display().to_string())?;
    let (mut modules, mut mask) = (Modules::of(&driver.device), answer.mask.clone());
    if let Some(modules) = &mut modules {
        modules::add_bits(&mut mask, &modules.enable_new(&mut catalog)?);
    }
    // A module that is yet to be loaded may have what the patterns name, if any ordfile lists it.
    let may_match_later = modules.is_some()
        && numbering.is_none_or(|numbering| numbering.lists_any(catalog.selection()));
    if !may_match_later {
        review(&catalog, settings);
        ensure!(
            catalog.functions.len() > 1,
            "the patterns enable no function of the kernel, so the command was not run; {UNTRACED}. \
             For a module that is yet to be loaded and has its own ordfile, use `tracex --kernel`"
        );
    }
    let memory = Memory::reserve(&driver, subject.buffer_bytes)?;

    let origin = Origin::now(settings.clock == ClockChoice::Counter);
    let mut options = origin.option();
    if subject.only_command {
        options |= OPTION_ONLY_COMMAND;
    }
    let header = origin.header(false);
    let (counters, cpus) = (memory.counters(), memory.lanes().len());
    let store = Store::reporting_to(
        Notice::print,
        destination.clone(),
        header,
        cpus,
        settings.ring,
    )?;
    let clock = origin.calibrate();
    (destination.origin()).follow(origin.unix_ns, move || clock.now());
    let mut collector = Collector {
        drain: Drain::of_kernel(&counters.sequence, memory.lanes()),
        tasks: Tasks::new(Replay::new(catalog, store)),
        driver: &driver,
        memory: &memory,
        modules,
        clock,
        last_chores: Instant::now(),
    };

    let processes = [held.id(), supervisor.helper().unwrap_or(0)];
    (driver
        .device
        .start(&answer.table, &mask, options, processes))
    .context("cannot start recording")?;
    collector.enable_modules();
    let child = match held.release() {
        Ok(child) => child,
        Err(error) => return Ok(supervise::cannot_run(&subject.words[0], &error)),
    };
    // The kernel drops events rather than wait, so the collector should get a CPU at once.
    let _ = rustix::process::setpriority_process(None, -20);
    let device = driver.device.clone();
    let news = supervisor.watch(Some(child), settings.ring.is_some(), move || device.rouse())?;
    destination.clear();
    let status = loop {
        match news.status.get() {
            Some(&status) => break status,
            None => collector.step(&news),
        }
    };
    while subject.wait_all && counters.living.load(SeqCst) > 0 && !news.interrupted.load(SeqCst) {
        collector.step(&news);
    }
    collector.stop()?;
    if may_match_later {
        let catalog = &collector.tasks.replay.catalog;
        review(catalog, settings);
        if catalog.functions.len() == 1 {
            trtools_cli::warn(format_args!(
                "the patterns enabled no function of the kernel or its modules; {UNTRACED}"
            ));
        }
    }
    let totals = collector.finish();
    let missed = counters.missed_modules.load(SeqCst);
    if missed > 0 {
        trtools_cli::warn(format_args!(
            "{missed} of the modules began to run before tracex could enable them, so the trace \
             may lack their first calls; load them while tracex is running freely, or before it"
        ));
    }
    if totals.lost > 0 {
        trtools_cli::warn(
            "the kernel made events faster than they were taken; enable fewer functions, \
             raise --buffer, or add --only-cmd",
        );
    }
    summary::report(&totals, destination, settings);
    news.repeat_interrupt();
    Ok(status.into())
}

/// Warns of the patterns that match nothing.
fn review(catalog: &SlotCatalog, settings: &Settings) {
    checks::warn_of_patterns(catalog);
    checks::warn_of_limits(catalog, &settings.slower);
}

struct Collector<'a> {
    driver: &'a Driver,
    memory: &'a Memory,
    modules: Option<Modules<'a>>,
    drain: Drain<'a>,
    tasks: Tasks,
    clock: Clock,
    last_chores: Instant,
}

impl Collector<'_> {
    /// Sleeps until there is work, and does it.
    fn step(&mut self, news: &News) {
        self.driver.device.sleep(CHORES.as_millis() as usize);
        self.enable_modules();
        if news.snapshot.swap(false, SeqCst) {
            self.tasks.replay.store.ask_for_snapshot(Reason::Signal);
        }
        self.drain.pass(&self.clock, &mut self.tasks);
        let replay = &mut self.tasks.replay;
        if replay.store.wants_snapshot() {
            replay.settle();
            replay.store.take_snapshots(self.clock.now());
        }
        if self.last_chores.elapsed() >= CHORES {
            self.last_chores = Instant::now();
            replay.store.flush(self.clock.now(), monotonic_ns());
        }
    }

    /// A module that can't be enabled is no reason to give up the rest of the recording.
    fn enable_modules(&mut self) {
        if let Some(modules) = &mut self.modules
            && let Err(error) = modules.enable_new(&mut self.tasks.replay.catalog)
        {
            trtools_cli::warn(format_args!("{error:#}"));
        }
    }

    /// Ends the recording.
    fn stop(&self) -> Result<()> {
        self.driver.device.stop().context("cannot stop recording")
    }

    /// Takes the last events. Calls stay open in the tasks that live on.
    fn finish(mut self) -> Totals {
        let now = self.clock.now();
        self.drain.pass(&self.clock, &mut self.tasks);
        for (tid, count) in self.memory.unreported_losses() {
            self.tasks.lose(tid, count, now);
        }
        let mut replay = self.tasks.replay;
        replay.settle();
        replay.store.finish(self.clock.now(), monotonic_ns())
    }
}
