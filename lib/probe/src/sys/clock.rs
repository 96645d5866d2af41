//! The cycle counter, beside the kernel's clock.

use rustix::time::{ClockId, clock_gettime};
use std::arch::x86_64::{_mm_lfence, _rdtsc};

/// One moment, as a hook would stamp it and by `CLOCK_MONOTONIC`.
#[derive(Clone, Copy)]
pub struct Reading {
    pub stamp: u64,
    pub nanoseconds: u64,
}

fn counter() -> u64 {
    // SAFETY: every x86_64 processor has both instructions.
    unsafe {
        _mm_lfence();
        let ticks = _rdtsc();
        _mm_lfence();
        ticks
    }
}

fn monotonic() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Reading {
    pub fn now(uses_counter: bool) -> Self {
        if !uses_counter {
            let nanoseconds = monotonic();
            return Self {
                stamp: nanoseconds,
                nanoseconds,
            };
        }
        // An interrupt between the two clocks would part them, so take the closest of a few tries.
        let tries = [(); 3].map(|()| (counter(), monotonic(), counter()));
        let closest = tries.into_iter().min_by_key(|it| it.2.wrapping_sub(it.0));
        let (before, nanoseconds, after) = closest.expect("there are three");
        Self {
            stamp: before.midpoint(after),
            nanoseconds,
        }
    }
}
