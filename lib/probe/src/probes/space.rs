//! One address space: which functions are probed, and where that needs breakpoints.

use super::inside::{Inside, Patched};
use super::module::{Module, Modules};
use super::offering::Claim;
use super::slots::Slots;
use super::statics::Statics;
use super::text::{Role, Text};
use super::{Choice, Chooser};
use rustc_hash::FxHashMap;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use trtools_binary::exits::{Body, Edges, Surroundings};
use trtools_binary::image::Placed;

/// The C library's functions through which a program changes its use of SIGTRAP.
const SIGNAL_HOOKS: [(&str, Role); 2] = [
    ("sigaction", Role::SignalAction),
    ("pthread_sigmask", Role::SignalMask),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// We have attached, and wait for a thread to stop where it can run code for us.
    Attaching,
    /// The loader is bringing in the first libraries.
    Starting,
    Running,
    /// No function of it is wanted.
    Passive,
    /// The breakpoints are lifted, and the threads are being detached.
    Leaving,
}

#[derive(Clone)]
pub struct Space {
    pub pid: u32,
    pub phase: Phase,
    pub text: Text,
    pub slots: Slots,
    pub modules: Modules,
    pub statics: Statics,
    /// The probed functions, by their first address.
    pub functions: FxHashMap<u64, Probed>,
    /// The chosen indirect functions that are not resolved yet, by their resolver.
    pub unresolved: FxHashMap<u64, Vec<String>>,
    /// Whether the C library's signal functions have been found.
    pub has_signal_hooks: bool,
    /// Whether any thread has been detached yet, in [`Phase::Leaving`].
    pub has_freed_thread: bool,
    pub warnings: Vec<String>,
    /// Set if its probes may capture.
    pub inside: Option<Inside>,
    /// The tags that have just been given breakpoints although it may, each with the reason.
    pub stopping: Vec<(u32, String)>,
    gate: Option<u64>,
    debug_roots: Rc<[PathBuf]>,
}

#[derive(Clone)]
pub struct Probed {
    /// Who wants it probed. There is a claim for each module that has a name for this code;
    /// for example, libc's `time` resolves to code in the vDSO.
    pub claims: Vec<Claim>,
    pub body: Body,
    /// Whether another function jumps into this one and leaves by its returns, as `mempcpy`
    /// does with `memcpy`. The returns then fire only for a call whose entry was seen.
    pub shares_exits: bool,
    edges: Edges,
}

impl Space {
    pub fn open(pid: u32, tid: u32, phase: Phase, debug_roots: Rc<[PathBuf]>) -> io::Result<Self> {
        Ok(Self {
            pid,
            phase,
            text: Text::open(tid)?,
            slots: Slots::default(),
            modules: Modules::default(),
            statics: Statics::default(),
            functions: FxHashMap::default(),
            unresolved: FxHashMap::default(),
            has_signal_hooks: false,
            has_freed_thread: false,
            warnings: Vec::new(),
            inside: None,
            stopping: Vec::new(),
            gate: None,
            debug_roots,
        })
    }

    /// The copy that `fork` has made for `child`.
    pub fn copied_to(&self, child: u32) -> io::Result<Self> {
        let mut copy = self.clone();
        (copy.pid, copy.text) = (child, copy.text.copied_to(child)?);
        copy.slots.empty_all(&copy.text);
        (copy.inside.iter_mut()).for_each(|it| it.adopt(child, &copy.text));
        Ok(copy)
    }

    /// The address of a `syscall` instruction.
    pub fn gate(&mut self, tid: u32) -> Option<u64> {
        self.gate = self.gate.or_else(|| Modules::find_syscall_gate(tid));
        self.gate
    }

    /// Its bytes may have been part of another instruction, which a site has now moved.
    pub fn forget_gate(&mut self) {
        self.gate = None;
    }

