//! The cases on a real MIPS Linux, where the hooks take their fast path. One boot runs them all.

use crate::Case;
use crate::builds::Build;
use libtest_mimic::Trial;
use trtools_testkit::{Board, Pace, Scratch, routes};

/// Their traced code refers to `vfork` or `clone`, so on MIPS all their events go through the queue.
const QUEUED: [&str; 2] = ["fork_clone.c", "vfork_busy.c"];

pub fn trials(cases: &[Case]) -> Vec<Trial> {
    let boards = [Board::USUAL].into_iter().chain(Board::OTHERS);
    let trial = |board: Board| {
        let (name, cases) = (format!("mips-linux {}", board.target.name), cases.to_vec());
        crate::named_trial(name, move || run(board, cases)).with_ignored_flag(board != Board::USUAL)
    };
    boards.map(trial).collect()
}

fn run(board: Board, mut cases: Vec<Case>) {
    if !board.have() {
        return;
    }
    let (scratch, build) = (Scratch::new(), Build::on(board));
    // Not every board's C++ library is installed.
    cases.retain(|it| it.suits(build) && (board == Board::USUAL || !it.name.ends_with(".cc")));
    let mut jobs = Vec::new();
    for case in &mut cases {
        let Some(driver) = build.driver(case.name.ends_with(".cc")) else {
            return;
        };
        case.fewer_by = 10;
        case.build(&scratch, build, &driver);
        let name = &case.name;
        let keep = format!("mkdir -p work; mv prog work/{name}");
        scratch.sh(keep).ok();
        let command = format!("/work/trcollect -v -x untraced_* -o {name}.raw /work/{name}");
        jobs.push((name.clone(), command));
    }
    board.run(&scratch, Pace::Real, &jobs);
    let mut on_fast_path = 0;
    for case in &cases {
        let name = &case.name;
        // A failure's message does not name its case.
        eprint!("{name} ");
        let status = case.number("status").unwrap_or(0) as i32;
        let said = Board::outcome(&scratch, name).ends_with(status, " events, 0 lost");
        let printed = scratch.sh(format!("trascii results/{name}.raw")).ok();
        assert_eq!(printed.stderr, "");
        case.check_all(&printed.stdout);
        let [fast, in_lanes, _] = routes(&said.stderr);
        assert!(in_lanes > 0 || QUEUED.contains(&&**name), "{}", said.stderr);
        on_fast_path += fast;
    }
    assert!(on_fast_path > 100_000, "{on_fast_path}");
}
