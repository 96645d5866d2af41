//! A folder to work in.

use crate::Run;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A folder in which commands run with the freshly built tools on `PATH`.
pub struct Scratch {
    folder: PathBuf,
    temporary: Option<TempDir>,
}

impl Scratch {
    /// An empty folder that is removed when dropped, unless the test failed and
    /// `KEEP_SCRATCH` is set.
    #[expect(clippy::new_without_default, reason = "it makes a folder")]
    pub fn new() -> Self {
        let temporary = TempDir::with_prefix("trtools-test-").unwrap();
        Self {
            folder: temporary.path().canonicalize().unwrap(),
            temporary: Some(temporary),
        }
    }

    /// A folder that stays, made if need be.
    pub fn at(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        Self {
            folder: folder.canonicalize().unwrap(),
            temporary: None,
        }
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        &self.folder
    }

    /// The full path of a file in the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// Writes a file, and makes the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Reads a text file.
    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.path(name);
        match fs::read(&path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    /// The sorted names in the folder.
    pub fn list(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    /// A command to run here; [`Run`] runs it under a watchdog.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = crate::methods::stand_ins()
            .into_iter()
            .chain([tools_folder()])
            .chain(std::env::split_paths(&inherited));
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        command.env("PATH", std::env::join_paths(path).unwrap());
        command.env("PWD", &self.folder).env("LC_ALL", "C");
        command.env("XDG_CACHE_HOME", tools_folder().join("test-cache"));
        // The caller's shell or `make test` may have set these, and they would change the builds.
        for name in [
            "TRACE_ORDFILE",
            "MAKEFLAGS",
            "MFLAGS",
            "MAKELEVEL",
            "CFLAGS",
            "CC",
            "CXX",
        ] {
            command.env_remove(name);
        }
        command
    }

    /// Runs a bash script here. It stops at the first command that fails,
    /// even one in the middle of a pipeline.
    pub fn sh(&self, script: impl AsRef<str>) -> crate::Outcome {
        let mut shell = self.command("bash");
        shell.args(["-e", "-o", "pipefail", "-c", script.as_ref()]);
        shell.run()
    }

    /// Records `command` here, and returns its output and how often it called
    /// each function.
    #[track_caller]
    pub fn record(&self, command: &str) -> (String, BTreeMap<String, u64>) {
        let output = self
            .sh(format!("tracex -o recorded -- {command}"))
            .ok_saying(" events, 0 lost");
        (
            output.stdout,
            crate::Trace::parse(&self.sh("trascii recorded").ok().stdout).calls(),
        )
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking()
            && std::env::var_os("KEEP_SCRATCH").is_some()
            && let Some(temporary) = self.temporary.take()
        {
            eprintln!("kept {}", temporary.keep().display());
        }
    }
}

/// The folder of the freshly built tools. Cargo puts a test in `deps/` below the tools,
/// and a benchmark beside them.
pub(crate) fn tools_folder() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let mut folders = program.ancestors().skip(1).take(2);
    let found = folders.find(|folder| folder.join("tracex").is_file());
    found
        .expect("build the tools first: cargo build")
        .to_owned()
}
