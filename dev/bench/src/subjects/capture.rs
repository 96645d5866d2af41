//! Probes that capture inside the process, beside the same with stops. Each run is long enough for
//! its tool's start, which is included, to count for little.

use super::syscalls::{dd, listen, placements, stop_listening};
use crate::Settings;
use crate::timing::{at_least, folder, race, verdict};
use trtools_testkit::Scratch;

const HISTOGRAM: &str = "pid$target::work:entry { self->start = timestamp; }
    pid$target::work:return /self->start/ { @ = quantize(timestamp - self->start); self->start = 0; }";

/// A tool, with the number of operations that its command makes.
type Run = (&'static str, u32, String);

/// Prints and gives the nanoseconds that each adds to an operation. The first is the untraced command.
fn costs(scratch: &Scratch, settings: &Settings, runs: &[Run]) -> Vec<f64> {
    let commands = Vec::from_iter(
        runs.iter()
            .map(|(name, _, command)| (*name, command.clone())),
    );
    let times = race(scratch, settings, &commands, |_| {});
    let each = |(name, count, _): &Run| {
        [times[name].seconds, times[name].cpu.all].map(|it| it / f64::from(*count) * 1e9)
    };
    let plain = each(&runs[0]);
    let added = runs[1..].iter().map(|run| {
        let [wall, cpu] = [0, 1].map(|it| each(run)[it] - plain[it]);
        println!("  {:<24}{wall:>9.0} ns wall{cpu:>9.0} ns CPU", run.0);
        wall
    });
    added.collect()
}

pub fn run(settings: &Settings) {
    let scratch = folder("capture");
    scratch.write("probed.c", include_str!("../../c/probed.c"));
    scratch.write("histogram.d", HISTOGRAM);
    scratch.sh("gcc -O2 probed.c -o probed").ok();
    let (listener, address) = listen(&scratch);
    for (title, pin) in placements() {
        let on_dd = |name: &'static str, rest: &str, bytes: u32| {
            (
                name,
                2 * bytes,
                format!("{pin} {name} {rest} {}", dd(bytes)),
            )
        };
        let (many, few) = (2_000_000, 25_000);
        println!("a call of dd bs=1, {title}");
        let mut runs = vec![
            on_dd("", "", many),
            on_dd("truss --fast", "-o ours", many),
            on_dd("truss --fast -c", "-o counts", many),
            on_dd("tracer --fast on", &format!("{address} --"), many),
            on_dd("tracer on", &format!("{address} --"), few),
            on_dd("strace", "-o theirs", few),
            on_dd("strace -c", "-o theirs", few),
        ];
        runs.truncate(if settings.no_peers { 5 } else { 7 });
        let added = costs(&scratch, settings, &runs);
        assert_eq!(
            scratch
                .sh("grep -c '^write(1, ' ours; rm ours")
                .ok()
                .stdout
                .trim(),
            many.to_string()
        );
        at_least("  tracer against --fast", added[3] / added[2], 50.0);
        if let [listing, counts, _, _, strace, strace_counts] = added[..] {
            at_least("  strace against truss --fast", strace / listing, 20.0);
            at_least("  the same with -c", strace_counts / counts, 50.0);
        }

        println!("a call and its return, for a histogram in D, {title}");
        let probed = |name: &'static str, calls: u32| {
            (
                name,
                calls,
                format!("{pin} {name} -q -s histogram.d -c './probed {calls}'"),
            )
        };
        let runs = [
            ("plain", 30_000_000, format!("{pin} ./probed 30000000")),
            probed("trpid", 30_000_000),
            probed("trpid --stop", 20_000),
        ];
        let added = costs(&scratch, settings, &runs);
        at_least("  --stop against capturing", added[1] / added[0], 100.0);
        println!(
            "  capturing takes {:.0} ns ({} 192 ns, bpftime's published figure)",
            added[0],
            verdict(added[0] < 192.0)
        );
    }
    stop_listening(&scratch, listener);
    let starts = [
        ("trpid", "trpid -q -s histogram.d -c ./probed"),
        ("trpid --stop", "trpid --stop -q -s histogram.d -c ./probed"),
        ("truss --fast", "truss --fast -o ours ./probed"),
    ];
    let times = race(
        &scratch,
        settings,
        &starts.map(|(name, command)| (name, command.into())),
        |_| {},
    );
    for (name, _) in starts {
        println!(
            "a whole run of {name} with no calls: {:.3} s",
            times[name].seconds
        );
    }
}
