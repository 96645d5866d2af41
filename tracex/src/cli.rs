//! The command line.

use crate::kernel;
use crate::settings::{Choice, ClockChoice, Settings, Subject};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;
use trtools_cli::{parse_size, parse_time};
use trtools_collect::perf;
use trtools_collect::values::Requests;
use trtools_format::pattern::Pattern;
use trtools_values::Request;

/// Run a program or attach to one, and record its function calls
#[derive(Parser)]
#[command(
    name = "tracex",
    version,
    override_usage = "tracex [OPTIONS] ORDFILE FUNCFILE OUT CMD [ARGS...]
       tracex [OPTIONS] ORDFILE FUNCFILE OUT KERNEL CMD [ARGS...]
       tracex [OPTIONS] [-o OUT] [-e PATTERN]... [-x PATTERN]... -- CMD [ARGS...]
       tracex [OPTIONS] [-o OUT] [-e PATTERN]... [-x PATTERN]... -p PID [--for SECONDS]",
    after_help = "A FUNCFILE has one pattern a line. A pattern is ALL, a name, file.c:name, a glob
or /regex/; a leading ! excludes. The events go to OUT.cpu<n>, a file for each CPU.
A program that was not built with trace points needs --patch. Its MODULE is a.out
for the executable, a library's name such as libc or 'libssl*', or ALL.
With a KERNEL (vmlinux, bzImage or System.map), the running kernel is recorded.
A VALUE is a parameter's name, argN or ret; then any of ->member, .member and [N];
then perhaps /d, /u, /x, /f or /s. Values may hold secrets, and so then may the trace.

Examples:
  tracex --why -A 'call@c->argv[0]->ptr/s' --slower call=10ms -p 4242
  tracex -A lookup -A 'open@arg0/s,ret/d' --libcalls -- ./server
  tracex --patch a.out -- /usr/bin/python3 app.py
  tracex --patch ALL --budget 10% -p 4242 --for 10
  tracex --libcalls -- ./prog
  tracex ordfile funcfile out ./prog input.txt
  tracex -e 'parse_*' -- ./prog input.txt
  tracex -p 4242 --for 10
  tracex --budget 10% -p 4242
  tracex ordfile funcfile out vmlinux ls /
  tracex --ring 16M --slower handle_request=5ms -- ./server"
)]
struct Arguments {
    /// What the files' names begin with [default: trace]
    #[arg(short, long, value_name = "OUT")]
    out: Option<PathBuf>,
    /// Enable the functions that match [default: ALL]
    #[arg(short, long, value_name = "PATTERN")]
    enable: Vec<String>,
    /// But not those that match this
    #[arg(short = 'x', long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Trace a module that nobody rebuilt: all its functions, or those that match
    #[arg(short = 'P', long, value_name = "MODULE[:PATTERN]", value_parser = parse_rule)]
    patch: Vec<String>,
    /// Trace the library functions that traced modules import, too
    #[arg(long)]
    libcalls: bool,
    /// Record arguments and results: all of them, or those that are listed
    #[arg(short = 'A', long, value_name = "PATTERN[@VALUE,...]", value_parser = parse_request)]
    args: Vec<(Request, Pattern)>,
    /// Record time off the CPU, as sched:blocked and sched:preempted
    #[arg(long)]
    sched: bool,
    /// Record page faults, as mem:fault
    #[arg(long)]
    faults: bool,
    /// All of --libcalls, --syscalls=fast, --sched and --faults that this machine allows
    #[arg(long)]
    why: bool,
    /// List the functions that can't be patched and the values that can't be had, and why
    #[arg(short, long)]
    verbose: bool,
    /// Record a running process, until Ctrl-C or its end
    #[arg(short, long, conflicts_with_all = ["words", "wait_all"], value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pid: Option<u32>,
    /// With -p: stop after this long
    #[arg(long = "for", value_name = "SECONDS", requires = "pid", value_parser = parse_seconds)]
    duration: Option<Duration>,
    /// When the buffers are full, count events as lost and don't wait
    #[arg(long)]
    drop: bool,
    /// Turn off the short, hot functions until tracing adds about this much time (10%)
    #[arg(long, value_name = "PERCENT", value_parser = parse_budget)]
    budget: Option<f64>,
    /// Keep only the newest events, at 16 bytes each (64M); SIGUSR1 saves a snapshot
    #[arg(long, value_name = "SIZE", value_parser = parse_ring)]
    ring: Option<u64>,
    /// Save a snapshot when a call takes longer (parse=5ms); implies --ring 16M
    #[arg(long, value_name = "NAME=TIME", value_parser = parse_limit)]
    slower: Vec<(String, u64)>,
    /// Save no more snapshots than this
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    max_snapshots: u32,
    /// Past that many, let a slower call replace the mildest snapshot
    #[arg(long, requires = "slower")]
    keep_worst: bool,
    /// Go on until the processes that outlive CMD have ended too
    #[arg(long)]
    wait_all: bool,
    /// Record only CMD's or PID's own process
    #[arg(long, conflicts_with = "wait_all")]
    no_children: bool,
    /// Record the running kernel, whose vmlinux, bzImage or System.map this is
    #[arg(long, value_name = "FILE", conflicts_with = "pid")]
    kernel: Option<PathBuf>,
    /// With a kernel: keep only the tasks of CMD and its descendants
    #[arg(long, conflicts_with = "pid")]
    only_cmd: bool,
    /// The size of each CPU's buffers, at 16 bytes an event [default: 4M, or 16M for a kernel]
    #[arg(long, value_name = "SIZE", value_parser = kernel::parse_buffer)]
    buffer: Option<u32>,
    /// Record system calls too, nested under their callers, as sys:NAME
    #[arg(long, value_enum, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "ptrace")]
    syscalls: Option<SyscallMethod>,
    /// Drain the buffers with this many threads [default: as many as the load needs]
    #[arg(long, value_name = "COUNT", conflicts_with_all = ["ring", "slower"])]
    workers: Option<NonZeroUsize>,
    /// Where times come from
    #[arg(long, value_enum, default_value_t = ClockChoice::Counter)]
    clock: ClockChoice,
    /// ORDFILE FUNCFILE OUT CMD [ARGS...], or -- CMD [ARGS...]
    #[arg(trailing_var_arg = true, hide = true)]
    words: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum SyscallMethod {
    /// Stop the program at each; the default, unless it is being patched
    Ptrace,
    /// Patch the code that makes them; code that is generated at run time is not seen
    Fast,
}

const EVENT_BYTES: u64 = 16;
const DEFAULT_RING: u64 = 16 << 20;

fn parse_rule(text: &str) -> Result<String, String> {
    let rule = trtools_patcher::Rule::parse(text);
    rule.map(|_| text.into())
        .map_err(|error| format!("{error:#}"))
}

fn parse_request(text: &str) -> Result<(Request, Pattern), String> {
    let request: Request = text.parse()?;
    let pattern = Pattern::parse(request.pattern()).map_err(|error| format!("{error:#}"))?;
    Ok((request, pattern))
}

fn parse_ring(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        ..1024 => Err("a ring takes at least 1K; write a size like 16M".into()),
        bytes => Ok(bytes),
    }
}

