//! Starts or attaches, and hands each event to the reports.

use crate::cli::{Process, Settings, Shown, Subject};
use crate::functions::{FunctionEvent, Step};
use crate::listing::Listing;
use crate::live::{Findings, Live};
use crate::recording::Recording;
use crate::selection::{Selection, Verdict};
use crate::sink::Prepared;
use crate::source::Source;
use crate::summary::Summary;
use anyhow::{Result, bail};
use std::borrow::Cow;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use trtools_probe::probes::Moment;
use trtools_probe::{Call, Event, Kind, Options, Syscalls, Wake, syscalls};
use trtools_replay::store::Destination;

/// How long output may wait in a buffer.
const TICK: Duration = Duration::from_millis(100);

/// An output that is built from events: the listing, the summary or the trace files.
pub trait Report {
    /// Under `--fast`, takes the time and place of the next event, whose thread may have gone on.
    fn note_moment(&mut self, _: Option<Moment>) {}

    /// Takes an event, while its thread's memory can be read as it was.
    fn observe(&mut self, event: &Event, now: Instant) -> Result<()>;

    /// Takes the entry or exit of a call that is not to be shown.
    fn pass_over(&mut self, _: &Event) -> Result<()> {
        Ok(())
    }

    /// Takes what was found out about the thread's event that [`Self::observe`] gets next.
    fn annotate(&mut self, _tid: u32, _: &Findings) {}

    /// Takes a call or return of a function that `-u` names.
    fn observe_function(&mut self, event: &FunctionEvent, now: Instant) -> Result<()>;

    /// Runs shortly after any event. Returns whether to run again even if none comes.
    fn tick(&mut self, now: Instant) -> Result<bool>;

    /// Writes the rest.
    fn finish(self: Box<Self>, now: Instant) -> Result<()>;
}

pub fn call_name(call: &Call) -> Cow<'static, str> {
    syscalls::label(call.abi, call.number)
}

pub fn run(settings: &Settings) -> Result<ExitCode> {
    // Nothing is started unless the outputs can be written, and nothing is
    // replaced unless the command starts.
    let output = Prepared::new(settings.output.as_deref())?;
    let destination = settings.trace.as_deref().map(Destination::claim);
    let destination = destination.transpose()?;
    if let Some(destination) = &destination {
        match &settings.subject {
            Subject::Command(words) => destination.note_command(words),
            Subject::Processes(processes) => destination.note_process(processes[0].pid),
        }
    }
    let mut selection = Selection::new(settings)?;
    crate::superseded::hint("-t", &settings.calls);
    if settings.is_fast_overruled {
        trtools_cli::warn(
            "--fast has no effect, since --fds, --stack and --path must stop the process at each call",
        );
    }
    let mut live = Live::new(settings);
    let mut source = start(settings)?;
    let tracer = source.tracer();
    let mut reports: Vec<Box<dyn Report>> = Vec::new();
    match settings.shown {
        Shown::Listing => reports.push(Box::new(Listing::new(
            settings,
            output.open(tracer)?,
            tracer,
        ))),
        Shown::Summary => reports.push(Box::new(Summary::new(
            settings,
            output.open(tracer)?,
            tracer,
        ))),
        Shown::Nothing => {}
    }
    if let Some(destination) = destination.clone() {
        reports.push(Box::new(Recording::new(destination)?));
    }
    let mut publish = Some(move || {
        destination.inspect(Destination::clear);
        output.publish()
    });
    let mut outcome = watch(
        &mut source,
        settings,
        &mut selection,
        &mut live,
        &mut reports,
        &mut publish,
    );
    if publish.is_some() {
        reports.clear();
    }
    if outcome.is_ok() {
        // Detach first, so that the processes run on even if the last lines wait for a full pipe.
        source.detach();
        if settings.fast {
            outcome = watch(
                &mut source,
                settings,
                &mut selection,
                &mut live,
                &mut reports,
                &mut publish,
            );
        }
    }
    for report in reports {
        outcome = outcome.and(report.finish(Instant::now()));
    }
    if outcome.is_ok() {
        live.finish();
    }
    match outcome {
        Ok(()) => Ok(source.finish()),
        Err(error) if trtools_cli::is_closed_pipe(&error) => Ok(source.finish()),
        Err(error) if error.is::<trtools_probe::Error>() => Err(error),
        Err(error) => {
            trtools_cli::note(format_args!("{error:#}"));
            source.finish();
            Ok(ExitCode::FAILURE)
        }
    }
}

