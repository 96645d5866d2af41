//! Follows each stream's numbering, and so finds what was lost.

use crate::datagram::Header;
use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;

/// With more streams than this, the half that have been silent longest are forgotten.
const MAX_STREAMS: usize = 1 << 14;
/// The most gaps that a stream remembers. A late datagram from an older gap stays counted as lost.
const MAX_GAPS: usize = 64;

#[derive(Default)]
pub struct Streams {
    streams: HashMap<(SocketAddr, u64), Stream>,
    begun: u64,
    arrivals: u64,
    /// The datagrams that forgotten streams lost.
    forgotten_losses: u64,
}

pub struct Stream {
    /// Counts from 1, in order of appearance.
    pub number: u64,
    pub sender: SocketAddr,
    pub calls: u64,
    pub lost: u64,
    pub is_closed: bool,
    /// The listener's clock minus the sender's, once a call has arrived.
    pub clock_offset: Option<i128>,
    next_sequence: u64,
    next_call: u64,
    /// The ranges of missing sequence numbers, as a map from each one's start to its end.
    gaps: BTreeMap<u64, u64>,
    last_arrival: u64,
}

/// A datagram that has not been seen before.
pub struct Arrival<'a> {
    pub stream: &'a mut Stream,
    pub is_first: bool,
    /// How many calls are missing just before it.
    pub missing_calls: u64,
}

impl Streams {
    /// Counts a datagram, unless it is a duplicate.
    pub fn admit(&mut self, sender: SocketAddr, header: &Header) -> Option<Arrival<'_>> {
        let begun_before = self.begun;
        let stream = self
            .streams
            .entry((sender, header.stream))
            .or_insert_with(|| {
                self.begun += 1;
                Stream {
                    number: self.begun,
                    sender,
                    calls: 0,
                    lost: 0,
                    is_closed: false,
                    clock_offset: None,
                    next_sequence: 0,
                    next_call: 0,
                    gaps: BTreeMap::new(),
                    last_arrival: 0,
                }
            });
        self.arrivals += 1;
        stream.last_arrival = self.arrivals;
        Some(Arrival {
            missing_calls: stream.admit(header)?,
            is_first: self.begun > begun_before,
            stream,
        })
    }

    /// Keeps the table within its limit, and gives the streams that it drops.
    pub fn trim(&mut self) -> Vec<Stream> {
        if self.streams.len() < MAX_STREAMS {
            return Vec::new();
        }
        let mut arrivals = Vec::from_iter(self.streams.values().map(|it| it.last_arrival));
        let median = *arrivals.select_nth_unstable(MAX_STREAMS / 2).1;
        self.forget(|stream| stream.last_arrival < median)
    }

    /// Gives the streams that are left, and how many datagrams all have lost.
    pub fn finish(mut self) -> (Vec<Stream>, u64) {
        (self.forget(|_| true), self.forgotten_losses)
    }

    fn forget(&mut self, chosen: impl Fn(&Stream) -> bool) -> Vec<Stream> {
        let gone = self.streams.extract_if(|_, stream| chosen(stream));
        let mut gone = Vec::from_iter(gone.map(|(_, stream)| stream));
        gone.sort_by_key(|stream| stream.number);
        for stream in &gone {
            self.forgotten_losses = self.forgotten_losses.saturating_add(stream.lost);
        }
        gone
    }
}

impl Stream {
    fn admit(&mut self, header: &Header) -> Option<u64> {
        let (sequence, following) = (header.sequence, header.sequence.checked_add(1)?);
        let mut missing_calls = 0;
        if sequence >= self.next_sequence {
            self.lost += sequence - self.next_sequence;
            self.add_gap(self.next_sequence, sequence);
            missing_calls = header.calls_before.saturating_sub(self.next_call);
            self.next_sequence = following;
            self.next_call = header.calls_before.saturating_add(header.calls.into());
        } else {
            let gap = self.gaps.range(..=sequence).next_back();
            let (&start, &end) = gap.filter(|(_, end)| sequence < **end)?;
            self.gaps.remove(&start);
            self.add_gap(start, sequence);
            self.add_gap(following, end);
            self.lost -= 1;
        }
        self.calls += u64::from(header.calls);
        self.is_closed |= header.closing;
        Some(missing_calls)
    }

    fn add_gap(&mut self, start: u64, end: u64) {
        if start < end {
            self.gaps.insert(start, end);
        }
        if self.gaps.len() > MAX_GAPS {
            self.gaps.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    const SENDER: SocketAddr =
        SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 9);

    #[test]
    fn any_order_and_any_repeats_count_exactly_those_that_never_came() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let (mut streams, mut seen) = (Streams::default(), BTreeSet::new());
            for _ in 0..random.usize(1..80) {
                let sequence = random.u64(..60);
                let header = Header {
                    sequence,
                    ..Header::default()
                };
                assert_eq!(
                    streams.admit(SENDER, &header).is_some(),
                    seen.insert(sequence)
                );
            }
            assert_eq!(
                streams.finish().1,
                seen.last().unwrap() + 1 - seen.len() as u64
            );
        }
    }

    #[test]
    fn a_flood_of_streams_is_forgotten_but_not_its_losses() {
        let mut streams = Streams::default();
        for stream in 0..3 * MAX_STREAMS as u64 {
            streams.admit(
                SENDER,
                &Header {
                    stream,
                    sequence: 1,
                    ..Header::default()
                },
            );
            streams.trim();
        }
        let (left, lost) = streams.finish();
        assert!(left.len() < MAX_STREAMS);
        assert_eq!(lost, 3 * MAX_STREAMS as u64);
    }
}
