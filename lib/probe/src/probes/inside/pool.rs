//! The lanes of the processes that one `exec` has led to, and what their points mean.

use crate::Call;
use crate::probes::Place;
use crate::sys::pool::{SharedPool, wake};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use trtools_runtime::layout::capture::{LANE_WORDS, LANES, Lane, WANTS_ROOM};

/// What a point stands for.
#[derive(Clone, PartialEq)]
pub struct Meaning {
    /// The instruction, in the process.
    pub address: u64,
    /// The registers that its records have.
    pub registers: u32,
    pub purpose: Purpose,
}

#[derive(Clone, PartialEq)]
pub enum Purpose {
    Function {
        places: Vec<Place>,
        /// Set if other functions leave by this one's exits, which then fire only for its own calls.
        shared: Option<Shared>,
    },
    BeforeCall,
    AfterCall,
    Loader,
}

/// Each has the function's address.
#[derive(Clone, Copy, PartialEq)]
pub enum Shared {
    Entry(u64),
    Exit(u64),
}

/// A thread's hold on a lane. The lane is free once only the pool has this, and all of it has been read.
pub struct Seat {
    pub index: usize,
    pub pid: u32,
    pub tid: u32,
    /// How many words have been read.
    pub read: Cell<u64>,
    /// The last system call whose entry was read.
    pub call: Cell<Option<Call>>,
    /// The function and stack pointer of each open call that has [`Shared`] exits.
    pub entered: RefCell<Vec<(u64, u64)>>,
}

pub struct Pool {
    pub memory: SharedPool,
    /// By lane.
    pub seats: RefCell<Vec<Option<Rc<Seat>>>>,
    /// By a point's number, less 1.
    pub meanings: RefCell<Vec<Meaning>>,
}

impl Pool {
    pub fn new(memory: SharedPool) -> Self {
        Self {
            memory,
            seats: RefCell::default(),
            meanings: RefCell::default(),
        }
    }

    #[inline]
    pub fn lane(&self, seat: &Seat) -> &Lane {
        &self.memory.board().lanes[seat.index]
    }

    /// Gives the new point's number.
    pub fn add_point(&self, meaning: Meaning) -> u32 {
        let mut meanings = self.meanings.borrow_mut();
        meanings.push(meaning);
        meanings.len() as u32
    }

    pub fn meaning(&self, point: u32) -> Option<Meaning> {
        self.meanings
            .borrow()
            .get((point as usize).checked_sub(1)?)
            .cloned()
    }

    /// Gives a thread the first free lane, which has no key yet.
    pub fn seat(&self, pid: u32, tid: u32) -> Option<Rc<Seat>> {
        let mut seats = self.seats.borrow_mut();
        let index = seats
            .iter()
            .position(Option::is_none)
            .unwrap_or(seats.len());
        if index == LANES as usize {
            return None;
        } else if index == seats.len() {
            seats.push(None);
            self.memory
                .board()
                .lanes_used
                .store(seats.len() as u32, SeqCst);
        }
        let seat = Seat {
            index,
            pid,
            tid,
            read: Cell::new(0),
            call: Cell::new(None),
            entered: RefCell::default(),
        };
        let lane = self.lane(&seat);
        [&lane.head, &lane.known_tail, &lane.tail]
            .iter()
            .for_each(|it| it.store(0, SeqCst));
        [&lane.open_call, &lane.wants]
            .iter()
            .for_each(|it| it.store(0, SeqCst));
        Some(seats[index].insert(Rc::new(seat)).clone())
    }

    /// Frees the lanes that are done with, and says whether any is left.
    pub fn tidy(&self) -> bool {
        let mut seats = self.seats.borrow_mut();
        for place in seats.iter_mut() {
            if let Some(seat) =
                place.take_if(|it| Rc::strong_count(it) == 1 && self.unread(it) == 0)
            {
                self.lane(&seat).key.store(0, SeqCst);
            }
        }
        seats.iter().any(Option::is_some)
    }

    fn unread(&self, seat: &Seat) -> u64 {
        self.lane(seat)
            .head
            .load(SeqCst)
            .wrapping_sub(seat.read.get())
    }

    /// Whether a thread waits, or will soon have to.
    pub fn is_urgent(&self) -> bool {
        let is_urgent = |seat: &Rc<Seat>| {
            self.lane(seat).wants.load(SeqCst) != 0
                || self.unread(seat) >= u64::from(LANE_WORDS / 4)
        };
        self.memory.board().has_stranger.load(SeqCst) != 0
            || self.seats.borrow().iter().flatten().any(is_urgent)
    }

    /// Lets a lane's thread write over what has been read.
    pub fn release(&self, seat: &Seat) {
        let lane = self.lane(seat);
        lane.tail.store(seat.read.get(), SeqCst);
        if lane.wants.load(SeqCst) == WANTS_ROOM
            && lane
                .wants
                .compare_exchange(WANTS_ROOM, 0, SeqCst, Relaxed)
                .is_ok()
        {
            wake(&lane.wants);
        }
    }
}
