//! Keeps lines in their place among the program's output, without a write for each.
//!
//! A tracer that sees every call can hold its lines back until the program is
//! about to do something that a reader of the same stream could see.

use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use trtools_probe::procfs::Thread;
use trtools_probe::{Abi, Call, Event, Kind};

pub struct Interleaving {
    /// The stream that the lines go to.
    own: PathBuf,
    /// For each process and descriptor, whether what is written there could appear in our stream.
    shows: FxHashMap<(u32, i32), bool>,
}

impl Interleaving {
    pub fn new(own: PathBuf) -> Self {
        Self {
            own,
            shows: FxHashMap::default(),
        }
    }

    /// Whether the lines so far must be written before the event's thread goes on.
    pub fn is_due(&mut self, event: &Event) -> bool {
        match &event.kind {
            Kind::SyscallEntry(call) => call.abi != Abi::X86_64 || self.may_show(event, call),
            Kind::SyscallExit { .. } => false,
            _ => {
                self.shows.clear();
                true
            }
        }
    }

    fn may_show(&mut self, event: &Event, call: &Call) -> bool {
        use libc::{
            SYS_clone, SYS_clone3, SYS_close, SYS_close_range, SYS_copy_file_range, SYS_dup2,
            SYS_dup3, SYS_fork, SYS_io_submit, SYS_io_uring_enter, SYS_ioctl, SYS_kill,
            SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_sendfile, SYS_sendmmsg, SYS_sendmsg,
            SYS_sendto, SYS_splice, SYS_tee, SYS_vfork, SYS_vmsplice, SYS_wait4, SYS_waitid,
            SYS_write, SYS_writev,
        };
        let [first, second, third, ..] = call.args.map(|register| register as i32);
        #[expect(non_upper_case_globals, reason = "libc spells them so")]
        match call.number as i64 {
            SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendfile => {
                return self.shows(event, first);
            }
            SYS_splice | SYS_copy_file_range => return self.shows(event, third),
            SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_tee | SYS_vmsplice | SYS_ioctl
            | SYS_io_submit | SYS_io_uring_enter => return true,
            // A process that is not traced may write next.
            SYS_fork | SYS_vfork | SYS_clone | SYS_clone3 | SYS_wait4 | SYS_waitid | SYS_kill => {
                return true;
            }
            SYS_close => self.shows.retain(|&(_, fd), _| fd != first),
            SYS_dup2 | SYS_dup3 => self.shows.retain(|&(_, fd), _| fd != second),
            SYS_close_range => self.shows.clear(),
            _ => {}
        }
        false
    }

    /// Whether output to `fd` could appear in our stream, as that to any pipe, socket or
    /// terminal could. Only its name is read, since `stat` could wait for a FUSE server that
    /// waits for us.
    fn shows(&mut self, event: &Event, fd: i32) -> bool {
        let is_apart = |path: PathBuf| {
            path == Path::new("/dev/null")
                || path.is_absolute() && !path.starts_with("/dev") && path != self.own
        };
        let thread = Thread::new(event.pid, event.tid);
        let look = || !thread.descriptor_target(fd).is_some_and(is_apart);
        *self.shows.entry((event.pid, fd)).or_insert_with(look)
    }
}
