//! The collector's end of the patcher.

use crate::link::{self, Order, Record, Report, Setup};
use crate::{Choice, VARIABLE};
use anyhow::{Context, Result, anyhow};
use borsh::BorshDeserialize;
use std::io::BufReader;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use trtools_collect::Recording;
use trtools_collect::memory::{Message, QueueWriter};
use trtools_replay::catalog::{ModuleFile, SlotCatalog};
use trtools_runtime::layout::agent::LAST_SYSCALL;

const GONE: &str = "the patcher has ended";

/// The patcher, as the collector sees it.
pub struct Patcher {
    process: Child,
    recording: Recording,
    line: Arc<Line>,
    /// The reports that only the collector's own thread can deal with.
    reports: Receiver<Report>,
}

struct Line {
    /// Gone once either side has hung up.
    orders: Mutex<Option<ChildStdin>>,
    unread_reports: AtomicUsize,
}

impl Line {
    fn send(&self, order: &Order) -> bool {
        let mut orders = self.orders.lock().expect("no holder panics");
        (orders.as_mut()).is_some_and(|pipe| link::send(pipe, order).is_ok())
    }

    fn hang_up(&self) {
        self.orders.lock().expect("no holder panics").take();
    }
}

impl Patcher {
    /// Starts it. `syscall_name` gives the name for a system call's number.
    pub fn start(
        recording: Recording,
        choice: &Choice,
        catalog: &mut SlotCatalog,
        syscall_name: fn(u32) -> String,
    ) -> Result<Self> {
        let mut process = (Command::new("/proc/self/exe").arg0("patcher"))
            .env(VARIABLE, "")
            // With huge pages, planning is a tenth quicker.
            .env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start the patcher; is /proc mounted?")?;
        let numbers = (0..=LAST_SYSCALL).filter(|_| choice.syscalls);
        let setup = Setup {
            choice: choice.clone(),
            segment: recording.segment.id(),
            cookie: recording.cookie(),
            door: recording.door().unwrap_or(0),
            network: recording.network(),
            syscall_words: numbers
                .map(|number| recording.slot_for_syscall(&syscall_name(number), catalog))
                .collect(),
            any_syscall: recording.slot_for_any_syscall(),
        };
        let (mut orders, pipe) = (process.stdin.take().zip(process.stdout.take())).context(GONE)?;
        link::send(&mut orders, &setup).context(GONE)?;
        let line = Arc::new(Line {
            orders: Mutex::new(Some(orders)),
            unread_reports: AtomicUsize::new(0),
        });
        let (for_errands, for_listener) = (line.clone(), line.clone());
        recording.run_errands(move |tid, errand| for_errands.send(&Order::Errand { tid, errand }));
        let (sender, reports) = mpsc::channel();
        std::thread::Builder::new()
            .spawn(move || listen(pipe, &for_listener, &sender, recording))?;
        Ok(Self {
            process,
            recording,
            line,
            reports,
        })
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Has it follow a process that is about to run the command.
    pub fn launch(&self, pid: u32, catalog: &mut SlotCatalog) -> Result<()> {
        self.carry_out(&Order::Launch { pid }, catalog)
    }

    /// Has it patch a running process, and returns when it has.
    pub fn attach(&self, pid: u32, catalog: &mut SlotCatalog) -> Result<()> {
        self.carry_out(&Order::Attach { pid }, catalog)
    }

    fn carry_out(&self, order: &Order, catalog: &mut SlotCatalog) -> Result<()> {
        self.line.send(order);
        loop {
            match self.reports.recv().ok().context(GONE)? {
                Report::Ready(result) => return result.map_err(|reason| anyhow!(reason)),
                question => self.answer(question, catalog),
            }
        }
    }

    /// Whether it waits for [`Self::attend`].
    pub fn has_question(&self) -> bool {
        self.line.unread_reports.load(SeqCst) > 0
    }

    /// Answers its questions.
    pub fn attend(&self, catalog: &mut SlotCatalog) {
        while let Ok(question) = self.reports.try_recv() {
            self.answer(question, catalog);
        }
    }

    fn answer(&self, question: Report, catalog: &mut SlotCatalog) {
        if let Report::Table {
            tid,
            path,
            build_id,
            table,
        } = question
        {
            self.line.unread_reports.fetch_sub(1, SeqCst);
            let answer = catalog.add_file(table, || ModuleFile { path, build_id });
            let answer = answer.map(|it| self.recording.table_for(&it, tid, catalog));
            (self.line).send(&Order::Answer(answer.map_err(|error| format!("{error:#}"))));
        }
    }
}

/// Has it put all code back, and waits for that.
impl Drop for Patcher {
    fn drop(&mut self) {
        self.line.hang_up();
        if self.process.wait().is_ok_and(|it| it.code().is_none()) {
            trtools_cli::warn(
                "the patcher was killed, so later libraries and programs were not patched, \
                 and any process that is still running keeps its patches until the next `tracex --patch -p`",
            );
        }
    }
}

fn listen(pipe: ChildStdout, line: &Line, reports: &Sender<Report>, recording: Recording) {
    let (mut pipe, mut queue) = (BufReader::new(pipe), QueueWriter::of(recording));
    let mut holds = rustc_hash::FxHashMap::default();
    while let Ok(report) = Report::deserialize_reader(&mut pipe) {
        match report {
            Report::Following {
                tid,
                has_ended: false,
            } => _ = holds.insert(tid, recording.begin_hold(tid)),
            Report::Following { tid, .. } => _ = holds.remove(&tid),
            Report::EndErrand { tid } => recording.end_errand(tid),
            Report::Record(record) => {
                let sent = queue.as_mut().map(|queue| queue.send(message(&record)));
                let answer = sent.and_then(Result::ok).map(|()| Vec::new());
                line.send(&Order::Answer(answer.ok_or_else(String::new)));
            }
            Report::Ready(_) => _ = reports.send(report),
            Report::Table { .. } => {
                line.unread_reports.fetch_add(1, SeqCst);
                let _ = reports.send(report);
                recording.ring();
            }
        }
    }
    line.hang_up();
    recording.end_all_errands();
}

fn message(record: &Record) -> Message {
    Message {
        kind: record.kind,
        pid: record.pid,
        tid: record.pid,
        cpu: record.cpu,
        word: record.word,
        place: record.place,
        thread_pointer: record.thread_pointer,
    }
}
