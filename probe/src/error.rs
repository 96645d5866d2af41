//! Failures, each with its reason and cure.

use crate::procfs;
use std::ffi::OsStr;
use std::{fmt, fs, io};

/// Why a process could not be started or traced.
#[derive(Debug)]
pub struct Error {
    message: String,
    status: u8,
}

impl Error {
    /// The status to exit with: 127 for a command not found, 126 for one that can't run, else 1.
    pub fn status(&self) -> u8 {
        self.status
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            status: 1,
        }
    }

    pub(crate) fn system(action: &str, cause: io::Error) -> Self {
        Self::new(format!("cannot {action}: {cause}"))
    }

    pub(crate) fn cannot_run(command: &OsStr, cause: io::Error) -> Self {
        let command = command.display();
        let (message, status) = match cause.kind() {
            io::ErrorKind::NotFound => (format!("{command}: command not found"), 127),
            _ => (format!("cannot run {command}: {cause}"), 126),
        };
        Self { message, status }
    }

    /// The command's own file was found before.
    pub(crate) fn exec_failed(command: &OsStr, cause: io::Error) -> Self {
        let mut error = Self::cannot_run(command, cause);
        if error.status == 127 {
            error.message = format!(
                "cannot run {}: its interpreter or loader is missing; \
                 check its #! line, which must not end in CR, or what it was built for",
                command.display()
            );
        }
        error
    }

    pub(crate) fn refused(pid: u32, cause: io::Error) -> Self {
        let reason = match cause.raw_os_error() {
            Some(libc::ESRCH) => "there is no such process".into(),
            Some(libc::EPERM) => Circumstances::of(pid).explain(),
            _ => cause.to_string(),
        };
        Self::new(format!("cannot trace process {pid}: {reason}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// All that can make the kernel refuse to attach.
#[derive(Default)]
struct Circumstances {
    is_self: bool,
    has_ended: bool,
    is_kernel_thread: bool,
    /// The id and name of the process that traces it already.
    tracer: Option<(u32, String)>,
    /// Its user, if that is not ours.
    other_user: Option<u32>,
    is_protected: bool,
    ptrace_scope: u32,
    is_privileged: bool,
}

impl Circumstances {
    fn of(pid: u32) -> Self {
        use std::os::unix::fs::MetadataExt;
        const CAP_SYS_PTRACE: u32 = 19;
        let me = std::process::id();
        let users = |pid| -> Vec<u32> {
            let field = procfs::status_field(pid, "Uid").unwrap_or_default();
            field.split_whitespace().flat_map(str::parse).collect()
        };
        let my_user = users(me).first().copied();
        let tracer = procfs::status_number(pid, "TracerPid").filter(|&tracer| tracer != 0);
        let name = |pid| procfs::status_field(pid, "Name").unwrap_or_default();
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        Self {
            is_self: pid == me,
            has_ended: procfs::has_ended(pid),
            is_kernel_thread: procfs::status_field(pid, "VmSize").is_none(),
            tracer: tracer.map(|tracer| (tracer, name(tracer))),
            other_user: users(pid).into_iter().find(|&user| Some(user) != my_user),
            // The files of a process that is not dumpable belong to root.
            is_protected: fs::metadata(format!("/proc/{pid}/mem"))
                .is_ok_and(|file| Some(file.uid()) != my_user),
            ptrace_scope: scope.trim().parse().unwrap_or(0),
            is_privileged: procfs::status_bits(me, "CapEff") >> CAP_SYS_PTRACE & 1 != 0,
        }
    }

    fn explain(&self) -> String {
        let scope = self.ptrace_scope;
        if self.is_self {
            "it is the tracer itself".into()
        } else if self.has_ended {
            "it has ended".into()
        } else if self.is_kernel_thread {
            "it is a kernel thread".into()
        } else if let Some((pid, name)) = &self.tracer {
            format!("{name} (process {pid}) is tracing it already; end or detach that first")
        } else if scope >= 3 {
            "kernel.yama.ptrace_scope is 3, which forbids all tracing until the next boot; \
             lower it in /etc/sysctl.d and reboot"
                .into()
        } else if let Some(user) = self.other_user.filter(|_| !self.is_privileged) {
            format!("it belongs to another user (uid {user}); run as that user, or with sudo")
        } else if self.is_protected && !self.is_privileged {
            "it is set-id or has made itself not dumpable; run with sudo".into()
        } else if scope > 0 && !self.is_privileged {
            format!(
                "kernel.yama.ptrace_scope is {scope} and must be 0; run with sudo, or allow it with\n    \
                 sudo sysctl kernel.yama.ptrace_scope=0"
            )
        } else {
            "a security policy forbids it; in a container, add the capability SYS_PTRACE".into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptrace_scope_is_blamed_only_where_lowering_it_would_help() {
        let restricted = || Circumstances {
            ptrace_scope: 1,
            ..Default::default()
        };
        let cure = "sysctl kernel.yama.ptrace_scope=0";
        assert!(restricted().explain().contains(cure));
        let foreign = Circumstances {
            other_user: Some(7),
            ..restricted()
        };
        assert!(foreign.explain().contains("another user (uid 7)"));
        let privileged = Circumstances {
            is_privileged: true,
            ..restricted()
        };
        assert!(!privileged.explain().contains(cure));
    }
}
