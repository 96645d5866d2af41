//! The follower's own loop.

use anyhow::Result;
use byteorder::{NativeEndian, ReadBytesExt};
use rustc_hash::FxHashMap;
use std::ffi::CString;
use std::io::{self, Write};
use std::process::ExitCode;
use trtools_collect::memory::{Message, QueueWriter};
use trtools_collect::syscalls::{FOLLOWER, IS_32_BIT};
use trtools_probe::threads::{Stat, ThreadFiles};
use trtools_probe::{Abi, Call, Event, Kind, Options, Syscalls, Tracer, Wake, syscalls};
use trtools_runtime::layout::*;

/// The name of the call that a record's number stands for.
pub fn name(number: u32) -> String {
    let abi = if number & IS_32_BIT == 0 {
        Abi::X86_64
    } else {
        Abi::I386
    };
    syscalls::label(abi, (number & !IS_32_BIT).into()).into_owned()
}

/// Follows the process whose id comes on standard input, and its descendants.
pub fn run(segment: u32, door: Option<u32>, attaches: bool) -> Result<ExitCode> {
    trtools_inherited::release_inherited_files(&[0, 1, 2]);
    // Without a name, messages about a process's tracer would call this one `exe`.
    let _ = rustix::thread::set_name(&CString::new(FOLLOWER)?);
    let Ok(pid) = io::stdin().read_u32::<NativeEndian>() else {
        return Ok(ExitCode::SUCCESS);
    };
    let mut scribe = Scribe {
        queue: QueueWriter::new(segment, door)?,
        threads: FxHashMap::default(),
        stat: ThreadFiles::new("stat"),
        has_begun: attaches,
    };
    let options = Options {
        follow: true,
        syscalls: Syscalls::All,
        ..Options::default()
    };
    let mut tracer = Tracer::attach(&[pid], options)?;
    let waker = tracer.waker();
    std::thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        waker.wake();
    })?;
    io::stdout().write_all(b"\n")?;
    loop {
        match tracer.next()? {
            Wake::Event(event) => scribe.take(event)?,
            Wake::Woken | Wake::Finished => break,
            Wake::Timer | Wake::Signal { .. } => {}
        }
    }
    tracer.detach();
    scribe.queue.ring();
    Ok(ExitCode::SUCCESS)
}

struct Followed {
    pid: u32,
    cpu: u32,
    /// The entry of the call that it is in, if that was recorded.
    entry: Option<Message>,
}

struct Scribe {
    queue: QueueWriter,
    threads: FxHashMap<u32, Followed>,
    stat: ThreadFiles,
    /// Until the command's `exec`, the calls are those of `tracex`.
    has_begun: bool,
}

/// The runtime marks its own calls; see its `system_call`, `map_file` and `copy_from_thread`.
fn is_the_runtimes(call: &Call) -> bool {
    let has_mark_above = |number, argument: usize| {
        call.number == number as u64 && call.args[argument] >> 32 == call.ip & 0xffff_ffff
    };
    call.args[5] == call.ip << 12
        || has_mark_above(libc::SYS_mmap, 4)
        || has_mark_above(libc::SYS_process_vm_readv, 0)
}

impl Scribe {
    fn take(&mut self, event: Event) -> Result<()> {
        let Event { pid, tid, kind } = event;
        match kind {
            Kind::SyscallEntry(call) if self.has_begun && !is_the_runtimes(&call) => {
                self.enter(&event, &call)
            }
            Kind::SyscallExit { .. } => self.leave(tid, &event),
            Kind::Exec { former_tid } => {
                // The call returns to a program that is gone, so it ends here.
                self.stat.forget(tid);
                self.leave(former_tid, &event)?;
                self.has_begun = true;
                let old = self.threads.iter().filter(|(_, thread)| thread.pid == pid);
                Vec::from_iter(old.map(|(&tid, _)| tid))
                    .into_iter()
                    .try_for_each(|tid| self.end(tid))
            }
            Kind::Exited { .. } => self.end(tid),
            _ => Ok(()),
        }
    }

    fn enter(&mut self, event @ &Event { pid, tid, .. }: &Event, call: &Call) -> Result<()> {
        let stat = self.stat.read(event).and_then(Stat::parse);
        let cpu = stat.as_ref().and_then(Stat::cpu).unwrap_or(0);
        let about = Message {
            pid,
            tid,
            cpu,
            ..Message::default()
        };
        if !self.threads.contains_key(&tid) {
            let name = stat.map_or(&[][..], |stat| stat.name);
            self.queue.send(about.naming_thread(name))?;
        }
        let width = if call.abi == Abi::I386 { IS_32_BIT } else { 0 };
        let entry = Message {
            kind: RECORD_SYSCALL_ENTRY,
            word: call.number as u32 & !IS_32_BIT | width,
            // Where a function that was called from here would have its return address.
            place: call.sp.wrapping_sub(8) & ((1 << STACK_BITS) - 1),
            ..about
        };
        self.threads.insert(
            tid,
            Followed {
                pid,
                cpu,
                entry: Some(entry),
            },
        );
        self.queue.send(entry)
    }

    fn leave(&mut self, tid: u32, event: &Event) -> Result<()> {
        if let Some(thread) = self.threads.get_mut(&tid)
            && let Some(entry) = thread.entry.take()
        {
            let stat = self.stat.read(event).and_then(Stat::parse);
            thread.cpu = stat.and_then(|stat| stat.cpu()).unwrap_or(thread.cpu);
            self.queue.send(Message {
                kind: RECORD_SYSCALL_EXIT,
                cpu: thread.cpu,
                ..entry
            })?;
        }
        Ok(())
    }

    fn end(&mut self, tid: u32) -> Result<()> {
        self.stat.forget(tid);
        if let Some(Followed { pid, cpu, .. }) = self.threads.remove(&tid) {
            self.queue.send(Message {
                kind: RECORD_THREAD_END,
                pid,
                tid,
                cpu,
                ..Message::default()
            })?;
        }
        Ok(())
    }
}
