//! Makes a system call fail without running it.

use super::Tracer;
use crate::sys::ptrace;

impl Tracer {
    /// At a [`Kind::SyscallEntry`](crate::Kind::SyscallEntry), has the kernel skip the call,
    /// and the program get `errno`. False if the thread has been killed meanwhile.
    pub fn fail_call(&mut self, errno: i32) -> bool {
        const NO_CALL: i64 = -1;
        if let Some(current) = self.current
            && let Some(task) = self.tasks.get_mut(&current.tid)
            && task.call.is_some()
            && let Some(mut registers) = ptrace::registers(current.tid)
        {
            registers.replace_syscall(NO_CALL);
            // The result is set already, in case we detach before the call's exit.
            registers.set_result(-i64::from(errno) as u64);
            ptrace::set_registers(current.tid, &registers);
            task.injected = Some(errno);
            return true;
        }
        false
    }
}

/// Sets the result again at the exit, since the program's seccomp filter may have answered
/// the skipped call with an error of its own.
pub(super) fn finish(tid: u32, errno: i32) -> i64 {
    let result = -i64::from(errno);
    if let Some(mut registers) = ptrace::registers(tid) {
        registers.set_result(result as u64);
        ptrace::set_registers(tid, &registers);
    }
    result
}
