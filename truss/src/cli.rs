//! The command line.

use crate::functions::Rule;
use crate::lists::{List, Set};
use crate::live::Injection;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser};
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// Show the system calls that a program makes, and the signals that it gets
#[derive(Parser)]
#[command(
    name = "truss",
    version,
    args_override_self = true,
    override_usage = "truss [OPTIONS] CMD [ARGS...]
       truss [OPTIONS] -p PID[/TID,...]...",
    after_help = "A list has names or numbers with commas between, or is `all`; a leading ! turns
it round. An option may be repeated, and the later list wins where they differ.
A list of calls may name classes: %file, %desc, %network, %process, %signal, %memory.

Examples:
  truss ls -l
  truss -f -t openat,execve -a -o make.log make
  truss -t '!futex' -v all -w 1,2 -p 4242
  truss -t '!all' -u a.out -u libc:malloc,free ./prog
  truss -f -t %file --failed ./prog
  truss --path /etc/passwd --fds --stack id
  truss --inject write:ENOSPC:3 ./prog
  truss -c tar cf /dev/null .
  truss --fast -o calls.log -p 4242
  truss -f --trace out ./server && hist out"
)]
struct Arguments {
    /// Attach to running processes, until Ctrl-C or their end
    #[arg(short = 'p')]
    attach: bool,
    /// Follow child processes, and begin each line with the process id
    #[arg(short)]
    follow: bool,
    /// Count calls and signals, and don't list them
    #[arg(short)]
    count: bool,
    /// Show the arguments of each exec
    #[arg(short)]
    arguments: bool,
    /// Show the environment of each exec
    #[arg(short)]
    environment: bool,
    /// Begin each line with the thread id, even in a process with one thread
    #[arg(short = 'l')]
    thread_ids: bool,
    /// Show the seconds since the trace began
    #[arg(short = 'd')]
    time: bool,
    /// Show the seconds since the thread's line before
    #[arg(short = 'D')]
    delta: bool,
    /// Show the seconds spent in each call
    #[arg(short = 'E')]
    elapsed: bool,
    /// Don't show a call that sleeps until it ends
    #[arg(short = 'i')]
    hide_sleep: bool,
    /// The system calls to show [default: all]
    #[arg(short = 't', value_name = "[!]CALL,...", value_parser = List::of_calls)]
    calls: Vec<List>,
    /// Show only the calls that fail
    #[arg(long)]
    failed: bool,
    /// Show only the calls that touch this file, by name or descriptor; may be repeated
    #[arg(long = "path", value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// Show the file or socket behind each descriptor
    #[arg(long)]
    fds: bool,
    /// Show the stack at each system call and signal
    #[arg(long)]
    stack: bool,
    /// Make a call fail with this error: always, or the Nth time that a thread makes it
    #[arg(long = "inject", value_name = "CALL:ERRNO[:N]", value_parser = Injection::parse)]
    injections: Vec<Injection>,
    /// Expand the structures of these calls
    #[arg(short, value_name = "[!]CALL,...", value_parser = List::of_calls)]
    verbose: Vec<List>,
    /// Show the arguments of these calls in hexadecimal, undecoded
    #[arg(short = 'x', value_name = "[!]CALL,...", value_parser = List::of_calls)]
    raw: Vec<List>,
    /// Show all that is read from these descriptors
    #[arg(short, value_name = "[!]FD,...", value_parser = List::of_descriptors)]
    reads: Vec<List>,
    /// Show all that is written to these descriptors
    #[arg(short, value_name = "[!]FD,...", value_parser = List::of_descriptors)]
    writes: Vec<List>,
    /// The signals to show [default: all]
    #[arg(short, value_name = "[!]SIG,...", value_parser = List::of_signals)]
    signals: Vec<List>,
    /// Show calls of these functions too; with :: those from inside the library as well
    #[arg(short = 'u', value_name = "[!]LIB,...:[:][!]FUNC,...", value_parser = Rule::parse)]
    functions: Vec<Rule>,
    /// Write to this file, not to standard error
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write a JSON object a line
    #[arg(long)]
    json: bool,
    /// Write trace files, OUT.cpu<n>, for trascii, hist and trview
    #[arg(long, value_name = "OUT")]
    trace: Option<PathBuf>,
    /// With -f and -t, stop at every call, so that the command can outlive truss
    #[arg(long)]
    no_seccomp: bool,
    /// Catch calls inside the process, without stopping it; lines may lag its own output
    #[arg(long)]
    fast: bool,
    /// CMD [ARGS...], or the PIDs
    #[arg(trailing_var_arg = true, hide = true)]
    words: Vec<OsString>,
}

