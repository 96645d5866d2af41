//! Lua 5.4, whose errors and coroutines both leave frames by `longjmp`.

use crate::counted;
use trtools_testkit::{Board, Scratch, Target, Workload, require};

const WORDS: u64 = 1000;

fn check(compiler: &str, target: Option<Target>) {
    if target.is_some_and(|target| !target.have("gcc")) {
        return;
    }
    let compiler = &target.map_or(compiler.into(), |target| target.compiler(compiler));
    require!(compiler.split(' ').next().unwrap());
    let (scratch, lua) = (Scratch::new(), Workload::lua());
    counted::build(&scratch, &lua, compiler, target);
    let (output, trace) = counted::compare(&scratch, &format!("{} {WORDS}", lua.arguments), target);
    let refused = output
        .split(" refused")
        .next()
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap();
    let refused: u64 = refused.parse().unwrap();
    let (calls, unwound) = (trace.calls(), trace.count("unwind"));
    assert!(refused > 0 && calls.len() > 200, "{output}");
    assert_eq!(
        (calls["luaB_error"], unwound["luaB_error"]),
        (refused, refused)
    );
    assert_eq!((calls["lua_yieldk"], unwound["lua_yieldk"]), (WORDS, WORDS));
    // Only what a jump passes over is abandoned; whatever catches it returns.
    for catcher in ["main", "luaD_rawrunprotected", "lua_resume", "luaB_pcall"] {
        assert!(
            calls.contains_key(catcher) && !unwound.contains_key(catcher),
            "{catcher}"
        );
    }
}

fn check_on(board: Board) {
    if board.have() {
        let (scratch, lua) = (Scratch::new(), Workload::lua());
        let compiler = board.target.compiler("gcc") + " -O1";
        counted::build(&scratch, &lua, &compiler, Some(board.target));
        counted::compare_on_board(&scratch, board, &lua.arguments, WORDS);
    }
}

#[test]
fn on_the_usual_board() {
    check_on(Board::USUAL);
}

#[test]
#[ignore = "make test-mips-linux runs it"]
fn on_the_other_boards() {
    Board::OTHERS.into_iter().for_each(check_on);
}

macro_rules! builds {
    ($($name:ident: $compiler:literal $(on $target:ident)?,)*) => {$(
        #[test]
        fn $name() {
            check($compiler, None$(.or(Some(Target::$target)))?);
        }
    )*};
}

builds! {
    gcc_o0_debug: "gcc -O0 -g -fPIE -pie",
    gcc_o1_fixed: "gcc -O1 -fno-pie -no-pie",
    gcc_o2: "gcc -O2 -fPIE -pie -DLUA_USE_POSIX",
    gcc_o3_debug_fixed: "gcc -O3 -g -fno-pie -no-pie -DLUA_USE_POSIX",
    gcc_os: "gcc -Os -fPIC -pie",
    clang_o2_debug: "clang -O2 -g -fPIE -pie -DLUA_USE_POSIX",
    clang_os_fixed: "clang -Os -fno-pie -no-pie",
    mips_o32: "gcc -O2 -DLUA_USE_POSIX" on O32,
    mips_o32el_clang: "clang -O1" on O32EL,
    mips_n32_fixed: "gcc -O1 -fno-pie -no-pie -mplt" on N32,
    mips_n64: "gcc -Os" on N64,
}

#[test]
fn under_a_budget_the_functions_that_stay_on_are_exact() {
    require!("gcc");
    let (scratch, lua) = (Scratch::new(), Workload::lua());
    counted::build(&scratch, &lua, "gcc -O2", None);
    counted::compare_under_budget(&scratch, &format!("{} {}", lua.arguments, 30 * WORDS));
}

#[test]
fn the_demo() {
    require!("gcc", "bmake");
    let scratch = Scratch::new();
    let example = trtools_testkit::repository().join("examples/lua");
    let lua = trtools_testkit::lua_folder();
    let copy = format!("cp '{}'/* '{}'/*.[ch] .", example.display(), lua.display());
    // BSD make, and no optimisation to keep it short; `make demo` has GNU make.
    scratch.sh(format!("{copy}; bmake -j2 CFLAGS=-O0 lua")).ok();
    let shown = scratch.sh("make show").ok_saying(" events, 0 lost").stdout;
    for part in [
        "20000 words",
        "delta",
        "enter   main",
        "luaV_execute",
        "p99",
    ] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    let patched = scratch
        .sh("make CFLAGS=-O0 show-patched")
        .ok_saying(" events, 0 lost");
    assert!(
        patched.stdout.contains("luaV_execute"),
        "{}",
        patched.stdout
    );
    assert_eq!(
        scratch
            .sh("make -s; touch lzio.h; make -n | grep -c 'S lzio.c'")
            .ok()
            .stdout,
        "1\n"
    );
}
