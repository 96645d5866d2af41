//! Runs the command, and stands in for it: signals to `tracex` reach it, once.

use crate::sys::child::{Child, Held};
use crate::sys::signals;
use libc::{
    SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGXFSZ,
};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use trtools_collect::Recording;
use trtools_inherited::{Blocked, Witness, set_ignored, shares_group};
use trtools_runtime::layout::VARIABLE;

/// What has happened outside the recording.
#[derive(Default)]
pub struct News {
    /// The command's status, as a shell gives it.
    pub status: OnceLock<u8>,
    /// Whether `tracex` was told to stop, with no command left to pass that to.
    pub interrupted: AtomicBool,
    /// Whether Ctrl-C was typed.
    pub keyboard_interrupt: AtomicBool,
    /// Whether the command died of SIGINT.
    pub died_of_interrupt: AtomicBool,
    /// Whether SIGUSR1 has asked for a snapshot.
    pub snapshot: AtomicBool,
}

impl News {
    /// Dies of Ctrl-C if the command did: only then does a shell give up its loop or script.
    pub fn repeat_interrupt(&self) {
        if self.keyboard_interrupt.load(SeqCst) && self.died_of_interrupt.load(SeqCst) {
            signals::suffer(SIGINT);
        }
    }
}

/// Says why `program` did not start, and gives the status that a shell would.
pub fn cannot_run(program: &OsStr, error: &io::Error) -> ExitCode {
    let (status, cure) = match error.kind() {
        io::ErrorKind::NotFound if !program.as_encoded_bytes().contains(&b'/') => {
            (127, "; a program in this folder is ./NAME")
        }
        io::ErrorKind::NotFound if Path::new(program).exists() => {
            (127, "; its interpreter or dynamic loader is missing")
        }
        io::ErrorKind::NotFound => (127, ""),
        _ => (126, ""),
    };
    trtools_cli::note(format_args!(
        "cannot run {}: {error}{cure}",
        program.display()
    ));
    ExitCode::from(status)
}

/// Takes this process's signals.
pub struct Supervisor {
    blocked: Blocked,
    witness: Option<Witness>,
}

impl Supervisor {
    /// Must be made before any thread or shared memory.
    pub fn new(for_command: bool) -> Self {
        // With SIGXFSZ blocked, a file over `ulimit -f` is an error like a full disk.
        let blocked = match for_command {
            true => Blocked::new(&Vec::from_iter(1..=libc::SIGRTMAX())),
            false => Blocked::new(&[SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGXFSZ]),
        };
        // While it is ignored, a child's status is thrown away.
        set_ignored(SIGCHLD, false);
        Self {
            blocked,
            witness: for_command.then(Witness::start).and_then(Result::ok),
        }
    }

    /// The process that it keeps beside this one, if any.
    pub fn helper(&self) -> Option<u32> {
        self.witness.as_ref().map(Witness::id)
    }

    /// Makes the command's process, which waits to be released. It can join `recording`,
    /// and `tracer` may trace it.
    pub fn hold(
        &self,
        words: &[OsString],
        recording: Option<Recording>,
        tracer: Option<u32>,
    ) -> io::Result<Held> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command.envs(recording.map(|recording| (VARIABLE, recording.address())));
        Held::new(&mut command, tracer)
    }

    /// Watches signals and `child` from a thread, which calls `wake` when there is news.
    pub fn watch(
        mut self,
        mut child: Option<Child>,
        has_ring: bool,
        wake: impl Fn() + Send + 'static,
    ) -> io::Result<Arc<News>> {
        let news = Arc::new(News::default());
        let shared_news = news.clone();
        std::thread::Builder::new().spawn(move || {
            loop {
                let next = self.blocked.wait();
                news.keyboard_interrupt
                    .fetch_or(next == (SIGINT, 0), SeqCst);
                match (next, &mut child) {
                    ((SIGCHLD, _), Some(running)) => {
                        if let Some(status) = running.try_wait() {
                            (child, self.witness) = (None, None);
                            let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
                            news.died_of_interrupt
                                .store(status.signal() == Some(SIGINT), SeqCst);
                            news.status.get_or_init(|| code as u8);
                        } else if let Some(signal @ (SIGTSTP | SIGTTIN | SIGTTOU)) =
                            signals::stopped_by(running.id())
                            && File::open("/dev/tty").is_ok()
                        {
                            // The shell is waiting for this process, not that one.
                            signals::suffer(signal);
                        }
                    }
                    ((SIGUSR1, _), _) if has_ring => news.snapshot.store(true, SeqCst),
                    ((_, sender), _) if sender == std::process::id() => {}
                    ((signal, sender), Some(running)) => self.pass_on(signal, sender, running.id()),
                    ((SIGINT | SIGQUIT | SIGTERM | SIGHUP, _), None) => {
                        news.interrupted.store(true, SeqCst)
                    }
                    ((SIGTSTP, _), None) => signals::suffer(SIGTSTP),
                    (_, None) => {}
                }
                wake();
            }
        })?;
        Ok(shared_news)
    }

    fn pass_on(&self, signal: i32, sender: u32, child: u32) {
        let to_group = self
            .witness
            .as_ref()
            .map_or(sender == 0, |witness| witness.saw(signal));
        if sender != child && !(to_group && shares_group(child)) {
            signals::send(child, signal);
        }
    }
}