/// The definition of the command line.
pub fn command() -> clap::Command {
    Arguments::command()
}

/// What is traced.
pub enum Subject {
    Command(Vec<OsString>),
    Processes(Vec<Process>),
}

/// A process that `-p` names.
pub struct Process {
    pub pid: u32,
    /// The threads to show; all if empty.
    pub threads: Vec<RangeInclusive<u32>>,
}

/// What goes to standard error or `-o`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    Listing,
    Summary,
    Nothing,
}

/// What begins each line of text.
#[derive(Clone, Copy)]
pub struct Columns {
    pub pid: bool,
    pub tid: bool,
    pub time: bool,
    pub delta: bool,
    pub elapsed: bool,
}

/// What the user asked for.
pub struct Settings {
    pub subject: Subject,
    pub follow: bool,
    pub seccomp: bool,
    pub fast: bool,
    /// Whether `--fast` was given beside an option that must stop at each call.
    pub is_fast_overruled: bool,
    pub calls: Set,
    pub only_failed: bool,
    pub paths: Vec<PathBuf>,
    pub shows_descriptors: bool,
    pub shows_stacks: bool,
    pub injections: Vec<Injection>,
    pub signals: Set,
    pub functions: Vec<Rule>,
    pub verbose: Set,
    pub raw: Set,
    pub reads: Set,
    pub writes: Set,
    pub exec_arguments: bool,
    pub exec_environment: bool,
    pub show_sleep: bool,
    pub columns: Columns,
    pub shown: Shown,
    pub json: bool,
    pub output: Option<PathBuf>,
    pub trace: Option<PathBuf>,
}

/// Parses a command line, the program's name included.
pub fn parse(all: Vec<OsString>) -> Result<Settings, clap::Error> {
    let usage = |message: String| command().error(ErrorKind::InvalidValue, message);
    let given = parse_arguments(&all)?;
    let subject = match (given.attach, given.words.is_empty()) {
        (true, true) => return Err(usage("give -p the id of a process".into())),
        (false, true) => return Err(usage("give a command, or -p PID".into())),
        (false, false) => Subject::Command(given.words),
        (true, false) => {
            // `-p "$(pidof name)"` gives several in one word.
            let words = given.words.join(" ".as_ref());
            let words = words.to_string_lossy();
            let processes = words.split_whitespace().map(|word| {
                parse_process(word).ok_or_else(|| {
                    usage(format!("`{word:.100}` is not a process id; write 4242, or 4242/4250,4260-4269 for some threads"))
                })
            });
            match processes.collect::<Result<Vec<_>, _>>()? {
                none if none.is_empty() => return Err(usage("give -p the id of a process".into())),
                processes => Subject::Processes(processes),
            }
        }
    };
    let is_several = matches!(&subject, Subject::Processes(processes) if processes.len() > 1);
    let shown = if given.count {
        Shown::Summary
    } else if given.trace.is_none() || given.output.is_some() || given.json {
        Shown::Listing
    } else {
        Shown::Nothing
    };
    if (given.fds || given.stack) && shown != Shown::Listing {
        let cure = if given.count {
            "leave out -c"
        } else {
            "add -o FILE to get one beside the trace"
        };
        return Err(usage(format!(
            "--fds and --stack show only in a listing; {cure}"
        )));
    }
    let must_stop = given.fds || given.stack || !given.paths.is_empty();
    if given.failed && given.trace.is_some() {
        return Err(usage("--trace records a call as it begins, before --failed can judge it; leave out one of them".into()));
    }
    Ok(Settings {
        subject,
        follow: given.follow,
        seccomp: !given.no_seccomp,
        fast: given.fast && !must_stop,
        is_fast_overruled: given.fast && must_stop,
        calls: Set::new(&given.calls, true),
        only_failed: given.failed,
        paths: given.paths,
        shows_descriptors: given.fds,
        shows_stacks: given.stack,
        injections: given.injections,
        signals: Set::new(&given.signals, true),
        functions: given.functions,
        verbose: Set::new(&given.verbose, false),
        raw: Set::new(&given.raw, false),
        reads: Set::new(&given.reads, false),
        writes: Set::new(&given.writes, false),
        exec_arguments: given.arguments,
        exec_environment: given.environment,
        show_sleep: !given.hide_sleep,
        columns: Columns {
            pid: given.follow || is_several,
            tid: given.thread_ids,
            time: given.time,
            delta: given.delta,
            elapsed: given.elapsed,
        },
        shown,
        json: given.json,
        output: given.output,
        trace: given.trace,
    })
}

