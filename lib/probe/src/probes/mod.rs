//! Probes on the entries and returns of functions, by breakpoints or by capturing `inside` the process.
//!
//! A breakpoint that fires stops its thread once. No breakpoint is taken out until we detach, so
//! another thread can never run past one unseen. Return probes sit on the instructions that
//! leave a function. No return address is touched, so exceptions and `longjmp` work.

mod chooser;
mod family;
mod hits;
mod inside;
mod loading;
mod module;
mod offering;
mod own_traps;
mod report;
mod sampling;
mod signals;
mod slots;
mod space;
mod stack;
mod statics;
mod text;

pub use chooser::{Choice, Chooser, Code, NoFunctions};
pub use inside::{Capturing, Moment};
pub use module::Module;
pub use report::{Hit, Place, Report};
pub use stack::Symbol;
pub use trtools_binary::static_probes::StaticProbe;

use crate::sys::ptrace::{self, Stop};
use crate::sys::sampler;
use crate::tracer::Current;
use crate::{Error, Event, Kind, Launch, Options, Registers, Tracer, Wake};
use inside::{CallState, Capture};
use own_traps::TrapState;
use rustc_hash::FxHashMap;
use sampling::{SampledTime, Sampling};
use space::{Phase, Space};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;

/// A tracer with breakpoints. Dropping it takes them out and detaches.
pub struct Probes {
    tracer: Tracer,
    threads: FxHashMap<u32, Thread>,
    /// Whether child processes are probed. If not, the breakpoints that a child inherits are
    /// taken out, and it is detached.
    follow: bool,
    is_leaving: bool,
    reports: VecDeque<Report>,
    is_code_read_only: bool,
    /// The address space of the last thread to end. If a process is killed as it forks, we
    /// are never told whose the child is, and assume that it has a copy of this.
    last_ended: Option<Shared<Space>>,
    debug_roots: Rc<[PathBuf]>,
    capture: Option<Capture>,
    /// Set once a thread has been sampled.
    sampled_time: Option<SampledTime>,
}

type Shared<T> = Rc<RefCell<T>>;

struct Thread {
    pid: u32,
    space: Shared<Space>,
    /// False in a child that is traced only because it has our breakpoints.
    is_reported: bool,
    trap: TrapState,
    /// Whether the thread is in the loader, mapping libraries. Each library gets its
    /// breakpoints when the loader closes its file, before any of its code runs.
    is_loading: bool,
    /// The system call that it is in, if that was seen.
    syscall: Option<i64>,
    /// Set when the thread jumps back to its function's first instruction, so that the next
    /// hit there is not reported as a call. It holds that address and the stack pointer.
    looping: Option<(u64, u64)>,
    /// Set when the instruction under a breakpoint faulted and a signal handler is running.
    /// The thread will come back to the breakpoint, which must not fire twice. It holds the
    /// breakpoint's address and the stack pointer.
    retrying: Option<(u64, u64)>,
    /// The function and stack pointer of each call in progress, for the functions whose
    /// exits another function also uses.
    entered: Vec<(u64, u64)>,
    inside: CallState,
    was_offered_sampling: bool,
    sampling: Option<Sampling>,
}

impl Probes {
    /// Starts a command, if there is one, and attaches to the processes.
    ///
    /// Separate debug files are looked for in `debug_dirs`, then in the system's folder.
    pub fn start(
        command: Option<&Launch>,
        pids: &[u32],
        options: Options,
        debug_dirs: &[PathBuf],
    ) -> Result<Self, Error> {
        let follow = options.follow;
        // A child has copies of the breakpoints, whether it is wanted or not.
        let options = Options {
            follow: true,
            seccomp: options.seccomp && follow,
            ..options
        };
        let mut tracer = match command {
            Some(command) => Tracer::spawn(command, options)?,
            None => Tracer::attach(&[], options)?,
        };
        for &pid in pids {
            tracer.add(pid)?;
        }
        let mut probes = Self {
            threads: FxHashMap::default(),
            follow,
            is_leaving: false,
            reports: VecDeque::new(),
            is_code_read_only: false,
            last_ended: None,
            capture: None,
            sampled_time: None,
            debug_roots: trtools_binary::debug_file::roots(debug_dirs).into(),
            tracer,
        };
        probes.adopt_first_threads()?;
        Ok(probes)
    }

