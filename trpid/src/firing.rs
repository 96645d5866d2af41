//! What a clause sees of the thread that made its probe fire.

use rustc_hash::FxHashMap;
use std::os::unix::fs::FileExt;
use trtools_dlang::{Firing, Symbol};
use trtools_format::demangle::demangle;
use trtools_probe::probes::{Hit, Probes};
use trtools_probe::{Memory, Registers, procfs};

/// Where `arg0` and the rest come from.
#[derive(Clone, Copy)]
pub enum Arguments {
    /// The registers and stack, at a function's entry.
    OfFunction,
    /// Where the notes say, at the static probe with this tag.
    OfStatic(u32),
    /// These six values; later arguments are zero.
    Given([u64; 6]),
}

impl Arguments {
    pub fn pair(first: u64, second: u64) -> Self {
        Self::Given([first, second, 0, 0, 0, 0])
    }
}

/// The thread that made a probe fire, and its arguments.
#[derive(Clone, Copy)]
pub struct Cause<'a> {
    pub pid: u32,
    pub tid: u32,
    pub arguments: Arguments,
    /// The thread's registers, if they came with the report.
    pub registers: Option<&'a Registers>,
    /// Whose memory `copyin` reads.
    pub memory: Memory,
}

impl<'a> Cause<'a> {
    pub fn in_thread(pid: u32, tid: u32, arguments: Arguments) -> Self {
        Self {
            pid,
            tid,
            arguments,
            registers: None,
            memory: Memory::of(tid),
        }
    }

    pub fn of_hit(hit: &'a Hit, arguments: Arguments) -> Self {
        Self {
            registers: Some(&hit.registers),
            ..Self::in_thread(hit.pid, hit.tid, arguments)
        }
    }

    /// `BEGIN`, `END` and ticks fire in trpid itself, but can read the target.
    pub fn in_tracer(target: u32) -> Self {
        let pid = std::process::id();
        Self {
            memory: Memory::of(target),
            ..Self::in_thread(pid, pid, Arguments::pair(0, 0))
        }
    }
}

pub struct Context<'a> {
    pub cause: &'a Cause<'a>,
    /// The thread's registers, if they have had to be fetched.
    pub fetched: Option<Box<Registers>>,
    /// By thread, the error of its last system call.
    pub errors: &'a FxHashMap<u32, i32>,
    pub probes: &'a mut Probes,
    /// The arguments of a static probe that could not be read, each with its place in the note.
    pub unreadable: Vec<(usize, String)>,
}

impl Context<'_> {
    /// Whether the probe fired in a traced process, and not in trpid.
    fn is_in_process(&self) -> bool {
        self.cause.pid != std::process::id()
    }

    fn registers(&mut self) -> Option<&Registers> {
        if self.cause.registers.is_none() && self.fetched.is_none() {
            self.fetched = self.probes.registers(self.cause.tid).map(Box::new);
        }
        self.cause.registers.or(self.fetched.as_deref())
    }
}

impl Firing for Context<'_> {
    fn argument(&mut self, index: usize) -> u64 {
        let memory = self.cause.memory;
        match self.cause.arguments {
            Arguments::OfFunction => self.registers().and_then(|it| it.argument(index, memory)),
            Arguments::OfStatic(tag) => self.registers().copied().and_then(|registers| {
                let value = (self.probes).static_argument(self.cause.tid, &registers, tag, index);
                (value.map_err(|place| self.unreadable.push((index, place)))).ok()
            }),
            Arguments::Given(values) => values.get(index).copied(),
        }
        .unwrap_or(0)
    }

    fn pid(&self) -> u32 {
        self.cause.pid
    }

    fn tid(&self) -> u32 {
        self.cause.tid
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        self.cause.memory.read(address, buffer)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        let write = |memory: std::fs::File| memory.write_all_at(bytes, address);
        self.is_in_process() && procfs::open_memory(self.cause.tid).and_then(write).is_ok()
    }

    fn raise(&mut self, signal: i32) -> bool {
        self.probes.tracer().signal(self.cause.pid, signal);
        self.is_in_process()
    }

    fn timestamp(&self) -> Option<u64> {
        Some(self.probes.moment()?.nanoseconds)
    }

    fn cpu(&self) -> Option<u32> {
        self.probes.moment()?.cpu
    }

    fn epoch(&self) -> Option<u64> {
        Some(self.probes.moment()?.pass)
    }

    fn errno(&mut self) -> i32 {
        self.errors.get(&self.cause.tid).copied().unwrap_or(0)
    }

    fn register(&mut self, name: &str) -> u64 {
        (self.registers().and_then(|it| it.by_name(name))).unwrap_or(0)
    }

    fn stack(&mut self, max_frames: usize) -> Vec<u64> {
        let tid = self.cause.tid;
        (self.registers().copied()).map_or(Vec::new(), |it| self.probes.stack(tid, &it, max_frames))
    }

    fn symbol(&mut self, address: u64) -> Option<Symbol> {
        let symbol = self.probes.symbol(self.cause.tid, address)?;
        Some(Symbol {
            module: symbol.module,
            function: symbol.function,
        })
    }

    fn address_in_file(&mut self, address: u64) -> Option<u64> {
        self.probes.address_in_file(self.cause.tid, address)
    }

    fn demangle(&self, symbol: String) -> String {
        demangle(&symbol).into_owned()
    }
}
