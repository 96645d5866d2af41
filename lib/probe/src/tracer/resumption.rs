//! Gives `restart_syscall` the name of the call that it goes on with.
//!
//! When a stop cuts short a wait with a timeout, the kernel keeps the time that is left, and
//! has the thread run the same instruction with the same arguments, but with that number.

use crate::sys::ptrace::{self, Stop};
use crate::{Abi, Call, Memory};

const RESTART: u64 = libc::SYS_restart_syscall as u64;
const ERESTART_RESTARTBLOCK: i64 = 516;

/// The calls that are resumed so.
const WAITS: [i64; 4] = [
    libc::SYS_poll,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_futex,
];

/// A thread's last call, if it is known and may be resumed.
#[derive(Default)]
pub(super) struct Resumable(Option<Call>);

impl Resumable {
    /// Notes a call that the stop has cut short. We may not have seen it begin.
    pub fn note_stop(&mut self, tid: u32, stop: Stop) {
        // Breakpoints arrive as SIGTRAP, and must not pay for this.
        if matches!(stop, Stop::Paused | Stop::Group(_) | Stop::Signal(_))
            && stop != Stop::Signal(libc::SIGTRAP)
            && let Some(registers) = ptrace::registers(tid)
            && registers.is_64_bit()
            && registers.result() as i64 == -ERESTART_RESTARTBLOCK
        {
            let call = self.identify(registers.syscall());
            if call.number == RESTART {
                self.0 = number_in_code(tid, call.ip).map(|number| Call { number, ..call });
            }
        }
    }

    /// The call that a thread begins, as the program made it.
    pub fn identify(&mut self, call: Call) -> Call {
        if call.abi != Abi::X86_64 || call.number != RESTART {
            self.0 = WAITS.contains(&(call.number as i64)).then_some(call);
            return call;
        }
        let is_same =
            |known: &Call| (known.ip, known.sp, known.args) == (call.ip, call.sp, call.args);
        self.0.filter(is_same).unwrap_or(call)
    }
}

/// The number of a wait that was resumed before we attached, as after an earlier tracer. No
/// register has it any more, but the code usually loads it just before the `syscall`.
fn number_in_code(tid: u32, ip: u64) -> Option<u64> {
    const MOV_TO_EAX: u8 = 0xb8;
    let mut code = [0; 7];
    Memory::of(tid).read(ip.wrapping_sub(code.len() as u64), &mut code);
    let [MOV_TO_EAX, number, 0, 0, 0, ..] = code else {
        return None;
    };
    WAITS.contains(&number.into()).then_some(number.into())
}
