//! Arguments whose type depends on another argument.

use super::constants::*;
use super::structures::*;
use super::unbound as own;
use crate::syscalls::types::Shape;
use crate::syscalls::types::Type::{self, *};
use linux_raw_sys::{general as kernel, ioctl};

/// The mode that follows the flags in argument `FLAGS`.
pub fn creation_mode<const FLAGS: usize>(registers: &[u64; 6]) -> Type {
    match registers[FLAGS] as u32 & (kernel::O_CREAT | kernel::__O_TMPFILE) {
        0 => Unused,
        _ => Mode,
    }
}

pub fn queue_attributes(registers: &[u64; 6]) -> Type {
    match creation_mode::<1>(registers) {
        Unused => Unused,
        _ => In(&MQ_ATTRIBUTES),
    }
}

/// The device that follows the mode in argument `MODE`.
pub fn device<const MODE: usize>(registers: &[u64; 6]) -> Type {
    match registers[MODE] as u32 & kernel::S_IFMT {
        kernel::S_IFCHR | kernel::S_IFBLK => Hex,
        _ => Unused,
    }
}

pub fn remap_address(registers: &[u64; 6]) -> Type {
    match registers[3] as u32 & (kernel::MREMAP_FIXED | kernel::MREMAP_DONTUNMAP) {
        0 => Unused,
        _ => Pointer,
    }
}

/// An anonymous mapping has no file, whatever descriptor it is given.
pub fn mapped_file(registers: &[u64; 6]) -> Type {
    match registers[3] as u32 & kernel::MAP_ANONYMOUS {
        0 => Fd,
        _ => Int,
    }
}

/// With a flag, `landlock_create_ruleset` only answers a question.
pub const RULESET: Type = Depends(|registers| match registers[2] as u32 {
    0 => Fd,
    _ => Long,
});

pub const FCNTL_RESULT: Type = Depends(|registers| match registers[1] as u32 {
    kernel::F_DUPFD | kernel::F_DUPFD_CLOEXEC => Fd,
    _ => Long,
});

pub fn fcntl_argument(registers: &[u64; 6]) -> Type {
    use kernel::{
        F_ADD_SEALS, F_CREATED_QUERY, F_DUPFD, F_DUPFD_CLOEXEC, F_DUPFD_QUERY, F_GET_SEALS,
        F_GETFD, F_GETFL, F_GETLEASE, F_GETLK, F_GETOWN, F_GETPIPE_SZ, F_GETSIG, F_NOTIFY,
        F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_SETFD, F_SETFL, F_SETLEASE, F_SETLK, F_SETLKW,
        F_SETOWN, F_SETPIPE_SZ, F_SETSIG,
    };
    match registers[1] as u32 {
        F_GETFD | F_GETFL | F_GETOWN | F_GETSIG | F_GETLEASE | F_GETPIPE_SZ | F_GET_SEALS
        | F_CREATED_QUERY => Unused,
        F_DUPFD | F_DUPFD_CLOEXEC | F_DUPFD_QUERY | F_SETOWN | F_SETPIPE_SZ => Int,
        F_SETFD => FD_FLAG,
        F_SETFL => OPEN,
        F_SETLK | F_SETLKW | F_OFD_SETLK | F_OFD_SETLKW => In(&LOCK),
        F_GETLK | F_OFD_GETLK => Out(&LOCK),
        F_SETSIG => Signal,
        F_SETLEASE => LOCK_TYPE,
        F_NOTIFY => DNOTIFY,
        F_ADD_SEALS => SEAL,
        _ => Pointer,
    }
}

pub fn ioctl_argument(registers: &[u64; 6]) -> Type {
    match registers[1] as u32 {
        ioctl::FIOCLEX | ioctl::FIONCLEX | ioctl::TIOCNOTTY | ioctl::TIOCEXCL => Unused,
        ioctl::TCSBRK | ioctl::TCXONC | ioctl::TCFLSH | ioctl::TIOCSCTTY => Int,
        ioctl::FICLONE => Fd,
        ioctl::TCGETS | ioctl::TCGETS2 => Out(&TERMIOS),
        ioctl::TCSETS | ioctl::TCSETSW | ioctl::TCSETSF => In(&TERMIOS),
        ioctl::TCSETS2 | ioctl::TCSETSW2 | ioctl::TCSETSF2 => In(&TERMIOS),
        ioctl::TIOCGWINSZ => Out(&WINDOW),
        ioctl::TIOCSWINSZ => In(&WINDOW),
        ioctl::FIONREAD | ioctl::TIOCOUTQ | ioctl::TIOCGPGRP | ioctl::TIOCGSID => Out(&INT),
        ioctl::TIOCGPTN | ioctl::BLKSSZGET => Out(&INT),
        ioctl::FIONBIO | ioctl::FIOASYNC | ioctl::TIOCSPGRP | ioctl::TIOCSPTLCK => In(&INT),
        ioctl::BLKGETSIZE | ioctl::BLKGETSIZE64 => Out(&LONG),
        _ => Pointer,
    }
}

