//! What truss writes: text, JSON, and trace files.

use crate::*;
use serde_json::json;

#[test]
fn arguments_structures_and_buffers_are_decoded() {
    require!("gcc");
    let scratch = with_program("decoded");
    let text = scratch
        .sh("truss -v all -r all -w all ./decoded")
        .ok()
        .stderr;
    let between = regex(r"^getppid.*\n").split(&text).nth(1).unwrap();
    // Of the same width as the addresses that they replace.
    let text = regex(r"0x[57][0-9A-F]{11}\b").replace_all(between, "0x------------");
    assert_eq!(text, include_str!("programs/decoded.txt"), "\n{text}");
}

#[test]
fn no_argument_breaks_a_line_or_truss() {
    require!("gcc");
    let scratch = with_program("harmless");
    let options = "-aei -v all -r all -w all";
    (scratch.sh(format!("truss {options} -o text ./harmless noise"))).ok();
    (scratch.sh(format!("truss {options} --json -o json ./harmless noise"))).ok();
    let text = String::from_utf8(std::fs::read(scratch.path("text")).unwrap()).unwrap();
    assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'));
    let calls = text.lines().filter(|line| !line.starts_with(' ')).count();
    // The last object is the process's end.
    assert!(calls > 4000 && calls + 1 == objects(&scratch.read("json")).len());
}

#[test]
fn a_32_bit_call_is_never_given_a_name() {
    require!("gcc");
    let scratch = with_program("old");
    if scratch.sh("./old").status != 0 {
        return trtools_testkit::skip("this kernel runs no 32-bit code");
    }
    for (options, shown) in [
        ("", 1),
        ("--fast", 1),
        ("-f -t writev,getpid", 0),
        ("-f -t !writev", 1),
    ] {
        let text = scratch.sh(format!("truss {options} ./old")).ok().stderr;
        assert_eq!(
            count(&text, r"sys32#20\(0x1, 0x2, 0x3, .*\) += \w+$"),
            shown,
            "{text}"
        );
        assert_eq!(count(&text, "writev|getpid"), 0);
    }
}

