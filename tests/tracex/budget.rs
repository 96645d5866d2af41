//! `--budget`. How soon a function goes off depends on the machine, so these tests keep it hot until it has.

use crate::attach::attach;
use crate::*;
use serde_json::Value;
use std::collections::BTreeMap;
use trtools_testkit::{Target, require};

const HOT_CALLS: u64 = 20_000;

/// A batch once its hot functions are off. Calls that jump to one of them end there.
const QUIET_BATCH: &str = "\
  enter batch
    enter to_shell
    tail to_shell
    enter leaf
    exit leaf
    enter to_shell_by_pointer
    tail to_shell_by_pointer
    enter leaf
    exit leaf
  exit batch
";

fn with_hot_program() -> Scratch {
    built(
        "$CC -Wall -Wextra -Werror hot.c -o hot; $CC -shared -fPIC hot_library.c -o libhot.so
         printf 'ALL\\n!obey\\n!is_enabled\\n' >funcfile",
    )
}

/// A running `./hot`, and how many batches it has done.
struct Hot<'a> {
    scratch: &'a Scratch,
    running: Running,
    batches: u64,
}

impl<'a> Hot<'a> {
    fn start(scratch: &'a Scratch, command: &str) -> Self {
        let mut running = Running::start(scratch, command);
        assert_eq!(running.ask("batches=0"), "0");
        Self {
            scratch,
            running,
            batches: 0,
        }
    }

    fn traced(scratch: &'a Scratch, options: &str) -> Self {
        let command = format!("tracex --budget 10% {options} ordfile funcfile trace ./hot");
        Self::start(scratch, &command)
    }

    fn run_batches(&mut self, count: u64) {
        self.running.ask(&format!("batches={count}"));
        self.batches += count;
    }

    /// Asks the program itself whether a function's bit is set.
    fn is_on(&mut self, function: &str) -> bool {
        let ordfile = self.scratch.read("ordfile");
        let mut entries = ordfile.lines().filter_map(|line| line.split_once(' '));
        let (ordinal, _) = entries.find(|entry| entry.1 == function).unwrap();
        self.running.ask(&format!("enabled={ordinal}")) == "1"
    }

    fn heat_until_off(&mut self, functions: &[&str]) {
        wait_until("the hot functions go off", || {
            self.run_batches(20);
            !functions.iter().any(|function| self.is_on(function))
        });
    }

    /// Returns what `tracex` said.
    fn finish(self) -> String {
        let (status, stderr) = self.running.finish();
        assert_eq!(status, 0, "{stderr}");
        stderr
    }
}

/// The names in the `# off` lines that a command prints, sorted. None of them may have a later event.
fn turned_off(scratch: &Scratch, command: &str) -> Vec<String> {
    let program =
        r##"$2 == "off" { off[$4]; print $4 } $1 != "#" && $NF in off { print "late", $0 }"##;
    let printed = scratch.sh(format!("{command} | awk '{program}' | sort"));
    printed.ok().stdout.lines().map(Into::into).collect()
}

fn rows(scratch: &Scratch, command: &str) -> BTreeMap<String, Value> {
    let table: Value = serde_json::from_str(&scratch.sh(command).ok().stdout).unwrap();
    let named = |row: &Value| (row["name"].as_str().unwrap().to_owned(), row.clone());
    table["functions"]
        .as_array()
        .unwrap()
        .iter()
        .map(named)
        .collect()
}

/// Asserts that just `expected` went off, and that the functions called in each batch have every call.
#[track_caller]
fn assert_exact_but(scratch: &Scratch, expected: &[&str], batches: u64) {
    assert_eq!(turned_off(scratch, "trascii trace"), expected);
    let rows = rows(scratch, "hist --json trace");
    for (name, row) in &rows {
        assert_eq!(row["cut_short"], expected.contains(&&**name), "{name}");
        assert_eq!(row["unwind"], 0, "{name}");
    }
    let counts =
        ["batch", "to_shell", "to_shell_by_pointer", "leaf"].map(|name| &rows[name]["calls"]);
    assert_eq!(
        counts,
        [batches, batches, batches, 2 * batches]
            .map(Value::from)
            .each_ref()
    );
}