    /// The tracer, for timers, signals and statuses. Only [`Self::next`] and
    /// [`Self::detach`] may wait or detach.
    pub fn tracer(&mut self) -> &mut Tracer {
        &mut self.tracer
    }

    /// Resumes the thread of the last report, and waits for the next.
    #[inline]
    pub fn next(&mut self, chooser: &mut dyn Chooser) -> Result<Report, Error> {
        match self.next_captured() {
            Some(report) => Ok(report),
            None => self.wait(chooser),
        }
    }

    fn wait(&mut self, chooser: &mut dyn Chooser) -> Result<Report, Error> {
        loop {
            if let Some(report) = self.next_captured().or_else(|| self.reports.pop_front()) {
                return Ok(report);
            }
            self.step(chooser)?;
            // A signal to us must get through even if the reports' reader is blocked.
            if !matches!(self.reports.back(), Some(Report::Wake(Wake::Signal { .. }))) {
                self.begin_pass();
            }
            if std::mem::take(&mut self.is_code_read_only) {
                return Err(Error::new(
                    "cannot set breakpoints, since the kernel forbids writes to code through /proc; \
                     boot it with proc_mem.force_override=ptrace, or use `tracex --patch`",
                ));
            }
        }
    }

    /// Resumes the thread now, unless more is to be reported about its stop.
    pub fn resume(&mut self) {
        if self.reports.is_empty() && !self.has_captured() {
            self.tracer.resume();
        }
    }

    /// The registers of the thread of the last report.
    pub fn registers(&self, tid: u32) -> Option<Registers> {
        ptrace::registers(tid)
    }

    /// Reports [`Place::Landing`] whenever a thread gets to this return address.
    pub fn watch_landing(&mut self, tid: u32, address: u64) {
        // A function that captures its entry has been given sites for its returns too.
        if let Some(shared) = self.space_of(tid).filter(|_| !self.is_from_site()) {
            let mut space = shared.borrow_mut();
            if space.phase != Phase::Leaving && space.modules.around(address).is_some() {
                space.text.add(address, text::Role::Landing);
                space.plant();
                drop(space);
                self.settle(tid);
            }
        }
    }

    /// The module that holds an address in the thread's process.
    pub fn module_at(&self, tid: u32, address: u64) -> Option<Rc<Module>> {
        self.space_of(tid)?
            .borrow()
            .modules
            .around(address)
            .cloned()
    }

    fn space_of(&self, tid: u32) -> Option<Shared<Space>> {
        Some(self.threads.get(&tid)?.space.clone())
    }

    fn step(&mut self, chooser: &mut dyn Chooser) -> Result<(), Error> {
        crate::memory::forget_copies();
        self.tracer.resume();
        let wake = self
            .tracer
            .step(self.is_leaving || !self.is_needed_by_lanes())?;
        let event = match wake {
            Some(Wake::Event(event)) => Some(event),
            Some(wake) => {
                self.reports.push_back(Report::Wake(wake));
                return Ok(());
            }
            None => None,
        };
        let mut is_reported = event.is_some_and(|event| self.is_reported(&event));
        match event.map(|event| (event, event.kind)) {
            Some((event, Kind::Signal(signal))) if sampler::is_sample(&signal) => {
                self.on_sample(event.tid);
                is_reported = false;
            }
            Some((event, Kind::Signal(signal))) => {
                is_reported &= self.on_signal(event.tid, signal, chooser).unwrap_or(true);
            }
            Some((event, _)) => self.on_family_event(event, chooser),
            None => {}
        }
        if let Some(current) = self.tracer.current() {
            self.on_stop(current, chooser);
            if let Some(Kind::SyscallEntry(_) | Kind::SyscallExit { .. }) = event.map(|it| it.kind)
            {
                is_reported &= self
                    .threads
                    .get(&current.tid)
                    .is_none_or(|it| !it.inside.is_hidden);
            }
            self.start_sampling(current.tid, chooser)?;
        }
        (self.reports).extend(wake.filter(|_| is_reported).map(Report::Wake));
        Ok(())
    }

