//! Joins the runtime's files into one C source.

use crate::layout;

const TYPES: &str = "typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64 __attribute__((aligned(8)));
typedef unsigned long word;
";

struct Arch {
    /// The preprocessor's test for it.
    condition: &'static str,
    header: &'static str,
    hooks: &'static str,
}

const ARCHS: [Arch; 1] = [Arch {
    condition: "defined(__x86_64__) && defined(__LP64__) && defined(__linux__)",
    header: include_str!("../c/x86_64/arch.h"),
    hooks: include_str!("../c/x86_64/hooks.s"),
}];

/// In order: each uses only those before it.
const PORTABLE: [&str; 5] = [
    include_str!("../c/base.c"),
    include_str!("../c/process.c"),
    include_str!("../c/write.c"),
    include_str!("../c/hooks.c"),
    include_str!("../c/start.c"),
];

/// The runtime, as one C file that includes no header.
pub fn source() -> String {
    let mut c = format!("/* The trtools runtime. MIT OR Apache-2.0. */\n{TYPES}");
    c += &format!("#define VARIABLE \"{}=\"\n", layout::VARIABLE);
    c += &layout::in_c();
    c += "#if 0\n";
    for arch in ARCHS {
        c += &format!("#elif {}\n{}__asm__(\n", arch.condition, arch.header);
        for line in (layout::in_assembly() + arch.hooks).lines() {
            let code = line.split('#').next().unwrap_or_default().trim();
            if !code.is_empty() {
                c += &format!(
                    "\t\"{}\\n\"\n",
                    code.replace('\\', "\\\\").replace('"', "\\\"")
                );
            }
        }
        c += ");\n";
    }
    c += "#else\n#error \"trtools has no runtime for this target: it supports x86_64 Linux\"\n#endif\n";
    c + &PORTABLE.concat()
}
