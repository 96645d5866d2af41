//! Bad input gets a clear error, the command is not run, and nothing is written.

use crate::*;
use trtools_testkit::require;

#[test]
fn bad_input_is_refused_before_the_command_runs() {
    require!("gcc");
    let scratch = obedient();
    scratch.write("broken", "1 main\nwork 2\n");
    scratch.write("stale", scratch.read("ordfile").replace(" work", " toil"));
    scratch.write("regex", "work\n/(/\n");
    scratch.write("nothing", "wrok\n");
    scratch.write("empty", "");
    scratch.write("notes.cpu0", "my notes");
    let before = scratch.list();
    for (arguments, status, message) in [
        ("missing funcfile out", 1, "missing"),
        ("broken funcfile out", 1, "broken:2"),
        ("obey funcfile out", 1, "obey"),
        ("stale funcfile out", 1, "stale is stale"),
        ("ordfile missing out", 1, "missing"),
        ("ordfile regex out", 1, "regex:2"),
        ("ordfile nothing out", 1, "work"),
        ("ordfile empty out", 1, "empty"),
        (
            "ordfile funcfile nowhere/out",
            1,
            "cannot write nowhere/out",
        ),
        ("ordfile funcfile /proc/out", 1, "cannot write /proc/out"),
        (
            "ordfile funcfile notes",
            1,
            "notes.cpu0 is not a trace file",
        ),
        ("--slower work --", 2, "handle_request=5ms"),
        ("--ring huge --", 2, "not a size"),
    ] {
        let refused = scratch
            .sh(format!("tracex {arguments} ./obey work"))
            .fails(status, message);
        assert_eq!(refused.stdout, "", "{arguments}");
        assert_eq!(scratch.list(), before, "{arguments}");
    }
    assert_eq!(scratch.read("notes.cpu0"), "my notes");
}

#[test]
fn a_stale_ordfile_behind_a_wrapper_never_gives_a_wrong_name() {
    require!("gcc");
    let scratch = obedient();
    scratch.write("stale", scratch.read("ordfile").replace(" work", " toil"));
    scratch
        .sh("tracex stale funcfile out env ./obey work=2")
        .ok_saying("stale is stale");
    assert_eq!(calls(&scratch, "out", "work"), 2);
}

#[test]
fn a_run_without_trace_points_says_how_to_get_them() {
    require!("gcc");
    let scratch = obedient();
    let run = scratch.sh("tracex ordfile funcfile out sh -c 'exit 3'");
    assert_eq!(summary(&run.fails(3, "trcc").stderr), (0, 0));
    scratch
        .sh("tracex -- env -i ./obey work")
        .ok_saying("loses its environment");
    scratch
        .sh("tracex -e wrok -- ./obey work")
        .ok_saying("enabled no function");
}

#[test]
fn an_alias_is_no_bad_pattern() {
    require!("gcc");
    let scratch = built(
        "echo 'void real(void) {} void other(void) __attribute__((alias(\"real\")));
               int main(void) { other(); }' >alias.c
         $CC -O0 alias.c; echo other >funcfile",
    );
    for options in ["ordfile funcfile out", "--slower other=5s -e other --"] {
        let run = scratch.sh(format!("tracex {options} ./a.out")).ok();
        assert_eq!(
            (summary(&run.stderr), run.stderr.lines().count()),
            ((2, 0), 1)
        );
    }
}
