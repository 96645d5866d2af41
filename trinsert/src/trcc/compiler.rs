//! Which compiler a command names.

use super::process;
use anyhow::{Result, bail};
use memchr::memmem;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Compiler caches are skipped, since they would hand back objects that were never
/// instrumented, or were numbered by another ordfile.
const CACHES: [&str; 4] = ["ccache", "sccache", "distcc", "icecc"];

pub enum Family {
    Gcc,
    Clang,
}

pub struct Compiler<'a> {
    pub program: &'a Path,
}

impl<'a> Compiler<'a> {
    /// The compiler in a command, which is not empty, and its arguments.
    pub fn split(command: &'a [OsString]) -> (Self, &'a [OsString]) {
        let name = Path::new(&command[0]).file_name().unwrap_or_default();
        if CACHES.iter().any(|&cache| name == cache)
            && command
                .get(1)
                .is_some_and(|next| !next.as_encoded_bytes().starts_with(b"-"))
        {
            return Self::split(&command[1..]);
        }
        (
            Self {
                program: Path::new(&command[0]),
            },
            &command[1..],
        )
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.program);
        // ccache may also be installed under the compiler's own name.
        command.env("CCACHE_DISABLE", "1");
        command
    }

    /// The file that runs, with links followed.
    pub fn file(&self) -> io::Result<PathBuf> {
        trtools_cli::find_program(self.program.as_os_str())?.canonicalize()
    }

    /// Whether it is gcc or clang. The name decides where it can, since running the compiler to
    /// ask costs as much as a small compile.
    pub fn family(&self) -> Result<Family> {
        let file = self.file().map_err(|mut cause| {
            if cause.kind() == io::ErrorKind::NotFound {
                cause = io::Error::new(cause.kind(), "no such compiler is installed");
            }
            process::cannot_run(&self.command(), cause)
        })?;
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_named = |names: [&str; 2]| name.split('-').any(|part| names.contains(&part));
        if is_named(["clang", "clang++"]) {
            return Ok(Family::Clang);
        } else if is_named(["gcc", "g++"]) {
            return Ok(Family::Gcc);
        }
        let mut probe = self.command();
        probe
            .args(["-dM", "-E", "-x", "c", "/dev/null"])
            .stdin(Stdio::null());
        let (_, macros) = process::capture(probe.stderr(Stdio::null()))?;
        let defines = |name: &str| memmem::find(&macros, name.as_bytes()).is_some();
        if defines("__clang__") {
            Ok(Family::Clang)
        } else if defines("__GNUC__") {
            Ok(Family::Gcc)
        } else {
            let program = self.program.display();
            bail!("{program} is neither gcc nor clang; name one of them right after trcc's options")
        }
    }
}