#[track_caller]
fn assert_ends_quietly(scratch: &Scratch, trace: &str) {
    let last = scratch.sh(format!("trascii {trace} | grep -v ' main$' | tail -n 100"));
    let outline = Trace::parse(&last.ok().stdout).outline();
    let unindented = |text: &str| Vec::from_iter(text.lines().map(str::trim_start)).join("\n");
    assert!(
        unindented(&outline).ends_with(&unindented(&QUIET_BATCH.repeat(2))),
        "{outline}"
    );
}

#[test]
fn hot_functions_go_off_and_the_others_stay_exact() {
    require!("gcc");
    let scratch = with_hot_program();
    for command in [
        "tracex",
        "tracex --workers 2",
        "tracex --clock coarse",
        "tracex --clock monotonic",
        "env GLIBC_TUNABLES=glibc.pthread.rseq=0 tracex",
    ] {
        let command = format!("{command} --budget 10% ordfile funcfile trace ./hot");
        let mut hot = Hot::start(&scratch, &command);
        hot.heat_until_off(&["tiny", "shell"]);
        hot.run_batches(100);
        let (batches, stderr) = (hot.batches, hot.finish());
        let said = |name| {
            stderr
                .lines()
                .any(|it| it.contains(" s, turned off") && it.contains(name))
        };
        assert!(said("tiny") && said("shell"), "{stderr}");
        assert_eq!(summary(&stderr).1, 0);
        assert_exact_but(&scratch, &["shell", "tiny"], batches);
        assert_ends_quietly(&scratch, "trace");
    }
}

#[test]
fn a_call_that_is_open_gets_no_end_and_adopts_nothing() {
    require!("gcc");
    for options in ["", "--workers 2"] {
        check_open_calls(options);
    }
}

fn check_open_calls(options: &str) {
    let scratch = with_hot_program();
    let mut hot = Hot::traced(&scratch, options);
    hot.running.ask("park");
    hot.heat_until_off(&["tiny", "shell"]);
    hot.running.ask("release");
    hot.finish();

    let mut threads = Vec::<(u32, Trace)>::new();
    let printed = scratch.sh("trascii trace --func sleeper").ok().stdout;
    for event in Trace::parse(&printed).events {
        match threads.iter_mut().find(|(tid, _)| *tid == event.tid) {
            Some((_, trace)) => trace.events.push(event),
            None => threads.push((
                event.tid,
                Trace {
                    events: vec![event],
                },
            )),
        }
    }
    let inside = |indent: &str| {
        let lines = [
            "enter tiny",
            "  enter parked",
            "    enter leaf",
            "    exit leaf",
            "  exit parked",
        ];
        lines.map(|line| format!("{indent}{line}\n")).concat()
    };
    let through = |jumper: &str| format!("  enter {jumper}\n{}  tail {jumper}\n", inside("    "));
    let later = "  enter later\n  exit later\n".repeat(2);
    let expected = [inside("  "), through("by_name"), through("by_pointer")]
        .map(|start| format!("enter sleeper\n{start}{later}exit sleeper\n"));
    assert_eq!(
        Vec::from_iter(threads.iter().map(|it| it.1.outline())),
        expected
    );

    // The readers, which pair by themselves, give the call up too.
    let tid = threads[0].0;
    let under = read(&scratch, &format!("trace --tid {tid} --func tiny"));
    assert_eq!(under.calls().get("later"), None);
    let flame = scratch.sh("trview trace -o flame.folded; grep later flame.folded");
    let paths = flame.ok().stdout;
    assert!(
        paths.lines().all(|path| path.contains("sleeper;later ")),
        "{paths}"
    );
    let rows = rows(&scratch, &format!("hist --json --tid {tid} trace"));
    assert_eq!(
        Vec::from_iter(rows.keys()),
        ["later", "leaf", "parked", "sleeper"]
    );
}

