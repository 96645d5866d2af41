//! Threads have the names that they were given, however brief they are.

use crate::*;
use trtools_testkit::{can_unshare, require};

#[test]
fn brief_threads_keep_their_names_in_every_mode() {
    require!("gcc");
    if !can_unshare("--pid --fork") {
        return;
    }
    let scratch = service();
    for wrapper in ["", "unshare --map-root-user --pid --fork"] {
        for options in ["", "-e brief", "--ring 1M", "--ring 1M -e brief"] {
            scratch
                .sh(format!("tracex {options} -- {wrapper} ./service names"))
                .ok();
            let script = "trascii trace | awk '$2 == \"thread\" { name[$3] = $6 } $5 == \"exit\" && $6 == \"brief\" { print name[$3] }'";
            let names = scratch.sh(script).ok().stdout;
            assert_eq!(
                names, "by-parent\nby-itself\nby-prctl-and-to\nby-number\n",
                "{wrapper} {options}"
            );
        }
    }
}
