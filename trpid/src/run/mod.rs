//! A run from beginning to end: compile, start or attach, fire probes, leave.

mod events;

use crate::cli::{Input, Settings};
use crate::firing::Cause;
use crate::matching::{self, Matcher};
use crate::output::Output;
use anyhow::Result;
use libc::{
    SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::io::Write;
use std::time::{Duration, Instant};
use trtools_cli::{note, warn};
use trtools_dlang::Program;
use trtools_probe::probes::{Probes, Report};
use trtools_probe::{Options, Wake, procfs};

/// Signals that end tracing cleanly. Uncaught, they would kill trpid and leave breakpoints that
/// kill the target.
const ENDING_SIGNALS: [i32; 9] = [
    SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGXFSZ,
];

/// How long a command that was told to end is waited for.
const PATIENCE: Duration = Duration::from_secs(2);

/// Gives the status to exit with.
pub fn run(settings: &Settings) -> Result<u8> {
    let program = crate::script::compile(settings)?;
    if settings.check {
        return Ok(0);
    }
    let mut run = Run::start(settings, program)?;
    let ending = run.trace();
    run.leave(&ending);
    match ending? {
        Ending::Listed => run.list().map(|()| 0),
        ending => {
            let status = run.conclude(ending)?;
            // With `--follow`, only now is it known that no child has what a description names.
            run.matcher.check()?;
            Ok(status)
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Listed,
    TargetsEnded,
    ScriptExited,
    Interrupted { from_terminal: bool },
}

struct Run<'a> {
    settings: &'a Settings,
    probes: Probes,
    matcher: Matcher,
    output: Output,
    target: u32,
    /// The processes whose modules have not all been seen yet.
    starting: BTreeSet<u32>,
    running: BTreeSet<u32>,
    has_begun: bool,
    /// Whether the `execve` that makes the target the command has succeeded, and returned.
    has_loaded: bool,
    is_past_launch: bool,
    timer: Option<Instant>,
    /// The error of each thread's last system call.
    errors: FxHashMap<u32, i32>,
    /// The arguments of static probes that have been reported as unreadable.
    unreadable: FxHashSet<(usize, String)>,
}

impl<'a> Run<'a> {
    fn start(settings: &'a Settings, program: Program) -> Result<Self> {
        let output = Output::open(settings.output.as_deref())?;
        let attached = settings
            .pid
            .map(|tid| procfs::process_of(tid).unwrap_or(tid));
        let named = program.descriptions().iter().filter_map(|it| it.process(0));
        let mut running = BTreeSet::from_iter(named.filter(|&pid| pid != 0).chain(attached));
        let options = Options {
            follow: settings.follow,
            syscalls: matching::wanted_syscalls(&program),
            ..Options::default()
        };
        let (command, pids) = (settings.command.as_ref(), Vec::from_iter(running.clone()));
        let mut probes = Probes::start(command, &pids, options, &settings.debug_dirs)?;
        let tracer = probes.tracer();
        // A shell script's background job inherits SIGINT ignored, but `kill -INT` must still work.
        tracer.reset_signal(SIGINT);
        tracer.catch(&ENDING_SIGNALS);
        tracer.share_job_control();
        trtools_probe::release_inherited_files(&[1, 2]);
        running.extend(tracer.command_pid());
        let target = tracer.command_pid().or(attached).unwrap_or(0);
        let mut matcher = Matcher::new(program, target, settings.list);
        matcher.choose_methods(&mut probes, settings);
        Ok(Self {
            settings,
            probes,
            matcher,
            output,
            target,
            starting: running.clone(),
            running,
            has_begun: false,
            has_loaded: false,
            is_past_launch: command.is_none(),
            timer: None,
            errors: FxHashMap::default(),
            unreadable: FxHashSet::default(),
        })
    }

    fn is_quiet(&self) -> bool {
        self.matcher.session.program().options().quiet
    }

    fn trace(&mut self) -> Result<Ending> {
        let (has_targets, mut is_ready) = (!self.running.is_empty(), false);
        loop {
            if self.starting.is_empty() {
                if !std::mem::replace(&mut is_ready, true) {
                    self.check_matches()?;
                    if self.settings.list {
                        return Ok(Ending::Listed);
                    }
                    self.output.release(self.probes.tracer().waker())?;
                    self.begin()?;
                    self.output.flush()?;
                }
                if self.matcher.session.exit_status().is_some() {
                    return Ok(Ending::ScriptExited);
                } else if has_targets && self.running.is_empty() {
                    return Ok(Ending::TargetsEnded);
                }
            }
            self.set_timer();
            if let Some(hit) = self.probes.next_captured_hit() {
                self.on_hit(&hit)?;
                continue;
            }
            let report = match has_targets {
                true => self.probes.next(&mut self.matcher)?,
                false => Report::Wake(self.probes.tracer().idle()),
            };
            match report {
                Report::Hit(hit) => self.on_hit(&hit)?,
                Report::Ready { pid } => drop(self.starting.remove(&pid)),
                Report::Warning(message) => warn(message),
                Report::Wake(Wake::Event(event)) => self.on_event(event)?,
                Report::Wake(Wake::Timer) => self.on_timer()?,
                Report::Wake(Wake::Woken) => {}
                Report::Wake(Wake::Finished) => return Ok(Ending::TargetsEnded),
                Report::Wake(Wake::Signal { number, sender }) => {
                    let from_terminal = sender == 0 && matches!(number, SIGINT | SIGQUIT);
                    return Ok(Ending::Interrupted { from_terminal });
                }
            }
        }
    }

    fn check_matches(&mut self) -> Result<()> {
        let is_silent = self.is_quiet() || self.settings.list;
        match self.matcher.check() {
            Err(error) if !self.settings.follow || self.settings.list => return Err(error.into()),
            Err(_) if !is_silent => note("a description matches nothing yet, but may in a child"),
            _ => {}
        }
        for (source, input) in self
            .settings
            .inputs
            .iter()
            .enumerate()
            .filter(|_| !is_silent)
        {
            let what = match input {
                Input::Script(path) => format!("script '{}'", path.display()),
                Input::Clauses(text) => {
                    format!(
                        "description '{}'",
                        text.split(['{', '/']).next().unwrap_or(text)
                    )
                }
            };
            let count = self.matcher.count(source);
            let plural = if count == 1 { "" } else { "s" };
            note(format_args!("{what} matched {count} probe{plural}"));
        }
        Ok(())
    }

    fn set_timer(&mut self) {
        let wanted = self
            .matcher
            .ticks
            .next()
            .into_iter()
            .chain(self.output.due())
            .min();
        if std::mem::replace(&mut self.timer, wanted) != wanted {
            self.probes.tracer().set_timer(wanted);
        }
    }

    /// Detaches. A command that still runs is told to end, as `dtrace` ends it.
    fn leave(&mut self, ending: &Result<Ending>) {
        let tracer = self.probes.tracer();
        let command = tracer
            .command_pid()
            .filter(|_| tracer.command_status().is_none());
        let signal = match ending {
            Ok(Ending::Interrupted {
                from_terminal: true,
            }) => None,
            Ok(Ending::Listed) => Some(SIGKILL),
            Err(error) if error.is::<trtools_dlang::Error>() => Some(SIGKILL),
            _ => Some(SIGTERM),
        };
        if let Some((pid, signal)) = command.zip(signal) {
            tracer.signal(pid, signal);
        }
        self.probes.detach();
        let tracer = self.probes.tracer();
        // From here on SIGINT and SIGTERM kill trpid, so that a long report can be cut short.
        tracer.reset_signal(SIGINT);
        tracer.reset_signal(SIGTERM);
        if let Some(pid) = command
            && !tracer.await_command(Instant::now() + PATIENCE)
        {
            note(format_args!("pid {pid} goes on, untraced"));
        }
    }

    fn conclude(&mut self, ending: Ending) -> Result<u8> {
        self.output.release(self.probes.tracer().waker())?;
        self.begin()?;
        while let Some(report) = self.probes.next_captured() {
            match report {
                Report::Hit(hit) => self.on_hit(&hit)?,
                Report::Wake(Wake::Event(event)) => self.on_event(event)?,
                Report::Warning(message) => warn(message),
                _ => {}
            }
        }
        self.evaluate(Cause::in_tracer(self.target), |it, context, out| {
            it.end(context, out)
        })?;
        self.matcher.session.print_aggregations(&mut self.output)?;
        self.output.flush()?;
        self.matcher
            .session
            .take_notices()
            .into_iter()
            .for_each(note);
        let shortfall = self.matcher.profiles.shortfall(self.probes.sampled_time());
        shortfall
            .filter(|_| !self.is_quiet())
            .into_iter()
            .for_each(note);
        let command =
            (self.probes.tracer().command_status()).filter(|_| ending == Ending::TargetsEnded);
        Ok((self.matcher.session.exit_status()).unwrap_or(command.map_or(0, |it| it.as_shell())))
    }

    fn list(&mut self) -> Result<()> {
        let mut row = |id: &dyn std::fmt::Display,
                       [provider, module, function, name]: [&str; 4]| {
            writeln!(
                self.output,
                "{id:>5} {provider:>10} {module:>17} {function:>33} {name}"
            )
        };
        row(&"ID", ["PROVIDER", "MODULE", "FUNCTION", "NAME"])?;
        for (id, probe) in self.matcher.session.probes() {
            row(
                &id.0,
                [&probe.provider, &probe.module, &probe.function, &probe.name],
            )?;
        }
        Ok(self.output.release(self.probes.tracer().waker())?)
    }
}
