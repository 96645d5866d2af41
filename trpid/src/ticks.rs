//! The timetable of `tick-N` probes.

use std::time::{Duration, Instant};
use trtools_dlang::ProbeId;

#[derive(Default)]
pub struct Ticks(Vec<Tick>);

struct Tick {
    probe: ProbeId,
    period: Duration,
    next: Option<Instant>,
}

impl Ticks {
    pub fn add(&mut self, probe: ProbeId, period: Duration) {
        if self.0.iter().all(|tick| tick.probe != probe) {
            let next = None;
            self.0.push(Tick {
                probe,
                period,
                next,
            });
        }
    }

    pub fn start(&mut self, now: Instant) {
        for tick in &mut self.0 {
            tick.next = now.checked_add(tick.period);
        }
    }

    pub fn next(&self) -> Option<Instant> {
        self.0.iter().filter_map(|tick| tick.next).min()
    }

    /// The probe that has been due longest. One that has fallen behind makes up at most a
    /// second of missed ticks, so that resuming after Ctrl-Z does not cause a flood.
    pub fn take_due(&mut self, now: Instant) -> Option<ProbeId> {
        let due = |tick: &Tick| tick.next.filter(|&at| at <= now);
        let ticks = self
            .0
            .iter_mut()
            .filter_map(|tick| Some((due(tick)?, tick)));
        let (at, tick) = ticks.min_by_key(|&(at, _)| at)?;
        let is_stale = now - at > tick.period.max(Duration::from_secs(1));
        tick.next = if is_stale { now } else { at }.checked_add(tick.period);
        Some(tick.probe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_keep_their_order_and_do_not_drift() {
        let (mut ticks, start) = (Ticks::default(), Instant::now());
        ticks.add(ProbeId(1), Duration::from_millis(10));
        ticks.add(ProbeId(2), Duration::from_millis(25));
        ticks.start(start);
        let mut due = |milliseconds| {
            let now = start + Duration::from_millis(milliseconds);
            Vec::from_iter(std::iter::from_fn(|| Some(ticks.take_due(now)?.0)))
        };
        assert_eq!(due(9), [0u32; 0]);
        assert_eq!(due(39), [1, 1, 2, 1]);
        assert_eq!(due(40), [1]);
        assert_eq!(due(60_000), [1, 2]);
    }
}
