//! Compiles the agent, so that users of `tracex --patch` need no compiler.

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

fn main() {
    println!("cargo::rerun-if-changed=c");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let (input, output) = (folder.join("agent.c"), folder.join("agent.so"));
    if env::var("CARGO_CFG_TARGET_ARCH").as_deref() != Ok("x86_64") {
        return fs::write(output, []).expect("the build folder is writable");
    }
    fs::write(&input, source::agent_source()).expect("the build folder is writable");
    // The user's CFLAGS are left out, since sanitizers and profiling would break it.
    let mut compiler = std::process::Command::new(cc::Build::new().get_compiler().path());
    compiler
        .args(FLAGS.split_whitespace())
        .arg(input)
        .arg("-o")
        .arg(output);
    let status = compiler
        .status()
        .expect("building trtools needs a C compiler");
    assert!(status.success(), "the agent does not compile");
}