fn start(settings: &Settings) -> Result<Source> {
    let mut calls = settings.calls.clone();
    if settings.shown == Shown::Summary {
        // Always stop at `exit_group`, which is the last chance to read a process's times.
        calls.put(libc::SYS_exit_group as u64, true);
    }
    for number in settings.injections.iter().flat_map(|it| it.numbers()) {
        calls.put(number, true);
    }
    let syscalls = calls.into_syscalls();
    let options = Options {
        follow: settings.follow,
        seccomp: settings.seccomp && !settings.fast && syscalls != Syscalls::All,
        syscalls,
        ..Options::default()
    };
    if let Subject::Processes(processes) = &settings.subject {
        processes.iter().try_for_each(check_threads)?;
    }
    let mut source = Source::start(settings, options)?;
    source.tracer().stand_in();
    trtools_probe::release_inherited_files(&[libc::STDERR_FILENO]);
    Ok(source)
}

/// Refuses `PID/TID` if no such thread exists, as Solaris users expect threads to count from 1.
fn check_threads(process: &Process) -> Result<()> {
    let tids = trtools_probe::procfs::threads(process.pid);
    let is_listed = |tid| process.threads.iter().any(|ids| ids.contains(tid));
    if !process.threads.is_empty() && !tids.is_empty() && !tids.iter().any(is_listed) {
        let some = Vec::from_iter(tids.iter().take(20).map(u32::to_string)).join(",");
        bail!(
            "process {} has no such thread; give the kernel's ids, such as {some}",
            process.pid
        );
    }
    Ok(())
}

/// Calls `publish`, which replaces the outputs, once the command has started.
fn watch(
    source: &mut Source,
    settings: &Settings,
    selection: &mut Selection,
    live: &mut Live,
    reports: &mut [Box<dyn Report + '_>],
    publish: &mut Option<impl FnOnce() -> Result<()>>,
) -> Result<()> {
    let mut is_ticking = false;
    loop {
        if let Some(publish) = publish.take_if(|_| !source.tracer().is_starting()) {
            publish()?;
        }
        let step = source.next()?;
        let moment = source.moment();
        let now = moment.map_or_else(Instant::now, |it| it.instant());
        reports
            .iter_mut()
            .for_each(|report| report.note_moment(moment));
        let mut wants_tick = false;
        match step {
            Step::Function(event) if is_chosen_thread(settings, event.pid, event.tid) => {
                (reports.iter_mut()).try_for_each(|report| report.observe_function(&event, now))?;
                wants_tick = true;
            }
            Step::Wake(Wake::Event(event)) if is_chosen(settings, &event) => {
                let verdict = selection.judge(&event);
                let findings = live.examine(source, &event, verdict);
                for report in reports.iter_mut() {
                    if verdict != Verdict::Shown {
                        report.pass_over(&event)?;
                        continue;
                    }
                    if let Some(findings) = &findings {
                        report.annotate(event.tid, findings);
                    }
                    report.observe(&event, now)?;
                }
                wants_tick = true;
            }
            Step::Wake(Wake::Timer) => {
                is_ticking = false;
                for report in reports.iter_mut() {
                    wants_tick |= report.tick(now)?;
                }
            }
            Step::Function(_) | Step::Wake(Wake::Event(_) | Wake::Woken) => {}
            Step::Wake(Wake::Signal { .. }) if source.tracer().is_filtered() => {
                trtools_cli::note(format_args!(
                    "these processes can't run without truss, so it waits for them: {}; \
                     end them, or next time give --no-seccomp",
                    source.tracer().process_list()
                ));
            }
            Step::Wake(Wake::Signal { .. } | Wake::Finished) => return Ok(()),
        }
        if wants_tick && !is_ticking && !source.tracer().is_starting() {
            source.tracer().set_timer(Some(now + TICK));
            is_ticking = true;
        }
    }
}

/// Whether `-s` and `-p PID/TID` let the event through.
fn is_chosen(settings: &Settings, event: &Event) -> bool {
    if let Kind::Signal(signal) = event.kind
        && !settings.signals.has(signal.number as u64)
    {
        return false;
    }
    is_chosen_thread(settings, event.pid, event.tid)
}

fn is_chosen_thread(settings: &Settings, pid: u32, tid: u32) -> bool {
    let Subject::Processes(processes) = &settings.subject else {
        return true;
    };
    let mut own = processes.iter().filter(|it| it.pid == pid).peekable();
    own.peek().is_none()
        || own.any(|it| it.threads.is_empty() || it.threads.iter().any(|ids| ids.contains(&tid)))
}
