//! The state that this process began with, which a command gets as if we weren't there,
//! and the taking of signals in the command's place.
#![allow(unsafe_code)]

mod blocked;
mod witness;

pub use blocked::Blocked;
pub use witness::{Witness, shares_group};

use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::OnceLock;

struct AtStart {
    closed_streams: [bool; 3],
    /// Bit N for signal N.
    ignored: u128,
    blocked: libc::sigset_t,
}

static AT_START: OnceLock<AtStart> = OnceLock::new();

/// Before `main`, Rust ignores SIGPIPE and opens any closed standard stream.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_START: extern "C" fn() = {
    extern "C" fn note_start() {
        let ignored = (1..=libc::SIGRTMAX()).filter(|&signal| is_ignored(signal));
        AT_START.get_or_init(|| AtStart {
            // SAFETY: the command takes no pointer.
            closed_streams: [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0),
            ignored: ignored.map(|signal| 1 << signal).sum(),
            // SAFETY: zeros are a valid set, and a null new mask only reads the old.
            blocked: unsafe {
                let mut mask = std::mem::zeroed();
                libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
                mask
            },
        });
    }
    note_start
};

/// Whether this process ignores `signal`.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid action, and a null new action only reads the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ignores `signal`, or gives it its default action.
pub fn set_ignored(signal: i32, ignored: bool) {
    let action = [libc::SIG_DFL, libc::SIG_IGN][usize::from(ignored)];
    // SAFETY: neither disposition runs code of ours.
    unsafe { libc::signal(signal, action) };
}

/// Puts back the signal state and closed streams that this process began with.
///
/// For a child between `fork` and `exec`, where it is safe to call.
pub fn restore_inherited_state() {
    let Some(start) = AT_START.get() else { return };
    for signal in 1..=libc::SIGRTMAX() {
        set_ignored(signal, start.ignored & 1 << signal != 0);
    }
    for fd in (0..3).filter(|&fd| start.closed_streams[fd as usize]) {
        // SAFETY: it is the `/dev/null` that Rust opened, which nothing owns.
        unsafe { libc::close(fd) };
    }
    // SAFETY: the mask is valid for the call.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &start.blocked, ptr::null_mut()) };
}

/// Lets go of the files that we were given, but for `keep`, so that the other
/// end of a pipe sees the command close it.
pub fn release_inherited_files(keep: &[i32]) {
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else {
        return;
    };
    let open = trtools_procfs::own_descriptors();
    for fd in open.into_iter().filter(|fd| !keep.contains(fd)) {
        // SAFETY: all that this process opened is close-on-exec, so nothing owns the rest.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::dup2(null.as_raw_fd(), fd);
            }
        }
    }
}
