//! Traces of large machines and programs.

use crate::model::{Script, body, folder_with};

#[test]
fn more_cpus_than_the_soft_limit_of_open_files() {
    let mut script = Script::new();
    for cpu in 0..100 {
        script.cpu = cpu;
        script.leaf("f", 5);
    }
    let listed = folder_with(&script.lines).sh("ulimit -Sn 50; trascii out");
    assert_eq!(body(&listed.ok().stdout).len(), 200);
}

#[test]
fn a_whole_recording_may_have_more_open_calls_than_text() {
    const DEPTH: usize = 410_000;
    let mut script = Script::new();
    for _ in 0..DEPTH {
        script.wait(1).enter("f");
    }
    for _ in 0..DEPTH {
        script.wait(1).exit();
    }
    let scratch = folder_with(&script.lines);
    let whole = scratch.sh("hist out --csv").ok();
    assert!(
        whole.stdout.contains(&format!("\"f\",{DEPTH},")),
        "{whole:?}"
    );
    assert_eq!(whole.stderr, "");
    (scratch.sh("hist out.cpu0")).ok_saying("over 400000 calls are open at once");
}

#[test]
fn memory_does_not_grow_with_threads_times_functions() {
    const THREADS: u32 = 30_000;
    let mut script = Script::new();
    let mut stacks = Vec::new();
    for thread in 0..THREADS {
        script.tid = thread + 1;
        script.enter(&format!("f{thread}"));
        script.enter("g").wait(1).leaf("g", 2).exit();
        stacks.push(std::mem::take(&mut script.stack));
    }
    for (stack, tid) in stacks.into_iter().zip(1..) {
        (script.tid, script.stack) = (tid, stack);
        script.exit();
    }
    let table = folder_with(&script.lines).sh("ulimit -d 80000; hist out --csv | grep '\"g'");
    assert_eq!(
        table.ok().stdout.split(',').collect::<Vec<_>>()[1..3],
        ["60000", "90.0"]
    );
}
