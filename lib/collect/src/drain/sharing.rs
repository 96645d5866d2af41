//! A pass that workers share: shifts take turns with the merge, which does what they can't.

use super::job::Rules;
use super::{Consumer, Drain, Pass, shift};
use crate::memory::{Next, QueueReader};
use std::cmp::Reverse;

/// A shift that takes fewer events than this was not worth its setting up.
const WORTHWHILE: u64 = 4096;

impl Drain<'_> {
    pub(super) fn share<C: Consumer>(&mut self, workers: usize, pass: &mut Pass<C>) {
        let mut steps = 0;
        loop {
            let events = self.run_shift(workers, pass);
            // Where nearly everything needs the merge, as with coroutines, shifts become rare.
            steps = if events < WORTHWHILE { 2 * steps } else { 0 };
            steps += 1 + self.rejoin_merge(pass);
            if !(0..steps).all(|_| self.step(pass)) {
                return;
            }
        }
    }

    fn run_shift<C: Consumer>(&mut self, workers: usize, pass: &mut Pass<C>) -> u64 {
        let least_age = self.age_of_unlinked(pass);
        let queue = &self.queue;
        let rules = Rules {
            horizon: pass.horizon,
            clock: pass.clock,
            scales: &pass.scales,
            agenda: &self.agenda,
            least_age,
            wake_writers: &|| queue.iter().for_each(QueueReader::announce_room),
        };
        let places = (self.lanes.iter_mut().zip(&mut self.headings))
            .filter(|(lane, _)| lane.is_for_workers())
            .map(|(lane, heading)| (&mut **lane, heading))
            .collect();
        pass.consumer.workers().map_or(0, |(crew, replay)| {
            shift::run(places, &mut self.links, &rules, (crew, workers), replay)
        })
    }

    /// The age of the oldest record that workers can't take, and that no link leads to: the
    /// queue's, or one in a lane of release 0.1.0. It may be any thread's, so they must not pass it.
    fn age_of_unlinked<C: Consumer>(&mut self, pass: &Pass<C>) -> i32 {
        let queued = self.peek_queue().map(|(heading, _)| heading);
        let in_lanes = (self.lanes.iter_mut().zip(&self.headings))
            .filter(|(lane, _)| !lane.is_for_workers())
            .filter_map(|(lane, latest)| match lane.peek() {
                Next::End => None,
                Next::Record(heading) => Some(heading),
                Next::Events(_) | Next::Garbage => *latest,
            });
        (in_lanes.chain(queued))
            .map(|heading| pass.age(&heading))
            .fold(0, i32::max)
    }

    /// Tells the merge where the workers have left their lanes. Returns how many are in mid-turn.
    fn rejoin_merge<C: Consumer>(&mut self, pass: &mut Pass<C>) -> usize {
        let mut unfinished = 0;
        let is_kept = |lane: usize| !self.lanes[lane].is_for_workers();
        pass.records.retain(|&(_, lane, _)| is_kept(lane));
        pass.stopped.retain(|&Reverse((_, lane))| is_kept(lane));
        let lanes = self.lanes.iter_mut().zip(&self.headings).enumerate();
        for (lane, (reader, latest)) in lanes.filter(|(_, (it, _))| it.is_for_workers()) {
            match reader.peek() {
                Next::End => {}
                Next::Record(next) => pass.records.push((pass.age(&next), lane, pass.time(&next))),
                // The turn goes on where its record stood, which is when the merge alone would have begun it.
                Next::Events(_) | Next::Garbage => {
                    let (age, time) =
                        latest.map_or((i32::MAX, 0), |it| (pass.age(&it), pass.time(&it)));
                    pass.records.push((age.max(1), lane, time));
                    unfinished += 1;
                }
            }
        }
        unfinished
    }
}