fn parse_budget(text: &str) -> Result<f64, String> {
    // Without its sign, a number like 0.1 might be meant as a share.
    match text
        .strip_suffix('%')
        .unwrap_or(text)
        .trim_end()
        .parse::<f64>()
    {
        Ok(percent)
            if percent.is_finite() && percent > 0.0 && (percent >= 1.0 || text.ends_with('%')) =>
        {
            Ok(percent / 100.0)
        }
        _ => Err("write a percentage above zero, like 10% or 0.5%".into()),
    }
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let unit = if text.ends_with(char::is_alphabetic) {
        ""
    } else {
        "s"
    };
    parse_time(&format!("{text}{unit}")).map(Duration::from_nanos)
}

fn parse_limit(text: &str) -> Result<(String, u64), String> {
    let (name, time) = text
        .rsplit_once('=')
        .ok_or("write it like handle_request=5ms")?;
    if name.starts_with("sched:") || name.starts_with("mem:") {
        return Err(
            "only functions and system calls can be watched; name the one that is held up".into(),
        );
    }
    Ok((name.into(), parse_time(time)?))
}

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    Arguments::command()
}

/// Parses a command line, the program's name included.
pub fn parse(all: Vec<OsString>) -> Result<Settings, clap::Error> {
    let usage =
        |message: &str| Arguments::command().error(ErrorKind::MissingRequiredArgument, message);
    let arguments = Arguments::try_parse_from(&all)?;
    let Arguments {
        mut words,
        enable,
        exclude,
        mut kernel,
        ..
    } = arguments;
    let after_dashes = all.len() > words.len() && all[all.len() - words.len() - 1] == "--";
    let has_patterns = arguments.out.is_some() || !enable.is_empty() || !exclude.is_empty();
    let (choice, out) = if after_dashes || arguments.pid.is_some() {
        (
            Choice::Patterns { enable, exclude },
            arguments.out.unwrap_or("trace".into()),
        )
    } else if has_patterns {
        return Err(usage("with -o, -e or -x, put -- before the command"));
    } else if let [ordfile, funcfile, out, _, ..] = &words[..] {
        let (ordfile, funcfile, out) = (ordfile.into(), funcfile.into(), out.into());
        words.drain(..3);
        if kernel.is_none() && kernel::is_kernel(words[0].as_ref()) {
            kernel = Some(words.remove(0).into());
        }
        words.drain(..usize::from(words.first().is_some_and(|word| word == "--")));
        (Choice::Files { ordfile, funcfile }, out)
    } else {
        return Err(usage("give ORDFILE FUNCFILE OUT CMD, or -- CMD, or -p PID"));
    };
    let mut patching = trtools_patcher::Choice {
        rules: arguments.patch,
        also: Vec::new(),
        libcalls: arguments.libcalls,
        syscalls: arguments.syscalls == Some(SyscallMethod::Fast),
        verbose: arguments.verbose,
    };
    // A thread can have only one tracer, and the patcher must be it.
    patching.syscalls |= arguments.syscalls.is_some() && patching.has_functions();
    let subject = match (arguments.pid, kernel) {
        (Some(pid), _) => Subject::Process {
            pid,
            duration: arguments.duration,
        },
        (_, Some(_)) if words.is_empty() => {
            return Err(usage("give a command after the kernel, such as `sleep 1`"));
        }
        _ if words.is_empty() => return Err(usage("give a command after --")),
        (_, Some(_)) if patching.has_functions() => {
            return Err(usage(
                "--patch and --libcalls are for programs; leave them out for a kernel",
            ));
        }
        (_, Some(_)) if arguments.syscalls.is_some() || arguments.clock == ClockChoice::Coarse => {
            return Err(usage(
                "--syscalls and --clock coarse are for programs; leave them out for a kernel",
            ));
        }
        (_, Some(_))
            if !arguments.args.is_empty()
                || arguments.sched
                || arguments.faults
                || arguments.why =>
        {
            return Err(usage(
                "-A, --sched, --faults and --why are for programs; leave them out for a kernel",
            ));
        }
        (_, Some(_)) if arguments.budget.is_some() => {
            return Err(usage(
                "--budget is for programs; for a kernel, leave out the functions that `hist --tiny` lists",
            ));
        }
        (_, Some(_)) if arguments.no_children => {
            return Err(usage(
                "--no-children is for programs; for a kernel, see --only-cmd",
            ));
        }
        (_, Some(_)) if arguments.workers.is_some() => {
            return Err(usage(
                "--workers is for programs; leave it out for a kernel",
            ));
        }
        (_, Some(_)) if arguments.keep_worst => {
            return Err(usage(
                "--keep-worst is for programs; for a kernel, raise --max-snapshots",
            ));
        }
        (_, Some(file)) => Subject::Kernel(kernel::Subject {
            file,
            words,
            wait_all: arguments.wait_all,
            only_command: arguments.only_cmd,
            buffer_bytes: arguments.buffer,
        }),
        _ if arguments.only_cmd => {
            return Err(usage(
                "--only-cmd is for a kernel; put its vmlinux before the command",
            ));
        }
        _ => Subject::Command {
            words,
            wait_all: arguments.wait_all,
        },
    };
    let ring = arguments
        .ring
        .or((!arguments.slower.is_empty()).then_some(DEFAULT_RING));
    Ok(Settings {
        subject,
        choice,
        out,
        drop: arguments.drop,
        budget: arguments.budget,
        ring: ring.map(|bytes| trtools_replay::store::RingSize {
            events: bytes / EVENT_BYTES,
            snapshots: arguments.max_snapshots,
        }),
        slower: arguments.slower,
        keep_worst: arguments.keep_worst,
        clock: arguments.clock,
        no_children: arguments.no_children,
        syscalls: arguments.syscalls.is_some() && !patching.syscalls,
        patching,
        values: Requests {
            list: arguments.args,
            wakers: false,
            verbose: arguments.verbose,
        },
        perf: perf::Wanted {
            switches: arguments.sched,
            faults: arguments.faults,
        },
        why: arguments.why,
        workers: arguments.workers,
        buffer_bytes: arguments.buffer,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command_of(line: &str) -> Option<String> {
        match parse(line.split(' ').map(Into::into).collect())
            .ok()?
            .subject
        {
            Subject::Command { words, .. } => words.join(" ".as_ref()).into_string().ok(),
            _ => None,
        }
    }

    #[test]
    fn everything_from_the_command_on_is_the_commands() {
        for start in [
            "tracex ord func out",
            "tracex --drop ord func out --",
            "tracex -e f --",
        ] {
            for command in [
                "prog",
                "prog --help -o x",
                "prog -- a b c -- --drop",
                "prog --",
            ] {
                assert_eq!(
                    command_of(&format!("{start} {command}")).as_deref(),
                    Some(command)
                );
            }
        }
    }

    #[test]
    fn a_missing_command_is_wrong_usage() {
        for line in [
            "tracex",
            "tracex --",
            "tracex ord func out",
            "tracex -e f prog a b c",
        ] {
            assert_eq!(command_of(line), None, "{line}");
        }
    }
}
