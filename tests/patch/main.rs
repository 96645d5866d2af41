//! `tracex --patch`, `--libcalls` and `--syscalls=fast`. The cases and the real programs are patched too.

mod attach;
mod kinds;
mod libraries;
mod messages;
mod real;
mod syscalls;

use trtools_testkit::{Scratch, Streams, Trace, repository, require};

/// A folder with all the programs' sources, in which `script` has run.
fn built(script: &str) -> Scratch {
    let scratch = Scratch::new();
    let programs = repository().join("tests/patch/programs");
    scratch
        .sh(format!("cp '{}'/* .; {script}", programs.display()))
        .ok();
    scratch
}

/// Runs `tracex`, which must lose nothing and warn of nothing.
fn record(scratch: &Scratch, arguments: &str) -> (Streams, Trace) {
    let said = scratch
        .sh(format!("tracex {arguments}"))
        .ok_saying(" events, 0 lost");
    assert!(!said.stderr.contains("warning"), "{}", said.stderr);
    (said, read(scratch))
}

fn read(scratch: &Scratch) -> Trace {
    Trace::parse(&scratch.sh("trascii trace").ok().stdout)
}

/// How often each path of calls was entered, as `main>nap>usleep`, from `root` down.
fn paths(trace: &Trace, root: &str) -> std::collections::BTreeMap<String, u64> {
    let mut open = std::collections::HashMap::<u32, Vec<&str>>::new();
    let mut counts = std::collections::BTreeMap::new();
    for event in &trace.events {
        let stack = open.entry(event.tid).or_default();
        if event.kind == "enter" {
            stack.push(&event.function);
            if let Some(start) = stack.iter().position(|&it| it == root) {
                *counts.entry(stack[start..].join(">")).or_default() += 1;
            }
        } else if event.call.is_some() {
            assert_eq!(stack.pop(), Some(&*event.function), "{event:?}");
        }
    }
    counts
}
