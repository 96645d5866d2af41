//! `trcollect`, the small recorder in C for a machine that has no `tracex`, and
//! the numbers of the raw file that it writes. `docs/formats.md` has the format.

use crate::source::TYPES;
use crate::{compile, layout};
use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use trtools_cli::Output;
use trtools_format::names;

/// The first bytes of a raw file.
pub const RAW_MAGIC: [u8; 8] = *b"\x89trboard";

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: u64 = $value;)*
        const NUMBERS: &[(&str, u64)] = &[$((stringify!($name), $name)),*];
    };
}

numbers! {
    /// The format's version.
    RAW_VERSION = 1;
    /// The most bytes in a block.
    RAW_BLOCK_LIMIT = 256 << 20;
    /// The first entry: nanoseconds since 1970, `CLOCK_MONOTONIC`, a random number.
    RAW_START = 0;
    /// A module: its path, and its table of names with the enabled slots numbered.
    RAW_MODULE = 1;
    /// A module has joined: image, pid, the module's index, the process's name.
    RAW_HELLO = 2;
    /// What a thread id stands for from here on: tid, pid, image, thread pointer, name.
    RAW_THREAD = 3;
    /// Whose events follow: tid, CPU, count of resumes.
    RAW_WRITER = 4;
    /// The writer dropped this many events before its next.
    RAW_LOST = 5;
    /// The writer's process has paused.
    RAW_PAUSE = 6;
    /// A thread dropped events and had no later one: tid, count, time.
    RAW_DROPS = 7;
    /// A thread has ended: tid, time.
    RAW_ENDED = 8;
    /// The last entry: the time.
    RAW_END = 9;
    /// This plus an event's word. Then its changes of time and stack pointer, and its code address.
    RAW_EVENT = 16;
}

/// In order: each uses only those before it.
const FILES: [&str; 10] = [
    include_str!("../c/collector/file.c"),
    include_str!("../c/collector/ring.c"),
    include_str!("../c/collector/patterns.c"),
    include_str!("../c/collector/modules.c"),
    include_str!("../c/collector/records.c"),
    include_str!("../c/collector/counter.c"),
    include_str!("../c/collector/queue.c"),
    include_str!("../c/collector/lanes.c"),
    include_str!("../c/collector/drain.c"),
    include_str!("../c/collector/main.c"),
];

fn source() -> String {
    let mut c = format!(
        "/* trcollect, the trtools recorder for a board. MIT OR Apache-2.0. */\n{}\n{TYPES}",
        include_str!("../c/collector/headers.c")
    );
    c += &format!("#define VARIABLE \"{}\"\n", layout::VARIABLE);
    c += &format!("#define VERSION \"{}\"\n", env!("CARGO_PKG_VERSION"));
    c += &format!("static const u8 raw_magic[] = {{{}}};\n", {
        RAW_MAGIC.map(|byte| byte.to_string()).join(", ")
    });
    for (name, value) in NUMBERS.iter().chain(&names::NUMBERS) {
        c += &format!("#define {name} {value}u\n");
    }
    c + &layout::in_c() + &layout::pool::in_c() + &FILES.concat()
}

/// Writes the collector to `output`: a program, or its source if the name ends
/// in `.c`. `compiler` is the board's compiler and flags.
pub fn build(output: &Path, compiler: &[OsString]) -> Result<()> {
    if output.extension() == Some(OsStr::new("c")) {
        return Output::write_whole(output, source().as_bytes());
    }
    let flags = ["-O2", "-std=gnu11"];
    let program = compile::run(compiler, &flags, &source(), |all| all.iter().collect())?;
    Output::write_whole(output, &program)?;
    if output.is_file() {
        // Whoever may read it may run it.
        let mode = fs::metadata(output)?.permissions().mode();
        let mode = mode | (mode & 0o444) >> 2;
        fs::set_permissions(output, fs::Permissions::from_mode(mode))
            .with_context(|| format!("cannot make {} executable", output.display()))?;
    }
    Ok(())
}
