//! Who woke whom: matches each wait on a futex with another thread's wake of that address.

use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;
use trtools_format::events::Event;
use trtools_format::values::pairs;

/// The operations of `futex(2)`.
mod op {
    pub const WAIT: i64 = 0;
    pub const WAKE: i64 = 1;
    pub const REQUEUE: i64 = 3;
    pub const CMP_REQUEUE: i64 = 4;
    pub const WAKE_OP: i64 = 5;
    pub const LOCK_PI: i64 = 6;
    pub const UNLOCK_PI: i64 = 7;
    pub const WAIT_BITSET: i64 = 9;
    pub const WAKE_BITSET: i64 = 10;
    pub const WAIT_REQUEUE_PI: i64 = 11;
    pub const CMP_REQUEUE_PI: i64 = 12;
    pub const LOCK_PI2: i64 = 13;
    /// `FUTEX_PRIVATE_FLAG` and `FUTEX_CLOCK_REALTIME`.
    pub const FLAGS: i64 = 128 | 256;
}

const EAGAIN: i64 = -11;
const ETIMEDOUT: i64 = -110;

/// A process's id, and an address in it.
type Address = (u32, i64);

/// A thread's call that wakes others.
pub struct Wake {
    /// The thread's index in the catalog.
    pub thread: u32,
    /// The identities of its innermost open calls, outermost first.
    pub callers: Vec<u32>,
    pub start: u64,
    op: i64,
    /// When it ended, and whether it woke nobody; unless it is under way.
    ending: Cell<Option<(u64, bool)>>,
}

/// A wait on a futex.
#[derive(Clone)]
pub struct Wait {
    pub address: i64,
    /// Whether mutexes use its operation. Condition variables, semaphores and joins use another.
    pub is_for_lock: bool,
    pub length: u64,
    /// Whether the trace shows the thread off its CPU.
    pub has_blocked: bool,
    result: Option<i64>,
    /// The wakes that may have ended it, the likeliest last.
    wakes: Vec<Rc<Wake>>,
}

/// How a wait ended.
pub enum Outcome<'a> {
    WokenBy(&'a Wake),
    TimedOut,
    /// By a signal, or with another error.
    Interrupted,
    Unknown,
}

impl Wait {
    /// This is known only at the end of the input, since a wake may end after the wait.
    pub fn outcome(&self) -> Outcome<'_> {
        let woke_any = |wake: &&Rc<Wake>| !matches!(wake.ending.get(), Some((_, true)));
        match (self.result, self.wakes.iter().rfind(woke_any)) {
            (Some(ETIMEDOUT), _) => Outcome::TimedOut,
            (Some(..0), _) => Outcome::Interrupted,
            (_, Some(wake)) => Outcome::WokenBy(wake),
            (_, None) => Outcome::Unknown,
        }
    }
}

/// What is going on at one address.
#[derive(Default)]
struct Traffic {
    /// The numbers of the calls that wait there.
    waiters: Vec<u64>,
    under_way: Vec<Rc<Wake>>,
    /// The last wake that ended, of those that woke anyone.
    latest: Option<Rc<Wake>>,
}

/// An open call of `futex`.
struct Open {
    addresses: Vec<Address>,
    start: u64,
    purpose: Purpose,
}

enum Purpose {
    Wait(Wait),
    Wake(Rc<Wake>),
}

/// Remembers only the addresses that open calls have, so its memory is bounded by the threads.
#[derive(Default)]
pub struct Futexes {
    open: FxHashMap<u64, Open>,
    traffic: FxHashMap<Address, Traffic>,
}

impl Futexes {
    /// A call begins, with these values. A wait is followed only if it `is_wanted`.
    #[cold]
    pub fn begin(
        &mut self,
        event: &Event,
        pid: u32,
        values: &str,
        callers: &[u32],
        is_wanted: bool,
    ) {
        let (Some(address), Some(op)) = (number(values, "addr"), number(values, "op")) else {
            return;
        };
        // Numbers repeat only in text that was joined or edited.
        self.forget(event.call);
        let (op, mut addresses) = (op & !op::FLAGS, vec![(pid, address)]);
        let second = number(values, "addr2").map(|address| (pid, address));
        let purpose = match op {
            op::WAIT | op::WAIT_BITSET | op::LOCK_PI | op::LOCK_PI2 | op::WAIT_REQUEUE_PI
                if is_wanted =>
            {
                self.traffic
                    .entry(addresses[0])
                    .or_default()
                    .waiters
                    .push(event.call);
                Purpose::Wait(Wait {
                    address,
                    // A mutex that has waiters holds 2. Futures and atomics wait in the same way for other numbers.
                    is_for_lock: matches!(
                        (op, number(values, "val")),
                        (op::WAIT, Some(2)) | (op::LOCK_PI | op::LOCK_PI2, _)
                    ),
                    length: 0,
                    has_blocked: false,
                    result: None,
                    wakes: Vec::new(),
                })
            }
            op::WAKE
            | op::WAKE_BITSET
            | op::WAKE_OP
            | op::UNLOCK_PI
            | op::REQUEUE
            | op::CMP_REQUEUE
            | op::CMP_REQUEUE_PI => {
                match (op, second) {
                    (op::WAKE_OP, _) => addresses.extend(second),
                    (op::REQUEUE | op::CMP_REQUEUE | op::CMP_REQUEUE_PI, Some(to)) => {
                        self.requeue(addresses[0], to)
                    }
                    _ => {}
                }
                let wake = Rc::new(Wake {
                    thread: event.thread,
                    callers: callers.to_vec(),
                    start: event.time,
                    op,
                    ending: Cell::new(None),
                });
                for &address in &addresses {
                    self.traffic
                        .entry(address)
                        .or_default()
                        .under_way
                        .push(wake.clone());
                }
                Purpose::Wake(wake)
            }
            _ => return,
        };
        let open = Open {
            addresses,
            start: event.time,
            purpose,
        };
        self.open.insert(event.call, open);
    }

