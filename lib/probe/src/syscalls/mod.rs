//! System calls: their names, the types of their arguments, and their decoding.
//!
//! `x86_64/` only declares: the table of calls, the constants and the structures.
//! [`Call`] follows those declarations through a process's memory and gives
//! [`Value`]s, which the tools print as they like.

mod call;
mod classes;
mod decode;
mod files;
mod names;
mod needs;
mod signal_info;
mod socket;
mod symbols;
mod transfer;
mod types;
mod value;
mod x86_64;

pub use call::{Call, Detail};
pub use classes::{CLASSES, Class};
pub use names::{errno_name, errno_number, signal_code_name, signal_name, signal_number};
pub use socket::SocketAddress;
pub use transfer::Direction;
pub use value::{Bytes, Value};

use crate::Abi;
use std::borrow::Cow;
use std::sync::LazyLock;
use types::{Returns, Type};

/// One system call.
pub struct Syscall {
    /// Its number.
    pub number: u32,
    /// The kernel's name for it.
    pub name: &'static str,
    arguments: &'static [Type],
    returns: Returns,
}

impl Syscall {
    /// How many argument registers it can use.
    pub fn arity(&self) -> usize {
        self.arguments.len()
    }

    /// Whether, with these registers, an argument points to text that ends in NUL.
    pub fn takes_text(&self, argument: usize, registers: &[u64; 6]) -> bool {
        let declared = self.arguments.get(argument);
        declared.is_some_and(|declared| matches!(declared.resolve(registers), Type::Text))
    }

    /// Whether it returns to its caller, as all do but `exit` and `exit_group`.
    pub fn returns(&self) -> bool {
        !matches!(self.returns, Returns::Never)
    }
}

/// Every system call of x86_64, in order of number.
pub fn all() -> &'static [Syscall] {
    x86_64::SYSCALLS
}

/// The x86_64 call with this number. A 32-bit process's numbers mean other calls.
pub fn by_number(number: u64) -> Option<&'static Syscall> {
    static INDEX: LazyLock<Vec<Option<&Syscall>>> = LazyLock::new(|| {
        let mut index = Vec::new();
        for call in all() {
            index.resize(call.number as usize, None);
            index.push(Some(call));
        }
        index
    });
    *INDEX.get(usize::try_from(number).ok()?)?
}

/// The name of the x86_64 call with this number.
pub fn name(number: u64) -> Option<&'static str> {
    by_number(number).map(|call| call.name)
}

/// A call's name, or `sys#999` where the table lacks it, or `sys32#5` for a 32-bit one.
pub fn label(abi: Abi, number: u64) -> Cow<'static, str> {
    match (abi, name(number)) {
        (Abi::X86_64, Some(name)) => name.into(),
        (Abi::I386, _) => format!("sys32#{}", number as i32).into(),
        _ => format!("sys#{}", number as i64).into(),
    }
}

/// The call that a thread is making, if the table has it.
pub fn of(call: &crate::Call) -> Option<&'static Syscall> {
    by_number(call.number).filter(|_| call.abi == Abi::X86_64)
}

/// The argument registers that a call can use, cut to the width of its ABI.
pub fn registers(call: &crate::Call) -> impl Iterator<Item = u64> + use<> {
    let mask = match call.abi {
        Abi::I386 => u32::MAX.into(),
        Abi::X86_64 | Abi::X32 => u64::MAX,
    };
    let count = of(call).map_or(call.args.len(), Syscall::arity);
    call.args.map(|value| value & mask).into_iter().take(count)
}

/// The error number in a call's result, if it failed.
pub fn error_of(result: i64) -> Option<i32> {
    (-4095..0).contains(&result).then(|| -result as i32)
}

/// Whether an error is `EINTR`, or `ERESTARTSYS` or its kin, which only a tracer sees.
pub fn is_interruption(errno: i32) -> bool {
    matches!(errno, libc::EINTR | 512..=516)
}

/// The x86_64 call with this name.
pub fn by_name(name: &str) -> Option<&'static Syscall> {
    all().iter().find(|call| call.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_rise_and_leave_only_the_kernels_own_gap() {
        let numbers: Vec<u32> = all().iter().map(|call| call.number).collect();
        assert_eq!(numbers, (0..=336).chain(424..=472).collect::<Vec<_>>());
        assert_eq!(by_number(257).unwrap().name, "openat");
        assert!(by_number(400).is_none() && by_number(u64::MAX).is_none());
    }

    #[test]
    fn calls_too_new_for_the_tests_strace_have_the_kernels_numbers() {
        macro_rules! check {
            ($($constant:ident)+) => {$(
                let number = linux_raw_sys::general::$constant.into();
                assert_eq!(name(number), stringify!($constant).strip_prefix("__NR_"));
            )+};
        }
        check! {
            __NR_uretprobe __NR_cachestat __NR_fchmodat2 __NR_map_shadow_stack __NR_futex_wake
            __NR_futex_wait __NR_futex_requeue __NR_statmount __NR_listmount __NR_lsm_get_self_attr
            __NR_lsm_set_self_attr __NR_lsm_list_modules __NR_mseal __NR_setxattrat __NR_getxattrat
            __NR_listxattrat __NR_removexattrat __NR_open_tree_attr __NR_file_getattr
            __NR_file_setattr
        }
    }
}
