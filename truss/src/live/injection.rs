//! `--inject CALL:ERRNO[:N]`: makes calls fail.

use crate::lists::{List, Set};
use rustc_hash::FxHashMap;
use std::num::NonZeroU64;
use trtools_probe::{Abi, Event, Kind, Tracer, syscalls};

/// No program could go on after one of these had failed.
const NEVER_FAILING: [i64; 3] = [libc::SYS_exit, libc::SYS_exit_group, libc::SYS_rt_sigreturn];

/// One occurrence of the option.
#[derive(Clone, Debug)]
pub struct Injection {
    text: String,
    calls: Set,
    errno: i32,
    /// The only time that a thread's call fails, if it doesn't always.
    nth: Option<NonZeroU64>,
}

impl Injection {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (calls, errno, nth) = match Vec::from_iter(text.split(':').map(str::trim))[..] {
            [calls, errno] => (calls, errno, None),
            [calls, errno, nth] => (calls, errno, Some(nth)),
            _ => return Err("write openat:ENOENT, or write:ENOSPC:3 for the third call".into()),
        };
        let mut calls = Set::new(&[List::of_calls(calls)?], false);
        NEVER_FAILING
            .iter()
            .for_each(|&number| calls.put(number as u64, false));
        let nth = nth.map(|nth| {
            (nth.parse()).map_err(|_| format!("`{nth:.100}` is not a count; the first call is 1"))
        });
        let injection = Self {
            text: text.into(),
            calls,
            errno: syscalls::errno_number(errno)
                .ok_or_else(|| format!("`{errno:.100}` is not an error; write ENOENT or 2"))?,
            nth: nth.transpose()?,
        };
        if injection.numbers().next().is_none() {
            return Err(
                "it names no known call that can fail; exit, exit_group and rt_sigreturn can't"
                    .into(),
            );
        }
        Ok(injection)
    }

    /// The calls that it may make fail.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        let known = syscalls::all().iter().map(|call| call.number.into());
        known.filter(|&number| self.calls.has(number))
    }
}

pub struct Injector<'a> {
    injections: &'a [Injection],
    is_used: Vec<bool>,
    /// How often each thread has made each call.
    counts: FxHashMap<u32, FxHashMap<u64, u64>>,
}

impl<'a> Injector<'a> {
    pub fn new(injections: &'a [Injection]) -> Self {
        let mut named = Set::default();
        (injections.iter().flat_map(Injection::numbers)).for_each(|number| named.put(number, true));
        crate::superseded::hint("--inject", &named);
        Self {
            injections,
            is_used: vec![false; injections.len()],
            counts: FxHashMap::default(),
        }
    }

    /// Makes the call that begins with this event fail if that is due, and says whether it did.
    pub fn observe(&mut self, tracer: &mut Tracer, event: &Event) -> bool {
        let call = match event.kind {
            Kind::SyscallEntry(call) if call.abi == Abi::X86_64 => call,
            Kind::Exited { .. } => {
                self.counts.remove(&event.tid);
                return false;
            }
            _ => return false,
        };
        let count = self
            .counts
            .entry(event.tid)
            .or_default()
            .entry(call.number)
            .or_default();
        *count += 1;
        let is_due = |it: &Injection| {
            it.calls.has_call(&call) && it.nth.is_none_or(|nth| nth.get() == *count)
        };
        let Some(index) = self.injections.iter().rposition(is_due) else {
            return false;
        };
        self.is_used[index] = true;
        tracer.fail_call(self.injections[index].errno)
    }

    pub fn warn_of_unused(&self) {
        let all = self.injections.iter().zip(&self.is_used);
        for (Injection { text, .. }, _) in all.filter(|(_, is_used)| !**is_used) {
            trtools_cli::warn(format_args!(
                "--inject {text} made no call fail; truss -c counts the calls that are made"
            ));
        }
    }
}
