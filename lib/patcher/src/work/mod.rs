//! The patcher's process. Each order gets a thread, which stops its program for as long as it must.
//!
//! It keeps nothing about a process. What has been done to one is read from its [`region`]s,
//! so a forked child needs no attention, and one patcher can clean up after another.

mod agent;
mod attach;
mod collector;
mod files;
mod follow;
mod install;
mod modules;
mod region;
mod remarks;
mod restore;
mod surroundings;
mod sync;
mod syscalls;
mod text;
mod threads;
mod unwinder;
mod wanted;
mod words;

use crate::Rule;
use crate::link::{Order, Report, Setup};
use anyhow::Result;
use borsh::BorshDeserialize;
use collector::Collector;
use files::Files;
use remarks::Remarks;
use rustc_hash::FxHashSet;
use std::io;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, OnceLock, RwLock, mpsc};
use trtools_inherited::Blocked;
use trtools_runtime::layout::desk::ERRAND_EXEC;

const NAME: &std::ffi::CStr = c"tracex-patcher";

/// What the threads share.
struct Work {
    setup: Setup,
    rules: Vec<Rule>,
    collector: Collector,
    files: Files,
    remarks: Remarks,
    /// The programs that have been patched, each known by [`modules::image_of`].
    images: Mutex<FxHashSet<u64>>,
    /// The program of a command that is a script, which is its interpreter.
    script: OnceLock<u64>,
    /// Set if the recording began by attaching.
    is_attached: OnceLock<()>,
    /// False once code is being put back. Whoever patches holds it for reading.
    is_open: RwLock<bool>,
    /// One thread at a time patches a process. It takes the lock that the id falls on.
    turns: [Mutex<()>; 32],
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Takes orders until the collector hangs up.
pub fn run() -> Result<ExitCode> {
    // Whatever ends the collector must leave this process to clean up.
    let _blocked = Blocked::new(&Vec::from_iter(1..=libc::SIGRTMAX()));
    let _ = rustix::process::setsid();
    let _ = rustix::thread::set_name(NAME);
    trtools_inherited::release_inherited_files(&[0, 1, 2]);
    let mut orders = io::stdin().lock();
    let setup = Setup::deserialize_reader(&mut orders)?;
    let rules = setup.choice.rules.iter().map(|text| Rule::parse(text));
    let (answers, answered) = mpsc::channel();
    let work: &Work = Box::leak(Box::new(Work {
        rules: rules.collect::<Result<_>>()?,
        setup,
        collector: Collector::new(answered)?,
        files: Files::default(),
        remarks: Remarks::default(),
        images: Mutex::default(),
        script: OnceLock::new(),
        is_attached: OnceLock::new(),
        is_open: RwLock::new(true),
        turns: Default::default(),
    }));
    while let Ok(order) = Order::deserialize_reader(&mut orders) {
        if let Order::Answer(answer) = order {
            let _ = answers.send(answer);
        } else if let Err(error) = std::thread::Builder::new().spawn(move || work.carry_out(order))
        {
            trtools_cli::warn(format_args!(
                "the patcher gives up, since it can't start a thread: {error}"
            ));
            break;
        }
    }
    drop(answers);
    *work.is_open.write().unwrap_or_else(|it| it.into_inner()) = false;
    let images = std::mem::take(&mut *lock(&work.images));
    work.restore_all(&images, &|owner| owner == work.setup.cookie);
    work.remark_on_rules();
    Ok(ExitCode::SUCCESS)
}

impl Work {
    fn carry_out(&self, order: Order) {
        let ready = |result: Result<()>| {
            let result = result.map_err(|error| format!("{error:#}"));
            self.collector.tell(&Report::Ready(result));
        };
        match order {
            Order::Launch { pid } => self.launch(pid, ready),
            Order::Attach { pid } => ready(self.attach(pid)),
            Order::Errand { tid, errand } => {
                let release = Release(self, tid);
                // Any traced program can write any id to the recording.
                match errand {
                    _ if !self.is_patched(tid) => {}
                    ERRAND_EXEC => self.follow_exec(tid, release),
                    _ => self.patch_new_libraries(tid),
                }
            }
            Order::Answer(_) => {}
        }
    }
}

/// Ends a thread's errand when it is dropped.
struct Release<'a>(&'a Work, u32);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.collector.tell(&Report::EndErrand { tid: self.1 });
    }
}
