//! Arguments, results and notes, time off the CPU, and the causes of slow calls.

mod arguments;
mod causes;
mod notes;
mod oracle;
mod scheduling;
mod snapshots;

use trtools_testkit::{Running, Scratch, repository};

/// A folder with all the programs' sources, in which `script` has run. `$CC` is gcc under trcc, and `$PLAIN` is gcc alone.
fn built(script: &str) -> Scratch {
    let scratch = Scratch::new();
    let programs = repository().join("tests/values/programs");
    let header = repository().join("runtime/c");
    let plain = format!("PLAIN='gcc -O2 -g -pthread -I{}'", header.display());
    let copy = format!("cp -r '{}'/* .", programs.display());
    scratch
        .sh(format!(
            "{copy}; {plain}; CC='trcc -f ordfile gcc -O2 -g -pthread'; {script}"
        ))
        .ok();
    scratch
}

/// Runs `tracex`, which must lose nothing and warn of nothing, and returns what the program printed.
fn record(scratch: &Scratch, arguments: &str) -> String {
    let said = scratch
        .sh(format!("tracex {arguments}"))
        .ok_saying(" events, 0 lost");
    assert!(!said.stderr.contains("warning"), "{}", said.stderr);
    said.stdout
}

/// Each event that has values, as `enter lookup  # key=3`.
fn lines_with_values(scratch: &Scratch, trace: &str) -> Vec<String> {
    let text = scratch.sh(format!("trascii {trace}")).ok().stdout;
    let events = text.lines().filter(|line| !line.starts_with('#'));
    let shorten = |line: &str| {
        let (event, values) = line.split_once("  # ")?;
        let words = Vec::from_iter(event.split_whitespace().skip(4));
        Some(format!("{}  # {values}", words.join(" ")))
    };
    events.filter_map(shorten).collect()
}

/// Reads the messages of `tracex -p` until it has begun to record.
fn wait_for_attach(tracex: &mut Running) {
    let mut lines = std::iter::repeat_with(|| tracex.line()).take_while(|line| !line.is_empty());
    assert!(lines.any(|line| line.contains("recording process")));
}