    pub fn load<'a>(&self, module: &'a Module, tid: u32) -> Result<Placed<'a>, &'a str> {
        module.load(tid, &self.debug_roots)
    }

    /// Brings the breakpoints up to date with the modules that are mapped.
    pub fn refresh(&mut self, tid: u32, chooser: &mut dyn Chooser) {
        let (gone, new) = self.modules.refresh(tid);
        for Module { text, .. } in gone.iter().map(Rc::as_ref) {
            self.text.forget(text);
            self.slots.forget(text);
            self.statics.forget(text);
            self.functions.retain(|address, _| !text.contains(address));
            self.unresolved.retain(|address, _| !text.contains(address));
        }
        if let Some(inside) = &mut self.inside {
            gone.iter().for_each(|module| inside.forget(module));
            inside.modules.extend(new.iter().cloned().map(Patched::new));
            inside.is_due |= !new.is_empty() || !gone.is_empty();
        }
        for module in new {
            self.hook(&module, tid);
            if chooser.wants_module(self.pid, &module) {
                self.offer(&module, tid, chooser);
            }
        }
        self.plant();
    }

    /// Asks for the breakpoints that we need ourselves, on the loader and on the C library's
    /// signal functions.
    fn hook(&mut self, module: &Module, tid: u32) {
        let is_libc =
            (["libc.", "libc-", "libpthread"].iter()).any(|it| module.name.starts_with(it));
        let is_static = module.is_executable && !self.modules.iter().any(|it| it.is_loader);
        if !(is_libc || is_static || module.is_loader) {
            return;
        }
        let Ok(placed) = self.load(module, tid) else {
            return;
        };
        let loader = (module.is_loader || is_static).then_some(("_dl_debug_state", Role::Loader));
        if let Some(patched) = self
            .inside
            .as_mut()
            .and_then(|it| it.module_at(module.text.start))
        {
            patched.is_libc = is_libc || is_static;
        }
        for (name, role) in SIGNAL_HOOKS.into_iter().chain(loader) {
            for function in placed.image.functions.named(name) {
                self.add_hook(placed.address_of(function), role);
                self.has_signal_hooks |= role == Role::SignalAction;
            }
        }
        // Before version 2.32, glibc's `sigprocmask` makes the system call itself.
        if placed
            .image
            .functions
            .named("pthread_sigmask")
            .next()
            .is_none()
        {
            for function in placed.image.functions.named("sigprocmask") {
                self.add_hook(placed.address_of(function), Role::SignalMask);
            }
        }
    }

    /// A process that captures has no breakpoint of ours unless it has others, so that it can outlive us.
    fn add_hook(&mut self, address: u64, role: Role) {
        match (&mut self.inside, role) {
            (None, _) => self.text.add(address, role),
            (Some(inside), Role::Loader) => drop(
                inside
                    .module_at(address)
                    .map(|it| it.loader = Some(address)),
            ),
            (Some(inside), _) => inside.signal_hooks.push((address, role)),
        }
    }

    /// Some loaders tell debuggers nothing, so also stop at the program's first instruction.
    pub fn await_program_start(&mut self) {
        let start = crate::procfs::auxiliary_value(self.pid, libc::AT_ENTRY);
        if let Some(start) = start.filter(|_| self.phase == Phase::Starting) {
            self.text.add(start, Role::ProgramStart);
        }
    }

    /// Gives breakpoints to a function that can't capture.
    pub fn stop_at(&mut self, home: &Module, address: u64, claim: Claim, why: &str) {
        let tags = [claim.choice.entry, claim.choice.exit]
            .into_iter()
            .flatten();
        self.stopping.extend(tags.map(|tag| (tag, why.into())));
        self.set_breakpoints(home, address, claim);
    }

    pub fn set_breakpoints(&mut self, home: &Module, address: u64, claim: Claim) {
        let Some(placed) = home.loaded() else { return };
        let function = self.functions.entry(address).or_insert_with(|| Probed {
            claims: Vec::new(),
            body: with_surroundings(home, placed, &self.text, |around| around.body_at(address)),
            shares_exits: false,
            edges: Edges::default(),
        });
        function.claims.retain(|other| other.module != claim.module);
        let Choice { entry, exit } = claim.choice;
        function.claims.push(claim);
        function.explore(address, address, home, &mut self.text);
        function.shares_exits |= exit.is_some()
            && with_surroundings(home, placed, &self.text, |around| {
                around.is_joined(&function.body)
            });
        if entry.is_some() || function.shares_exits {
            self.text.add(address, Role::Entry);
        }
    }

    /// Follows the code of the function at `entry` from a place that it is jumping to.
    pub fn explore(&mut self, entry: u64, start: u64) {
        if let Some((function, home)) = self
            .functions
            .get_mut(&entry)
            .zip(self.modules.around(entry))
            && !function.body.has_seen(start)
        {
            function.explore(entry, start, home, &mut self.text);
            self.plant();
        }
    }

    /// Takes out every breakpoint, and puts the semaphores back.
    pub fn lift_all(&mut self) {
        self.text.lift(0..u64::MAX);
        self.statics.lower_semaphores(&self.text);
    }

    /// Writes the new breakpoints. Where they may meet sites, that waits for [`super::Probes::settle`].
    pub fn plant(&mut self) {
        match &mut self.inside {
            Some(inside) => inside.is_due |= self.text.unplanted().next().is_some(),
            None => self.plant_now(),
        }
    }

    pub fn plant_now(&mut self) {
        let refused = self.text.plant();
        if let Some(&first) = refused.first() {
            let others = match refused.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} other places"),
            };
            let place = self.describe(first);
            self.warnings
                .push(format!("cannot put a breakpoint at {place}{others}"));
        }
    }
}

impl Probed {
    fn explore(&mut self, entry: u64, start: u64, home: &Module, text: &mut Text) {
        let Some(placed) = home.loaded() else { return };
        let found = with_surroundings(home, placed, text, |around| {
            self.body.explore(start, around)
        });
        self.edges.exits.extend(found.exits);
        self.edges.loops.extend(found.loops);
        let wants = |side: fn(&Choice) -> Option<u32>| {
            self.claims
                .iter()
                .any(|claim| side(&claim.choice).is_some())
        };
        let exits = wants(|choice| choice.exit).then_some(&self.edges.exits);
        let loops = wants(|choice| choice.entry).then_some(&self.edges.loops);
        for &address in exits.into_iter().chain(loops).flatten() {
            text.add(address, Role::Edge(entry));
        }
    }
}

/// Lets `examine` see the code of `home` as it is without our breakpoints.
pub fn with_surroundings<T>(
    home: &Module,
    placed: Placed,
    text: &Text,
    examine: impl FnOnce(&Surroundings) -> T,
) -> T {
    examine(&Surroundings {
        placed,
        text: home.text.clone(),
        read: &|range| text.read(range),
    })
}
