//! The names of errors and signals.

use super::symbols::{Symbol, bits, one_of};
use linux_raw_sys::{errno, general};
use std::borrow::Cow;

/// Errors that only a tracer sees: the kernel turns them into a restart or `EINTR`.
mod internal {
    pub const ERESTARTSYS: u32 = 512;
    pub const ERESTARTNOINTR: u32 = 513;
    pub const ERESTARTNOHAND: u32 = 514;
    pub const ENOIOCTLCMD: u32 = 515;
    pub const ERESTART_RESTARTBLOCK: u32 = 516;
    pub const ENOTSUPP: u32 = 524;
}

const ERRORS: [&[Symbol]; 2] = [
    one_of! { errno:
        EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN ENOMEM EACCES EFAULT
        ENOTBLK EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY ETXTBSY
        EFBIG ENOSPC ESPIPE EROFS EMLINK EPIPE EDOM ERANGE EDEADLK ENAMETOOLONG ENOLCK ENOSYS
        ENOTEMPTY ELOOP ENOMSG EIDRM ECHRNG EL2NSYNC EL3HLT EL3RST ELNRNG EUNATCH ENOCSI EL2HLT
        EBADE EBADR EXFULL ENOANO EBADRQC EBADSLT EBFONT ENOSTR ENODATA ETIME ENOSR ENONET ENOPKG
        EREMOTE ENOLINK EADV ESRMNT ECOMM EPROTO EMULTIHOP EDOTDOT EBADMSG EOVERFLOW ENOTUNIQ
        EBADFD EREMCHG ELIBACC ELIBBAD ELIBSCN ELIBMAX ELIBEXEC EILSEQ ERESTART ESTRPIPE EUSERS
        ENOTSOCK EDESTADDRREQ EMSGSIZE EPROTOTYPE ENOPROTOOPT EPROTONOSUPPORT ESOCKTNOSUPPORT
        EOPNOTSUPP EPFNOSUPPORT EAFNOSUPPORT EADDRINUSE EADDRNOTAVAIL ENETDOWN ENETUNREACH
        ENETRESET ECONNABORTED ECONNRESET ENOBUFS EISCONN ENOTCONN ESHUTDOWN ETOOMANYREFS
        ETIMEDOUT ECONNREFUSED EHOSTDOWN EHOSTUNREACH EALREADY EINPROGRESS ESTALE EUCLEAN ENOTNAM
        ENAVAIL EISNAM EREMOTEIO EDQUOT ENOMEDIUM EMEDIUMTYPE ECANCELED ENOKEY EKEYEXPIRED
        EKEYREVOKED EKEYREJECTED EOWNERDEAD ENOTRECOVERABLE ERFKILL EHWPOISON
    },
    one_of! { internal:
        ERESTARTSYS ERESTARTNOINTR ERESTARTNOHAND ENOIOCTLCMD ERESTART_RESTARTBLOCK ENOTSUPP
    },
];

pub(super) const SIGNALS: &[Symbol] = one_of! { 0xff => general:
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
    SIGPIPE SIGALRM SIGTERM SIGSTKFLT SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG
    SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGWINCH SIGIO SIGPWR SIGSYS
};

/// `SIGRTMIN` as glibc's programs and `kill -l` know it; glibc keeps the two below for itself.
const FIRST_REAL_TIME: i32 = 34;
const LAST_SIGNAL: i32 = 64;

fn find(symbols: &[Symbol], value: i32) -> Option<&'static str> {
    let found = symbols.iter().find(|own| own.value == bits(value.into()));
    found.map(|symbol| symbol.name)
}

/// `ENOENT` for 2.
pub fn errno_name(errno: i32) -> Option<&'static str> {
    ERRORS.iter().find_map(|errors| find(errors, errno))
}

/// The error that a user means by `2`, `ENOENT` or `enoent`, if a program can get it.
pub fn errno_number(word: &str) -> Option<i32> {
    let errno = match word.to_ascii_uppercase().as_str() {
        "EWOULDBLOCK" => libc::EWOULDBLOCK,
        "ENOTSUP" => libc::ENOTSUP,
        "EDEADLOCK" => libc::EDEADLOCK,
        name => (name.parse().ok())
            .or_else(|| Some(ERRORS[0].iter().find(|own| own.name == name)?.value as i32))?,
    };
    ((1..internal::ERESTARTSYS as i32).contains(&errno)).then_some(errno)
}

