//! A run from beginning to end: compile, start or attach, fire probes, leave.

use crate::cli::{Input, Settings};
use crate::firing::{Arguments, Cause, Context};
use crate::matching::{self, Matcher};
use crate::output::Output;
use anyhow::Result;
use libc::{
    SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::{Duration, Instant};
use trtools_cli::{note, warn};
use trtools_dlang::{ProbeId, Program, Session};
use trtools_probe::probes::{Hit, Place, Probes, Report};
use trtools_probe::{Event, Kind, Options, Wake, procfs, syscalls};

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
            let report = match has_targets {
                true => self.probes.next(&mut self.matcher)?,
                false => Report::Wake(self.probes.tracer().idle()),
            };
            match report {
                Report::Hit(hit) => self.on_hit(hit)?,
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

    fn on_timer(&mut self) -> io::Result<()> {
        self.timer = None;
        let now = Instant::now();
        while let Some(probe) = self.matcher.ticks.take_due(now) {
            self.fire(probe, Cause::in_tracer(self.target))?;
        }
        self.output.flush()
    }

    fn on_hit(&mut self, hit: Hit) -> io::Result<()> {
        let (tag, arguments) = match hit.place {
            Place::Entry { tag } | Place::Instruction { tag } => (tag, Arguments::OfFunction),
            Place::Exit { tag, offset } => {
                (tag, Arguments::pair(offset as u64, hit.registers.result()))
            }
            Place::Static { tag } => (tag, Arguments::OfStatic(tag)),
            Place::Sample => return self.on_sample(hit),
            Place::Landing => return Ok(()),
        };
        self.fire(ProbeId(tag), Cause::of_hit(hit, arguments))
    }

    fn on_sample(&mut self, hit: Hit) -> io::Result<()> {
        // As with ticks, nothing fires before `BEGIN`. `arg0` would be an address in the kernel.
        let arguments = Arguments::pair(0, hit.registers.ip());
        for probe in self.matcher.profiles.take_sample() {
            if self.has_begun {
                self.fire(probe, Cause::of_hit(hit, arguments))?;
            }
        }
        Ok(())
    }

    fn on_event(&mut self, Event { pid, tid, kind }: Event) -> io::Result<()> {
        let is_targets = self.matcher.family.founder_of(pid) == self.target;
        let probes_of = |call| self.matcher.probes_of(&call);
        let (probe, arguments) = match kind {
            Kind::SyscallEntry(call) => {
                self.is_past_launch |= is_targets && self.has_loaded;
                (probes_of(call).entry, Arguments::Given(call.args))
            }
            Kind::SyscallExit { call, result } => {
                let error = match syscalls::error_of(result) {
                    Some(errno) if syscalls::is_interruption(errno) => libc::EINTR,
                    error => error.unwrap_or(0),
                };
                self.errors.insert(tid, error);
                let result = if error == 0 { result } else { -1 } as u64;
                (probes_of(call).exit, Arguments::pair(result, result))
            }
            Kind::Exec { .. } => {
                self.has_loaded |= pid == self.target;
                return Ok(());
            }
            Kind::Spawned {
                child,
                thread: false,
            } => {
                self.on_child(child, pid);
                return Ok(());
            }
            // The fork of a parent that was killed at that moment is never reported.
            Kind::Started { parent: None } if !self.running.contains(&pid) => {
                self.on_child(pid, self.target);
                return Ok(());
            }
            Kind::Exited { last, .. } => return self.on_exit(pid, tid, last),
            _ => return Ok(()),
        };
        let is_wanted = is_targets && self.is_past_launch && !self.settings.list;
        match probe.filter(|_| is_wanted) {
            Some(tag) => self.fire(ProbeId(tag), Cause::in_thread(pid, tid, arguments)),
            None => Ok(()),
        }
    }

    fn on_child(&mut self, child: u32, parent: u32) {
        self.matcher.family.add(child, parent);
        self.running.insert(child);
    }

    fn on_exit(&mut self, pid: u32, tid: u32, is_last: bool) -> io::Result<()> {
        self.matcher.session.thread_ended(tid);
        self.errors.remove(&tid);
        if is_last && self.running.remove(&pid) {
            self.starting.remove(&pid);
            self.output.flush()?;
            if !self.matcher.family.remove(pid) && !self.is_quiet() {
                note(format_args!("pid {pid} has exited"));
            }
        }
        Ok(())
    }

    fn begin(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        self.matcher.ticks.start(Instant::now());
        self.evaluate(Cause::in_tracer(self.target), |it, context, out| {
            it.begin(context, out)
        })
    }

    fn fire(&mut self, probe: ProbeId, cause: Cause) -> io::Result<()> {
        self.begin()?;
        self.evaluate(cause, |session, context, out| {
            session.fire(probe, context, out)
        })
    }

    fn evaluate(
        &mut self,
        cause: Cause,
        clauses: impl FnOnce(&mut Session, &mut Context, &mut Output) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut context = Context {
            errno: self.errors.get(&cause.tid).copied().unwrap_or(0),
            cause,
            probes: &mut self.probes,
            unreadable: Vec::new(),
        };
        clauses(&mut self.matcher.session, &mut context, &mut self.output)?;
        for (index, place) in context.unreadable {
            let warning =
                format!("a static probe's arg{index} is given as 0, since `{place}` can't be read");
            if self.unreadable.insert((index, place)) {
                warn(warning);
            }
        }
        for notice in self.matcher.session.take_notices() {
            self.output.flush()?;
            note(notice);
        }
        self.output.settle()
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
                Report::Hit(hit) => self.on_hit(hit)?,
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