    /// Any of the waiters at one address may be moved to another, and woken there.
    fn requeue(&mut self, from: Address, to: Address) {
        let waiters = self.traffic.get(&from).map(|it| it.waiters.clone());
        for call in waiters.into_iter().flatten() {
            if let Some(open) = self
                .open
                .get_mut(&call)
                .filter(|it| !it.addresses.contains(&to))
            {
                open.addresses.push(to);
                self.traffic.entry(to).or_default().waiters.push(call);
            }
        }
    }

    /// The thread is back on a CPU, inside this call. Later wakes can't be what woke it.
    #[cold]
    pub fn unblock(&mut self, call: u64) {
        if let Some(Open {
            addresses,
            start,
            purpose: Purpose::Wait(wait),
        }) = self.open.get_mut(&call)
        {
            wait.has_blocked = true;
            wait.wakes = wakes_since(*start, addresses, &self.traffic);
        }
    }

    /// A call ends, with these values. Returns it if it was a wanted wait that may have slept.
    #[cold]
    pub fn end(&mut self, event: &Event, values: &str) -> Option<Wait> {
        let (open, result) = (self.open.get(&event.call)?, number(values, "ret"));
        let wait = match &open.purpose {
            Purpose::Wake(wake) => {
                // Unlocking gives 0 for success, and the others the number that they woke.
                let least = i64::from(wake.op != op::UNLOCK_PI);
                let is_idle = result.is_some_and(|result| result < least);
                wake.ending.set(Some((event.time, is_idle)));
                for address in open.addresses.iter().filter(|_| !is_idle) {
                    self.traffic.entry(*address).or_default().latest = Some(wake.clone());
                }
                None
            }
            Purpose::Wait(_) if result == Some(EAGAIN) => None,
            Purpose::Wait(wait) => Some(Wait {
                length: event.time.saturating_sub(open.start),
                result,
                wakes: match wait.has_blocked {
                    true => wait.wakes.clone(),
                    false => wakes_since(open.start, &open.addresses, &self.traffic),
                },
                ..*wait
            }),
        };
        self.forget(event.call);
        wait
    }

    /// A call is over, or will have no end.
    pub fn forget(&mut self, call: u64) {
        let Some(open) = self.open.remove(&call) else {
            return;
        };
        for address in open.addresses {
            let traffic = self.traffic.entry(address).or_default();
            match &open.purpose {
                Purpose::Wait(_) => traffic.waiters.retain(|&it| it != call),
                Purpose::Wake(wake) => traffic.under_way.retain(|it| !Rc::ptr_eq(it, wake)),
            }
            if traffic.waiters.is_empty() && traffic.under_way.is_empty() {
                self.traffic.remove(&address);
            }
        }
    }
}

/// The wakes of these addresses that ended last since `start`, and then those that are under way.
fn wakes_since(
    start: u64,
    addresses: &[Address],
    traffic: &FxHashMap<Address, Traffic>,
) -> Vec<Rc<Wake>> {
    let traffic = addresses.iter().filter_map(|address| traffic.get(address));
    let wakes = traffic.flat_map(|it| it.latest.iter().chain(&it.under_way));
    let end = |wake: &Rc<Wake>| wake.ending.get().map_or(u64::MAX, |ending| ending.0);
    let mut wakes = Vec::from_iter(wakes.filter(|wake| end(wake) >= start).cloned());
    // Of two that are under way, the first had the better chance.
    wakes.sort_by_key(|wake| (end(wake), std::cmp::Reverse(wake.start)));
    wakes
}

fn number(values: &str, wanted: &str) -> Option<i64> {
    let (_, _, written) = pairs(values).find(|(label, ..)| label == wanted)?;
    match written.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(u64::cast_signed),
        None => written.parse().ok(),
    }
}
