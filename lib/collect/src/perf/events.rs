//! Asks the kernel to report on threads, and explains its refusals.

use super::Wanted;
use super::buffers::Buffers;
use crate::sys;
use anyhow::{Error, Result, anyhow};
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, SampleFlag};
use rustc_hash::FxHashSet;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io;
use trtools_procfs as procfs;

/// An event that a plain user may open. Its records have the fields that [`Buffers`] reads.
pub fn builder(event: Software, cpu: usize) -> Builder<'static> {
    let mut builder = Builder::new(event);
    builder.one_cpu(cpu).clockid(Clock::MONOTONIC);
    builder.sample(SampleFlag::TID | SampleFlag::TIME | SampleFlag::ADDR | SampleFlag::ID);
    builder.sample_id_all(true);
    builder
}

/// An event that children inherit can't follow a thread from CPU to CPU, so each thread gets one for each.
pub fn watch_process(wanted: Wanted, pid: u32, buffers: &Buffers) -> Result<Vec<Counter>> {
    // Threads that begin meanwhile mostly inherit their events, so this ends even if they never stop coming.
    const ROUNDS: usize = 4;
    let limit = getrlimit(Resource::Nofile);
    let current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    let (mut events, mut watched) = (Vec::new(), FxHashSet::default());
    for round in 0..ROUNDS {
        let mut threads = procfs::threads(pid);
        threads.retain(|&tid| watched.insert(tid));
        if round > 0 && !threads.is_empty() {
            buffers.expect_repeats();
        }
        for tid in threads {
            for (cpu, buffer) in buffers.descriptors() {
                match watch_thread(wanted, tid, cpu, buffer) {
                    Ok(event) => events.push(event),
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break,
                    Err(error) => return Err(refusal(&error, Some(pid))),
                }
            }
        }
    }
    Ok(events)
}

fn watch_thread(wanted: Wanted, tid: u32, cpu: usize, buffer: i32) -> io::Result<Counter> {
    let mut builder = match wanted.faults {
        true => builder(Software::PAGE_FAULTS, cpu),
        false => builder(Software::DUMMY, cpu),
    };
    builder.observe_pid(tid as i32).sample_period(1);
    // Even where switches are not shown, they put a thread's faults on different CPUs in order with its events.
    builder.context_switch(true).task(true);
    let event = builder.inherit(true).enabled(true).build()?;
    sys::send_records_to(&event, buffer)?;
    Ok(event)
}

/// The value of one of the kernel's settings.
pub fn setting(name: &str) -> Option<i64> {
    let text = std::fs::read_to_string(format!("/proc/sys/kernel/{name}"));
    text.ok()?.trim().parse().ok()
}

/// Why an event on another process, or on our own, could not be opened.
pub fn refusal(error: &io::Error, other: Option<u32>) -> Error {
    const FILTERED: u32 = 2;
    let is_filtered = procfs::status_number(std::process::id(), "Seccomp") == Some(FILTERED);
    let paranoia = setting("perf_event_paranoid");
    match (error.raw_os_error().unwrap_or(0), paranoia, other) {
        (libc::EMFILE, ..) => anyhow!(
            "it takes a descriptor for each thread on each CPU, and `ulimit -Hn` is {}; raise that",
            getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX)
        ),
        (_, None, _) => anyhow!("this kernel has no perf events; it needs CONFIG_PERF_EVENTS=y"),
        (libc::EACCES | libc::EPERM, _, Some(pid)) => {
            anyhow!(
                "may not watch process {pid}: {}",
                procfs::why_memory_is_closed(pid)
            )
        }
        (libc::EACCES, Some(level @ 3..), _) => anyhow!(
            "kernel.perf_event_paranoid is {level}; run `sudo sysctl kernel.perf_event_paranoid=2`, or run tracex as root"
        ),
        (libc::EACCES | libc::EPERM | libc::ENOSYS, ..) if is_filtered => anyhow!(
            "a seccomp filter refuses perf_event_open (Seccomp is 2 in /proc/self/status); \
             allow that call, as `docker run --cap-add PERFMON` does, or attach from outside with -p"
        ),
        (_, Some(level), _) => anyhow!(
            "perf_event_open failed: {error}; kernel.perf_event_paranoid is {level}, and must be at most 2"
        ),
    }
}