#[test]
fn the_marks_pass_through_text() {
    require!("gcc");
    let scratch = with_hot_program();
    let mut hot = Hot::traced(&scratch, "");
    hot.running.ask("park");
    hot.heat_until_off(&["tiny", "shell"]);
    hot.running.ask("release");
    hot.finish();
    assert_eq!(
        turned_off(&scratch, "trascii trace | tdiff"),
        ["shell", "tiny"]
    );
    let direct = rows(&scratch, "hist --json trace");
    assert_eq!(rows(&scratch, "trascii trace | hist --json"), direct);
    assert_eq!(
        rows(&scratch, "trascii trace | tdiff | hist --json"),
        direct
    );
    let table =
        scratch.sh("hist trace | grep -v '^#' | grep -F '[cut short]' | awk '{ print $8 }' | sort");
    assert_eq!(table.ok().stdout, "shell\ntiny\n");
    for (options, is_marked) in [
        ("--func tiny", true),
        ("--func batch", false),
        ("--func batch --worst 1", true),
    ] {
        let printed = scratch.sh(format!("hist trace {options}")).ok().stdout;
        assert_eq!(printed.contains("[cut short]"), is_marked, "{printed}");
    }
    let compared = rows(&scratch, "hist --json --compare trace trace");
    assert_eq!(
        [&compared["tiny"]["verdict"], &compared["batch"]["verdict"]],
        ["cut short", "same"]
    );
}

#[test]
fn a_mark_names_its_function_as_the_events_do() {
    require!("g++");
    let scratch = built(
        "echo 'namespace n { static __attribute__((noipa)) void f(int) {} void CALLER() { f(0); asm(\"\"); } }' >f.h
         echo '#include \"f.h\"' | tee rare.cc >busy.cc
         echo '#include <poll.h>
               namespace n { void rare(); }
               int main() {
                   n::rare();
                   for (pollfd input = {0, POLLIN, 0}; !poll(&input, 1, 0);)
                       for (int i = 0; i < 100000; i++) n::f(0);
                   n::rare();
               }' >>busy.cc
         for name in rare busy; do trcc -f ordfile g++ -O2 -DCALLER=$name -c $name.cc; done
         trcc g++ rare.o busy.o",
    );
    let mut running = Running::start(&scratch, "tracex --budget 10% -- ./a.out 2>&1");
    assert!(running.line().contains("turned off n::f(int)"));
    running.finish();
    assert_eq!(turned_off(&scratch, "trascii trace"), ["busy.cc:n::f(int)"]);
    assert_eq!(
        turned_off(&scratch, "trascii --mangled trace"),
        ["busy.cc:_ZN1nL1fEi"]
    );
    let rows = rows(&scratch, "hist --json trace");
    assert_eq!(rows["busy.cc:n::f(int)"]["cut_short"], true);
    let rare = &rows["rare.cc:n::f(int)"];
    assert!(rare["cut_short"] == false && rare["calls"] == 2, "{rare}");
}

#[test]
fn functions_that_share_a_bit_go_off_together_unless_one_is_watched() {
    require!("gcc");
    let scratch = built(
        "echo 'void busy(void) {}' >busy.c; echo 'void rare(void) {}' >rare.c
         echo '#include <poll.h>
               void busy(void), rare(void);
               int main(void) {
                   for (struct pollfd input = {0, POLLIN, 0}; !poll(&input, 1, 0); rare())
                       for (int i = 0; i < 100000; i++) busy();
               }' >main.c
         for name in busy rare; do trcc -f $name.ord gcc -O2 -c $name.c; done
         gcc -c main.c; trcc gcc main.o busy.o rare.o",
    );
    for (options, message, expected) in [
        ("", "turned off busy, rare", &["busy", "rare"][..]),
        ("--slower rare=1000s", "and stay on", &[]),
    ] {
        let command = format!("tracex --budget 10% {options} -- ./a.out 2>&1");
        let mut running = Running::start(&scratch, &command);
        let first = running.line();
        assert!(first.contains(message), "{first}");
        running.finish();
        assert_eq!(turned_off(&scratch, "trascii trace"), expected);
    }
}

#[test]
fn it_reaches_children_and_libraries() {
    require!("gcc");
    let scratch = with_hot_program();
    let mut hot = Hot::traced(&scratch, "");
    hot.running.ask("load");
    // The parent sleeps while its child makes the functions hot.
    hot.running.ask("fork");
    hot.heat_until_off(&["tiny", "shell", "in_library"]);
    hot.running.ask("exit");
    hot.heat_until_off(&["tiny", "shell", "in_library"]);
    for order in ["fork", "exec", "load"] {
        hot.running.ask(order);
    }
    let states = ["tiny", "shell", "in_library", "batch"].map(|name| hot.is_on(name));
    assert_eq!(states, [false, false, false, true]);
    hot.run_batches(5);
    hot.running.ask("exit");
    let batches = hot.batches;
    hot.finish();
    assert_eq!(
        turned_off(&scratch, "trascii trace"),
        ["in_library", "shell", "tiny"]
    );
    assert_eq!(calls(&scratch, "trace", "leaf"), 2 * batches);
}

