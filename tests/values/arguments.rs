//! `-A`: how values travel from the program to the text. `oracle` has the types.

use crate::*;
use trtools_testkit::{Running, Target, require};

const REQUESTS: &str = "-A add -A lookup@key -A 'call@c->id,c->argv[0]->ptr/s' -A outer";

fn expected() -> Vec<String> {
    let long = format!("enter lookup  # key=\"{}\"..", "a".repeat(128));
    let lines = [
        "enter add  # a=-3 b=1000",
        "exit add  # ret=997",
        r#"enter lookup  # key="user:7""#,
        r#"enter lookup  # key="say \"hi\"\n\xff  # \u{1b}[2J""#,
        "enter lookup  # key=NULL",
        "enter lookup  # key=?",
        &long,
        r#"enter lookup  # key="aaa".."#,
        r#"enter call  # c->id=5 c->argv[0]->ptr="SET""#,
        "enter call  # c->id=6 c->argv[0]->ptr=?",
        "enter call  # c->id=? c->argv[0]->ptr=?",
        "enter outer  # n=20",
        "exit outer  # ret=42",
    ];
    lines.map(String::from).into()
}

#[test]
fn values_are_the_same_however_they_travel() {
    require!("gcc");
    let scratch =
        built("$CC store.c -o rebuilt; $PLAIN store.c -o plain; $PLAIN filter.c -o filter");
    for rest in [
        "-- ./rebuilt",
        "--patch a.out -- ./plain",
        "--ring 1M -- ./rebuilt",
        "--clock monotonic -- ./rebuilt",
        "-- env GLIBC_TUNABLES=glibc.pthread.rseq=0 ./rebuilt",
        "-- ./filter ./rebuilt",
    ] {
        let said = scratch.sh(format!("tracex {REQUESTS} {rest}"));
        assert_eq!(said.ok_saying(" 0 lost").stdout, "errno 77\n");
        assert_eq!(lines_with_values(&scratch, "trace"), expected(), "{rest}");
    }
    // Text keeps them through the filters, and the figures are those of the files.
    let table = |input| {
        scratch
            .sh(format!("{input} --func lookup --by key"))
            .ok()
            .stdout
    };
    assert_eq!(table("trascii trace | hist"), table("hist trace"));
}

