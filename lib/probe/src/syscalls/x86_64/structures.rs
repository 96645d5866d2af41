//! The structures that `truss -v` expands.

use super::constants::*;
use crate::syscalls::types::Type::{self, *};
use crate::syscalls::types::{Count, Field, Shape, record};
use linux_raw_sys::general as kernel;

pub const INT: Shape = Shape::Scalar(4, Int);
pub const ID: Shape = Shape::Scalar(4, Id);
pub const LONG: Shape = Shape::Scalar(8, Long);
pub const ADDRESS: Shape = Shape::Scalar(8, Pointer);
pub const STATUS: Shape = Shape::WaitStatus;
pub const SIGNALS: Shape = Shape::SignalSet;
pub const SIGINFO: Shape = Shape::SignalInfo;
pub const DESCRIPTORS: Shape = Shape::BitSet(Count::Argument(0));
pub const CPUS: Shape = Shape::BitSet(Count::BitsOf(1));
pub const VECTORS: Shape = Shape::Vectors(Count::Argument(2));

pub const TIMESPEC: Shape = record! { kernel::timespec { tv_sec: Long, tv_nsec: Long } };
pub const TIMEVAL: Shape = record! { kernel::timeval { tv_sec: Long, tv_usec: Long } };
pub const TWO_TIMESPECS: Shape = Shape::Array(&TIMESPEC, Count::Fixed(2));
pub const TWO_TIMEVALS: Shape = Shape::Array(&TIMEVAL, Count::Fixed(2));
pub const UTIMBUF: Shape = record! { libc::utimbuf { actime: Long, modtime: Long } };
pub const ITIMERSPEC: Shape =
    record! { kernel::itimerspec { it_interval: {TIMESPEC}, it_value: {TIMESPEC} } };
pub const ITIMERVAL: Shape =
    record! { kernel::itimerval { it_interval: {TIMEVAL}, it_value: {TIMEVAL} } };

pub const STAT: Shape = record! { kernel::stat {
    st_dev: LongHex, st_ino: Ulong, st_mode: FILE_MODE, st_nlink: Ulong, st_uid: Uint, st_gid: Uint,
    st_rdev: LongHex, st_size: Long, st_blksize: Long, st_blocks: Long,
    st_atime: Long, st_mtime: Long, st_ctime: Long,
} };
const STATX_TIME: Shape = record! { kernel::statx_timestamp { tv_sec: Long, tv_nsec: Uint } };
pub const STATX: Shape = record! { kernel::statx {
    stx_mask: STATX_MASK, stx_ino: Ulong, stx_mode: FILE_MODE, stx_nlink: Uint, stx_uid: Uint,
    stx_gid: Uint, stx_size: Ulong, stx_blksize: Uint, stx_blocks: Ulong, stx_attributes: LongHex,
    stx_mtime: {STATX_TIME},
} };
pub const STATFS: Shape = record! { kernel::statfs {
    f_type: LongHex, f_bsize: Long, f_blocks: Ulong, f_bfree: Ulong, f_bavail: Ulong, f_files: Ulong,
    f_ffree: Ulong, f_namelen: Long, f_frsize: Long, f_flags: LongHex,
} };
pub const OPEN_HOW: Shape =
    record! { kernel::open_how { flags: OPEN, mode: Mode, resolve: RESOLVE } };
pub const LOCK: Shape = record! { kernel::flock {
    l_type: LOCK_TYPE, l_whence: WHENCE, l_start: Long, l_len: Long, l_pid: Int,
} };
pub const TERMIOS: Shape =
    record! { kernel::termios { c_iflag: Hex, c_oflag: Hex, c_cflag: Hex, c_lflag: Hex } };
pub const WINDOW: Shape =
    record! { kernel::winsize { ws_row: Uint, ws_col: Uint, ws_xpixel: Uint, ws_ypixel: Uint } };

