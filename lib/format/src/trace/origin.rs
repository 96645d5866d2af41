//! Where and when a recording was made: its host, command and modules, and the time of day.
//!
//! An `ORIGIN` chunk holds records, each a varint tag, a varint length and that many bytes.
//! A file has such a chunk before the first events that need its records.

use super::ChunkHeader;
use super::layout::chunk;
use crate::varint::{put, put_text, take, take_text};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

/// A string.
const HOST: u64 = 1;
/// A string for each word.
const COMMAND: u64 = 2;
/// Two strings: the path, and the build id in hexadecimal.
const MODULE: u64 = 3;
/// Two varints: a time of the trace, and the nanoseconds since 1970 at that moment.
const READING: u64 = 4;

/// Every CPU's file has the command, so a longer one is cut.
const MAX_COMMAND_BYTES: usize = 1 << 16;
/// How far the trace's clock may stray from the time of day before that is recorded.
const TOLERANCE_NS: u64 = 100_000;

/// What a recording says about itself. A part is empty if its recorder didn't know it.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The number that its files share. So do the snapshots of one run.
    pub id: u64,
    /// The name of the machine.
    pub host: String,
    /// The words of the traced command.
    pub command: Vec<String>,
    /// The build ids of each path, in hexadecimal. A file that was replaced during the recording has several.
    pub modules: BTreeMap<String, Vec<String>>,
    /// The time of day.
    pub wall: WallClock,
}

impl Origin {
    /// The build ids of a module, if any are known.
    pub fn build_ids(&self, module: &str) -> &[String] {
        self.modules.get(module).map_or(&[], Vec::as_slice)
    }

    /// The command as a shell would take it.
    pub fn command_line(&self) -> String {
        let quoted = |word: &String| shlex::try_quote(word).map_or(word.clone(), String::from);
        Vec::from_iter(self.command.iter().map(quoted)).join(" ")
    }

    /// Takes in a chunk's records, up to any that is malformed.
    pub(super) fn read(&mut self, mut payload: &[u8]) -> Option<()> {
        while !payload.is_empty() {
            let (tag, length) = (take(&mut payload)?, take(&mut payload)?);
            let record = &mut payload.split_off(..usize::try_from(length).ok()?)?;
            match tag {
                HOST => self.host = take_text(record)?.into(),
                COMMAND => {
                    self.command = std::iter::from_fn(|| Some(take_text(record)?.into())).collect();
                }
                MODULE => {
                    let (path, id) = (take_text(record)?.into(), take_text(record)?.into());
                    let ids = self.modules.entry(path).or_default();
                    if !ids.contains(&id) {
                        ids.push(id);
                    }
                }
                READING => self.wall.add((take(record)?, take(record)?)),
                _ => {}
            }
        }
        Some(())
    }
}

/// A time of the trace, and the nanoseconds since 1970 at that moment.
type Reading = (u64, u64);

/// Converts between a trace's times and nanoseconds since 1970. The two clocks drift apart
/// over hours, and the time of day may be set, so this interpolates between readings of both.
#[derive(Clone, Debug, Default)]
pub struct WallClock {
    pub(super) start: u64,
    /// In the order of the trace's time, which is over zero in all of them.
    readings: Vec<Reading>,
}

impl WallClock {
    /// The nanoseconds since 1970 at a time of the trace.
    #[inline]
    pub fn unix_ns(&self, time: u64) -> u64 {
        let next = self.readings.partition_point(|reading| reading.0 <= time);
        interpolate(time, self.before(next), self.readings.get(next).copied())
    }

    /// The first time of the trace at which that much had passed since 1970, or 0 if it began later.
    pub fn time(&self, unix_ns: u64) -> u64 {
        let next = (self.readings.iter()).take_while(|reading| reading.1 <= unix_ns);
        let (next, swapped) = (next.count(), |(time, unix_ns)| (unix_ns, time));
        let after = self.readings.get(next).copied();
        interpolate(unix_ns, swapped(self.before(next)), after.map(swapped))
    }

    fn before(&self, index: usize) -> Reading {
        *self.readings[..index].last().unwrap_or(&(0, self.start))
    }

    fn add(&mut self, reading: Reading) {
        if let (Err(at), 1..) = (self.readings.binary_search(&reading), reading.0) {
            self.readings.insert(at, reading);
        }
    }
}

/// The second clock's value when the first has `value`. After the last reading, both go at one rate.
#[inline]
fn interpolate(value: u64, from: Reading, to: Option<Reading>) -> u64 {
    let passed = value.saturating_sub(from.0);
    let Some(to) = to.filter(|to| to.0 > from.0) else {
        return from.1.saturating_add(passed);
    };
    let rise = i128::from(to.1) - i128::from(from.1);
    (i128::from(from.1) + rise.saturating_mul(passed.into()) / i128::from(to.0 - from.0)) as u64
}

/// What a recorder has learnt for its [`Origin`]. Its copies share the records.
#[derive(Clone, Default)]
pub struct OriginLog(Arc<Mutex<Log>>);

