//! One run of `tracex`, from its checks to its last line.

use crate::attach::Target;
use crate::checks::{self, Numbering};
use crate::kernel;
use crate::settings::{Choice, ClockChoice, Settings, Subject};
use crate::summary::{report, report_waits};
use crate::supervise::{self, News, Supervisor};
use crate::syscalls::{self, Follower};
use crate::values;
use crate::why::Additions;
use anyhow::{Context, Result, bail};
use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use trtools_cli::{first_few, note, warn};
use trtools_collect::Recording;
use trtools_collect::clock::Origin;
use trtools_collect::survivors;
use trtools_collect::syscalls::Syscalls;
use trtools_collect::values::Requests;
use trtools_collect::{Attached, Collector, FlightPlan, Outcome, Output, Plan};
use trtools_format::names::SWITCHES_STACKS;
use trtools_format::pattern::{Pattern, Selection};
use trtools_patcher::Patcher;
use trtools_procfs as procfs;
use trtools_replay::catalog::SlotCatalog;
use trtools_replay::store::{Destination, Notice, Store};
use trtools_runtime::layout::OPTION_DROP;

/// How often `/proc` is searched: for new libraries with `-p`, and for processes with `--wait-all`.
const SEARCH: Duration = Duration::from_millis(50);

/// Records as `settings` say.
pub fn run(settings: &Settings) -> Result<ExitCode> {
    let (numbering, selection) = match &settings.choice {
        Choice::Patterns { enable, exclude } => (None, Selection::from_args(enable, exclude)?),
        Choice::Files { ordfile, funcfile } => {
            let (mut numbering, selection) =
                (Numbering::load(ordfile)?, Selection::load(funcfile)?);
            if let Subject::Command { words, .. } = &settings.subject {
                numbering.check_command(&words[0])?;
            }
            if !matches!(settings.subject, Subject::Kernel(_)) {
                numbering.check_selection(&selection, funcfile)?;
            }
            (Some(numbering), selection)
        }
    };
    if let (Subject::Command { words, .. }, Some(_)) = (&settings.subject, settings.budget) {
        checks::refuse_budget_if_emulated(&words[0])?;
    }
    let limits = settings
        .slower
        .iter()
        .map(|(name, limit)| Ok((Pattern::parse(name)?, *limit)));
    let mut catalog = SlotCatalog::new(
        selection,
        limits.collect::<Result<_>>().context("--slower")?,
    );
    if let Choice::Patterns { exclude, .. } = &settings.choice {
        catalog.choose_patched(Selection::from_args(&[], exclude)?);
    }
    let additions = Additions::choose(settings, values::check_program(settings)?)?;
    let is_patching = !additions.patching.is_empty();
    let destination = Destination::claim(&settings.out)?;
    match &settings.subject {
        Subject::Command { words, .. } => destination.note_command(words),
        Subject::Kernel(subject) => destination.note_command(&subject.words),
        Subject::Process { pid, .. } => destination.note_process(*pid),
    }
    catalog.note_modules_in(destination.origin());

    let open = |catalog| Session::open(settings, additions, destination.clone(), catalog);
    let conclude = |outcome: &Outcome| {
        // A warning has said why there is no module.
        if !outcome.has_outcast || outcome.catalog.modules().next().is_some() {
            checks::review(&outcome.catalog, numbering.as_ref(), settings, is_patching);
        }
        report_waits(&outcome.waits, settings);
        report(&outcome.totals, &destination, settings);
    };
    match &settings.subject {
        Subject::Command { words, wait_all } => {
            open(catalog)?.run_command(words, *wait_all, conclude)
        }
        Subject::Kernel(subject) => {
            kernel::run(subject, settings, numbering.as_ref(), catalog, &destination)
        }
        Subject::Process { pid, duration } => {
            conclude(&open(catalog)?.attach(*pid, *duration)?);
            Ok(ExitCode::SUCCESS)
        }
    }
}

struct Session {
    supervisor: Supervisor,
    recording: Recording,
    origin: Origin,
    destination: Destination,
    catalog: SlotCatalog,
    output: Output,
    follower: Option<Follower>,
    additions: Additions,
    no_children: bool,
}

