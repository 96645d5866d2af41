//! Lets `make test-probes` run the same tests with the tools' other methods.

use crate::scratch::tools_folder;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;

/// If `PROBE_METHOD` is `stop` or `fast`, a folder of scripts that stand in for the tools. They add that
/// option to any command that has neither.
pub fn stand_ins() -> Option<PathBuf> {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let method = std::env::var("PROBE_METHOD").ok()?;
        let folder = tools_folder().join(format!("with-{method}"));
        fs::create_dir_all(&folder).unwrap();
        let tools = if method == "stop" {
            &["trpid"][..]
        } else {
            &["trpid", "truss", "tracer"]
        };
        for name in tools {
            let tool = tools_folder().join(name).display().to_string();
            let script = format!(
                "#!/bin/sh\nunset PWD\ncase \" $* \" in *' --stop '* | *' --fast '*) exec '{tool}' \"$@\";; esac\nexec '{tool}' --{method} \"$@\"\n"
            );
            fs::write(folder.join(name), script).unwrap();
            fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        Some(folder)
    });
    FOLDER.clone()
}
