//! Adds the kernel's runtime and driver to a tree of Linux sources.

use crate::layout::{self, kernel};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::Path;
use trtools_cli::Output;

const FOLDER: &str = "drivers/trtools";

const FILES: [(&str, &str); 9] = [
    ("port.h", include_str!("../kernel/port.h")),
    ("record.c", include_str!("../kernel/record.c")),
    ("Kconfig", include_str!("../kernel/linux/Kconfig")),
    ("Makefile", include_str!("../kernel/linux/Makefile")),
    ("driver.h", include_str!("../kernel/linux/driver.h")),
    ("device.c", include_str!("../kernel/linux/device.c")),
    ("modules.c", include_str!("../kernel/linux/modules.c")),
    ("port.c", include_str!("../kernel/linux/port.c")),
    ("hooks.S", include_str!("../kernel/linux/hooks.S")),
];

const NAMES_SECTION: &str = "#ifdef CONFIG_TRTOOLS
\ttrtools_names : AT(ADDR(trtools_names) - LOAD_OFFSET) {
\t\t__start_trtools_names = .;
\t\tKEEP(*(trtools_names))
\t\t__stop_trtools_names = .;
\t}
#endif
";

const MODULE_NOTICE: &str = "#ifdef CONFIG_TRTOOLS
\t{
\t\tvoid trtools_add_module(struct module *module, void *table, unsigned int bytes);
\t\tunsigned int bytes;
\t\tvoid *table = section_objs(info, \"trtools_names\", 1, &bytes);

\t\ttrtools_add_module(mod, table, bytes);
\t}
#endif
";

/// Lines for one of the tree's own files.
struct Addition {
    file: &'static str,
    lines: &'static str,
    /// The line that they go before, and where that is in words; `None` for the end.
    before: Option<(&'static str, &'static str)>,
}

const ADDITIONS: [Addition; 4] = [
    Addition {
        file: "drivers/Kconfig",
        lines: "source \"drivers/trtools/Kconfig\"\n",
        before: None,
    },
    Addition {
        file: "drivers/Makefile",
        lines: "obj-$(CONFIG_TRTOOLS) += trtools/\n",
        before: None,
    },
    Addition {
        file: "arch/x86/kernel/vmlinux.lds.S",
        lines: NAMES_SECTION,
        before: Some(("\tBUG_TABLE\n", "after its .data")),
    },
    Addition {
        file: "kernel/module/main.c",
        lines: MODULE_NOTICE,
        before: Some((
            "\t/* Module is ready to execute: parsing args may do that. */\n",
            "to load_module, before it parses the arguments",
        )),
    },
];

impl Addition {
    /// The file's text with the lines in it, once.
    fn apply(&self, tree: &Path) -> Result<String> {
        let path = tree.join(self.file);
        let mut text = fs::read_to_string(&path).with_context(|| {
            format!(
                "cannot read {}; name the top folder of Linux's sources",
                path.display()
            )
        })?;
        if text.contains(self.lines) {
            return Ok(text);
        }
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let at = match self.before {
            None => text.len(),
            Some((line, place)) => text.find(line).with_context(|| {
                format!(
                    "{} has changed since Linux 6.1; add these lines {place}, and try again:\n{}",
                    path.display(),
                    self.lines
                )
            })?,
        };
        text.insert_str(at, self.lines);
        Ok(text)
    }
}

/// Writes `drivers/trtools`, and names it in the tree's own files. A file that
/// is right already is not touched, so `make` rebuilds only what has changed.
pub fn install(tree: &Path) -> Result<()> {
    ensure!(
        tree.join("Kbuild").is_file(),
        "{} is not a tree of Linux sources; name the folder that holds Kbuild",
        tree.display()
    );
    let edited = (ADDITIONS.iter())
        .map(|addition| Ok((tree.join(addition.file), addition.apply(tree)?)))
        .collect::<Result<Vec<_>>>()?;
    let folder = tree.join(FOLDER);
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let files = FILES.map(|(name, text)| (name, text.to_owned()));
    let own = files.into_iter().chain(headers());
    for (path, text) in own
        .map(|(name, text)| (folder.join(name), text))
        .chain(edited)
    {
        if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            Output::write_whole(&path, text.as_bytes())?;
        }
    }
    Ok(())
}

/// The layouts. They are kept apart because the first has names that Linux uses too.
fn headers() -> [(&'static str, String); 2] {
    const HEADING: &str = "/* SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0 */\n\
                           /* Written by trinsert. */\n";
    let lanes = format!(
        "{HEADING}#ifdef __ASSEMBLER__\n{}#else\n{}#endif\n",
        layout::in_assembly(),
        layout::in_c()
    );
    let device = format!(
        "{HEADING}#ifdef __ASSEMBLER__\n{}#else\n#define DEVICE_VERSION {:#x}u\n{}#endif\n",
        kernel::in_assembly(),
        kernel::VERSION,
        kernel::in_c()
    );
    [("lanes.h", lanes), ("device.h", device)]
}
