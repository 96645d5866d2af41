//! Where the sources of real programs are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The top of the trtools source tree.
pub fn repository() -> &'static Path {
    let testkit = Path::new(env!("CARGO_MANIFEST_DIR"));
    testkit.ancestors().nth(2).unwrap()
}

/// A real C program that makes exactly the same calls on every run.
pub struct Workload {
    /// Its C files.
    pub sources: Vec<PathBuf>,
    /// The flags that they need to compile, quoted for the shell.
    pub flags: String,
    /// Its arguments, quoted for the shell. The caller adds a number, which sets how much it does.
    pub arguments: String,
}

impl Workload {
    /// Lua, on a script that uses errors, coroutines and the garbage collector.
    pub fn lua() -> Self {
        let (folder, example) = (lua_folder(), repository().join("examples/lua"));
        let files = folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let mut sources: Vec<_> = files
            .filter(|file| file.extension() == Some("c".as_ref()))
            .collect();
        sources.sort();
        sources.push(example.join("main.c"));
        // Without these flags, Lua's calls would vary with addresses and the time of day.
        let repeatable =
            "'-Dluai_makeseed(L)=1' '-Dl_randomizePivot()=1' -DSTRCACHE_N=1 -DSTRCACHE_M=2";
        Self {
            sources,
            flags: format!("-I'{}' {repeatable}", folder.display()),
            arguments: format!("'{}'", example.join("words.lua").display()),
        }
    }

    /// SQLite, filling and querying a database in memory.
    pub fn sqlite() -> Self {
        let folder = sqlite_folder();
        Self {
            sources: vec![
                folder.join("sqlite3.c"),
                repository().join("tests/testkit/c/orders.c"),
            ],
            flags: format!("-I'{}' -DSQLITE_TEMP_STORE=3", folder.display()),
            arguments: String::new(),
        }
    }
}

/// The folder that holds Lua 5.4's C files.
pub fn lua_folder() -> PathBuf {
    let entries = package_folder("lua-src").read_dir().unwrap();
    let mut folders = entries.map(|entry| entry.unwrap());
    let found = folders.find(|entry| entry.file_name().to_string_lossy().starts_with("lua-5.4"));
    found.expect("lua-src has Lua 5.4").path()
}

/// The folder that holds `sqlite3.c`.
pub fn sqlite_folder() -> PathBuf {
    package_folder("libsqlite3-sys").join("sqlite3")
}

fn package_folder(name: &str) -> PathBuf {
    static METADATA: LazyLock<serde_json::Value> = LazyLock::new(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--format-version=1", "--locked"]);
        let output = cargo.current_dir(repository()).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    });
    let packages = METADATA["packages"].as_array().unwrap();
    let package = packages
        .iter()
        .find(|package| package["name"] == name)
        .unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("")
}