impl Session {
    fn open(
        settings: &Settings,
        additions: Additions,
        destination: Destination,
        mut catalog: SlotCatalog,
    ) -> Result<Self> {
        let supervisor = Supervisor::new(matches!(settings.subject, Subject::Command { .. }));
        let origin = Origin::now(settings.clock != ClockChoice::Monotonic);
        let is_coarse = settings.clock == ClockChoice::Coarse && can_be_coarse(&origin);
        let options = origin.option() | if settings.drop { OPTION_DROP } else { 0 };
        let recording = Recording::open(Plan {
            options,
            is_coarse,
            budget: settings.budget,
            has_annex: additions.has_perf() || !settings.values.list.is_empty(),
            ring_events: settings.ring.map(|size| size.events),
            workers: settings.workers,
            buffer_bytes: settings.buffer_bytes,
        })?;
        let requests = Requests {
            wakers: additions.wants_wakers(),
            ..settings.values.clone()
        };
        recording.record_values(requests, &mut catalog);
        let header = origin.header(is_coarse);
        let (out, cpus) = (destination.clone(), recording.pool.len());
        let output = match settings.ring {
            Some(size) => Output::Flight(FlightPlan {
                size,
                keeps_worst: settings.keep_worst,
                out,
                header,
            }),
            None => Output::Lossless(Box::new(Store::reporting_to(
                Notice::print,
                out,
                header,
                cpus,
                None,
            )?)),
        };
        Ok(Self {
            output,
            follower: (settings.syscalls && !additions.patching.syscalls)
                .then(|| {
                    Follower::start(
                        recording,
                        matches!(settings.subject, Subject::Process { .. }),
                    )
                })
                .transpose()?,
            additions,
            no_children: settings.no_children,
            supervisor,
            recording,
            origin,
            destination,
            catalog,
        })
    }

    fn start_patcher(&mut self) -> Result<Option<Patcher>> {
        let start = || {
            Patcher::start(
                self.recording,
                &self.additions.patching,
                &mut self.catalog,
                syscalls::name,
            )
        };
        (!self.additions.patching.is_empty())
            .then(start)
            .transpose()
    }

    fn run_command(
        mut self,
        words: &[OsString],
        wait_all: bool,
        conclude: impl Fn(&Outcome),
    ) -> Result<ExitCode> {
        let mut patcher = self.start_patcher()?;
        let tracer =
            (self.follower.as_ref().map(Follower::id)).or(patcher.as_ref().map(Patcher::id));
        let held = (self.supervisor.hold(words, Some(self.recording), tracer))
            .context("cannot start a process")?;
        if self.no_children {
            self.recording.keep_only(held.id(), held.id());
        }
        let recording = self.recording;
        if (self.follower.as_mut()).is_some_and(|follower| !follower.attach(held.id())) {
            bail!("cannot follow system calls, so the command was not run; try without --syscalls");
        }
        let perf = self.additions.watch(held.id(), recording)?;
        if let Some(Err(error)) =
            (patcher.as_ref()).map(|it| it.launch(held.id(), &mut self.catalog))
        {
            (self.additions.excuse_patcher(error))
                .context("cannot patch the command, so it was not run")?;
            patcher = None;
        }
        let child = match held.release() {
            Ok(child) => child,
            Err(error) => return Ok(supervise::cannot_run(&words[0], &error)),
        };
        recording.note_command(child.id());
        let news = self.supervisor.watch(
            Some(child),
            matches!(self.output, Output::Flight(_)),
            move || recording.ring(),
        )?;
        self.destination.clear();
        let mut collector = Collector::new(
            recording,
            None,
            &self.origin,
            self.catalog,
            self.output,
            Syscalls::new(syscalls::name),
        );
        perf.into_iter().for_each(|perf| collector.add_perf(perf));
        let status = loop {
            match news.status.get() {
                Some(&status) => break status,
                None => step(&mut collector, patcher.as_ref(), &news, || {
                    news.status.get().is_some()
                }),
            }
        };
        if wait_all {
            wait_for_the_rest(&mut collector, patcher.as_ref(), &news, recording);
        }
        stop_following(self.follower, &mut collector);
        let outcome = collector.finish();
        drop(patcher);
        survivors::warn_of(&outcome.survivors);
        values::warn_of_unused(recording);
        conclude(&outcome);
        news.repeat_interrupt();
        Ok(status.into())
    }

