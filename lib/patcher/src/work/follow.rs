//! Follows a thread through `exec`, and patches the new program before its own code runs.

use super::sync::Occasion;
use super::syscalls::is_one_of;
use super::threads::{self, LONGEST_PATIENCE};
use super::{Release, Work, modules};
use crate::link::{Record, Report};
use anyhow::{Result, anyhow, ensure};
use libc::{
    SYS_arch_prctl, SYS_execve, SYS_execveat, SYS_rseq, SYS_set_robust_list, SYS_set_tid_address,
};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use trtools_collect::memory::Message;
use trtools_probe::{Call, Memory, Step, Visit};
use trtools_procfs as procfs;
use trtools_runtime::layout::{
    RECORD_SYSCALL_ENTRY, RECORD_SYSCALL_EXIT, RECORD_THREAD_END, STACK_BITS,
};

const PRIVILEGED: &str =
    "it gains privileges by set-uid, set-gid or file capabilities; attach to it as root with -p";

impl Work {
    /// Follows the command's process. `ready` is called when it can run, or with the reason that it can't.
    pub fn launch(&self, pid: u32, ready: impl FnOnce(Result<()>)) {
        match Visit::begin(pid, LONGEST_PATIENCE) {
            Ok(visit) => {
                ready(Ok(()));
                self.follow(visit, true);
            }
            Err(_) => ready(Err(anyhow!(procfs::why_untraceable(pid)))),
        }
    }

    pub fn follow_exec(&self, tid: u32, release: Release) {
        let visit = Visit::begin(tid, LONGEST_PATIENCE);
        if visit.is_err() && !threads::has_ended(tid) {
            let reason = procfs::why_untraceable(tid);
            self.remarks.warn_of(
                tid,
                &format!("runs a program that is not patched: {reason}"),
            );
        }
        drop(release);
        visit
            .into_iter()
            .for_each(|visit| self.follow(visit, false));
    }

    /// The collector is told, so that it does not take the thread's stops for the program's own sleeps.
    fn follow(&self, visit: Visit, is_command: bool) {
        let tid = visit.tid();
        let tell = |has_ended| self.collector.tell(&Report::Following { tid, has_ended });
        tell(false);
        self.patch_new_program(visit, is_command);
        tell(true);
    }

    fn patch_new_program(&self, mut visit: Visit, is_command: bool) {
        let Ok(Some(program)) = self.run_to_exec(&mut visit, is_command) else {
            return;
        };
        let pid = visit.tid();
        if is_command && is_script(&program) && self.setup.choice.has_functions() {
            modules::image_of(pid)
                .into_iter()
                .for_each(|image| _ = self.script.set(image));
            self.remarks.note_script(&program, pid);
        }
        let result = self.start(&mut visit);
        if let Some(error) = result.err().filter(|it| !threads::is_an_end(it, pid)) {
            self.remarks.warn_of(
                pid,
                &format!("runs unpatched, and so do its children: {error:#}"),
            );
        }
    }

    /// Returns the file that was run, unless `execve` failed or the thread has to be let go.
    fn run_to_exec(&self, visit: &mut Visit, is_command: bool) -> Result<Option<PathBuf>> {
        /// A signal handler may have jumped away from the call.
        const MOST_STEPS: usize = 10_000;
        let mut program = None;
        for _ in 0..MOST_STEPS {
            match visit.step()? {
                Step::Entry(call) if [SYS_execve, SYS_execveat].contains(&(call.number as i64)) => {
                    let path = program.insert(program_of(&call, visit.tid()));
                    // The kernel would not raise the privileges of a thread that we hold.
                    if is_privileged(path) {
                        let name = path.file_name().unwrap_or_default().display();
                        self.remarks
                            .warn(format!("{name} is not patched, since {PRIVILEGED}"));
                        break;
                    }
                }
                // The command is tried in each folder of PATH. Any other thread has an errand for each.
                Step::Exit if program.is_some() && !is_command => break,
                Step::Exec => return Ok(program),
                _ => {}
            }
        }
        Ok(None)
    }

    fn start(&self, visit: &mut Visit) -> Result<()> {
        visit.step()?;
        let pid = visit.tid();
        self.record(
            pid,
            Message {
                kind: RECORD_THREAD_END,
                ..Message::default()
            },
        );
        ensure!(
            procfs::open_memory(pid).is_ok(),
            "its file may not be read, so the kernel closes its memory; run tracex as root"
        );
        ensure!(visit.is_64_bit(), "it is not an x86_64 program");
        ensure!(
            procfs::auxiliary_value(pid, libc::AT_SECURE).is_none(),
            PRIVILEGED
        );
        modules::check_runs_natively(pid)?;
        if self.sets_thread_pointer(pid)? {
            self.run_until_thread_is_ready(visit)?;
        }
        self.sync(Occasion::Start(visit)).map(drop)
    }

