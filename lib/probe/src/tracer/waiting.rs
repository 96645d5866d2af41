//! Takes stops from the kernel, quickly and fairly.

use crate::Status;
use crate::sys::ptrace::{self, Restart, Stop};
use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

/// Waking a sleeping CPU costs about this much, so a shorter wait is better spent polling.
const POLL_TIME: Duration = Duration::from_micros(100);

/// The kernel reports the first stopped thread in its list, so a busy one could
/// starve the rest. After this many stops, all that are ready get their turn.
const ROUND: u32 = 16;

/// Polling that keeps finding nothing is tried only once in this many waits.
const MAX_BACKOFF: u32 = 256;

pub struct Waiter {
    ready: VecDeque<(u32, Stop)>,
    /// The thread whose stop is to be reported next.
    favourite: Option<u32>,
    stops_this_round: u32,
    has_spare_cpu: bool,
    /// How many waits go without polling after the next poll that fails.
    backoff: u32,
    waits_until_poll: u32,
}

impl Waiter {
    pub fn new() -> Self {
        Self {
            ready: VecDeque::new(),
            favourite: None,
            stops_this_round: 0,
            has_spare_cpu: std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1),
            backoff: 0,
            waits_until_poll: 0,
        }
    }

    /// The next stop of any of the traced threads, of which there are `threads`. Gives
    /// `None` if a signal ended the wait first, or if there is none yet and it may not wait.
    pub fn next(&mut self, threads: usize, may_wait: bool) -> io::Result<Option<(u32, Stop)>> {
        if let Some(tid) = self.favourite.take() {
            return Ok(Some((tid, self.wait_for(tid))));
        }
        self.stops_this_round += u32::from(threads > 1 && self.ready.is_empty());
        if self.stops_this_round == ROUND {
            self.stops_this_round = 0;
            while let Ok(Some(report)) = ptrace::wait(false) {
                self.ready.push_back(report);
            }
        }
        if let Some(report) = self
            .ready
            .pop_front()
            .or_else(|| may_wait.then(|| self.poll())?)
        {
            return Ok(Some(report));
        }
        match ptrace::wait(may_wait) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(None),
            result => result,
        }
    }

    fn poll(&mut self) -> Option<(u32, Stop)> {
        if !self.has_spare_cpu {
            return None;
        } else if self.waits_until_poll > 0 {
            self.waits_until_poll -= 1;
            return None;
        }
        let start = Instant::now();
        while start.elapsed() < POLL_TIME {
            if let Some(report) = ptrace::wait(false).ok()? {
                self.backoff /= 2;
                return Some(report);
            }
        }
        self.waits_until_poll = self.backoff;
        self.backoff = (self.backoff * 2 + 1).min(MAX_BACKOFF);
        None
    }

    /// The next stop of one thread. Those of others are kept for later.
    pub fn wait_for(&mut self, tid: u32) -> Stop {
        if let Some(index) = self.ready.iter().position(|&(other, _)| other == tid) {
            return self.ready.remove(index).expect("it was just found").1;
        }
        loop {
            // The kernel reports neither the end of a main thread nor an `exec` until the
            // other threads have ended, so let those that are exiting finish.
            for (other, stop) in self.ready.iter_mut().filter(|it| it.1 == Stop::Exiting) {
                ptrace::restart(*other, Restart::Continue, 0);
                *stop = Stop::Departed;
            }
            match ptrace::wait(true) {
                Ok(Some((stopped, stop))) if stopped == tid => return stop,
                Ok(other) => self.ready.extend(other),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) => return Stop::Ended(Status::Code(0)),
            }
        }
    }

    pub fn has(&self, tid: u32) -> bool {
        self.ready.iter().any(|&(other, _)| other == tid)
    }

    pub fn favour(&mut self, tid: u32) {
        self.favourite = Some(tid);
    }

    /// Makes this the next stop to be reported.
    pub fn put_back(&mut self, tid: u32, stop: Stop) {
        self.ready.push_front((tid, stop));
    }
}