/// `SIGINT` for 2, `SIGRTMIN+1` for 35.
pub fn signal_name(signal: i32) -> Option<Cow<'static, str>> {
    Some(match signal {
        FIRST_REAL_TIME => "SIGRTMIN".into(),
        LAST_SIGNAL => "SIGRTMAX".into(),
        32..FIRST_REAL_TIME => format!("SIG{signal}").into(),
        35..LAST_SIGNAL => format!("SIGRTMIN+{}", signal - FIRST_REAL_TIME).into(),
        _ => find(SIGNALS, signal)?.into(),
    })
}

/// The signal that a user means by `2`, `SIGINT`, `int`, `RTMIN+1` or `RTMAX-1`.
pub fn signal_number(word: &str) -> Option<i32> {
    let upper = word.to_ascii_uppercase();
    let bare = upper.strip_prefix("SIG").unwrap_or(&upper);
    let offset = |text: &str| text.parse::<u8>().ok().map(i32::from);
    let signal = match bare {
        "CLD" => libc::SIGCHLD,
        "POLL" => libc::SIGIO,
        "IOT" => libc::SIGABRT,
        _ => (bare.parse().ok())
            .or_else(|| Some(FIRST_REAL_TIME + offset(bare.strip_prefix("RTMIN+")?)?))
            .or_else(|| Some(LAST_SIGNAL - offset(bare.strip_prefix("RTMAX-")?)?))
            .or_else(|| {
                (1..=LAST_SIGNAL).find(|&own| signal_name(own).is_some_and(|n| n[3..] == *bare))
            })?,
    };
    (1..=LAST_SIGNAL).contains(&signal).then_some(signal)
}

/// The name of a signal's `si_code`: `SI_USER`, `SEGV_MAPERR`.
pub fn signal_code_name(signal: i32, code: i32) -> Option<&'static str> {
    const OF_ANY: &[Symbol] = one_of! { general:
        SI_USER SI_KERNEL SI_QUEUE SI_TIMER SI_MESGQ SI_ASYNCIO SI_SIGIO SI_TKILL SI_DETHREAD
        SI_ASYNCNL
    };
    #[rustfmt::skip]
    const OF_ONE: [(i32, &[Symbol]); 8] = [
        (libc::SIGILL, one_of! { general:
            ILL_ILLOPC ILL_ILLOPN ILL_ILLADR ILL_ILLTRP ILL_PRVOPC ILL_PRVREG ILL_COPROC
            ILL_BADSTK
        }),
        (libc::SIGFPE, one_of! { general:
            FPE_INTDIV FPE_INTOVF FPE_FLTDIV FPE_FLTOVF FPE_FLTUND FPE_FLTRES FPE_FLTINV
            FPE_FLTSUB
        }),
        (libc::SIGSEGV, one_of! { general:
            SEGV_MAPERR SEGV_ACCERR SEGV_BNDERR SEGV_PKUERR SEGV_CPERR
        }),
        (libc::SIGBUS, one_of! { general:
            BUS_ADRALN BUS_ADRERR BUS_OBJERR BUS_MCEERR_AR BUS_MCEERR_AO
        }),
        (libc::SIGTRAP, one_of! { general:
            TRAP_BRKPT TRAP_TRACE TRAP_BRANCH TRAP_HWBKPT TRAP_UNK TRAP_PERF
        }),
        (libc::SIGCHLD, one_of! { general:
            CLD_EXITED CLD_KILLED CLD_DUMPED CLD_TRAPPED CLD_STOPPED CLD_CONTINUED
        }),
        (libc::SIGIO, one_of! { general:
            POLL_IN POLL_OUT POLL_MSG POLL_ERR POLL_PRI POLL_HUP
        }),
        (libc::SIGSYS, one_of! { general:
            SYS_SECCOMP SYS_USER_DISPATCH
        }),
    ];
    find(OF_ANY, code).or_else(|| find(OF_ONE.iter().find(|own| own.0 == signal)?.1, code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_signal_is_found_by_its_name() {
        for signal in 1..=64 {
            let name = signal_name(signal).unwrap();
            assert_eq!(signal_number(&name), Some(signal));
            assert_eq!(signal_number(&name[3..].to_lowercase()), Some(signal));
        }
        assert_eq!(signal_number("RTMAX-1"), Some(63));
        for word in ["0", "65", "", "SIG", "RTMIN+31", "é"] {
            assert_eq!(signal_number(word), None, "{word}");
        }
    }
}