    fn is_reported(&self, event: &Event) -> bool {
        match (event.kind, self.threads.get(&event.tid)) {
            (Kind::Spawned { thread: false, .. }, _) | (_, None) => self.follow,
            (_, Some(thread)) => thread.is_reported,
        }
    }

    /// Does the work that every stop needs, whether or not it was reported as an event.
    fn on_stop(&mut self, current: Current, chooser: &mut dyn Chooser) -> Option<()> {
        let Current { tid, stop, syscall } = current;
        let space = self.space_of(tid)?;
        if let Some(place) = syscall
            && (self.capture.is_none() || self.on_syscall_inside(tid, place)?)
        {
            self.on_syscall(tid, place, chooser);
        }
        let is_paused = matches!(stop, Stop::Paused | Stop::Group(_));
        if is_paused {
            self.on_handler_entry(tid);
        }
        self.on_stop_inside(current, chooser);
        let phase = space.borrow().phase;
        match phase {
            Phase::Attaching if is_paused => drop(self.join_running(tid, chooser)),
            Phase::Leaving if is_paused => drop(self.leave_thread(tid, chooser)),
            Phase::Leaving if stop == Stop::Exiting => self.forget_thread(tid),
            Phase::Attaching | Phase::Leaving => ptrace::interrupt(tid),
            Phase::Starting | Phase::Running | Phase::Passive => {}
        }
        if self
            .tracer
            .current()
            .is_some_and(|it| it.stop != Stop::Exiting)
        {
            self.settle(tid);
        }
        let sees_every_call = self.must_see_every_call(tid);
        let mut space = space.borrow_mut();
        for (tag, why) in space.stopping.drain(..) {
            chooser.note_method(tag, Err(&why));
        }
        for tag in self
            .capture
            .iter_mut()
            .flat_map(|it| it.capturing.drain(..))
        {
            chooser.note_method(tag, Ok(()));
        }
        let has_breakpoints = space.inside.as_ref().is_none_or(|it| it.has_breakpoints);
        self.is_code_read_only |= std::mem::take(&mut space.text.is_read_only);
        // They go before `Ready`, at which the caller may give up for the lack that they explain.
        for warning in space.warnings.drain(..).rev() {
            self.reports.push_front(Report::Warning(warning));
        }
        let is_watched = self.threads.get(&tid).is_some_and(|thread| {
            thread.is_loading
                || thread.retrying.is_some()
                || sees_every_call
                || thread.inside.needs_syscalls()
                || has_breakpoints
                    && (thread.trap.needs_syscalls()
                        || space.phase == Phase::Running && !space.has_signal_hooks)
        });
        self.tracer.watch(tid, is_watched);
        Some(())
    }

    /// Restores every byte, and lets all processes go on.
    pub fn detach(&mut self) {
        self.is_leaving = true;
        let spaces: Vec<_> = self.threads.values().map(|it| it.space.clone()).collect();
        for space in spaces {
            self.begin_leaving(&space);
        }
        // A main thread that has exited is not reported while other threads live, so don't
        // wait for it.
        while self.threads.keys().any(|&tid| self.tracer.is_alive(tid)) {
            self.reports.clear();
            if self.step(&mut NoFunctions).is_err()
                || matches!(self.reports.back(), Some(Report::Wake(Wake::Finished)))
            {
                self.threads.clear();
            }
        }
        self.threads.clear();
        self.tracer.detach();
        self.begin_pass();
    }
}

impl Drop for Probes {
    fn drop(&mut self) {
        self.detach();
    }
}
