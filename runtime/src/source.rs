//! Joins the runtime's files into one C source.

use crate::layout;

pub(crate) const TYPES: &str = "typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64 __attribute__((aligned(8)));
typedef unsigned long word;
";

struct Arch {
    /// The preprocessor's test for it.
    condition: &'static str,
    header: &'static str,
    hooks: &'static str,
    /// Text that the preprocessor turns into compiler flags.
    flags: &'static str,
}

const ARCHS: [Arch; 2] = [
    Arch {
        condition: "defined(__x86_64__) && defined(__LP64__) && defined(__linux__)",
        header: include_str!("../c/x86_64/arch.h"),
        hooks: include_str!("../c/x86_64/hooks.s"),
        flags: "",
    },
    Arch {
        condition: "defined(__mips__) && __mips >= 2 && defined(_MIPS_SIM) && defined(__linux__)",
        header: include_str!("../c/mips/arch.h"),
        hooks: include_str!("../c/mips/hooks.s"),
        flags: include_str!("../c/mips/flags.h"),
    },
];

/// In order: each uses only those before it.
const PORTABLE: [&str; 19] = [
    include_str!("../c/base.c"),
    include_str!("../c/auxiliary.c"),
    include_str!("../c/clock.c"),
    include_str!("../c/process.c"),
    include_str!("../c/door.c"),
    include_str!("../c/mapping.c"),
    include_str!("../c/join.c"),
    include_str!("../c/gate.c"),
    include_str!("../c/writer.c"),
    include_str!("../c/lane.c"),
    include_str!("../c/queue.c"),
    include_str!("../c/identity.c"),
    include_str!("../c/flight.c"),
    include_str!("../c/footprint.c"),
    include_str!("../c/write.c"),
    include_str!("../c/budget.c"),
    include_str!("../c/names.c"),
    include_str!("../c/hooks.c"),
    include_str!("../c/values.c"),
];

/// How a module that has trace points finds and joins a recording.
const START: [&str; 2] = [
    include_str!("../c/introduce.c"),
    include_str!("../c/start.c"),
];

/// C that the preprocessor turns into the flags that the runtime needs on its target.
pub(crate) fn flags_source() -> String {
    let choices = ARCHS.map(|arch| format!("#elif {}\n{}", arch.condition, arch.flags));
    format!("#if 0\n{}#endif\n", choices.concat())
}

/// The runtime, as one C file that includes no header.
pub fn source() -> String {
    join("", &START.concat())
}

/// The runtime for patched code, on x86_64.
#[allow(dead_code, reason = "the build script uses it")]
pub(crate) fn agent_source() -> String {
    let hooks = layout::agent::in_assembly() + include_str!("../c/x86_64/agent.s");
    let end = layout::agent::in_c() + include_str!("../c/agent.c");
    format!(
        "#define TRTOOLS_AGENT\n#define TRTOOLS_EXECUTABLE\n{}",
        join(&hooks, &end)
    )
}

/// The hook of the probes that capture inside a process, on x86_64.
#[allow(dead_code, reason = "the build script uses it")]
pub(crate) fn capture_source() -> String {
    let hook = layout::capture::in_assembly() + include_str!("../c/x86_64/capture.s");
    let declarations = layout::capture::in_c();
    [
        TYPES,
        &declarations,
        &in_c(&hook),
        include_str!("../c/capture.c"),
    ]
    .concat()
}

/// Assembly, as a statement of C.
fn in_c(assembly: &str) -> String {
    let mut c = "__asm__(\n".to_owned();
    for line in assembly.lines() {
        let code = line.split('#').next().unwrap_or_default().trim();
        if !code.is_empty() {
            c += &format!(
                "\t\"{}\\n\"\n",
                code.replace('\\', "\\\\").replace('"', "\\\"")
            );
        }
    }
    c + ");\n"
}

/// The files that the runtime and the agent share, with `more_hooks`, and then `end`.
fn join(more_hooks: &str, end: &str) -> String {
    let mut c = format!("/* The trtools runtime. MIT OR Apache-2.0. */\n{TYPES}");
    c += &format!("#define VARIABLE \"{}=\"\n", layout::VARIABLE);
    c += &layout::in_c();
    c += &format!("#define DOOR_PREFIX \"{}\"\n", layout::desk::DOOR_PREFIX);
    c += &layout::pool::in_c();
    c += &layout::values::in_c();
    c += &layout::desk::in_c();
    c += &layout::annex::in_c();
    let symbols =
        layout::in_assembly() + &layout::pool::in_assembly() + &layout::values::in_assembly();
    c += include_str!("../c/append.h");
    c += "#if 0\n";
    for arch in ARCHS {
        c += &format!("#elif {}\n{}", arch.condition, arch.header);
        c += &in_c(&[&symbols, arch.hooks, more_hooks].concat());
    }
    c += "#else\n#error \"trtools has no runtime for this target: it supports Linux on x86_64, and on MIPS II and later\"\n#endif\n";
    c + &PORTABLE.concat() + end
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    #[test]
    fn the_code_that_is_loaded_from_outside_draws_no_warning() {
        let folder = tempfile::tempdir().unwrap();
        for source in [super::agent_source(), super::capture_source()] {
            std::fs::write(folder.path().join("loaded.c"), source).unwrap();
            let mut gcc = std::process::Command::new("gcc");
            let flags = "-O2 -std=gnu11 -fPIC -ffreestanding -Wall -Wextra -Werror -c loaded.c";
            let compiled = gcc.args(flags.split(' ')).current_dir(&folder).status();
            assert!(compiled.unwrap().success());
        }
    }
}