pub const POLLFD: Shape = record! { kernel::pollfd { fd: Int, events: POLL, revents: POLL } };
pub const POLLFDS: Shape = Shape::Array(&POLLFD, Count::Argument(1));
pub const EPOLL_EVENT: Shape = record! { kernel::epoll_event { events: EPOLL, data: LongHex } };
pub const EPOLL_EVENTS: Shape = Shape::Array(&EPOLL_EVENT, Count::Result);
const SEMBUF: Shape = record! { libc::sembuf { sem_num: Uint, sem_op: Int, sem_flg: SEM_FLAG } };
pub const SEMBUFS: Shape = Shape::Array(&SEMBUF, Count::Argument(2));
pub const MQ_ATTRIBUTES: Shape = record! { libc::mq_attr {
    mq_flags: FILE_FLAG, mq_maxmsg: Long, mq_msgsize: Long, mq_curmsgs: Long,
} };

pub const MESSAGE: Shape = record! { libc::msghdr {
    msg_name: Pointer, msg_namelen: Uint, msg_iov: Pointer, msg_iovlen: Ulong,
    msg_control: Pointer, msg_controllen: Ulong, msg_flags: MESSAGE_FLAG,
} };
pub const LINGER: Shape = record! { libc::linger { l_onoff: Int, l_linger: Int } };
pub const CREDENTIALS: Shape = record! { libc::ucred { pid: Int, uid: Id, gid: Id } };

pub const SIGACTION: Shape = Shape::Record(
    size_of::<kernel::kernel_sigaction>(),
    &[
        member("sa_handler", 0, HANDLER),
        member("sa_flags", 8, SIGNAL_ACTION),
        Field {
            name: "sa_mask",
            offset: std::mem::offset_of!(kernel::kernel_sigaction, sa_mask),
            shape: SIGNALS,
        },
    ],
);
pub const STACK: Shape =
    record! { kernel::sigaltstack { ss_sp: Pointer, ss_flags: SIGNAL_STACK, ss_size: Ulong } };

/// The members that the first version of `struct clone_args` has.
pub const CLONE_ARGS: Shape = Shape::Record(
    kernel::CLONE_ARGS_SIZE_VER0 as usize,
    &[
        member("flags", 0, CLONE3),
        member("pidfd", 8, Pointer),
        member("child_tid", 16, Pointer),
        member("parent_tid", 24, Pointer),
        member("exit_signal", 32, Signal),
        member("stack", 40, Pointer),
        member("stack_size", 48, Ulong),
        member("tls", 56, Pointer),
    ],
);
pub const RLIMIT: Shape = record! { kernel::rlimit64 { rlim_cur: Long, rlim_max: Long } };
pub const RUSAGE: Shape = record! { kernel::rusage {
    ru_utime: {TIMEVAL}, ru_stime: {TIMEVAL}, ru_maxrss: Long, ru_minflt: Long, ru_majflt: Long,
    ru_inblock: Long, ru_oublock: Long, ru_nvcsw: Long, ru_nivcsw: Long,
} };
pub const TIMES: Shape =
    record! { libc::tms { tms_utime: Long, tms_stime: Long, tms_cutime: Long, tms_cstime: Long } };
pub const SCHED_PARAM: Shape = Shape::Record(
    4,
    &[Field {
        name: "sched_priority",
        offset: 0,
        shape: INT,
    }],
);
const NAME: Shape = Shape::Chars(65);
pub const UTSNAME: Shape = record! { libc::utsname {
    sysname: {NAME}, nodename: {NAME}, release: {NAME}, version: {NAME}, machine: {NAME},
} };
pub const SYSINFO: Shape = record! { libc::sysinfo {
    uptime: Long, totalram: Ulong, freeram: Ulong, sharedram: Ulong, bufferram: Ulong,
    totalswap: Ulong, freeswap: Ulong, procs: Uint, mem_unit: Uint,
} };

/// A member of eight bytes.
const fn member(name: &'static str, offset: usize, kind: Type) -> Field {
    Field {
        name,
        offset,
        shape: Shape::Scalar(8, kind),
    }
}
