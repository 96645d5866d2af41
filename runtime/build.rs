//! Compiles the code that is loaded into programs from outside, so that its users need no compiler.

#[allow(dead_code, reason = "only the C is wanted here")]
#[path = "src"]
mod library {
    pub mod layout;
    pub mod source;
}

use library::{layout, source};
use std::path::PathBuf;
use std::{env, fs};

const FLAGS: &str = "-O2 -std=gnu11 -fPIC -ffreestanding -fno-stack-protector -fno-strict-aliasing \
    -fasynchronous-unwind-tables -fno-lto -shared -nostdlib \
    -Wl,-z,norelro,-z,noseparate-code,-z,max-page-size=4096,--eh-frame-hdr";

/// The hook saves only the general registers, and has no data but what is in its code.
const CAPTURE_FLAGS: &str =
    "-mgeneral-regs-only -fno-jump-tables -fno-builtin -fcf-protection=none";

fn main() {
    println!("cargo::rerun-if-changed=c");
    compile("agent", &source::agent_source(), "");
    compile("capture", &source::capture_source(), CAPTURE_FLAGS);
}

fn compile(name: &str, source: &str, more_flags: &str) {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let (input, output) = (
        folder.join(format!("{name}.c")),
        folder.join(format!("{name}.so")),
    );
    if env::var("CARGO_CFG_TARGET_ARCH").as_deref() != Ok("x86_64") {
        return fs::write(output, []).expect("the build folder is writable");
    }
    fs::write(&input, source).expect("the build folder is writable");
    // The user's CFLAGS are left out, since sanitizers and profiling would break it.
    let mut compiler = std::process::Command::new(cc::Build::new().get_compiler().path());
    compiler
        .args(
            FLAGS
                .split_whitespace()
                .chain(more_flags.split_whitespace()),
        )
        .arg(input)
        .arg("-o")
        .arg(output);
    let status = compiler
        .status()
        .expect("building trtools needs a C compiler");
    assert!(status.success(), "{name}.c does not compile");
}
