//! Values and time off the CPU in the flight recorder's snapshots.

use crate::*;
use trtools_testkit::require;

#[test]
fn a_slow_call_keeps_its_values_though_its_beginning_is_overwritten() {
    require!("gcc");
    let scratch = built("$CC requests.c -o requests");
    // The flight recorder must find the call while its entry is still in the ring, which a busy machine may prevent.
    let has_values = |_| {
        let command = "tracex --sched --ring 8M -A handle --slower handle=150ms -- ./requests busy";
        scratch.sh(command).ok_saying("marked as a gap");
        let text = scratch.sh("trascii trace.snap1 --hide step").ok().stdout;
        let trigger = text.lines().find(|line| line.starts_with("# trigger "));
        assert!(trigger.unwrap().ends_with(" handle"));
        assert!(text.contains("sched:blocked"), "{text}");
        let known = text.contains(r#"handle  # key="busy" count=134217728"#);
        assert!(known || text.contains("handle  # key=? count=?"), "{text}");
        known
    };
    assert!((0..10).any(has_values));
}
