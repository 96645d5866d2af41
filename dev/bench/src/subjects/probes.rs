//! The cost of a breakpoint, beside ltrace, and of arming all of libc.

use super::syscalls::placements;
use crate::Settings;
use crate::timing::{at_least, folder, race, verdict};

const CALLS: u32 = 20_000;

/// A script that prints what ltrace does for a call: its arguments and its result.
const LIKE_LTRACE: &str = r#"
    pid$target::work:entry { printf("work(%d, %#x, %#x, %#x)", arg0, arg1, arg2, arg3); }
    pid$target::work:return { printf(" = %d\n", arg1); }"#;

pub fn run(settings: &Settings) {
    let scratch = folder("trpid");
    scratch.write("probed.c", include_str!("../../c/probed.c"));
    scratch.write("calls.d", LIKE_LTRACE);
    scratch.sh("gcc -O2 probed.c -o probed").ok();
    for (title, pin) in placements() {
        println!("{title}");
        let program = format!("./probed {CALLS}");
        let mut commands = vec![
            ("plain", format!("{pin} {program}")),
            (
                "trpid",
                format!("rm -f ours; {pin} trpid --stop -q -o ours -s calls.d -c '{program}'"),
            ),
            (
                "truss -u",
                format!("{pin} truss -o listing -t !all -u a.out:work {program}"),
            ),
            (
                "ltrace",
                format!("{pin} ltrace -o theirs -L -x work {program}"),
            ),
        ];
        commands.retain(|&(name, _)| !(settings.no_peers && name == "ltrace"));
        let times = race(&scratch, settings, &commands, |_| {});
        assert_eq!(
            scratch.read("ours").matches("work(").count(),
            CALLS as usize
        );
        for (name, _) in &commands[1..] {
            let each = |total: f64| total / f64::from(CALLS);
            let added = each(times[name].seconds - times["plain"].seconds) * 1e6;
            let stops = each(times[name].streams.stdout.trim().parse().unwrap());
            println!("  {name:<10} {added:>7.1} us and {stops:.2} stops for a call and its return");
        }
        if let Some(theirs) = times.get("ltrace") {
            at_least(
                "  trpid's speed over ltrace's",
                theirs.seconds / times["trpid"].seconds,
                2.0,
            );
        }
    }
    let arm = "trpid --stop -n 'pid$target:libc:: { @ = count(); }' -c ./probed";
    let timed = &race(&scratch, settings, &[("arm", arm.into())], |_| {})["arm"];
    let probes = timed.streams.stderr.split(" matched ").nth(1).unwrap();
    println!(
        "a whole run with all of libc armed, {}: {:.3} s ({} 0.5 s or less)",
        probes.lines().next().unwrap(),
        timed.seconds,
        verdict(timed.seconds <= 0.5)
    );
}
