//! Which of a module's `syscall` instructions get sites.

use super::agent::IMAGE;
use libc::{
    SYS_clone, SYS_clone3, SYS_exit, SYS_exit_group, SYS_munmap, SYS_rt_sigreturn, SYS_vfork,
};
use trtools_patch::{Plan, Syscall};

/// The sites for a module's system calls.
#[derive(Default)]
pub struct SyscallSites<'a> {
    pub sites: Vec<u32>,
    /// The calls that should have sites, and have no room for them.
    pub left_out: Vec<&'a Syscall>,
}

pub fn is_one_of(call: &Syscall, numbers: &[i64]) -> bool {
    call.number
        .is_some_and(|number| numbers.contains(&number.into()))
}

impl<'a> SyscallSites<'a> {
    /// Those for every call if `records`, and otherwise those that the agent guards.
    /// `finished` is the address of a call that has been recorded from outside, and is not made again.
    pub fn of(plan: &'a Plan, records: bool, finished: Option<u64>) -> Self {
        let calls = &plan.syscalls;
        // A thread of musl unmaps its own stack before it exits.
        let has_no_stack = |pair: &[Syscall]| {
            is_one_of(&pair[0], &[SYS_munmap])
                && is_one_of(&pair[1], &[SYS_exit])
                && pair[1].address - pair[0].address < 16
        };
        let stackless = Vec::from_iter(calls.windows(2).filter(|it| has_no_stack(it)).flatten());
        let mut chosen = Self::default();
        for call in calls {
            let is_guarded = call.number.is_none_or(|number| IMAGE.guards(number));
            if !is_guarded && (!records || finished == Some(call.address)) {
                continue;
            }
            let returns = !is_one_of(call, &[SYS_exit, SYS_exit_group, SYS_rt_sigreturn]);
            match (call.before, call.after) {
                _ if stackless.contains(&call) => chosen.left_out.push(call),
                (Some(before), _) if !returns => chosen.sites.push(before),
                (Some(before), Some(after)) => chosen.sites.extend([before, after]),
                _ => chosen.left_out.push(call),
            }
        }
        chosen
    }

    /// Whether a child could start in the process's memory, and the agent not know.
    /// In a C library, a call whose number is not known may be one that starts children.
    pub fn hides_children(&self, is_system: bool) -> bool {
        let may_start_child = |call: &&Syscall| {
            is_system && call.number.is_none() && !call.is_cancellable
                || is_one_of(call, &[SYS_clone, SYS_clone3, SYS_vfork])
        };
        self.left_out.iter().any(may_start_child)
    }
}