    /// Whether a new program has a C library, as all but a few static ones do.
    fn sets_thread_pointer(&self, pid: u32) -> Result<bool> {
        let modules = modules::find(pid, &procfs::mappings(pid)?);
        let Some(alone) = modules.iter().find(|it| it.is_loader && it.is_executable) else {
            return Ok(true);
        };
        let file = self.files.plan(alone, pid)?;
        Ok(file
            .plan
            .syscalls
            .iter()
            .any(|call| is_one_of(call, &[SYS_arch_prctl])))
    }

    /// Hooks need the thread's id and its restartable sequences. The C library sets those up
    /// before it runs any constructor, and glibc's loader has mapped the libraries by then.
    fn run_until_thread_is_ready(&self, visit: &mut Visit) -> Result<()> {
        const ARCH_SET_FS: u64 = 0x1002;
        const GLIBC_SELF_OFFSET: u64 = 16;
        let (pid, mut thread_pointer) = (visit.tid(), None);
        let name = procfs::name_if_running(pid).unwrap_or_default();
        self.record(pid, Message::default().naming_thread(name.as_bytes()));
        loop {
            let Step::Entry(call) = visit.step()? else {
                continue;
            };
            let entry = Message {
                kind: RECORD_SYSCALL_ENTRY,
                word: call.number as u32,
                place: call.sp.wrapping_sub(8) & ((1 << STACK_BITS) - 1),
                ..Message::default()
            };
            self.record(pid, entry);
            visit.step()?;
            self.record(
                pid,
                Message {
                    kind: RECORD_SYSCALL_EXIT,
                    ..entry
                },
            );
            #[allow(non_upper_case_globals)]
            let is_ready = match (call.number as i64, thread_pointer) {
                (SYS_arch_prctl, _) if call.args[0] == ARCH_SET_FS => {
                    thread_pointer = Some(call.args[1]);
                    false
                }
                (_, None) | (SYS_set_robust_list, _) => false,
                // That is all that musl does. By now only glibc's thread points to itself there.
                (SYS_set_tid_address, Some(pointer)) => {
                    Memory::of(pid).read_u64(pointer + GLIBC_SELF_OFFSET) != Some(pointer)
                }
                (SYS_rseq, _) => true,
                // An older glibc has gone on to other things.
                _ => true,
            };
            if is_ready {
                self.record(
                    pid,
                    Message {
                        kind: RECORD_THREAD_END,
                        ..entry
                    },
                );
                return Ok(());
            }
        }
    }

    /// Records what a program's first thread does before it has sites, if system calls are wanted.
    fn record(&self, pid: u32, message: Message) {
        if self.setup.choice.syscalls {
            // It fails only when the recording is over.
            let _ = self.collector.ask(&Report::Record(Record {
                kind: message.kind,
                pid,
                cpu: message.cpu,
                word: message.word,
                place: message.place,
                thread_pointer: message.thread_pointer,
            }));
        }
    }
}

/// The path by which we reach the file that a thread is about to run.
fn program_of(call: &Call, tid: u32) -> PathBuf {
    let (folder, address) = match call.number as i64 {
        libc::SYS_execve => (libc::AT_FDCWD, call.args[0]),
        _ => (call.args[0] as i32, call.args[1]),
    };
    let mut path = Vec::new();
    Memory::of(tid).read_string(address, libc::PATH_MAX as usize, &mut path);
    procfs::path_seen_by(
        tid,
        (folder != libc::AT_FDCWD).then_some(folder),
        OsStr::from_bytes(&path).as_ref(),
    )
}

/// Whether running a file would give a process privileges that we lack.
fn is_privileged(path: &Path) -> bool {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let changes_ids = path.metadata().is_ok_and(|it| {
        it.mode() & libc::S_ISUID != 0 && it.uid() != user.as_raw()
            || it.mode() & libc::S_ISGID != 0 && it.gid() != group.as_raw()
    });
    !user.is_root()
        && (changes_ids
            || rustix::fs::getxattr(path, "security.capability", &mut [0_u8; 0]).is_ok())
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    std::fs::File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == *b"#!"
}
