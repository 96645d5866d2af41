//! Runs the commands of `docs/tutorial.md`, and checks that they find what it says.

use crate::oracle::json;
use trtools_testkit::{Scratch, repository, require};

#[test]
fn the_tutorial_finds_the_request_that_frees_a_set() {
    require!("gcc", "apt-get", "redis-cli", "redis-benchmark");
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
    let request = r#"c->argv[0]->ptr="del" c->argv[1]->ptr="visitors""#;
    assert!(
        printed.contains(request) && printed.contains("# Verdict: "),
        "{printed}"
    );
    assert!(scratch.read("del.txt").contains("freeSetObject  # "));
    assert!(scratch.read("report.html").contains("freeSetObject"));

    let frees_in_request = |trace| {
        let text = scratch
            .sh(format!("hist {trace} --func call --tree --json"))
            .ok()
            .stdout;
        text.contains("\"freeSetObject\"")
    };
    assert!(frees_in_request("before") && !frees_in_request("after"));
    let commands = json(
        &scratch,
        "hist after --func call --by 'c->argv[0]->ptr' --json",
    );
    let mut groups = commands["groups"].as_array().unwrap().iter();
    assert!(groups.any(|group| group["value"] == "unlink" && group["calls"] == 1));
}
