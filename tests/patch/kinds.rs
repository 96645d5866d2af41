//! Programs from each compiler, linked and stripped in each way.

use crate::*;

#[test]
fn each_way_of_linking_gives_the_same_calls() {
    require!("gcc", "clang", "musl-gcc", "ld.lld");
    for compiler in [
        "gcc -O2 -flto -fno-ipa-cp -fno-ipa-sra",
        "gcc -O2 -static",
        "gcc -O2 -static-pie -fcf-protection -Wl,-z,ibt,-z,shstk",
        "gcc -O2 -no-pie -Wl,-z,noseparate-code",
        "clang -O2 -fuse-ld=lld",
        "musl-gcc -O2",
        "musl-gcc -O2 -static",
    ] {
        let scratch = built(&format!("{compiler} small.c -o small"));
        let said = scratch
            .sh("tracex -P ALL -- ./small")
            .ok_saying(" events, 0 lost");
        assert_eq!(said.stdout, "14 .\n");
        let paths = paths(&read(&scratch), "main");
        let counts = ["main>branch>leaf", "main>nap>usleep"].map(|path| paths.get(path));
        assert_eq!(counts, [Some(&4), Some(&1)], "{compiler}: {paths:?}");
    }
}

#[test]
fn a_stripped_program_has_addresses_for_names_unless_it_has_a_debug_file() {
    require!("gcc", "objcopy", "nm");
    let scratch = built(
        "gcc -O2 -g small.c -o full; objcopy --only-keep-debug full small.debug
         objcopy -S full bare; objcopy -S --add-gnu-debuglink=small.debug full linked",
    );
    let address = scratch
        .sh("nm full | sed -n 's/^0*\\(.*\\) t leaf$/\\1/p'")
        .ok()
        .stdout;
    let name = format!("bare+0x{}", address.trim());
    assert_eq!(record(&scratch, "-P a.out -- ./bare").1.calls()[&name], 4);
    assert_eq!(
        record(&scratch, &format!("-P bare:{name} -- ./bare"))
            .1
            .calls(),
        [(name, 4)].into()
    );
    assert_eq!(
        record(&scratch, "-P a.out -- ./linked").1.calls()["leaf"],
        4
    );
}

