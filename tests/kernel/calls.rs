//! Pairs a kernel's calls again, by a plain stack for each task.

use std::collections::{BTreeMap, BTreeSet};
use trtools_testkit::{Event, Trace};

/// Passes each entry to `visit`, with the calls that enclose it. Each end must be that of the
/// task's innermost call, and a frame may be abandoned only by a task that is ending.
pub fn walk<'a>(trace: &'a Trace, mut visit: impl FnMut(&'a Event, &[&'a Event])) {
    let mut stacks: BTreeMap<u32, Vec<&Event>> = BTreeMap::new();
    let mut ending = BTreeSet::new();
    let mut begun = BTreeSet::new();
    for event in &trace.events {
        let stack = stacks.entry(event.tid).or_default();
        let is_unwind = event.kind == "unwind";
        // A call that had jumped to another ends with that one, as a `tail`.
        let may_end_task = is_unwind || event.kind == "tail";
        assert!(may_end_task || !ending.contains(&event.tid), "{event:?}");
        match (event.kind.as_str(), event.call) {
            ("lost", _) => stack.clear(),
            ("enter", call) => {
                visit(event, stack);
                stack.push(event);
                begun.insert(call);
            }
            // It began before the recording, a gap or the ring's oldest event.
            (_, call) if !begun.remove(&call) => {
                assert!(stack.is_empty(), "{event:?} inside {stack:?}");
            }
            (_, call) => {
                let open = stack.pop().map(|open| (open.call, &open.function));
                assert_eq!(open, Some((call, &event.function)), "{event:?}");
                if is_unwind && ending.insert(event.tid) {
                    let last_calls = ["__schedule", "load_elf_binary"];
                    assert!(last_calls.contains(&&*event.function), "{event:?}");
                }
                if stack.is_empty() {
                    ending.remove(&event.tid);
                }
            }
        }
    }
}

/// The direct callers of `function`; "" where it has none.
pub fn callers_of<'a>(trace: &'a Trace, function: &str) -> BTreeSet<&'a str> {
    let mut callers = BTreeSet::new();
    walk(trace, |call, stack| {
        if call.function == function {
            callers.insert(stack.last().map_or("", |caller| &caller.function));
        }
    });
    callers
}

/// How many calls of `function` have one of `outer` around them.
pub fn count_inside(trace: &Trace, function: &str, outer: &str) -> usize {
    let mut count = 0;
    walk(trace, |call, stack| {
        let is_inside = || stack.iter().any(|open| open.function == outer);
        count += usize::from(call.function == function && is_inside());
    });
    count
}
