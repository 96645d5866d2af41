//! Probes that capture inside the process, so that their thread need not stop.
//!
//! A module gets the same kind of sites as under `tracex --patch`, and beside it a [`region`] with their
//! stubs and one hook. The hook appends a record to its thread's lane in a [`pool`], and the [`reader`]
//! turns records into the reports that breakpoints would have given. The threads stay traced, so we still
//! hear of their signals, children and ends, and every stop is reported after all earlier records.
//! Where a hook can't do its job, it *summons* us, and we stop its thread and do that from outside.

mod calls;
mod choice;
mod hook;
mod orders;
mod plans;
mod pool;
mod reader;
mod record;
mod region;
mod room;
mod settle;
mod signals;
mod stale;
mod summons;

pub(super) use calls::CallState;
pub(super) use choice::Patched;
pub use reader::Moment;

use super::module::Module;
use super::text::Role;
use super::{Hit, Probes, Report};
use crate::Needs;
use calls::CallTable;
use plans::Plans;
use pool::Pool;
use reader::Reader;
use region::Region;
use std::ops::Range;
use std::rc::Rc;

/// What [`Probes::capture`] is to capture, beside what [`Chooser::needs`](super::Chooser::needs) allows.
#[derive(Default)]
pub struct Capturing<'a> {
    /// If system calls are captured too: by number, what is needed at a call's entry and at its
    /// end, or `None` if the thread must stop for it.
    pub syscalls: Option<&'a dyn Fn(u64) -> Option<[Needs; 2]>>,
    /// Whether [`Probes::watch_landing`] will be called for each function's entry.
    pub landings: bool,
}

/// What all processes share.
pub(super) struct Capture {
    calls: CallTable,
    wants_landings: bool,
    plans: Plans,
    reader: Reader,
    /// The tags that have been given sites, of which the chooser has yet to be told.
    pub capturing: Vec<u32>,
    /// The reasons that have been given for stopping at every system call.
    complaints: Vec<String>,
}

/// The state of one address space.
#[derive(Clone, Default)]
pub(super) struct Inside {
    pub modules: Vec<Patched>,
    /// Its pool, and where it has that.
    pool: Option<(Rc<Pool>, Range<u64>)>,
    salt: u64,
    /// Whether anything but system calls may be probed.
    wants_functions: bool,
    /// Why it can have no sites, if that is so.
    pub refusal: Option<String>,
    /// Whether its sites and breakpoints may differ from what is wanted.
    pub is_due: bool,
    /// The breakpoints that are needed only once there are others.
    pub signal_hooks: Vec<(u64, Role)>,
    pub has_breakpoints: bool,
    /// The regions of modules that have been unloaded.
    abandoned: Vec<Range<u64>>,
    /// Whether a signal handler may return into a region, which must then stay mapped.
    is_pinned: bool,
}

impl Inside {
    fn regions(&self) -> impl Iterator<Item = &Region> {
        self.modules.iter().filter_map(|it| it.region.as_ref())
    }

    fn region_around(&self, address: u64) -> Option<&Region> {
        self.regions().find(|it| it.range.contains(&address))
    }

    pub fn module_at(&mut self, address: u64) -> Option<&mut Patched> {
        let mut modules = self.modules.iter_mut();
        modules.find(|it| it.module.text.contains(&address))
    }

    /// Whether the loader is to get a site, through which it tells of libraries.
    pub fn has_loader(&self) -> bool {
        self.modules.iter().any(|it| it.loader.is_some())
    }

    pub fn forget(&mut self, module: &Rc<Module>) {
        let gone = self
            .modules
            .extract_if(.., |it| Rc::ptr_eq(&it.module, module));
        self.abandoned
            .extend(gone.filter_map(|it| Some(it.region?.range)));
    }

    /// Has breakpoints take the place of all sites.
    fn refuse(&mut self, why: &str) {
        self.refusal.get_or_insert_with(|| why.into());
        self.modules.iter_mut().for_each(|it| it.is_changed = true);
        self.is_due = true;
    }
}

impl Probes {
    /// Captures inside the processes where that is possible. Call it before [`Self::next`].
    ///
    /// A report may then be of the past, and its thread may have gone on. Until the next report, a
    /// [`Memory`](crate::Memory) of that thread reads the copies that were made at the time.
    pub fn capture(&mut self, capturing: Capturing) {
        if capturing.syscalls.is_some() {
            self.tracer.stop_only_when_watched();
        }
        self.capture = Some(Capture {
            calls: CallTable::new(self.tracer.options(), capturing.syscalls),
            wants_landings: capturing.landings,
            plans: Plans::default(),
            reader: Reader::new(),
            capturing: Vec::new(),
            complaints: Vec::new(),
        });
    }

    /// When the last report's event happened, if anything is being captured.
    #[inline]
    pub fn moment(&self) -> Option<Moment> {
        self.capture.as_ref()?.reader.moment
    }

    /// Gives what [`Self::next`] would, if that has been captured already. It works after [`Self::detach`] too.
    #[inline(always)]
    pub fn next_captured(&mut self) -> Option<Report> {
        self.capture.as_mut()?.reader.next()
    }

    /// The same if that report is a hit, which is then not copied.
    #[inline(always)]
    pub fn next_captured_hit(&mut self) -> Option<Rc<Hit>> {
        self.capture.as_mut()?.reader.next_hit()
    }

    /// Whether the last report came from a site, and not from a stop.
    pub(super) fn is_from_site(&self) -> bool {
        self.capture
            .as_ref()
            .is_some_and(|it| it.reader.is_from_site)
    }

    /// Whether more has been captured that must be reported before the current thread goes on.
    pub(super) fn has_captured(&self) -> bool {
        self.capture.as_ref().is_some_and(|it| it.reader.has_more())
    }

    pub(super) fn captures_syscalls(&self) -> bool {
        self.capture.as_ref().is_some_and(|it| it.calls.is_recorded)
    }

    /// Whether a lane needs us at once. If none does, they will wake us when one does.
    pub(super) fn is_needed_by_lanes(&self) -> bool {
        self.capture.as_ref().is_some_and(|it| !it.reader.doze())
    }

    /// Begins to read all that has been recorded until now.
    pub(super) fn begin_pass(&mut self) {
        if let Some(capture) = &mut self.capture {
            capture.reader.begin_pass();
            self.answer_summonses();
        }
    }
}
