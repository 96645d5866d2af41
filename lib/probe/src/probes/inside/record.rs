//! Turns one record into reports. They are built in place, since copying a thread's registers
//! would take longer than all the rest.

use super::pool::{Meaning, Purpose, Seat, Shared};
use super::reader::Served;
use crate::probes::{Hit, Place, Report};
use crate::{Event, Kind, Memory, Registers, Wake, memory};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The latest record, and what has yet to be reported of it.
pub struct Record {
    /// Its thread and its registers, of which those that it lacks are zero.
    hit: Rc<Hit>,
    /// Which general registers it has, or `None` if others may have been set too.
    present: Option<u32>,
    places: VecDeque<Place>,
    event: Option<Event>,
    pub warning: Option<String>,
}

impl Record {
    pub fn new() -> Self {
        Self {
            hit: Rc::new(Hit {
                pid: 0,
                tid: 0,
                place: Place::Landing,
                registers: Registers::zeroed(),
            }),
            present: None,
            places: VecDeque::new(),
            event: None,
            warning: None,
        }
    }

    #[inline(always)]
    pub fn is_spent(&self) -> bool {
        self.places.is_empty() && self.event.is_none() && self.warning.is_none()
    }

    #[inline(always)]
    pub fn next_hit(&mut self) -> Option<&Rc<Hit>> {
        let place = self.places.pop_front()?;
        let hit = Rc::make_mut(&mut self.hit);
        if place == Place::Landing {
            hit.registers = hit.registers.after_return(Memory::of(hit.tid));
            self.present = None;
        }
        hit.place = place;
        Some(&self.hit)
    }

    #[inline(always)]
    pub fn next_report(&mut self) -> Option<Report> {
        if let Some(event) = self.event.take() {
            Some(Report::Wake(Wake::Event(event)))
        } else if let Some(hit) = self.next_hit() {
            Some(Report::Hit(**hit))
        } else {
            self.warning.take().map(Report::Warning)
        }
    }

    /// Takes the words after a record's heading.
    #[inline(always)]
    pub fn decode(&mut self, meaning: &Meaning, words: &[AtomicU64], seat: &Seat) -> Option<()> {
        let (values, pieces) = words.split_at_checked(meaning.registers.count_ones() as usize)?;
        let (hit, mut left) = (Rc::make_mut(&mut self.hit), meaning.registers);
        let before = self.present.replace(left).unwrap_or_else(|| {
            hit.registers = Registers::zeroed();
            0
        });
        let mut stale = before & !left;
        while stale != 0 {
            hit.registers.set(stale.trailing_zeros(), 0);
            stale &= stale - 1;
        }
        for value in values {
            hit.registers
                .set(left.trailing_zeros(), value.load(Relaxed));
            left &= left - 1;
        }
        (hit.pid, hit.tid) = (seat.pid, seat.tid);
        memory::read_from_copies(seat.tid, pieces.iter().map(|it| it.load(Relaxed)));
        self.interpret(meaning, Some(seat));
        Some(())
    }

    pub fn take_served(&mut self, served: &Served) {
        let hit = Rc::make_mut(&mut self.hit);
        (hit.pid, hit.tid, hit.registers) = (served.pid, served.tid, served.registers);
        self.present = None;
        self.interpret(&served.meaning, served.seat.as_deref());
    }

    #[inline(always)]
    fn interpret(&mut self, meaning: &Meaning, seat: Option<&Seat>) {
        let hit = Rc::make_mut(&mut self.hit);
        let (pid, tid, registers) = (hit.pid, hit.tid, &mut hit.registers);
        registers.set_ip(meaning.address);
        let kind = match (&meaning.purpose, seat) {
            (Purpose::Function { places, shared }, _) => {
                let is_own = shared
                    .zip(seat)
                    .is_none_or(|(shared, seat)| is_own_call(shared, seat, registers.sp()));
                for place in places.iter().filter(|it| is_own && **it != Place::Landing) {
                    self.places.push_back(*place);
                }
                // It comes last, since it changes the registers.
                if places.contains(&Place::Landing) {
                    self.places.push_back(Place::Landing);
                }
                return;
            }
            (Purpose::BeforeCall, Some(seat)) => {
                let call = super::calls::call_at(meaning.address, registers.result(), registers);
                seat.call.set(Some(call));
                Kind::SyscallEntry(call)
            }
            (Purpose::AfterCall, Some(seat)) => match seat.call.take() {
                Some(call) => Kind::SyscallExit {
                    call,
                    result: registers.result() as i64,
                },
                None => return,
            },
            _ => return,
        };
        self.event = Some(Event { pid, tid, kind });
    }
}

fn is_own_call(shared: Shared, seat: &Seat, sp: u64) -> bool {
    let mut entered = seat.entered.borrow_mut();
    let (Shared::Entry(function) | Shared::Exit(function)) = shared;
    match (shared, entered.iter().rposition(|&it| it == (function, sp))) {
        (Shared::Entry(_), None) => entered.push((function, sp)),
        (Shared::Entry(_), Some(_)) => {}
        (Shared::Exit(_), Some(call)) => drop(entered.remove(call)),
        (Shared::Exit(_), None) => return false,
    }
    true
}
