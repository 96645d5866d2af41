//! The command line.

use crate::listen;
use crate::route::{Endpoint, Mode, Order};
use clap::{Args, CommandFactory, Parser, Subcommand};
use std::ffi::OsString;
use std::path::PathBuf;

/// Log a program's system calls to another host, over UDP and unencrypted
#[derive(Parser)]
#[command(
    name = "tracer",
    version,
    propagate_version = true,
    override_usage = "tracer [--fast] on|fancy|fake HOST[:PORT] -- CMD [ARGS...]
       tracer [--fast] on|fancy|fake HOST[:PORT] -p PID
       tracer off -p PID
       tracer listen [ADDRESS:]PORT [--trace OUT]",
    after_help = "PORT defaults to 8722. Threads and child processes are logged too.

Examples:
  tracer listen 0.0.0.0:8722              on the log host
  tracer fancy loghost -- make
  tracer --fast on loghost -- ./server
  tracer on loghost:8722 -p 4242          installs a tracer, and returns
  tracer fancy loghost:8722 -p 4242       switches it
  tracer off -p 4242"
)]
struct Arguments {
    #[command(subcommand)]
    verb: Verb,
    /// Catch calls inside the process, without stopping it; calls from code made at run time are not seen
    #[arg(long, global = true)]
    fast: bool,
}

#[derive(Subcommand)]
enum Verb {
    /// Log each call's number and argument registers
    #[command(after_help = "Example:\n  tracer on loghost -- ./server")]
    On(Logging),
    /// Log each call's name, and the text of its string arguments
    #[command(after_help = "Example:\n  tracer fancy loghost:8722 -p 4242")]
    Fancy(Logging),
    /// Do all that `on` does but send, to measure its cost
    #[command(after_help = "Example:\n  time tracer fake localhost -- ./server")]
    Fake(Logging),
    /// Remove the tracer from a process, and from all others that it logs
    #[command(after_help = "Example:\n  tracer off -p 4242")]
    Off {
        /// The process
        #[arg(short, value_parser = pid_parser())]
        pid: u32,
    },
    /// Print the calls that tracers send, until Ctrl-C
    #[command(after_help = "Example:\n  tracer listen 0.0.0.0:8722 > calls.log")]
    Listen {
        /// Where to listen; ADDRESS defaults to 127.0.0.1, and port 0 takes a free one
        #[arg(value_name = "[ADDRESS:]PORT", default_value = "8722", value_parser = Endpoint::of_listener)]
        place: Endpoint,
        /// Write trace files, OUT.cpu<n>, one for each stream, and don't print
        #[arg(long, value_name = "OUT")]
        trace: Option<PathBuf>,
        /// End every line with its sender, not only those from a second host
        #[arg(long)]
        from: bool,
    },
}

#[derive(Args)]
struct Logging {
    /// Where `tracer listen` runs
    #[arg(value_name = "HOST[:PORT]", value_parser = Endpoint::of_host)]
    host: Endpoint,
    /// Install a tracer on this process, or switch the one that it has
    #[arg(short, value_parser = pid_parser(), conflicts_with = "words")]
    pid: Option<u32>,
    /// Be the tracer that is installed
    #[arg(long, hide = true, requires = "pid")]
    serve: bool,
    /// The command to run
    #[arg(
        value_name = "CMD",
        trailing_var_arg = true,
        required_unless_present = "pid"
    )]
    words: Vec<OsString>,
}

fn pid_parser() -> impl clap::builder::TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..=i32::MAX.into())
}

/// The definition of the command line.
pub fn command() -> clap::Command {
    Arguments::command()
}

/// What the user asked for.
pub enum Action {
    Run(Order, Vec<OsString>),
    Install(Order, u32),
    /// What [`Self::Install`] starts in the background.
    Serve(Order, u32),
    Remove(u32),
    Listen(listen::Settings),
}

pub fn parse() -> Action {
    let Arguments { verb, fast } = Arguments::parse();
    let (mode, logging) = match verb {
        Verb::On(logging) => (Mode::On, logging),
        Verb::Fancy(logging) => (Mode::Fancy, logging),
        Verb::Fake(logging) => (Mode::Fake, logging),
        Verb::Off { pid } => return Action::Remove(pid),
        Verb::Listen { place, trace, from } => {
            return Action::Listen(listen::Settings { place, trace, from });
        }
    };
    let host = logging.host;
    let order = Order { mode, host, fast };
    match logging.pid {
        Some(pid) if logging.serve => Action::Serve(order, pid),
        Some(pid) => Action::Install(order, pid),
        None => Action::Run(order, logging.words),
    }
}