#[test]
fn a_request_enables_its_functions_and_patches_them_if_need_be() {
    require!("gcc");
    let scratch = built("$CC store.c -o rebuilt; $PLAIN store.c -o plain");
    for rest in ["-e main -- ./rebuilt", "-- ./plain"] {
        record(&scratch, &format!("-A add {rest}"));
        assert_eq!(
            lines_with_values(&scratch, "trace"),
            expected()[..2],
            "{rest}"
        );
    }
    record(&scratch, "-A close@fd -- ./plain");
    assert_eq!(
        lines_with_values(&scratch, "trace"),
        ["enter close  # fd=3"]
    );
    record(
        &scratch,
        "-A open@arg0/s -A sys:close@arg0/d,ret/d --libcalls --syscalls -- ./plain",
    );
    let lines = lines_with_values(&scratch, "trace");
    let [open, close, result] = lines.last_chunk().unwrap();
    assert!(open.ends_with(r#"# arg0="/dev/null""#), "{lines:?}");
    assert_eq!(
        [close, result],
        ["enter sys:close  # arg0=3", "exit sys:close  # ret=0"]
    );
}

#[test]
fn a_wrong_request_is_refused_or_warned_of() {
    require!("gcc");
    let scratch = built("$CC store.c -o rebuilt; $PLAIN store.c -o plain");
    for program in ["rebuilt", "plain"] {
        let said = scratch.sh(format!("tracex -A 'call@c->arvg' -- ./{program}"));
        assert_eq!(said.fails(1, "argv").stdout, "");
    }
    scratch
        .sh("tracex -A 'call@c->' -- ./rebuilt")
        .fails(2, "--args");
    (scratch.sh("tracex -A lokup -- ./rebuilt")).ok_saying("no traced function matches lokup");
    assert!(lines_with_values(&scratch, "trace").is_empty());
    // A long recording must not end before the user hears of it.
    for option in ["-A lokup", "--slower lokup=1s"] {
        let said = scratch
            .sh(format!("tracex {option} -- ./rebuilt 2>&1"))
            .ok()
            .stdout;
        assert!(
            said.lines()
                .next()
                .unwrap()
                .ends_with("no function `lokup`; nearest: lookup"),
            "{said}"
        );
    }
}

#[test]
fn a_running_process_gives_its_values() {
    require!("gcc");
    let scratch = built("$CC sleeper.c -o rebuilt; $PLAIN sleeper.c -o plain");
    for program in ["rebuilt", "plain"] {
        let mut running = Running::start(&scratch, &format!("./{program} wait touch"));
        assert_eq!(running.line(), "ready");
        let command = format!("tracex -A touch -A count -p {} 2>&1", running.pid());
        let mut tracex = Running::start(&scratch, &command);
        wait_for_attach(&mut tracex);
        running.say("go");
        assert_eq!((running.finish().0, tracex.finish().0), (0, 0));
        assert_eq!(
            lines_with_values(&scratch, "trace"),
            [
                r#"enter count  # what="touch""#,
                "enter touch  # pages=1000"
            ]
        );
    }
}

/// Checks each of `busy.c`'s values against the others of its call, and returns how many calls had any.
fn check_busy(scratch: &Scratch) -> usize {
    let text = scratch.sh("trascii trace").ok().stdout;
    let mut promised = std::collections::HashMap::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let Some((event, values)) = line.split_once("  # ") else {
            assert!(
                !line.ends_with(" sum") && !line.ends_with(" spell"),
                "{line}"
            );
            continue;
        };
        let (words, values) = (
            Vec::from_iter(event.split_whitespace()),
            Vec::from_iter(values.split([' ', '='])),
        );
        let result = match (words[4], &values[..]) {
            ("enter", ["a", a, "b", b]) => {
                let a: u64 = a.parse().unwrap();
                assert_eq!(*b, (2 * a).to_string());
                format!("ret {}", 3 * a)
            }
            ("enter", ["text", text, "n", n]) => {
                let label = format!("a-long-label-{}", String::from_iter(n.chars().rev()));
                assert_eq!(*text, format!("\"{label}\""));
                format!("ret {n} {label} {n}")
            }
            ("exit", _) => {
                let expected = promised.get(words[3]);
                assert!(expected.is_none_or(|it| *it == values.join(" ")), "{line}");
                continue;
            }
            _ => panic!("{line}"),
        };
        promised.insert(words[3], result);
    }
    promised.len()
}

#[test]
fn threads_and_handlers_never_get_each_others_values() {
    require!("gcc");
    let scratch = built("$CC busy.c -o busy");
    for (options, count) in [
        ("--buffer 256K --", 40_000),
        ("--workers 2 --sched --", 40_000),
        ("--clock coarse --sched --", 40_000),
        ("-- env GLIBC_TUNABLES=glibc.pthread.rseq=0", 8_000),
    ] {
        let command = format!("tracex -A sum -A spell {options} ./busy {count}");
        scratch.sh(command).ok_saying(" 0 lost");
        assert!(check_busy(&scratch) >= 3 * (count + count / 8), "{options}");
    }
    scratch
        .sh("tracex -A sum -A spell --drop --buffer 256K -- ./busy 40000")
        .ok();
    scratch
        .sh("trascii trace >text; ! grep -F '=?' text")
        .ends_with(0, "");
}

#[test]
fn mips_has_integers_and_strings() {
    let every = std::env::var_os("EVERY_BUILD").is_some();
    for cross in Target::HOSTED
        .into_iter()
        .take(if every { usize::MAX } else { 1 })
    {
        if !cross.have("gcc") {
            return;
        }
        let scratch = built(&format!(
            "trcc -f ordfile {} -O2 -g store.c -o store",
            cross.compiler("gcc")
        ));
        let printed = record(
            &scratch,
            &format!("{REQUESTS} -- {} ./store", cross.runner()),
        );
        assert_eq!(printed, "errno 77\n");
        assert_eq!(lines_with_values(&scratch, "trace"), expected());
    }
}

#[test]
fn members_that_share_a_name_are_not_taken_for_each_other() {
    require!("g++");
    let scratch = built("true");
    scratch.write(
        "hidden.cc",
        "struct A { int id; }; struct B : A { int id; };
         __attribute__((noipa)) void f(B b) {}
         int main() { f({{1}, 2}); }",
    );
    scratch
        .sh("trcc -f ordfile g++ -g hidden.cc; tracex -A f -A f@b.id -- ./a.out")
        .ok();
    assert_eq!(
        lines_with_values(&scratch, "trace"),
        ["enter f(B)  # b=? b.id=2"]
    );
}