    fn attach(mut self, pid: u32, duration: Option<Duration>) -> Result<Outcome> {
        let mut target = Target::open(pid, !self.additions.patching.is_empty())?;
        if self.no_children {
            self.recording.keep_only(pid, target.own_pid());
        }
        let recording = self.recording;
        target.prepare(recording)?;
        let mut workers = procfs::children(pid);
        workers
            .retain(|&it| !self.no_children && procfs::executable(it) == procfs::executable(pid));
        let perf = self.additions.watch(pid, recording)?;
        let mut patcher = self.start_patcher()?;
        let news =
            self.supervisor
                .watch(None, matches!(self.output, Output::Flight(_)), move || {
                    recording.ring()
                })?;
        let mut collector = Collector::new(
            recording,
            Some(Attached {
                pid,
                is_patched: patcher.is_some(),
            }),
            &self.origin,
            self.catalog,
            self.output,
            Syscalls::new(syscalls::name),
        );
        let name = procfs::name_if_running(pid).unwrap_or_default();
        collector.attached_image().name = name.as_str().into();
        let enable = |target: &mut Target, collector: &mut Collector| -> Result<()> {
            let traits = target.enable(recording, collector.catalog())?;
            let image = collector.attached_image();
            image.switches_stacks |= traits & SWITCHES_STACKS != 0;
            image.foreign = target.has_foreign_ids();
            Ok(())
        };
        let mut attach = |target: &mut Target, collector: &mut Collector| {
            enable(target, collector)?;
            match patcher
                .as_ref()
                .map(|it| it.attach(pid, collector.catalog()))
            {
                Some(Err(error)) if collector.catalog().modules().next().is_some() => {
                    patcher = None;
                    self.additions.excuse_patcher(error)
                }
                result => result.unwrap_or(Ok(())),
            }
        };
        if let Err(error) = attach(&mut target, &mut collector) {
            target.disable(recording);
            return Err(error.context(format!("cannot attach to process {pid}")));
        }
        // A library that it loads later may have what is to be patched.
        if collector.catalog().functions.len() == 1 && patcher.is_none() {
            checks::warn_of_patterns(collector.catalog());
            bail!("the patterns enable no function of process {pid}");
        }
        if (self.follower.as_mut()).is_some_and(|follower| !follower.attach(pid)) {
            target.disable(recording);
            bail!("cannot follow the system calls of process {pid}; try without --syscalls");
        }
        perf.into_iter().for_each(|perf| collector.add_perf(perf));
        self.destination.clear();
        let until = if duration.is_some() {
            ""
        } else {
            "; Ctrl-C stops"
        };
        note(format_args!("recording process {pid} ({name}){until}"));
        if !workers.is_empty() {
            note(format_args!(
                "the children that it already had are not recorded; attach to each: {}",
                first_few(workers.iter())
            ));
        }

        let (began, mut next_search) = (Instant::now(), Instant::now() + SEARCH);
        let is_over = || {
            news.interrupted.load(SeqCst) || duration.is_some_and(|limit| began.elapsed() >= limit)
        };
        // The patcher follows it into another program.
        let has_ended = |target: &Target| {
            target.is_gone() && (patcher.is_none() || procfs::name_if_running(pid).is_none())
        };
        while !is_over() && !has_ended(&target) {
            step(&mut collector, patcher.as_ref(), &news, is_over);
            let now = Instant::now();
            if now >= next_search {
                // It may be unloading a library, or ending.
                let _ = enable(&mut target, &mut collector);
                // Nothing is drained meanwhile, and with many mappings that is long.
                next_search = Instant::now() + SEARCH.max(now.elapsed() * 20);
            }
        }
        target.warn_if_shut_out();
        if has_ended(&target) && procfs::has_memory(pid) {
            warn(format_args!(
                "process {pid} has started another program, so the recording ends; attach again"
            ));
        }
        stop_following(self.follower, &mut collector);
        let outcome = collector.finish();
        // A busy process clears its own bits, and lets go of the memory.
        let patience = Instant::now();
        while recording.is_in_use() && patience.elapsed() < SEARCH {
            std::thread::sleep(Duration::from_millis(1));
        }
        target.disable(recording);
        drop(patcher);
        values::warn_of_unused(recording);
        Ok(outcome)
    }
}

/// Whether the collector can publish the time here; if not, it says why.
fn can_be_coarse(origin: &Origin) -> bool {
    let obstacle = if !origin.uses_counter() {
        "a steady cycle counter; times come from CLOCK_MONOTONIC"
    } else if std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() < 2) {
        "a spare CPU; times come from the cycle counter"
    } else {
        return true;
    };
    warn(format_args!("--clock coarse needs {obstacle} instead"));
    false
}

fn stop_following(follower: Option<Follower>, collector: &mut Collector) {
    if let Some(follower) = follower {
        follower.stop(|| {
            collector.step(|| true);
            std::thread::sleep(Duration::from_micros(200));
        });
    }
}

fn step(
    collector: &mut Collector,
    patcher: Option<&Patcher>,
    news: &News,
    is_over: impl Fn() -> bool,
) {
    if news.snapshot.swap(false, SeqCst) {
        collector.snapshot();
    }
    let has_question = || patcher.is_some_and(Patcher::has_question);
    if let Some(patcher) = patcher.filter(|_| has_question()) {
        patcher.attend(collector.catalog());
    }
    collector.step(|| is_over() || news.snapshot.load(SeqCst) || has_question());
}

fn wait_for_the_rest(
    collector: &mut Collector,
    patcher: Option<&Patcher>,
    news: &News,
    recording: Recording,
) {
    // In the middle of `exec`, a process has neither the mapping nor an environment, so look twice.
    let (mut quiet_looks, mut looked) = (0, Instant::now());
    while quiet_looks < 2 && !news.interrupted.load(SeqCst) {
        step(collector, patcher, news, || news.interrupted.load(SeqCst));
        if looked.elapsed() >= SEARCH {
            let busy = recording.is_in_use() || !survivors::descendants(recording).is_empty();
            quiet_looks = if busy { 0 } else { quiet_looks + 1 };
            looked = Instant::now();
        }
    }
}