#[test]
fn a_rust_program_unwinds_through_its_patched_frames() {
    require!("rustc");
    let scratch = Scratch::new();
    scratch.write(
        "panics.rs",
        "#[inline(never)] fn check(n: u32) -> u32 { assert!(n % 4 != 3); n }
         fn main() {
             let attempt = |n| std::panic::catch_unwind(|| check(std::hint::black_box(n))).ok();
             println!(\"{}\", (0..12).filter_map(attempt).sum::<u32>());
         }",
    );
    scratch.sh("rustc -O panics.rs").ok();
    let (said, trace) = record(&scratch, "-P ALL -- ./panics");
    assert_eq!(said.stdout, "45\n");
    assert_eq!(
        (
            trace.calls()["panics::check"],
            trace.count("unwind")["panics::check"]
        ),
        (12, 3)
    );
}

#[test]
fn a_program_with_no_c_library_is_patched_at_its_first_instruction() {
    require!("gcc");
    let scratch = Scratch::new();
    scratch.write(
        "bare.c",
        "__attribute__((noipa)) int seven(void) { return 7; }
         void _start(void) { __asm__ volatile(\"syscall\" :: \"a\"(60), \"D\"(seven() + seven())); }",
    );
    scratch.sh("gcc -O2 -nostdlib -static bare.c -o bare").ok();
    scratch
        .sh("tracex -P a.out:seven -- ./bare")
        .fails(14, "4 events, 0 lost");
}

#[test]
fn patterns_choose_and_exclusions_take_away() {
    require!("gcc");
    let scratch = built("gcc -O2 small.c -o small");
    let names = |options: &str| {
        let calls = record(&scratch, &format!("{options} -- ./small")).1.calls();
        Vec::from_iter(calls.into_keys()).join(" ")
    };
    assert_eq!(names("-P 'a.out:small.c:*' -P libc:usleep"), "leaf usleep");
    assert_eq!(
        names("-P './small:/^(nap|branch|leaf)$/' -x branch"),
        "leaf nap"
    );
}

#[test]
fn children_are_followed_into_containers_and_past_an_empty_environment() {
    require!("gcc");
    let scratch = built("gcc -O2 small.c -o small");
    let mut commands = vec!["./small", "env -i ./small", "PATH=/none:. small"];
    if trtools_testkit::can_unshare("-rpfinm") {
        commands.push("unshare -rpfinm ./small");
    }
    let shell = format!("sh -c '{}'", commands.join("; "));
    let trace = record(&scratch, &format!("-P small -- {shell}")).1;
    assert_eq!(
        paths(&trace, "main")["main>branch>leaf"],
        4 * commands.len() as u64
    );
    scratch
        .sh(format!("tracex --no-children -P small -- {shell}; true"))
        .ok_saying("no such module");
}

#[test]
fn the_flight_recorder_explains_a_slow_patched_call() {
    require!("gcc");
    let scratch = built("gcc -O2 small.c -o small");
    scratch
        .sh("tracex -P a.out --libcalls --syscalls --slower nap=10ms -- ./small")
        .ok();
    let worst = scratch
        .sh("hist trace.snap1 --func nap --worst 1")
        .ok()
        .stdout;
    assert!(
        worst.contains("usleep") && worst.contains("sys:clock_nanosleep"),
        "{worst}"
    );
}

#[test]
fn source_lines_come_from_the_patched_file() {
    require!("gcc");
    let scratch = built("gcc -O2 -g small.c -o small");
    record(&scratch, "-P a.out:branch -- ./small");
    let printed = scratch.sh("trascii --lines trace").ok().stdout;
    assert!(printed.contains("small.c:10"), "{printed}");
}

#[test]
fn code_is_written_even_where_proc_may_not() {
    require!("gcc");
    let scratch =
        built("gcc -O2 small.c -o small; gcc -shared -fPIC no_forced_writes.c -o strict.so");
    let strictly = "LD_PRELOAD=$PWD/strict.so";
    scratch
        .sh(format!("{strictly} tracex -P a.out -- ./small"))
        .ok_saying(" events, 0 lost");
    assert_eq!(read(&scratch).calls()["leaf"], 4);
    let script = "pid$target:a.out:leaf:entry { @ = count() }";
    (scratch.sh(format!("{strictly} trpid -c ./small -n '{script}'")))
        .fails(1, "proc_mem.force_override");
}

#[test]
fn an_executable_has_the_name_of_the_link_that_ran_it() {
    require!("gcc");
    let scratch = built("gcc -O2 small.c -o small; ln -s small other");
    assert_eq!(
        record(&scratch, "-P other:leaf -- ./other").1.calls()["leaf"],
        4
    );
}

#[test]
fn code_that_is_mapped_twice_or_copied_is_left_alone() {
    require!("gcc");
    let scratch = built("gcc -O2 copies.c -o copies");
    let (said, trace) = record(&scratch, "-P a.out -- ./copies");
    assert_eq!((&*said.stdout, trace.calls()["main"]), ("1002 1003\n", 1));
}

#[test]
fn a_threads_open_calls_end_when_it_does() {
    require!("gcc");
    let scratch = Scratch::new();
    scratch.write(
        "brief.c",
        "#include <pthread.h>
         #include <unistd.h>
         void *quit(void *unused) { pthread_exit(unused); }
         void later(void) {}
         int main(void) { pthread_t t; pthread_create(&t, 0, quit, 0); pthread_join(t, 0); later(); return usleep(300000); }",
    );
    scratch.sh("gcc -pthread brief.c").ok();
    for options in ["", "--ring 1M"] {
        let trace = record(
            &scratch,
            &format!("-P a.out:quit -P a.out:later {options} -- ./a.out"),
        )
        .1;
        let kinds = Vec::from_iter(trace.events.iter().map(|it| &*it.kind));
        assert_eq!(kinds, ["enter", "unwind", "enter", "exit"]);
    }
}
