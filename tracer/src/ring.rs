//! The ring of logs between the tracer, which fills them, and the thread
//! that sends them. A log is one datagram.

use crate::datagram::{HEADER_BYTES, Header, MAX_BYTES};
use crate::route::Route;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{io, mem};

const LOGS: usize = 5;
/// Calls that were captured come in bursts, and waking the sender for each log would cost more than sending it.
const LOGS_WHEN_FAST: usize = 128;
/// A log that is not full goes out this long after its first call.
const LINGER: Duration = Duration::from_millis(100);

pub struct Ring {
    state: Mutex<State>,
    /// The sending thread waits on this for a log to send.
    has_work: Condvar,
    /// The other threads wait on this while every log is sealed, that is, closed but not yet sent.
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    logs: Vec<Log>,
    /// Whether the sender waits for a call, and not only for a time.
    is_idle: bool,
    /// The oldest sealed log. The open one follows the last that is sealed.
    oldest: usize,
    sealed: usize,
    /// The header of the open log.
    header: Header,
    /// When the open log must go out, if it has a call.
    due: Option<Instant>,
    /// `None` in the mode `fake`, which throws the logs away.
    route: Option<Arc<Route>>,
    has_ended: bool,
}

#[derive(Default)]
struct Log {
    bytes: Vec<u8>,
    header: Header,
    route: Option<Arc<Route>>,
}

/// The datagrams that the kernel would not take.
#[derive(Default)]
pub struct Unsent {
    pub count: u64,
    pub last_error: Option<io::Error>,
}

impl State {
    fn open_log(&mut self) -> &mut Log {
        let place = (self.oldest + self.sealed) % self.logs.len();
        let log = &mut self.logs[place];
        log.bytes.resize(log.bytes.len().max(HEADER_BYTES), 0);
        log
    }

    fn seal(&mut self, closing: bool) {
        let (header, route) = (self.header, self.route.clone());
        let log = self.open_log();
        (log.header, log.route) = (Header { closing, ..header }, route);
        self.sealed += 1;
        self.due = None;
        self.header.sequence += 1;
        self.header.calls_before += u64::from(mem::take(&mut self.header.calls));
    }

    fn begin_stream(&mut self, route: Option<Route>) {
        self.route = route.map(Arc::new);
        self.header = Header {
            stream: RandomState::new().hash_one(Instant::now()),
            ..Header::default()
        };
    }
}

impl Ring {
    pub fn new(route: Option<Route>, is_fast: bool) -> Self {
        let mut state = State::default();
        let count = if is_fast { LOGS_WHEN_FAST } else { LOGS };
        state.logs.resize_with(count, Log::default);
        state.begin_stream(route);
        Self {
            state: Mutex::new(state),
            has_work: Condvar::new(),
            has_room: Condvar::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    fn with_room<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let is_full = |state: &mut State| state.sealed == state.logs.len();
        (self.has_room.wait_while(state, is_full)).expect("no holder panics")
    }

    /// Adds an encoded call. Waits if the sender is a whole ring behind.
    pub fn log(&self, call: &[u8], now: Instant) {
        let mut state = self.with_room(self.lock());
        if state.open_log().bytes.len() + call.len() > MAX_BYTES {
            state.seal(false);
            // The sender is woken once a fifth of the ring waits for it.
            if state.sealed == state.logs.len() / 5 {
                self.has_work.notify_one();
            }
            state = self.with_room(state);
        }
        state.open_log().bytes.extend_from_slice(call);
        state.header.calls += 1;
        state.due.get_or_insert_with(|| now + LINGER);
        if mem::take(&mut state.is_idle) {
            drop(state);
            self.has_work.notify_one();
        }
    }

    /// Where logs go now.
    pub fn destination(&self) -> Option<SocketAddr> {
        self.lock().route.as_ref().map(|route| route.to)
    }

    /// Closes the stream, and begins another.
    pub fn switch(&self, route: Option<Route>) {
        self.close_stream().begin_stream(route);
    }

    /// Closes the stream, after which [`Self::send_all`] returns.
    pub fn end(&self) {
        self.close_stream().has_ended = true;
    }

    fn close_stream(&self) -> MutexGuard<'_, State> {
        let mut state = self.with_room(self.lock());
        if !state.has_ended {
            state.seal(true);
        }
        self.has_work.notify_one();
        state
    }

    /// The sending thread's loop, which returns after [`Self::end`].
    pub fn send_all(&self) -> Unsent {
        let mut unsent = Unsent::default();
        while let Some(mut log) = self.next_sealed() {
            log.header.seal(&mut log.bytes);
            if let Some(Err(error)) = log.route.take().map(|route| route.send(&log.bytes)) {
                (unsent.count, unsent.last_error) = (unsent.count + 1, Some(error));
            }
            log.bytes.clear();
            let state = &mut *self.lock();
            state.logs[state.oldest] = log;
            state.oldest = (state.oldest + 1) % state.logs.len();
            state.sealed -= 1;
            if state.sealed == state.logs.len() / 2 {
                self.has_room.notify_all();
            }
        }
        unsent
    }

    /// Takes the oldest sealed log out of its place, which stays in use.
    fn next_sealed(&self) -> Option<Log> {
        let mut state = self.lock();
        while state.sealed == 0 {
            let time_left = state
                .due
                .map(|due| due.saturating_duration_since(Instant::now()));
            match time_left {
                _ if state.has_ended => return None,
                None => {
                    state.is_idle = true;
                    state = self.has_work.wait(state).ok()?;
                }
                Some(Duration::ZERO) => state.seal(false),
                Some(time) => state = self.has_work.wait_timeout(state, time).ok()?.0,
            }
        }
        let oldest = state.oldest;
        Some(mem::take(&mut state.logs[oldest]))
    }
}
