//! Where the sources of real programs are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The top of the trtools source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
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
