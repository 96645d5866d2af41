//! The kernel, and the guests that run it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use trtools_testkit::{Run, Scratch, Trace, have, repository};

/// Long enough for a build on one loaded core.
const LIMIT: Duration = Duration::from_secs(3600);

/// One of the scripts in `examples/kernel`.
pub fn script(name: &str) -> PathBuf {
    repository().join("examples/kernel").join(name)
}

/// The compiler of the kernel and its modules.
pub fn compiler() -> String {
    std::env::var("KERNEL_CC").unwrap_or("gcc".into())
}

/// The file of options that `KERNEL_CONFIG` adds to the demo's.
pub fn more_options() -> Option<PathBuf> {
    let name = std::env::var("KERNEL_CONFIG").ok()?;
    Some(repository().join(format!("tests/kernel/{name}.config")))
}

/// The folder that the kernel has been built in, unless a tool is missing.
pub fn kernel() -> Option<&'static Path> {
    static FOLDER: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let sources = std::env::var("LINUX_ARCHIVE");
    let sources = (sources.as_deref()).unwrap_or("/usr/src/linux-source-6.1.tar.xz");
    let tools = [sources, "/bin/busybox", &compiler()];
    let more = ["qemu-system-x86_64", "gcc", "flex", "bison", "bc"];
    if !tools.into_iter().chain(more).all(have) {
        return None;
    }
    let built = FOLDER.get_or_init(|| {
        let name = std::env::var("KERNEL_FOLDER").unwrap_or("kernel".into());
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name(name);
        let scratch = Scratch::new();
        let mut build = scratch.command(script("build"));
        let outcome = build.arg(&folder).args(more_options()).run_within(LIMIT);
        (outcome.status == 0)
            .then_some(folder)
            .ok_or(outcome.to_string())
    });
    Some(built.as_ref().unwrap_or_else(|failure| panic!("{failure}")))
}

/// The kernel's function that does `operation` to a pipe, which newer releases have renamed.
pub fn of_pipes(operation: &str) -> String {
    let symbols = fs::read_to_string(kernel().unwrap().join("linux/System.map")).unwrap();
    let is_renamed = symbols.contains(" anon_pipe_read\n");
    format!("{}pipe_{operation}", if is_renamed { "anon_" } else { "" })
}

/// A guest's folder: its job and files, and later its results.
pub struct Guest(pub Scratch);

impl Guest {
    /// Gets a guest ready to run `job`, in a folder that stays for a look after a failure.
    pub fn new(name: &str, job: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = fs::remove_dir_all(&folder);
        let scratch = Scratch::at(&folder);
        scratch.write("job", job);
        scratch.write("work.c", include_str!("work.c"));
        scratch
            .sh("mkdir files; gcc -O2 -Wall -Wextra -Werror -static -pthread -o files/work work.c")
            .ok();
        (scratch
            .command(script("static-tracex"))
            .arg("files/tracex")
            .run())
        .ok();
        Self(scratch)
    }

    /// Runs the job, and returns its output. Whenever the guest asks for an NMI, this saves
    /// the start of the kernel's bit vector as `mask<k>`, and sends one.
    pub fn boot(&self, kernel: &Path) -> String {
        let symbols = fs::read_to_string(kernel.join("linux/System.map")).unwrap();
        let mask = symbols
            .lines()
            .find_map(|line| line.strip_suffix(" D _trmask"))
            .unwrap();
        self.0
            .sh("mkfifo monitor.in; touch monitor.out console.log")
            .ok();
        let monitor = File::options()
            .read(true)
            .write(true)
            .open(self.0.path("monitor.in"));
        let (mut monitor, is_over) = (monitor.unwrap(), AtomicBool::new(false));
        let outcome = std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut sent = 0;
                while !is_over.load(SeqCst) {
                    if self
                        .0
                        .read("console.log")
                        .contains(&format!("wanted: NMI {sent}."))
                    {
                        writeln!(monitor, "memsave 0x{mask} 1024 mask{sent}\nnmi").unwrap();
                        sent += 1;
                    }
                    std::thread::sleep(Duration::from_millis(5));
                }
            });
            let mut boot = self.0.command(script("boot"));
            boot.arg(kernel).args([".", "-monitor", "pipe:monitor"]);
            let outcome = scope.spawn(move || boot.run_within(LIMIT / 4)).join();
            is_over.store(true, SeqCst);
            outcome
        });
        let output = outcome.unwrap().ok().stdout;
        let log = self.0.read("dmesg");
        for trouble in ["BUG", "WARNING", "Call Trace", "stall"] {
            assert!(!log.contains(trouble), "{log}");
        }
        output
    }

    /// What a check wrote to standard error, once its status is seen to be `status`.
    #[track_caller]
    pub fn messages(&self, check: &str, status: i32) -> String {
        let messages = self.0.read(format!("{check}.err"));
        let found = self.0.read(format!("{check}.status"));
        assert_eq!(found.trim(), status.to_string(), "{check}: {messages}");
        messages
    }

    /// The text of a check's trace, which lost nothing.
    #[track_caller]
    pub fn text(&self, check: &str) -> String {
        let messages = self.messages(check, 0);
        assert!(messages.contains(" events, 0 lost"), "{messages}");
        self.0.sh(format!("trascii {check}")).ok().stdout
    }

    /// The same, parsed.
    #[track_caller]
    pub fn trace(&self, check: &str) -> Trace {
        Trace::parse(&self.text(check))
    }
}

/// The guest that has run `checks.job`, unless a tool is missing.
pub fn checked() -> Option<&'static Guest> {
    static GUEST: OnceLock<Option<Guest>> = OnceLock::new();
    let kernel = kernel()?;
    let run = || {
        let guest = Guest::new("kernel-checks", include_str!("checks.job"));
        write_other_builds(&guest.0, &kernel.join("linux"));
        crate::modules::build(&guest.0, &kernel.join("linux"));
        guest.boot(kernel);
        guest
    };
    let guest = GUEST.get_or_init(|| std::panic::catch_unwind(run).ok());
    Some(
        guest
            .as_ref()
            .expect("the guest failed, as another test shows"),
    )
}

/// Files that differ from the kernel's own as little as another build's could.
fn write_other_builds(scratch: &Scratch, linux: &Path) {
    let spoil = |from: &str, to: &str, mark: &[u8], offset: usize| {
        let mut bytes = fs::read(linux.join(from)).unwrap();
        let at = bytes
            .windows(mark.len())
            .rposition(|part| part == mark)
            .unwrap();
        bytes[at + offset] ^= 1;
        scratch.write(Path::new("files").join(to), bytes);
    };
    spoil("vmlinux", "other.vmlinux", b"\x14\0\0\0\x03\0\0\0GNU\0", 12);
    spoil("arch/x86/boot/bzImage", "other.bzImage", b"#1 SMP", 1);
    spoil("System.map", "other.map", b"0 D _trmask", 0);
    spoil("ordfile", "other.ordfile", b" ksys_read\n", 1);
}
