//! Maps a process's pool and regions, and unmaps them.

use super::pool::Pool;
use super::region::Region;
use super::{Inside, Patched};
use crate::probes::Probes;
use crate::probes::space::Space;
use crate::sys::pool::{SharedPool, pool_bytes};
use crate::sys::ptrace;
use crate::tracer::remote::Remote;
use crate::{Tracer, procfs};
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use trtools_patch::{room_apart, room_beside};
use trtools_runtime::layout::capture::{Home, LANES};

pub const FILTERED: &str = "the process has a seccomp filter";
pub const SHADOWED: &str = "the process has a shadow stack";
pub const LOCKED: &str = "the process locks its memory";
pub const HIDDEN: &str = "the process can hide its memory from a tracer without CAP_SYS_PTRACE";
pub const LIMITED: &str = "the process has a limit on its address space";

/// Why a thread's process must have no sites, if there is a reason.
fn obstacle(tid: u32, uses_counter: bool) -> Option<&'static str> {
    const HAS_FSGSBASE: u64 = 2;
    /// `CAP_SETGID` and `CAP_SETUID`. A change of ids makes a process undumpable.
    const CHANGES_IDS: u64 = 3 << 6;
    let number = |name| {
        procfs::status_numbers(tid, name)
            .first()
            .copied()
            .unwrap_or(0)
    };
    let is_valgrind = |it: std::path::PathBuf| it.to_string_lossy().ends_with("-amd64-linux");
    let obstacles = [
        (
            !ptrace::registers(tid)?.is_64_bit(),
            "it is not an x86_64 program",
        ),
        (
            procfs::auxiliary_value(tid, libc::AT_HWCAP2).unwrap_or(0) & HAS_FSGSBASE == 0,
            "that needs Linux 5.9, and a processor with FSGSBASE",
        ),
        (number("Seccomp") != 0, FILTERED),
        (
            procfs::status_field(tid, "x86_Thread_features").is_some_and(|it| it.contains("shstk")),
            SHADOWED,
        ),
        (number("VmLck") != 0, LOCKED),
        (
            procfs::status_bits(tid, "CapPrm") & CHANGES_IDS != 0
                && !procfs::can_read_any_process(),
            HIDDEN,
        ),
        (procfs::address_space_limit(tid).is_some(), LIMITED),
        (
            getrlimit(Resource::Fsize)
                .current
                .is_some_and(|it| it < pool_bytes(LANES as usize)),
            "`ulimit -f` forbids the shared memory",
        ),
        (
            procfs::executable(tid).is_some_and(is_valgrind),
            "valgrind translates the code that it runs",
        ),
        (
            !uses_counter
                && procfs::namespace(tid, "time").is_some()
                && !procfs::shares_namespace(tid, "time"),
            "the process has a clock of its own",
        ),
    ];
    obstacles
        .into_iter()
        .find_map(|(is_so, why)| is_so.then_some(why))
}

/// The current thread, which makes system calls for us.
struct Errands<'a> {
    tracer: &'a mut Tracer,
    gate: u64,
}

impl<'a> Errands<'a> {
    fn new(tracer: &'a mut Tracer, space: &mut Space) -> Option<Self> {
        let gate = space.gate(tracer.current().filter(|it| it.is_between_calls())?.tid)?;
        Some(Self { tracer, gate })
    }

    fn call(&mut self, number: i64, args: [u64; 6]) -> io::Result<u64> {
        let result = Remote::borrow(self.tracer).and_then(|it| it.syscall(self.gate, number, args));
        let result = result.unwrap_or((-libc::ESRCH).into());
        u64::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32))
    }

    fn unmap(&mut self, range: &Range<u64>) {
        let _ = self.call(
            libc::SYS_munmap,
            [range.start, range.end - range.start, 0, 0, 0, 0],
        );
    }

    /// `name` is the address of a string.
    fn map_pool(&mut self, tid: u32, name: u64) -> io::Result<(SharedPool, Range<u64>)> {
        let fd = self.call(
            libc::SYS_memfd_create,
            [name, libc::MFD_CLOEXEC.into(), 0, 0, 0, 0],
        )?;
        // Far below the libraries it displaces none of the program's mappings, and sanitizers still allow it.
        let hint = procfs::auxiliary_value(tid, libc::AT_SYSINFO_EHDR)
            .map_or(0, |it| it.saturating_sub(1 << 36));
        let mut map = || {
            let file = File::options()
                .read(true)
                .write(true)
                .open(format!("/proc/{tid}/fd/{fd}"))?;
            let (pool, bytes) = (
                SharedPool::open(&file, self.tracer.waker())?,
                pool_bytes(LANES as usize),
            );
            let rights = (libc::PROT_READ | libc::PROT_WRITE) as u64;
            let start = self.call(
                libc::SYS_mmap,
                [hint, bytes, rights, libc::MAP_SHARED as u64, fd, 0],
            )?;
            // A core dump would bring every page of it into being.
            let _ = self.call(
                libc::SYS_madvise,
                [start, bytes, libc::MADV_DONTDUMP as u64, 0, 0, 0],
            );
            Ok((pool, start..start + bytes))
        };
        let outcome = map();
        self.call(libc::SYS_close, [fd, 0, 0, 0, 0, 0]).and(outcome)
    }

    fn map_region(&mut self, tid: u32, region: Region) -> io::Result<Region> {
        let (planned, bias, bytes) = (region.planned, region.placement.bias, region.range.end);
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE) as u64;
        // Another thread may take the place first.
        for _ in 0..8 {
            let mut taken = Vec::from_iter(procfs::mappings(tid)?.into_iter().map(|it| it.range));
            let start = room_apart(&planned.plan, bias, bytes, &taken)
                .or_else(|| room_beside(&planned.plan, bias, bytes, &mut taken))
                .ok_or_else(|| io::Error::other("no address within 2 GB is free"))?;
            match self.call(
                libc::SYS_mmap,
                [
                    start,
                    bytes,
                    (libc::PROT_READ | libc::PROT_EXEC) as u64,
                    flags,
                    u64::MAX,
                    0,
                ],
            ) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                outcome => return outcome.map(|_| Region::new(start, bias, planned)),
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }
}

