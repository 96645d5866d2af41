//! `listen --trace`: a file for each stream, in which calls take no time.

use super::streams::Arrival;
use crate::datagram::Call;
use std::borrow::Cow;
use std::time::Instant;
use trtools_format::trace::{Ending, Thread};
use trtools_probe::syscalls;
use trtools_replay::calls::{CallWriter, Place, SYSCALL_SOURCE};

/// Later streams share the files of earlier ones.
const MAX_FILES: u64 = 256;
/// Higher numbers share a name, so that no sender can fill memory with names.
const MAX_NUMBER: u32 = 4096;

pub fn record(writer: &mut CallWriter, arrival: &mut Arrival, calls: &[Call]) {
    let now = writer.time(Instant::now());
    let stream = &mut *arrival.stream;
    let cpu = ((stream.number - 1) % MAX_FILES) as u32;
    let mut thread = Thread {
        name: stream.sender.to_string().into(),
        ..Thread::default()
    };
    // The hosts' clocks are matched once, as if the first datagram had taken no time.
    let offset = calls.last().map_or(0, |last| {
        *(stream.clock_offset).get_or_insert(i128::from(now) - i128::from(last.time))
    });
    let time_of = |call: &Call| (offset + i128::from(call.time)).clamp(0, now.into()) as u64;
    if arrival.missing_calls > 0 {
        let (time, thread) = (calls.first().map_or(now, time_of), &thread);
        let events = 2 * arrival.missing_calls.min(u32::MAX.into());
        writer.lose(Place { time, cpu, thread }, events);
    }
    for call in calls {
        (thread.pid, thread.tid) = (call.pid, call.tid);
        let (time, thread) = (time_of(call), &thread);
        let place = Place { time, cpu, thread };
        let name = match call.number {
            ..MAX_NUMBER => syscalls::label(call.abi, call.number.into()),
            _ => Cow::from("sys#other"),
        };
        let open = writer.enter(place, SYSCALL_SOURCE, &name, 0);
        writer.end(place, open, Ending::Exit);
    }
}