#[test]
fn it_works_on_a_running_process_and_lasts_only_for_that_recording() {
    require!("gcc");
    let scratch = with_hot_program();
    let mut hot = Hot::start(&scratch, "./hot");
    let detach = |tracex: Running| {
        tracex.signal(Signal::INT);
        assert_eq!(tracex.finish().0, 0);
    };
    for _ in 0..2 {
        let tracex = attach(&scratch, &hot.running, "--budget 10% -x obey");
        assert!(hot.is_on("tiny"));
        hot.batches = 0;
        hot.heat_until_off(&["tiny", "shell"]);
        hot.run_batches(1);
        detach(tracex);
        assert_exact_but(&scratch, &["shell", "tiny"], hot.batches);
    }
    let tracex = attach(&scratch, &hot.running, "-x obey");
    hot.run_batches(3);
    detach(tracex);
    assert_eq!(calls(&scratch, "trace", "tiny"), 3 * HOT_CALLS);
    hot.finish();
}

#[test]
fn snapshots_have_the_marks() {
    require!("gcc");
    let scratch = with_hot_program();
    for environment in ["", "GLIBC_TUNABLES=glibc.pthread.rseq=0"] {
        let command = format!("env {environment} tracex --budget 10% --ring 1M -x obey -- ./hot");
        let mut hot = Hot::start(&scratch, &command);
        hot.heat_until_off(&["tiny", "shell"]);
        hot.run_batches(10);
        hot.running.ask("snapshot");
        hot.finish();
        for trace in ["trace.snap1", "trace"] {
            assert_eq!(
                turned_off(&scratch, &format!("trascii {trace}")),
                ["shell", "tiny"]
            );
            assert_ends_quietly(&scratch, trace);
        }
    }
}

#[test]
fn watched_functions_and_those_that_they_jump_to_stay_on() {
    require!("gcc");
    let scratch = with_hot_program();
    for watched in ["shell", "to_shell"] {
        let mut hot = Hot::traced(&scratch, &format!("--slower {watched}=1000s"));
        hot.heat_until_off(&["tiny"]);
        hot.run_batches(200);
        assert!(hot.is_on("shell") && hot.is_on("batch"));
        let stderr = hot.finish();
        assert!(
            stderr.contains("watches take more than --budget"),
            "{stderr}"
        );
        assert_eq!(turned_off(&scratch, "trascii trace"), ["tiny"]);
    }
}

#[test]
fn a_program_within_its_budget_loses_nothing() {
    require!("gcc");
    let scratch = obedient();
    let run = scratch.sh("tracex --budget 10% -e work -- ./obey work=2000 nap=10 work=2000 nap=10");
    let stderr = run.ok().stderr;
    assert_eq!((summary(&stderr), stderr.lines().count()), ((8000, 0), 1));
    assert!(!scratch.sh("hist --csv trace").ok().stdout.contains("cut"));
}

#[test]
fn it_is_refused_where_it_cannot_work() {
    require!("gcc");
    let scratch = obedient();
    for percent in ["0%", "0.1", "ten", "nan%", "-5%"] {
        scratch
            .sh(format!("tracex --budget={percent} -- touch ran"))
            .fails(2, "like 10%");
    }
    let on_kernel = scratch.sh("tracex --budget 10% --kernel obey -- touch ran");
    on_kernel.fails(2, "--budget is for programs");
    assert!(!scratch.path("ran").exists());

    let target = Target::O32EL;
    if !target.have("gcc") {
        return;
    }
    let (gcc, emulator) = (target.compiler("gcc"), target.runner());
    scratch
        .sh(format!("trcc -f ordfile {gcc} -O2 -pthread hot.c -o hot"))
        .ok();
    for command in ["./hot".to_owned(), format!("{emulator} ./hot")] {
        let refused = scratch.sh(format!(
            "tracex --budget 10% -- {command} answer </dev/null"
        ));
        assert_eq!(refused.fails(1, "emulated program").stdout, "");
    }
    let wrapped = format!("echo batches=3 | tracex --budget 1% -- env {emulator} ./hot");
    scratch.sh(wrapped).ok_saying("hot: it is emulated");
    assert_eq!(calls(&scratch, "trace", "tiny"), 3 * HOT_CALLS);
}
