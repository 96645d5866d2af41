//! Why the kernel keeps us from a process, and the cure.

use crate::{has_ended, status_bits, status_field, status_numbers, threads, tracer_of};
use std::fs;
use std::os::unix::fs::MetadataExt;

/// Why `ptrace` was refused.
pub fn why_untraceable(pid: u32) -> String {
    if pid == std::process::id() {
        return "it is the tracer itself".into();
    }
    match threads(pid).into_iter().find_map(tracer_of) {
        Some(tracer) => {
            let name = status_field(tracer, "Name").unwrap_or_default();
            format!("{name} (process {tracer}) is tracing it already; end or detach that first")
        }
        None => why_memory_is_closed(pid),
    }
}

/// Why `/proc/PID/mem` could not be opened.
pub fn why_memory_is_closed(pid: u32) -> String {
    // The first thread may have ended before the others.
    match threads(pid).into_iter().find(|&tid| !has_ended(tid)) {
        None => "it has ended".into(),
        Some(tid) if status_field(tid, "VmSize").is_none() => "it is a kernel thread".into(),
        Some(tid) => Rights::over(tid).explain(),
    }
}

/// The setting `kernel.yama.ptrace_scope`; 0 if there is none.
pub fn ptrace_scope() -> u32 {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    scope.trim().parse().unwrap_or(0)
}

/// What the kernel weighs before it lets one process into another.
#[derive(Default)]
struct Rights {
    /// Its user, if that is not ours.
    other_user: Option<u32>,
    is_protected: bool,
    ptrace_scope: u32,
    is_root: bool,
    has_capability: bool,
}

/// Whether this process has `CAP_SYS_PTRACE`, and so can read even one that is not dumpable.
pub fn can_read_any_process() -> bool {
    const CAP_SYS_PTRACE: u32 = 19;
    status_bits(std::process::id(), "CapEff") >> CAP_SYS_PTRACE & 1 != 0
}

impl Rights {
    fn over(tid: u32) -> Self {
        let me = std::process::id();
        let my_user = status_numbers(me, "Uid").first().copied();
        let mut users = status_numbers(tid, "Uid").into_iter();
        Self {
            other_user: users.find(|&user| Some(user) != my_user),
            // The files of a process that is not dumpable belong to root.
            is_protected: fs::metadata(format!("/proc/{tid}/mem"))
                .is_ok_and(|file| Some(file.uid()) != my_user),
            ptrace_scope: ptrace_scope(),
            is_root: my_user == Some(0),
            has_capability: can_read_any_process(),
        }
    }

    fn explain(&self) -> String {
        const ADD_CAPABILITY: &str = "in a container, add the capability SYS_PTRACE";
        let scope = self.ptrace_scope;
        let cure = match self.is_root {
            true => ADD_CAPABILITY,
            false => "with sudo",
        };
        if scope >= 3 {
            "kernel.yama.ptrace_scope is 3, which forbids all tracing until the next boot; \
             lower it in /etc/sysctl.d and reboot"
                .into()
        } else if self.has_capability {
            "a security policy forbids it".into()
        } else if let Some(user) = self.other_user {
            format!("it belongs to another user (uid {user}); run as that user, or {cure}")
        } else if self.is_protected {
            "it is set-id or has made itself not dumpable; run with sudo".into()
        } else if scope > 0 {
            format!(
                "kernel.yama.ptrace_scope is {scope} and must be 0; \
                 run after `sudo sysctl kernel.yama.ptrace_scope=0`, or {cure}"
            )
        } else {
            format!("a security policy forbids it; {ADD_CAPABILITY}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cure_is_named_only_where_it_would_help() {
        const SYSCTL: &str = "sysctl kernel.yama.ptrace_scope=0";
        let explain = |change: fn(&mut Rights)| {
            let mut rights = Rights {
                ptrace_scope: 1,
                ..Rights::default()
            };
            change(&mut rights);
            rights.explain()
        };
        assert!(explain(|_| {}).contains(SYSCTL));
        assert!(!explain(|it| it.has_capability = true).contains(SYSCTL));
        assert!(!explain(|it| it.ptrace_scope = 3).contains(SYSCTL));
        assert!(explain(|it| it.other_user = Some(7)).contains("another user (uid 7)"));
        let confined_root = explain(|it| (it.other_user, it.is_root) = (Some(7), true));
        assert!(confined_root.contains("SYS_PTRACE") && !confined_root.contains("sudo"));
    }
}
