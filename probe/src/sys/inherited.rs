//! The state that this process began with, which a command gets as if we weren't there.

use super::signals;
use crate::procfs::signal_bit;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

struct AtStart {
    closed_streams: [bool; 3],
    ignored: u64,
    blocked: u64,
}

static AT_START: OnceLock<AtStart> = OnceLock::new();

/// Before `main`, Rust ignores SIGPIPE and opens any closed standard stream.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_START: extern "C" fn() = {
    extern "C" fn note_start() {
        let ignored = (1..=64).filter(|&signal| signals::is_ignored(signal));
        AT_START.get_or_init(|| AtStart {
            // SAFETY: the command takes no pointer.
            closed_streams: [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0),
            ignored: ignored.map(signal_bit).sum(),
            blocked: signals::change_mask(libc::SIG_BLOCK, 0),
        });
    }
    note_start
};

/// Puts back the signal state and closed streams that this process began with.
///
/// For a child between `fork` and `exec`, where it is safe to call.
pub fn restore_inherited_state() {
    let Some(start) = AT_START.get() else { return };
    for signal in 1..=64 {
        signals::set_ignored(signal, start.ignored & signal_bit(signal) != 0);
    }
    for fd in (0..3).filter(|&fd| start.closed_streams[fd as usize]) {
        // SAFETY: it is the `/dev/null` that Rust opened, which nothing owns.
        unsafe { libc::close(fd) };
    }
    signals::change_mask(libc::SIG_SETMASK, start.blocked);
}

/// Lets go of the files that we were given, but for `keep`, so that the other
/// end of a pipe sees the command close it.
pub fn release_inherited_files(keep: &[i32]) {
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else {
        return;
    };
    let entries = std::fs::read_dir("/proc/self/fd").into_iter();
    let open: Vec<i32> = (entries.flatten().flatten())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|fd| !keep.contains(fd)) {
        // SAFETY: all that this process opened is close-on-exec, so nothing owns the rest.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::dup2(null.as_raw_fd(), fd);
            }
        }
    }
}
