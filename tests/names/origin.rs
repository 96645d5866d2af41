//! What a recording says of its host, command, modules and time of day.

use trtools_testkit::{Scratch, Trace, require};

/// It prints the time of day before and after its call of `plugged`, which is in a library that it loads.
const PROGRAM: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
void stamp(void) {
    struct timespec now;
    char text[32];
    usleep(5000);
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(text, sizeof text, "%FT%T", gmtime(&now.tv_sec));
    printf("%s.%06ldZ\n", text, now.tv_nsec / 1000);
    usleep(5000);
}
void join(void) {}
int main(void) {
    while (access("go", F_OK)) usleep(1000);
    join(); // A process that has joined the recording announces its new libraries.
    void (*plugged)(void) = dlsym(dlopen("./plugin.so", RTLD_NOW), "plugged");
    plugged();
    stamp();
    plugged();
    stamp();
    plugged();
}"#;

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a.c", PROGRAM);
    scratch.write("plugin.c", "\nvoid plugged(void) {}");
    let build = "trcc -f ord gcc -g a.c; trcc -f ord gcc -g -shared -fPIC plugin.c -o plugin.so";
    scratch.sh(build).ok();
    scratch
}

#[test]
fn every_kind_of_recording_has_its_origin_and_true_wall_times() {
    require!("gcc", "readelf");
    let scratch = built();
    let output = |command: &str| scratch.sh(command).ok().stdout;
    let host = output("uname -n");
    let attach = "rm go; ./a.out 'x y' > times & until grep -q x /proc/$!/cmdline && grep -q libc /proc/$!/maps && \
        test /proc/$!/exe -ef a.out; do :; done
        tracex -p $! 2>&1 | { read -r line; touch go; cat; }; wait";
    for (command, out) in [
        ("touch go; tracex -- ./a.out 'x y' > times", "trace"),
        (
            "tracex --slower main=1us -- ./a.out 'x y' > times",
            "trace.snap1",
        ),
        (attach, "trace"),
    ] {
        output(command);
        let text = output(&format!("trascii {out} --wall"));
        assert!(
            text.contains(&format!("# host {host}# command ./a.out 'x y'\n")),
            "{text}"
        );
        for module in ["a.out", "plugin.so"] {
            let id = output(&format!("readelf -n {module} | sed -n 's/.*Build ID: //p'"));
            let line = format!(
                "# module {} {}\n",
                id.trim(),
                scratch.path(module).display()
            );
            assert!(text.contains(&line), "{line}{text}");
        }
        let between = format!("trascii {out} --since $(head -1 times) --until $(tail -1 times)");
        let between = Trace::parse(&output(&between)).events;
        let between = Vec::from_iter(
            between
                .iter()
                .map(|it| format!("{} {}", it.kind, it.function)),
        );
        assert_eq!(
            between,
            ["exit stamp", "enter plugged", "exit plugged", "enter stamp"],
            "{command}"
        );
    }
    let text = output(
        "truss --trace calls -o /dev/null ./a.out > times; trascii calls --wall --lines 2>&1",
    );
    assert!(
        text.contains("# command ./a.out\n") && !text.contains("warning"),
        "{text}"
    );

    let all = output("hist trace --csv");
    assert_eq!(
        output("hist trace --csv --since '2001-02-03 04:05' --until 999s"),
        all
    );
    scratch
        .sh("hist trace --until 2001-02-03T04:05+01:00")
        .fails(1, "before the recording");
    scratch
        .sh("hist trace --since 12:30")
        .fails(2, "write one like 20");
    scratch
        .sh("trascii trace > text; hist text --since 2001-02-03")
        .fails(1, "name the trace files");
}

#[test]
fn lines_are_refused_for_another_build_and_found_in_its_debug_file() {
    require!("gcc", "readelf");
    let scratch = built();
    let script = "touch go; tracex -- ./a.out > /dev/null; touch a.out
        id=$(readelf -n plugin.so | sed -n 's/.*Build ID: //p')
        install -D plugin.so kept/.build-id/${id:0:2}/${id:2}.debug
        sed -i 1d plugin.c; trcc -f ord gcc -g -shared -fPIC plugin.c -o plugin.so
        trascii trace --lines";
    let refused = scratch.sh(script).ok_saying("plugin.so`: it has changed");
    assert!(refused.stdout.contains("a.c:16") && !refused.stdout.contains("plugin.c"));
    assert!(!refused.stderr.contains("a.out"), "{}", refused.stderr);
    let found = scratch.sh("trascii trace --lines --debug-dir kept").ok();
    assert!(found.stdout.contains("plugin.c:2") && found.stderr.is_empty());
}
