//! The readers on traces of real programs.

use crate::oracle::{json, nanoseconds, row};
use std::collections::BTreeSet;
use trtools_testkit::{Scratch, Trace, require};

/// Two statics that share a name and a base name, a function that begins with
/// inlined code, and a shared library. Every function is on one line.
pub fn two_helpers(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    let helper = "static __attribute__((noinline)) void helper(void) { sink++; }";
    for (folder, gap) in [("a", ""), ("b", "\n\n")] {
        let entry = format!("void {folder}(void) {{ bump(); helper(); bump(); }}");
        scratch.write(
            format!("{folder}/util.c"),
            format!("#include \"../bump.h\"\n{gap}{helper}\n{entry}\n"),
        );
    }
    scratch.write(
        "bump.h",
        "extern volatile int sink;\nstatic inline void bump(void) { sink++; }\n",
    );
    scratch.write(
        "lib.c",
        "volatile int sink;\n\nvoid shared(void) { sink++; }\n",
    );
    scratch.write(
        "main.c",
        "void a(void), b(void), shared(void);\nint main(void) { a(); b(); shared(); return 0; }\n",
    );
    let build = format!(
        "cc='trcc -f ordfile {compiler} -O2 -g -Wl,--build-id'
        $cc -shared -fPIC lib.c -o libshared.so
        $cc main.c a/util.c b/util.c -L. -lshared -Wl,-rpath,$PWD -o prog
        tracex -o out -- ./prog"
    );
    scratch.sh(build).ok();
    scratch
}

#[test]
fn lines_come_from_the_program_or_its_debug_file() {
    require!("gcc", "clang", "objcopy", "readelf");
    for compiler in ["gcc", "clang -gz"] {
        let scratch = two_helpers(compiler);
        let located = |command: &str, warning: &str| -> BTreeSet<String> {
            let text = scratch.sh(command).ok_saying(warning).stdout;
            let text = text.replace(&format!("{}/", scratch.root().display()), "");
            Trace::parse(&text).calls().into_keys().collect()
        };
        let expected = BTreeSet::from(
            [
                "main  # main.c:2",
                "a  # a/util.c:3",
                "a/util.c:helper  # a/util.c:2",
                "b  # b/util.c:5",
                "b/util.c:helper  # b/util.c:4",
                "shared  # lib.c:3",
            ]
            .map(String::from),
        );
        assert_eq!(located("trascii --lines out", ""), expected);
        assert_eq!(
            json(&scratch, "trascii --lines out | hist --json"),
            json(&scratch, "hist --json out")
        );

        let split = "objcopy --only-keep-debug prog prog.debug
            objcopy --strip-all --add-gnu-debuglink=prog.debug prog";
        assert_eq!(
            located(&format!("{split}; trascii --lines out"), ""),
            expected
        );
        let spoil = "mv prog.debug saved; cp libshared.so prog.debug; trascii --lines out";
        assert!(located(spoil, "prog`: it has no debug information").contains("main"));
        let by_id = "id=$(readelf -n prog | sed -n 's/.*Build ID: //p')
            install -D saved store/.build-id/${id:0:2}/${id:2}.debug
            trascii --lines --debug-dir store out";
        assert_eq!(located(by_id, ""), expected);
    }
}

#[test]
fn lines_warn_of_a_program_that_is_newer_than_its_trace() {
    require!("gcc");
    let scratch = two_helpers("gcc");
    assert_eq!(scratch.sh("trascii --lines out").ok().stderr, "");
    // Without a build id, only the file's time can tell.
    (scratch.sh("objcopy -R .note.gnu.build-id prog; tracex -o out -- ./prog")).ok();
    scratch
        .sh("touch -d tomorrow prog; trascii --lines out")
        .ok_saying("changed after the recording");
    scratch
        .sh("rm prog; trascii --lines out")
        .ok_saying("no lines for");
}

#[test]
fn a_pattern_by_file_is_not_tried_on_another_build() {
    require!("gcc");
    let scratch = two_helpers("gcc");
    let commands = [
        "trascii --func @a/util.c out",
        "trascii --hide @a/util.c out",
        "hist --func @a/util.c out",
        "hist --func @a/util.c --tree out",
        "hist --func @a/util.c --callers out",
        "hist --from enter:@a/util.c --to exit:a out",
        "hist --func @a/util.c --compare out out",
    ];
    for command in commands {
        let said = scratch.sh(command).ok().stderr;
        assert!(!said.contains("may miss"), "{command}: {said}");
    }
    scratch.sh("cp libshared.so prog").ok();
    for command in commands {
        let said = scratch.sh(command).stderr;
        assert!(said.contains("has changed since"), "{command}: {said}");
    }
}

#[test]
fn coroutines_threads_and_exceptions_all_pair() {
    require!("g++");
    let scratch = Scratch::new();
    let source = "#include <thread>
        #include <ucontext.h>
        #include <unistd.h>
        ucontext_t scheduler, task;
        char stack[1 << 16];
        void yield() { swapcontext(&task, &scheduler); }
        void body() { for (int i = 0; i < 3; i++) yield(); }
        void resume() { swapcontext(&scheduler, &task); }
        void nap() { usleep(20000); }
        namespace ns { template <class T> void fail(T value) { throw value; } }
        int main() {
            getcontext(&task);
            task.uc_stack = {stack, 0, sizeof stack};
            task.uc_link = &scheduler;
            makecontext(&task, body, 0);
            for (int i = 0; i < 4; i++) { resume(); std::thread(nap).join(); }
            try { ns::fail(1); } catch (int) {}
        }";
    scratch.write("a.cc", source);
    scratch
        .sh("trcc -f ordfile g++ -O0 -pthread a.cc && tracex -o out -- ./a.out")
        .ok();
    let table = json(&scratch, "hist --json out");
    assert!(table == json(&scratch, "trascii ordfile out | tdiff | hist --json"));
    assert_eq!(table["unpaired"], 0);
    for (name, calls) in [("yield()", 3), ("body()", 1), ("resume()", 4), ("nap()", 4)] {
        assert_eq!(row(&table, name)["calls"], calls);
    }
    let time = |name, key| nanoseconds(&row(&table, name)[key]);
    assert!(time("nap()", "min_us") >= 19_900_000);
    // The naps pass while the coroutine is suspended.
    assert!(time("yield()", "total_us") - time("yield()", "self_us") >= 3 * 19_900_000);
    assert_eq!(row(&table, "void ns::fail<int>(int)")["unwind"], 1);
    assert_eq!(
        json(&scratch, "trascii out | hist --json --func ns::fail")["count"],
        1
    );
}

#[test]
fn long_work_shows_progress_only_on_a_terminal() {
    require!("script");
    let scratch = Scratch::new();
    // More than a pipe holds, so writing it waits for the reader.
    scratch.write(
        "calls",
        "1 0 7 1 enter f
1 0 7 1 exit f
"
        .repeat(20_000),
    );
    scratch.write(
        "slow",
        "until grep -q reading typescript; do cat calls; done | hist",
    );
    // The work on the terminal lasts until its bar shows, and the work off it lasts longer still.
    let on_terminal = "TERM=xterm script -qefc 'sh slow' typescript >screen";
    let off_terminal = scratch.sh(format!("{{ cat calls; {on_terminal}; cat calls; }} | hist"));
    assert_eq!(off_terminal.ok().stderr, "");
    let screen = scratch.read("screen");
    let (before, after) = screen.rsplit_once("\x1b[2K").expect("the bar is erased");
    assert!(
        before.contains("reading") && after.contains("calls"),
        "{screen:?}"
    );
}
