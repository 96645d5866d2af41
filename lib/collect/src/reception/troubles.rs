//! Puts into words what a program's runtime could not do.

use rustc_hash::FxHashMap;
use trtools_cli::warn;
use trtools_runtime::layout::desk::*;

/// Warns of each trouble once for each program, and only for the first few programs.
#[derive(Default)]
pub struct Troubles {
    /// By what was said: the names of the processes that it was said of.
    said: FxHashMap<String, Vec<String>>,
}

impl Troubles {
    /// Warns of one of the `TROUBLE_` constants.
    pub fn report(&mut self, pid: u32, name: Option<&str>, trouble: u32) {
        self.say(pid, name, describe(trouble));
    }

    /// Warns of anything else. The `text` goes on from "process 12 (name)", and ends with the cure.
    pub fn say(&mut self, pid: u32, name: Option<&str>, text: &str) {
        const MOST: usize = 5;
        let name = name.map_or(String::new(), |name| format!(" ({})", name.escape_debug()));
        let names = self.said.entry(text.into()).or_default();
        if names.len() < MOST && !names.contains(&name) {
            let last = match names.len() + 1 {
                MOST => ". Any later ones are not named",
                _ => "",
            };
            warn(format_args!("process {pid}{name} {text}{last}"));
            names.push(name);
        }
    }
}

/// What to say of one of the `TROUBLE_` constants.
pub fn describe(trouble: u32) -> &'static str {
    match trouble {
        TROUBLE_NO_ROOM => {
            "is not traced, since the recording does not fit its address space; \
             raise its `ulimit -v`, or lower --buffer or --ring"
        }
        TROUBLE_PRIVILEGED => {
            "is not traced, since it gained privileges by set-uid, set-gid or file capabilities; \
             attach to it as root with `tracex -p`, or run a copy without them"
        }
        TROUBLE_NO_POOL => {
            "could not map the buffers, so its events take a slower path; \
             raise its `ulimit -v`, or lower --buffer or --ring"
        }
        TROUBLE_NO_RSEQ => {
            "has no restartable sequences, so its events take a slower path; \
             run it on glibc 2.35 or later, with no emulator, and leave glibc.pthread.rseq on"
        }
        TROUBLE_HIDDEN_CHILDREN => {
            "may have children that share its memory, so its events take a slower path; \
             start them with fork, vfork or pthread_create in place of clone"
        }
        TROUBLE_LOCKED => {
            "called mlockall while the recording could not be unmapped, so that is locked too, \
             and the call may have failed; raise its `ulimit -l`, or give --buffer 256K"
        }
        TROUBLE_MADE_UP => {
            "has a thread that tracex could not identify in time, so it is shown by an id above 1000000000, \
             and ends only with the recording; run tracex as root, and don't stop it"
        }
        TROUBLE_LEFT_BEHIND => {
            "was held up while the recording moved to files, so an event is missing; \
             run tracex as root, and nothing has to move"
        }
        TROUBLE_NO_FILES => {
            "is not traced, since it had too few free descriptors to take the recording; raise its `ulimit -n`"
        }
        TROUBLE_STRICT => {
            "is not traced from here on, since it enters strict seccomp mode; \
             leave that step out while you trace it"
        }
        _ => "is not traced, since another release of trtools built it; rebuild it",
    }
}