#[test]
fn options_choose_calls_and_add_columns() {
    require!("gcc");
    let scratch = with_program("actor");
    let truss = |options: &str| {
        scratch
            .sh(format!("env -i A='b c' $(which truss) {options}"))
            .ok()
            .stderr
    };
    let lines = |options: &str| truss(&format!("{options} ./actor mark=1 access=x"));
    let seek = "lseek(-1, 0, SEEK_SET)                          Err#9 EBADF\n";
    assert_eq!(lines("-t lseek"), seek);
    assert_eq!(lines("-t 8,access -t '!access'"), seek);
    assert_eq!(
        lines("-t lseek,exit_group"),
        format!("{seek}exit_group(0)\n")
    );
    assert_eq!(lines("-t '!all'"), "");
    assert_eq!(count(&lines("-t '!lseek'"), r#"^lseek|^access\("x""#), 1);
    assert_matches(
        &lines("-t lseek -x lseek"),
        r"^lseek\(0xF+, 0x0, 0x0\) +Err#9",
    );
    assert_matches(&lines("-t lseek -f"), r"^\d+: +lseek");
    assert_matches(&lines("-t lseek -l"), r"^/\d+: +lseek");
    assert_matches(
        &truss("-t execve -ae ./actor a '' 'x\ny'"),
        r#"\Aexecve\("./actor", 0x\w+, 0x\w+\)  argc = 4\n argv: ./actor a "" "x\\ny"\n envp: "A=b c"\n\z"#,
    );
    assert_matches(
        &truss("-t newfstatat,statx -v newfstatat,statx /bin/ls -dl actor"),
        r"^    arg\d: .*_mode=S_IFREG\|07\d\d .*_size=[1-9]",
    );
}

#[test]
fn deep_nesting_is_indented_up_to_a_limit() {
    require!("gcc");
    let run = with_program("actor").sh("truss -t '!all' -u a.out:nest ./actor nest=120");
    let text = run.ok().stderr;
    assert_eq!(
        (count(&text, "-> a.out:nest"), count(&text, "^ {200}->")),
        (121, 21)
    );
}

#[test]
fn times_are_of_the_whole_trace_the_gap_and_the_call() {
    let scratch = Scratch::new();
    let options = "-fidDE -t clock_nanosleep,exit_group -s '!all'";
    let text = scratch
        .sh(format!("truss {options} sleep 0.1 0.1"))
        .ok()
        .stderr;
    assert_matches(
        &text,
        r"\ABase time stamp:  \d+\.\d{6}  \[ 20\d\d-.* UTC \]$",
    );
    let times = |call: &str| {
        let found = regex(&format!(r"^\d+: +(\S+) +(\S+) +(\S+) {call}"))
            .captures(&text)
            .unwrap();
        [1, 2, 3].map(|group| found[group].parse::<f64>().unwrap())
    };
    let ([slept_at, _, slept], [ended_at, gap, _]) =
        (times("clock_nanosleep"), times("exit_group"));
    assert!(slept >= 0.2 && slept_at > slept, "{text}");
    assert!((ended_at - slept_at - gap).abs() < 3e-6, "{text}");
}

#[test]
fn json_has_the_values_themselves() {
    require!("gcc");
    let scratch = with_program("decoded");
    let all = objects(
        &scratch
            .sh("truss --json -a -v poll -w 3 ./decoded")
            .ok()
            .stderr,
    );
    let first = |name: &str| all.iter().find(|object| object["name"] == name).unwrap();
    assert_eq!(
        (&all[0]["argv"], &all[0]["pid"]),
        (&json!(["./decoded"]), &all[0]["tid"])
    );
    assert_eq!(first("lseek")["args"], json!([3, -4, "SEEK_END"]));
    assert_eq!(first("lseek")["result"], 47);
    assert_eq!(
        first("pwrite64")["args"],
        json!([3, {"text": "x", "cut": false}, 1, 5_000_000_000_u64])
    );
    assert_eq!(
        first("write")["data"]["hex"].as_str().unwrap().len(),
        2 * 51
    );
    assert_eq!(first("readlink")["args"], json!(["link", "line\nb", 6]));
    assert!(
        first("symlink")["args"][0]["hex"]
            .as_str()
            .unwrap()
            .ends_with("e280ae")
    );
    assert_eq!(
        first("poll")["args"][0]["value"][0],
        json!({"fd": 5, "events": "POLLIN|POLLPRI", "revents": "POLLIN"})
    );
    let connect = first("connect");
    assert_eq!(
        connect["args"][1],
        json!({"family": "AF_INET", "host": "127.0.0.1", "port": 80})
    );
    assert_eq!(
        json!([connect["result"], connect["errno"], connect["error"]]),
        json!([-1, 9, "EBADF"])
    );
    assert_eq!(first("chdir")["args"], json!([16]));
    let last = all.last().unwrap();
    assert_eq!(json!([last["type"], last["status"]]), json!(["exit", 0]));

    let summary = objects(
        &scratch
            .sh("truss -c --json -t connect ./decoded")
            .ok()
            .stderr,
    );
    let rows = summary[0]["syscalls"].as_array().unwrap();
    assert_eq!(
        json!([
            rows.len(),
            rows[0]["name"],
            rows[0]["calls"],
            rows[0]["errors"]
        ]),
        json!([1, "connect", 4, 4])
    );
}

#[test]
fn the_summary_has_signals_and_cpu_time_but_not_sleep() {
    let scratch = Scratch::new();
    // The loop goes on until the kernel has charged the shell for some user time.
    let script = r#"trap : USR1; kill -USR1 $$; kill -USR1 $$; sleep 0.1
        until read -r stat </proc/$$/stat; set -- $stat; [ "${14}" -gt 0 ]; do
            i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done
        done
        echo $((${16} + ${17}))"#;
    let printed = scratch.sh(format!("truss -fc sh -c '{script}'")).ok();
    let text = printed.stderr;
    assert_matches(&text, r"\Asignals -+\nSIGUSR1 +2\nSIGCHLD +1\ntotal: +3\n");
    // The call can't have used more CPU time than the whole of `sleep` did. The kernel
    // gives that as two numbers of hundredths, each rounded down.
    let most = (printed.stdout.trim().parse::<f64>().unwrap() + 2.0) / 100.0;
    let asleep = &regex(r"^clock_nanosleep +(\S+) +1$")
        .captures(&text)
        .unwrap()[1];
    assert!(asleep.parse::<f64>().unwrap() <= most, "{most}\n{text}");
    assert_matches(&text, r"^execve +0\.0*[1-9]");
    assert_matches(&text, r"^usr time: +[.0]*[1-9]");
}

#[test]
fn the_readers_take_a_trace_of_system_calls() {
    require!("gcc");
    let scratch = with_program("actor");
    let run = scratch.sh("truss -f --trace out ./actor threads=300 fork=50 linger exec");
    let stderr = run.fails(7, " events, 0 lost").stderr;
    let trace = Trace::parse(&scratch.sh("trascii out").ok().stdout);
    assert_eq!(
        stderr,
        format!("truss: {} events, 0 lost\n", trace.events.len())
    );
    assert_eq!(
        (trace.calls()["lseek"], trace.count("exit")["lseek"]),
        (1250, 1250)
    );
    assert_eq!(
        (
            trace.count("exit")["execve"],
            trace.count("unwind")["exit_group"]
        ),
        (2, 2)
    );
    let mut open = std::collections::BTreeSet::new();
    for event in &trace.events {
        let call = (event.call.unwrap(), &event.function);
        assert!(if event.kind == "enter" {
            open.insert(call)
        } else {
            open.remove(&call)
        });
        assert_eq!(event.depth, 0);
    }
    assert!(open.is_empty());
    for reader in [
        "hist --json --func lseek out",
        "hist --json --func sys:lseek out",
        "trascii out | tdiff | hist --json --func lseek",
    ] {
        let histogram: Json = serde_json::from_str(&scratch.sh(reader).ok().stdout).unwrap();
        assert_eq!(histogram["count"], 1250, "{reader}");
    }
    scratch
        .sh("trview out -o out.folded; grep -q lseek out.folded")
        .ok();
}

#[test]
fn a_trace_goes_to_the_file_of_the_cpu_and_replaces_only_traces() {
    require!("taskset");
    let scratch = Scratch::new();
    let cpus = status("self", "Cpus_allowed_list");
    let cpu = cpus.rsplit(['-', ',']).next().unwrap();
    scratch.sh(format!("truss --trace out true; mv $(ls out.* | head -1) out.cpu999; taskset -c {cpu} truss --trace out true")).ok();
    assert_eq!(scratch.list(), [format!("out.cpu{cpu}")]);
    scratch.write("notes.cpu0", "mine");
    scratch
        .sh("truss --trace notes touch ran")
        .fails(1, "notes.cpu0 is not a trace file");
    scratch
        .sh("truss --trace out ./absent")
        .fails(127, "not found");
    assert_eq!(
        scratch.list(),
        ["notes.cpu0".into(), format!("out.cpu{cpu}")]
    );
}
