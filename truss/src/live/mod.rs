//! `--fds`, `--stack` and `--inject`: all that needs the thread to be stopped at its event.

mod descriptors;
mod injection;
mod stack;

pub use descriptors::{Descriptor, Role, target};
pub use injection::Injection;
pub use stack::Frame;

use crate::cli::Settings;
use crate::selection::Verdict;
use crate::source::Source;
use injection::Injector;
use stack::Stack;
use trtools_probe::syscalls::error_of;
use trtools_probe::{Event, Kind};

/// What is known of a call or a signal, beyond its events.
#[derive(Clone, Default)]
pub struct Findings {
    pub descriptors: Vec<Descriptor>,
    pub stack: Option<Stack>,
    /// Whether truss has made the call fail.
    pub is_injected: bool,
}

impl Findings {
    /// Adds what was found at a later event of the same call.
    pub fn add(&mut self, later: &Self) {
        self.descriptors.extend_from_slice(&later.descriptors);
        self.stack = self.stack.take().or_else(|| later.stack.clone());
        self.is_injected |= later.is_injected;
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Descriptor> {
        self.descriptors.iter().filter(move |it| it.role == role)
    }
}

pub struct Live<'a> {
    settings: &'a Settings,
    injector: Injector<'a>,
}

impl<'a> Live<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let injector = Injector::new(&settings.injections);
        Self { settings, injector }
    }

    /// Looks at the thread of the source's last event, and makes its call fail if that is due.
    pub fn examine(
        &mut self,
        source: &mut Source,
        event: &Event,
        verdict: Verdict,
    ) -> Option<Findings> {
        let settings = self.settings;
        let is_wanted =
            settings.shows_descriptors || settings.shows_stacks || !settings.injections.is_empty();
        // Until the command's `execve` has succeeded, the process is a copy of truss.
        if !is_wanted || verdict == Verdict::Ignored || source.tracer().is_starting() {
            return None;
        }
        let mut findings = Findings {
            is_injected: self.injector.observe(source.tracer(), event),
            ..Findings::default()
        };
        if verdict != Verdict::Shown {
            return None;
        }
        if settings.shows_descriptors {
            findings.descriptors = descriptors::of(event);
        }
        let wants_stack = match event.kind {
            // A call that has failed still has its stack, so the others need not be unwound.
            Kind::SyscallEntry(_) => !settings.only_failed,
            Kind::SyscallExit { result, .. } => settings.only_failed && error_of(result).is_some(),
            Kind::Signal(_) => true,
            _ => return None,
        };
        if settings.shows_stacks && wants_stack {
            findings.stack = source.probes().and_then(|probes| Stack::of(probes, event));
        }
        Some(findings)
    }

    /// Names the injections that made no call fail.
    pub fn finish(self) {
        self.injector.warn_of_unused();
    }
}