impl Patched {
    fn lacks_region(&self, records_calls: bool) -> bool {
        let is_wanted =
            records_calls || self.is_libc || self.loader.is_some() || !self.functions.is_empty();
        is_wanted && self.is_changed && self.region.is_none() && self.failure.is_none()
    }
}

impl Probes {
    /// Gives each module that wants one a region. Gives `None` if that must wait for the thread's next stop.
    pub(super) fn make_room(
        &mut self,
        tid: u32,
        space: &mut Space,
        inside: &mut Inside,
    ) -> Option<()> {
        let capture = self.capture.as_mut()?;
        let records_calls = capture.calls.is_recorded;
        let is_done = !inside
            .modules
            .iter()
            .any(|it| it.lacks_region(records_calls))
            && inside.abandoned.is_empty();
        if is_done || inside.refusal.is_some() {
            return Some(());
        } else if let Some(why) = obstacle(tid, capture.reader.uses_counter) {
            inside.refuse(why);
            return Some(());
        }
        let mut errands = Errands::new(&mut self.tracer, space)?;
        inside
            .abandoned
            .drain(..)
            .for_each(|range| errands.unmap(&range));
        for patched in inside
            .modules
            .iter_mut()
            .filter(|it| it.lacks_region(records_calls))
        {
            let module = &patched.module;
            let mut furnish = || -> Result<(), String> {
                let (bias, planned) = (
                    space.load(module, tid)?.bias,
                    capture.plans.of(module, tid)?,
                );
                if patched.functions.is_empty()
                    && patched.loader.is_none()
                    && planned.plan.syscalls.is_empty()
                    && !planned.plan.has_old_syscalls
                {
                    return Ok(());
                }
                let mut map = || {
                    let region = patched
                        .region
                        .insert(errands.map_region(tid, Region::new(0, bias, planned.clone()))?);
                    region.furnish(&space.text, &capture.calls.words)?;
                    if inside.pool.is_none() {
                        let (memory, range) = errands.map_pool(tid, region.range.start)?;
                        memory
                            .board()
                            .uses_counter
                            .store(capture.reader.uses_counter.into(), SeqCst);
                        let pool = Rc::new(Pool::new(memory));
                        capture.reader.pools.push(pool.clone());
                        inside.pool = Some((pool, range));
                    }
                    let board = inside.pool.as_ref().map_or(0, |it| it.1.start);
                    region.set_home(&space.text, offset_of!(Home, board), board)?;
                    region.set_home(&space.text, offset_of!(Home, salt), inside.salt)
                };
                map().map_err(|cause: io::Error| format!("no memory can be mapped for it: {cause}"))
            };
            patched.failure = furnish()
                .err()
                .map(|why| format!("{} can have no sites: {why}", module.name));
        }
        Some(())
    }

    /// Unmaps the lanes that no thread has. No other thread will be given one.
    pub(super) fn shrink_pool(&mut self, tid: u32) -> Option<()> {
        let shared = self.space_of(tid)?;
        let mut space = shared.borrow_mut();
        let mut errands = Errands::new(&mut self.tracer, &mut space)?;
        let (pool, range) = space.inside.as_mut()?.pool.as_mut()?;
        let end = (range.start + pool_bytes(pool.seats.borrow().len())).next_multiple_of(4096);
        (end < range.end).then(|| errands.unmap(&(end..std::mem::replace(&mut range.end, end))))
    }

    /// Unmaps all that capturing has mapped. No thread may be in it.
    pub(in crate::probes) fn unmap_sites(&mut self, space: &mut Space) -> Option<()> {
        let inside = space.inside.take().filter(|it| !it.is_pinned)?;
        let mut errands = Errands::new(&mut self.tracer, space)?;
        let pool = inside.pool.iter().map(|it| &it.1);
        let all = inside
            .regions()
            .map(|it| &it.range)
            .chain(pool)
            .chain(&inside.abandoned);
        all.for_each(|range| errands.unmap(range));
        Some(())
    }
}

impl Inside {
    pub fn new(pid: u32, wants_functions: bool) -> Self {
        Self {
            wants_functions,
            salt: salt_of(pid),
            is_due: true,
            ..Self::default()
        }
    }

    /// Gives the copy that `fork` has made keys of its own.
    pub fn adopt(&mut self, child: u32, text: &crate::probes::text::Text) {
        self.salt = salt_of(child);
        for region in self.regions() {
            // It fails only where the process has just gone.
            let _ = region.set_home(text, offset_of!(Home, salt), self.salt);
        }
    }
}

/// Two processes' keys are the same only if their thread pointers differ by the same large amount as these.
fn salt_of(pid: u32) -> u64 {
    u64::from(pid).wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1 << 63
}
