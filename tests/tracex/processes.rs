//! Libraries and process trees.

use crate::*;
use trtools_testkit::require;

const PLUGIN: &str = "trcc -f plugin.ord gcc -O2 -fPIC plugin.c";

#[test]
fn libraries_with_other_ordfiles_are_traced_stripped_or_not() {
    require!("gcc", "strip");
    let shared = format!(
        "{PLUGIN} -shared -o libplugin.so; $CC linked.c ./libplugin.so; strip a.out libplugin.so"
    );
    let archive = format!("{PLUGIN} -c; ar rc libplugin.a plugin.o; $CC linked.c libplugin.a");
    for build in [shared, archive] {
        let scratch = built(&build);
        scratch.sh("tracex ordfile funcfile out ./a.out").ok();
        let expected = "enter plugin_loaded\nexit plugin_loaded\nenter main
  enter forward\n    enter plugin\n      enter plugin.c:helper\n      exit plugin.c:helper
    exit plugin\n  exit forward
  enter plugin_calls_back\n    enter linked.c:helper\n    exit linked.c:helper\n  exit plugin_calls_back
exit main\nenter plugin_unloaded\nexit plugin_unloaded\n";
        assert_eq!(read(&scratch, "ordfile out").outline(), expected);
        // Both ordfiles give out the same ordinals.
        scratch.sh("tracex -e linked.c:helper -- ./a.out").ok();
        assert_eq!(
            read(&scratch, "trace").calls(),
            [("linked.c:helper".into(), 1)].into()
        );
    }
}

#[test]
fn a_library_may_be_loaded_and_unloaded_any_number_of_times() {
    require!("gcc", "musl-gcc");
    for host in ["$CC", "gcc -pthread"] {
        let scratch = built(&format!(
            "{PLUGIN} -shared -o libplugin.so; {host} reload.c"
        ));
        scratch.sh("tracex -- ./a.out").ok_saying(" 0 lost");
        let calls = read(&scratch, "trace").calls();
        for function in [
            "plugin_loaded",
            "plugin",
            "plugin_calls_back",
            "plugin_unloaded",
        ] {
            assert_eq!(calls[function], 200, "{function}");
        }
    }
    let scratch = built(
        "trcc -f ordfile musl-gcc -fPIC -shared plugin.c -o libplugin.so; trcc -f ordfile musl-gcc obey.c",
    );
    assert_eq!(
        scratch.sh("tracex -- ./a.out load plugin=4").ok().stdout,
        "1\n5\n"
    );
    assert_eq!(calls(&scratch, "trace", "plugin"), 1);
}

#[test]
fn a_librarys_constructor_may_call_into_the_program() {
    require!("gcc");
    let scratch = built(
        "echo 'void work(void); __attribute__((constructor)) void early(void) { work(); }' >early.c
         gcc -shared -fPIC early.c -o libearly.so; $CC obey.c -rdynamic -Wl,--no-as-needed ./libearly.so",
    );
    scratch.sh("tracex -- ./a.out work=1").ok();
    assert_eq!(calls(&scratch, "trace", "work"), 2);
}

#[test]
fn a_script_may_start_many_programs_of_different_ordfiles() {
    require!("gcc");
    let scratch =
        built("$CC obey.c -o obey; trcc -f second.ord gcc -O2 -static stepping.c -o second");
    scratch.write(
        "script",
        "for i in $(seq 40); do ./obey work=100 & ./second; done | cat; wait",
    );
    scratch
        .sh("tracex ordfile funcfile out sh script")
        .ok_saying(" 0 lost");
    let calls = read(&scratch, "out").calls();
    assert_eq!(
        [calls["main"], calls["work"], calls["inner"]],
        [80, 4000, 80]
    );
}

#[test]
fn a_daemon_is_named_and_runs_on_or_is_waited_for() {
    require!("gcc");
    let scratch = obedient();
    let mut running = Running::start(&scratch, "tracex -- ./obey");
    assert_eq!(running.ask("daemon"), "0");
    let daemon = running.ask("pid");
    let tracex = format!("/proc/{}/stat", running.pid());
    wait_until("tracex ends", || scratch.read(&tracex).contains(") Z "));
    assert_eq!(running.ask("work=2000000"), "2000000");
    assert!(
        !scratch
            .read(format!("/proc/{daemon}/maps"))
            .contains("SYSV")
    );
    let (status, stderr) = running.finish();
    assert!(
        status == 0 && stderr.contains(&format!("{daemon} (obey)")),
        "{stderr}"
    );
    assert_eq!(calls(&scratch, "trace", "work"), 0);

    // In the second, nothing but a shell is left, which has not joined the recording.
    let shell = "sh -c './obey other=1; (read go; ./obey work=7) <&3 &' 3<&0";
    for (command, orders) in [("./obey", &["daemon", "other=1"][..]), (shell, &[])] {
        scratch.sh("rm -f trace.*").ok();
        let mut running = Running::start(&scratch, &format!("tracex --wait-all -- {command}"));
        orders.iter().for_each(|order| running.say(order));
        // A tracex that did not wait would have written this only as it ended.
        wait_until("a call is written", || exits_so_far(&scratch, "other") == 1);
        running.say("work=7");
        assert_eq!(running.finish().0, 0);
        assert_eq!(calls(&scratch, "trace", "work"), 7, "{command}");
    }
}

#[test]
fn the_runtime_works_under_valgrind_and_a_sanitizer() {
    require!("gcc", "valgrind");
    let scratch = built("$CC obey.c -o obey; $CC -fsanitize=address obey.c -o checked");
    for command in ["valgrind -q --tool=none ./obey", "./checked"] {
        scratch
            .sh(format!("tracex -- {command} work=50000"))
            .ok_saying(" 0 lost");
        assert_eq!(calls(&scratch, "trace", "work"), 50_000);
    }
}

#[test]
fn modules_from_any_mix_of_linkers_share_the_fast_path() {
    require!("gcc", "mold", "ld.lld", "strace");
    for (program, library) in [
        ("mold", "bfd"),
        ("bfd", "mold"),
        ("mold", "mold"),
        ("lld", "mold"),
    ] {
        let scratch = built(&format!(
            "{PLUGIN} -shared -fuse-ld={library} -o libplugin.so; $CC -fuse-ld={program} obey.c"
        ));
        let orders = "work=9 load plugin=1 work=9 plugin=2";
        scratch.sh(format!("tracex -- ./a.out {orders}")).ok();
        assert_eq!(calls(&scratch, "trace", "plugin"), 2);
        // Without rseq, a thread on CPU 0 asks the kernel where it is at every event.
        let first = "$(taskset -cp $$ | sed 's/.*: //; s/[,-].*//')";
        scratch
            .sh(format!(
                "tracex -- taskset -c {first} strace -o calls ./a.out work=100"
            ))
            .ok();
        assert!(scratch.read("calls").matches("getcpu").count() < 10);
    }
}

#[test]
fn a_namesake_that_comes_late_shares_no_row_and_splits_none() {
    require!("gcc");
    let scratch = built(
        "echo 'static void helper(void) {}
               int main(void) { for (int i = 0; i < 500000; i++) helper(); }' >early.c
         sed s/static// early.c >late.c
         $CC -O0 early.c -o early; $CC -O0 late.c -o late",
    );
    for (script, calls_of_early) in [("./early; ./late", 1), ("./early; ./late; ./early", 2)] {
        scratch.sh(format!("tracex -- sh -c '{script}'")).ok();
        let counts = ["early.c:helper", "helper"].map(|name| calls(&scratch, "trace", name));
        assert_eq!(counts, [calls_of_early * 500_000, 500_000]);
    }
}
