//! Hints at the calls that the C library makes in place of older ones.

use crate::lists::Set;
use trtools_probe::syscalls::by_name;

/// A call, and what the function of that name calls today.
const SUCCESSORS: [(&str, &[&str]); 21] = [
    ("open", &["openat"]),
    ("creat", &["openat"]),
    ("stat", &["newfstatat", "statx"]),
    ("lstat", &["newfstatat", "statx"]),
    ("fstat", &["newfstatat", "statx"]),
    ("faccessat", &["faccessat2"]),
    ("getdents", &["getdents64"]),
    ("mknod", &["mknodat"]),
    ("utime", &["utimensat"]),
    ("utimes", &["utimensat"]),
    ("futimesat", &["utimensat"]),
    ("fork", &["clone", "clone3"]),
    ("pipe", &["pipe2"]),
    ("select", &["pselect6"]),
    ("nanosleep", &["clock_nanosleep"]),
    ("getrlimit", &["prlimit64"]),
    ("setrlimit", &["prlimit64"]),
    ("eventfd", &["eventfd2"]),
    ("signalfd", &["signalfd4"]),
    ("semop", &["semtimedop"]),
    ("tkill", &["tgkill"]),
];

/// Says so if `option` asks for an old call and for none of its successors.
pub fn hint(option: &str, calls: &Set) {
    let is_named = |name: &str| by_name(name).is_some_and(|call| calls.names(call.number.into()));
    let missed = (SUCCESSORS.iter())
        .filter(|(old, new)| is_named(old) && !new.iter().any(|name| is_named(name)));
    let missed = Vec::from_iter(missed.map(|(old, new)| format!("{} for {old}", new.join(" or "))));
    if !missed.is_empty() {
        trtools_cli::note(format_args!(
            "most programs now call {}; name those in {option} too",
            missed.join(", ")
        ));
    }
}