impl std::fmt::Debug for OriginLog {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("OriginLog").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Log {
    /// Gives the trace's time now.
    clock: Option<Box<dyn Fn() -> u64 + Send>>,
    records: Vec<Vec<u8>>,
    modules: BTreeSet<(String, String)>,
    /// The latest reading that is in a record.
    recorded: Reading,
    /// The latest one since, which agreed with that.
    agreed: Option<Reading>,
}

impl OriginLog {
    /// Notes the machine, and the command that is traced on it.
    pub fn note_command(&self, host: &str, words: &[impl AsRef<OsStr>]) {
        let log = &mut *self.lock();
        log.add(HOST, |record| put_text(record, host));
        log.add(COMMAND, |record| {
            for word in words.iter().map(|word| word.as_ref().to_string_lossy()) {
                if record.len() + word.len() > MAX_COMMAND_BYTES {
                    return put_text(record, "...");
                }
                put_text(record, &word);
            }
        });
    }

    /// Notes a module's build id, in hexadecimal.
    pub fn note_module(&self, path: &str, build_id: &str) {
        let log = &mut *self.lock();
        if log.modules.insert((path.into(), build_id.into())) {
            log.add(MODULE, |record| {
                put_text(record, path);
                put_text(record, build_id);
            });
        }
    }

    /// From now on, compares the trace's `clock` with the time of day whenever a file is written to.
    pub fn follow(&self, start_unix_ns: u64, clock: impl Fn() -> u64 + Send + 'static) {
        let log = &mut *self.lock();
        log.recorded = (0, start_unix_ns);
        log.clock = Some(Box::new(clock));
    }

    /// The chunks for a file that has the first `written` records, and how many it then has.
    pub fn chunks_after(&self, written: usize) -> (Vec<u8>, usize) {
        // So many of the longest paths are well within a chunk's limit.
        const RECORDS_IN_A_CHUNK: usize = 1000;
        let (mut log, mut bytes) = (self.lock(), Vec::new());
        if let Some(reading) = log.read_clocks() {
            log.compare(reading);
        }
        let header = ChunkHeader {
            kind: chunk::ORIGIN,
            ..ChunkHeader::default()
        };
        for records in log.records[written..].chunks(RECORDS_IN_A_CHUNK) {
            bytes.extend(header.encode(&records.concat()));
        }
        (bytes, log.records.len())
    }

    fn lock(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log {
    fn read_clocks(&self) -> Option<Reading> {
        let clock = self.clock.as_ref()?;
        // A reading is of no use if the thread was held up in the middle of it.
        (0..5).find_map(|_| {
            let (before, since_1970) = (clock(), SystemTime::UNIX_EPOCH.elapsed().ok()?);
            (clock().abs_diff(before) < TOLERANCE_NS / 5)
                .then_some((before, since_1970.as_nanos() as u64))
        })
    }

    fn compare(&mut self, reading: Reading) {
        let (time, unix_ns) = reading;
        if time <= self.agreed.unwrap_or(self.recorded).0 {
            return;
        }
        if interpolate(time, self.recorded, None).abs_diff(unix_ns) <= TOLERANCE_NS {
            self.agreed = Some(reading);
            return;
        }
        // With the reading before it, a step of the clock is not spread over earlier times.
        for (time, unix_ns) in self.agreed.take().into_iter().chain([reading]) {
            self.add(READING, |record| {
                put(record, time);
                put(record, unix_ns);
            });
        }
        self.recorded = reading;
    }

    fn add(&mut self, tag: u64, fill: impl FnOnce(&mut Vec<u8>)) {
        let (mut record, mut body) = (Vec::new(), Vec::new());
        fill(&mut body);
        put(&mut record, tag);
        put(&mut record, body.len() as u64);
        self.records.push([record, body].concat());
    }
}

#[test]
fn wall_times_follow_a_drift_and_a_step() {
    const SECOND: u64 = 1_000_000_000;
    let start = 1_800_000_000 * SECOND;
    // The trace's clock loses 30 microseconds a second, and a minute at second 50.
    let truth = |time: u64| start + time + time * 3 / 100_000 + time / (50 * SECOND) * 60 * SECOND;
    let log = OriginLog::default();
    log.lock().recorded = (0, start);
    (1..99).for_each(|second| {
        log.lock()
            .compare((second * SECOND, truth(second * SECOND)))
    });
    let (chunk, records) = log.chunks_after(0);
    assert!(records < 60, "{records}");
    let mut origin = Origin::default();
    origin.wall.start = start;
    origin.read(&chunk[ChunkHeader::BYTES..]).unwrap();
    for time in (0..49).chain(50..98).map(|it| it * SECOND + SECOND / 3) {
        assert!(origin.wall.unix_ns(time).abs_diff(truth(time)) <= TOLERANCE_NS);
        assert!(origin.wall.time(truth(time)).abs_diff(time) <= TOLERANCE_NS);
    }
    assert_eq!(origin.wall.time(start - 1), 0);
}

#[test]
fn a_clock_that_is_followed_is_read_for_each_write() {
    let (log, mut origin) = (OriginLog::default(), Origin::default());
    log.follow(0, || 5);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let (before, (chunk, _), after) = (now(), log.chunks_after(0), now());
    origin.read(&chunk[ChunkHeader::BYTES..]).unwrap();
    assert!((before..=after).contains(&origin.wall.unix_ns(5)));
}
