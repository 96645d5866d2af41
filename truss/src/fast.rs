//! `--fast`: what the probes inside a process must capture for the reports.

use crate::cli::{Settings, Shown};
use crate::listing::detail;
use trtools_probe::probes::{Capturing, Probes};
use trtools_probe::syscalls::{Detail, Direction};
use trtools_probe::{Call, Needs, syscalls};

pub fn start(probes: &mut Probes, settings: &Settings) {
    probes.capture(Capturing {
        syscalls: Some(&|number| needs(settings, number)),
        landings: true,
    });
}

/// Gives `None` for a call at which the thread must stop.
fn needs(settings: &Settings, number: u64) -> Option<[Needs; 2]> {
    if settings
        .injections
        .iter()
        .any(|it| it.numbers().any(|it| it == number))
    {
        return None;
    }
    let call = Call::numbered(number);
    let Some(known) = syscalls::of(&call).filter(|_| settings.shown == Shown::Listing) else {
        return Some(Default::default());
    };
    let [given, mut written] = known.needs(detail(&call, settings));
    // `-r` and `-w` show the data once the result says how much was moved.
    let [all_given, all_written] = known.needs(Detail {
        structures: true,
        data_bytes: usize::MAX,
    });
    match known.direction() {
        Some(Direction::Read) if !settings.reads.is_empty() => written.include(&all_written),
        Some(Direction::Write) if !settings.writes.is_empty() => written.include(&all_given),
        _ => {}
    }
    Some([given, written])
}
