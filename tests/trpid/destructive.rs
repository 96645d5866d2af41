//! The actions that need `-w`.

use trtools_testkit::Scratch;

#[test]
fn a_command_and_a_new_file_keep_their_place_in_the_output() {
    let scratch = Scratch::new();
    scratch.write(
        "s.d",
        r#"BEGIN { printf("a"); system("printf %s%d", "b", 1); printf("c\n"); }
        BEGIN { freopen("log.%d", 7); printf("d"); freopen(""); printf("e\n"); }
        BEGIN { freopen("absent/log"); printf("f\n"); freopen("log.7"); @ = count(); exit(0); }"#,
    );
    let output = scratch
        .sh("trpid -wqs s.d")
        .ok_saying("cannot open absent/log");
    assert_eq!(output.stdout, "ab1c\ne\nf\n");
    assert_eq!(scratch.read("log.7"), format!("d\n{:17}\n", 1));
}

#[test]
fn a_script_changes_the_processs_memory_and_signals_it() {
    let scratch = Scratch::new();
    let run = |actions: &str| {
        let clauses =
            format!("syscall::write /arg0 == 1 && probename == \"entry\"/ {{ {actions} }}");
        scratch.sh(format!("trpid -wqf '{clauses}' -c '/bin/echo sunshine'"))
    };
    assert_eq!(
        run(r#"copyout("moon", arg1, 3);"#).ok().stdout,
        "mooshine\n"
    );
    assert_eq!(
        run(r#"copyoutstr("a", arg1, 9);"#).ok().stdout,
        "a\0nshine\n"
    );
    run(r#"copyout("moon", 8, 3);"#).ok_saying("invalid address (0x8)");
    run("raise(SIGUSR1);").fails(138, "");
    run("raise(99);").ok_saying("illegal operation");
    let slept = "this->t = timestamp; chill(2000000); exit(7 + (timestamp - this->t < 2000000));";
    run(slept).fails(7, "");
    let in_trpid = "trpid -wqn 'BEGIN { stop(); } BEGIN { exit(0); }'";
    scratch.sh(in_trpid).ok_saying("illegal operation");
}