/// Argument `N` of `futex`, from 2 on.
pub fn futex<const N: usize>(registers: &[u64; 6]) -> Type {
    const TIMEOUT: Type = In(&TIMESPEC);
    let types = match registers[1] as u32 & kernel::FUTEX_CMD_MASK as u32 {
        kernel::FUTEX_WAIT => [Uint, TIMEOUT, Unused, Unused],
        kernel::FUTEX_WAKE => [Uint, Unused, Unused, Unused],
        kernel::FUTEX_REQUEUE => [Uint, Uint, Pointer, Unused],
        kernel::FUTEX_CMP_REQUEUE | kernel::FUTEX_CMP_REQUEUE_PI => [Uint, Uint, Pointer, Uint],
        kernel::FUTEX_WAKE_OP => [Uint, Uint, Pointer, Hex],
        kernel::FUTEX_LOCK_PI | kernel::FUTEX_LOCK_PI2 => [Unused, TIMEOUT, Unused, Unused],
        kernel::FUTEX_UNLOCK_PI | kernel::FUTEX_TRYLOCK_PI => [Unused; 4],
        kernel::FUTEX_WAIT_BITSET => [Uint, TIMEOUT, Unused, FUTEX_BITS],
        kernel::FUTEX_WAKE_BITSET => [Uint, Unused, Unused, FUTEX_BITS],
        kernel::FUTEX_WAIT_REQUEUE_PI => [Uint, TIMEOUT, Pointer, Unused],
        _ => [Uint, Pointer, Pointer, Hex],
    };
    types[N - 2]
}

/// Argument `N` of `prctl`, from 1 on.
pub fn prctl<const N: usize>(registers: &[u64; 6]) -> Type {
    let only = match registers[0] as i32 {
        libc::PR_SET_NAME => Text,
        libc::PR_GET_NAME => Out(&Shape::Chars(16)),
        libc::PR_SET_PDEATHSIG => Signal,
        libc::PR_GET_PDEATHSIG | libc::PR_GET_CHILD_SUBREAPER => Out(&INT),
        libc::PR_SET_DUMPABLE | libc::PR_SET_KEEPCAPS | libc::PR_SET_CHILD_SUBREAPER => Long,
        libc::PR_CAPBSET_READ | libc::PR_CAPBSET_DROP => Long,
        libc::PR_SET_TIMERSLACK | libc::PR_SET_PTRACER => Long,
        libc::PR_GET_DUMPABLE | libc::PR_GET_KEEPCAPS | libc::PR_GET_SECCOMP => Unused,
        libc::PR_GET_SECUREBITS | libc::PR_GET_TIMERSLACK => Unused,
        _ => return LongHex,
    };
    if N == 1 { only } else { Unused }
}

pub fn arch_prctl_argument(registers: &[u64; 6]) -> Type {
    match registers[0] as u32 {
        own::ARCH_GET_FS | own::ARCH_GET_GS => Out(&ADDRESS),
        _ => Pointer,
    }
}

pub fn fsconfig_value(registers: &[u64; 6]) -> Type {
    match registers[1] as u32 {
        own::FSCONFIG_SET_STRING | own::FSCONFIG_SET_PATH | own::FSCONFIG_SET_PATH_EMPTY => Text,
        _ => Pointer,
    }
}

pub fn protocol(registers: &[u64; 6]) -> Type {
    match registers[0] as i32 {
        libc::AF_INET | libc::AF_INET6 => IP_PROTOCOL,
        libc::AF_NETLINK => NETLINK_PROTOCOL,
        _ => Int,
    }
}

pub fn option_name(registers: &[u64; 6]) -> Type {
    match registers[1] as i32 {
        libc::SOL_SOCKET => SOCKET_OPTION,
        libc::SOL_IP => IP_OPTION,
        libc::SOL_IPV6 => IPV6_OPTION,
        libc::SOL_TCP => TCP_OPTION,
        _ => Int,
    }
}

/// The options that are not an `int`, and common enough to expand.
fn option_shape(registers: &[u64; 6]) -> Option<&'static Shape> {
    match (registers[1] as i32, registers[2] as i32) {
        (libc::SOL_SOCKET, libc::SO_LINGER) => Some(&LINGER),
        (libc::SOL_SOCKET, libc::SO_PEERCRED) => Some(&CREDENTIALS),
        (libc::SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO) => Some(&TIMEVAL),
        _ => None,
    }
}

pub fn option_given(registers: &[u64; 6]) -> Type {
    match option_shape(registers) {
        Some(shape) => In(shape),
        None if registers[4] as u32 == 4 => In(&INT),
        None => Pointer,
    }
}

pub fn option_asked(registers: &[u64; 6]) -> Type {
    match (registers[1] as i32, registers[2] as i32) {
        (libc::SOL_SOCKET, ..=libc::SO_PRIORITY | libc::SO_ACCEPTCONN | libc::SO_REUSEPORT)
        | (libc::SOL_SOCKET, libc::SO_PROTOCOL | libc::SO_DOMAIN)
        | (libc::SOL_TCP, ..=libc::TCP_WINDOW_CLAMP) => Out(&INT),
        _ => option_shape(registers).map_or(Pointer, Out),
    }
}
