//! The last lines that `tracex` prints.

use crate::settings::Settings;
use trtools_cli::{note, warn};
use trtools_collect::Waits;
use trtools_replay::store::{Destination, Totals};

/// Says how much the programs waited for `tracex`, if they did.
pub fn report_waits(waits: &Waits, settings: &Settings) {
    let cure = match settings.budget {
        None => "enable fewer functions, or add --budget 10%, --ring SIZE or --drop",
        Some(_) => "enable fewer functions, or add --ring SIZE or --drop",
    };
    for (tally, what, cure) in [
        (waits.for_room, "for room in the buffers", cure),
        (
            waits.for_modules,
            "while libraries were loaded",
            "load those before the calls that you time",
        ),
    ] {
        let milliseconds = |nanoseconds| nanoseconds as f64 / 1e6;
        let times = match tally.count {
            1 => "once".to_owned(),
            count => format!("{count} times"),
        };
        if tally.count > 0 {
            note(format_args!(
                "threads waited {times} {what}, {:.3} ms in all and {:.3} ms at most; {cure}",
                milliseconds(tally.nanoseconds),
                milliseconds(tally.longest),
            ));
        }
    }
}

/// Prints the last line.
pub fn report(totals: &Totals, destination: &Destination, settings: &Settings) {
    let Totals {
        events,
        lost,
        overwritten,
        bytes,
        refused_snapshots,
        ..
    } = *totals;
    if refused_snapshots > 0 {
        match settings.keep_worst {
            true => note(format_args!(
                "kept the worst snapshots, and left out {refused_snapshots} others"
            )),
            false => warn(format_args!(
                "{refused_snapshots} more snapshots were not saved; raise --max-snapshots"
            )),
        }
    }
    let mut line = format!("{events} events, {lost} lost");
    if bytes > 0 {
        line += &format!("; {bytes} bytes in {destination}");
    }
    if overwritten > 0 {
        line += &format!("; {overwritten} older events left the ring");
    }
    note(line);
}