/// Options end at CMD, but may follow a PID, which may also be joined to its `-p`.
fn parse_arguments(all: &[OsString]) -> Result<Arguments, clap::Error> {
    let for_command = Arguments::try_parse_from(all);
    if for_command.as_ref().is_ok_and(|given| !given.attach) {
        return for_command;
    }
    let words =
        all.iter().flat_map(
            |word| match word.to_str().and_then(|word| word.strip_prefix("-p")) {
                Some(pid) if parse_process(pid).is_some() => vec!["-p".into(), pid.into()],
                _ => vec![word.clone()],
            },
        );
    let matches = command()
        .mut_arg("words", |words| words.trailing_var_arg(false))
        .try_get_matches_from(words)?;
    Arguments::from_arg_matches(&matches)
}

fn parse_process(word: &str) -> Option<Process> {
    let id = |text: &str| text.parse().ok().filter(|id| (1..1 << 31).contains(id));
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(id(first)?..=id(last)?)
    };
    let word = word.strip_prefix("/proc/").unwrap_or(word);
    let (pid, threads) = match word.split_once('/') {
        Some((pid, threads)) => (pid, threads.split(',').map(range).collect::<Option<_>>()?),
        None => (word, Vec::new()),
    };
    Some(Process {
        pid: id(pid)?,
        threads,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(line: &str) -> Option<String> {
        let settings = parse(line.split(' ').map(Into::into).collect()).ok()?;
        Some(match settings.subject {
            Subject::Command(words) => words.join(" ".as_ref()).into_string().unwrap(),
            Subject::Processes(all) => format!("{:?}", Vec::from_iter(all.iter().map(|p| p.pid))),
        })
    }

    #[test]
    fn everything_from_the_command_on_is_the_commands() {
        for start in ["truss", "truss -fa -tread", "truss -o x --"] {
            for command in ["ls", "ls --help -p 1 -o", "ls -- -f --", "ps -p1"] {
                assert_eq!(subject(&format!("{start} {command}")).unwrap(), command);
            }
        }
    }

    #[test]
    fn process_ids_are_taken_as_users_of_truss_and_strace_write_them() {
        for line in ["-p 1 2", "-pf 1 2", "-p 1 -p 2 -o x", "-p1 -f -p2/3,5-7"] {
            assert_eq!(subject(&format!("truss {line}")).unwrap(), "[1, 2]");
        }
        for line in ["-p", "-p 0", "-p ls", "-p 1/", "-p 4294967295", "-f"] {
            assert_eq!(subject(&format!("truss {line}")), None, "{line}");
        }
    }
}
