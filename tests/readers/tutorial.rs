//! Runs the commands of `docs/tutorial.md`, and checks that they find what it says.

use crate::oracle::{json, row};
use trtools_testkit::{Scratch, repository, require};

#[test]
fn the_tutorial_finds_the_checkpoint() {
    require!("gcc");
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1);
    let script: String = blocks
        .map(|block| block.split("```").next().unwrap())
        .collect();
    let scratch = Scratch::new();
    // It starts in the repository, and moves to a temporary folder.
    let (from, to) = (repository().display(), scratch.root().display());
    let script = format!("export TMPDIR='{to}'; cd '{from}'\n{script}\nmv ./* '{to}'");
    let printed = scratch.sh(script).ok().stdout;
    assert!(printed.contains("# save: 5000 calls") && printed.contains("sqlite3WalCheckpoint  # "));
    assert!(scratch.read("report.html").contains("sqlite3WalCheckpoint"));

    // On a busy machine, calls that merely waited for a CPU can be slower still.
    let worst = json(&scratch, "hist before --func save --worst 100 --json");
    let calls = worst["worst"].as_array().unwrap().iter();
    let mut paths = calls.flat_map(|call| call["tree"].as_array().unwrap());
    assert!(
        paths.any(|path| path["name"] == "sqlite3_wal_checkpoint"
            && path["note"] == "not in a typical call")
    );
    let changes = json(&scratch, "hist --compare before after --json");
    assert_eq!(row(&changes, "sqlite3_wal_checkpoint")["verdict"], "gone");
}
