//! The command line.

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};
use std::ffi::OsString;
use std::path::PathBuf;
use trtools_dlang::Options;
use trtools_probe::Launch;

const EXAMPLES: &str = r#"Examples:
  trpid -n 'pid$target:libc::entry { @[probefunc] = count(); }' -c 'ls /'
  trpid -n 'pid$target::malloc:entry { @[ustack(4)] = sum(arg0); }' -p 4242
  trpid -qn 'syscall::openat:entry { printf("%s\n", copyinstr(arg1)); }' -c date
  trpid -n 'profile-997 { @[ustack()] = count(); }' -p 4242
  trpid -n 'python$target:::function-return { @[copyinstr(arg1)] = count(); }' -c 'python3 x.py'
  trpid --follow -n 'syscall::write:entry { @[execname, fds[arg0].fi_fs] = count(); }' -c make
  trpid -v --fast -n 'syscall:::entry { @[probefunc] = count(); }' -p 4242
  trpid -F -n 'pid$target:a.out::entry, pid$target:a.out::return' -c ./prog
  trpid -ln 'pid$target:libc:str*:entry' -c true
  trpid -s script.d -p 4242 100                 100 is the script's $1"#;

/// Runs a D script, as written for dtrace's pid provider, on a program that nobody rebuilt
#[derive(clap::Parser)]
#[command(name = "trpid", version, after_help = EXAMPLES, args_override_self = true)]
#[command(arg_required_else_help = true)]
#[command(group = clap::ArgGroup::new("work").required(true).multiple(true))]
pub struct Args {
    /// Read clauses from a file, or from standard input for -
    #[arg(short, value_name = "SCRIPT", group = "work")]
    script: Vec<PathBuf>,
    /// Clauses: provider:module:function:name /predicate/ { actions }
    #[arg(short = 'n', value_name = "CLAUSES", group = "work")]
    clauses: Vec<String>,
    /// The same, for descriptions that end at the function
    #[arg(short = 'f', value_name = "CLAUSES", group = "work")]
    functions: Vec<String>,
    /// The same, for descriptions that end at the module
    #[arg(short = 'm', value_name = "CLAUSES", group = "work")]
    modules: Vec<String>,
    /// The same, for descriptions that name only the provider
    #[arg(short = 'P', value_name = "CLAUSES", group = "work")]
    providers: Vec<String>,
    /// Run this command as $target, and end when it does; quotes work as in a shell
    #[arg(short, value_name = "CMD", value_parser = split_command, conflicts_with = "pid")]
    command: Option<Launch>,
    /// Attach to this process as $target; Ctrl-C lets it go on
    #[arg(short, value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pid: Option<u32>,
    /// Let children fire the target's probes too, and end when they all have
    #[arg(long)]
    follow: bool,
    /// Use breakpoints for every probe; by default, pid probes capture inside the process if they can
    #[arg(long)]
    stop: bool,
    /// Capture syscall probes inside the process too; calls from code made at run time are not seen
    #[arg(long, conflicts_with = "stop")]
    fast: bool,
    /// Say of each probe whether it captures inside the process, or why it stops its thread
    #[arg(short)]
    verbose: bool,
    /// List the probes that match, and run nothing
    #[arg(short, group = "work")]
    list: bool,
    /// Check the script, and run nothing
    #[arg(short = 'e')]
    check: bool,
    /// Print only what the script asks for
    #[arg(short)]
    quiet: bool,
    /// Allow descriptions that match nothing yet, as for a library that is loaded later
    #[arg(short = 'Z')]
    allow_unmatched: bool,
    /// Indent by the depth of calls
    #[arg(short = 'F')]
    flow_indent: bool,
    /// Set an option, as #pragma D option does
    #[arg(short = 'x', value_name = "OPT[=VALUE]")]
    options: Vec<String>,
    /// Run the script through the C preprocessor first
    #[arg(short = 'C')]
    preprocess: bool,
    /// With -C, define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// With -C, undefine a macro
    #[arg(short = 'U', value_name = "NAME")]
    undefine: Vec<String>,
    /// With -C, look for headers here too
    #[arg(short = 'I', value_name = "DIR")]
    include: Vec<String>,
    /// Append the output to this file
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show C++ and Rust names in stacks as in the source; the same as -x demangle
    #[arg(long)]
    demangle: bool,
    /// Where to look for separate debug files, before /usr/lib/debug
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Allow destructive actions, such as system(), raise() and copyout()
    #[arg(short = 'w')]
    destructive: bool,
    /// Accepted for dtrace's sake: there is no buffer to size
    #[arg(short = 'b', hide = true)]
    buffer_size: Option<String>,
    /// The script's $1, $2 and so on
    #[arg(value_name = "MACRO-ARG", allow_negative_numbers = true)]
    macro_arguments: Vec<String>,
}

/// Where clauses come from.
#[derive(Debug, PartialEq)]
pub enum Input {
    Script(PathBuf),
    Clauses(String),
}

/// What the user asked for.
pub struct Settings {
    /// In the order given.
    pub inputs: Vec<Input>,
    pub macro_arguments: Vec<String>,
    pub options: Options,
    pub command: Option<Launch>,
    pub pid: Option<u32>,
    pub follow: bool,
    pub stop: bool,
    pub fast: bool,
    pub verbose: bool,
    pub list: bool,
    pub check: bool,
    pub output: Option<PathBuf>,
    pub debug_dirs: Vec<PathBuf>,
}

fn split_command(text: &str) -> Result<Launch, &'static str> {
    match shlex::split(text).ok_or("a quote is not closed")? {
        words if words.is_empty() => Err("name a command"),
        words => Ok(Launch::new(words)),
    }
}

pub fn parse(mut words: Vec<OsString>) -> Result<Settings, clap::Error> {
    split_interpreter_options(&mut words);
    let mut command = Args::command();
    let matches = command.try_get_matches_from_mut(words)?;
    let args = Args::from_arg_matches(&matches)?;
    let places = |id| matches.indices_of(id).into_iter().flatten();
    let scripts = places("script").zip(args.script.into_iter().map(Input::Script));
    let mut inputs: Vec<_> = scripts.collect();
    for (id, texts, missing_fields) in [
        ("clauses", args.clauses, ""),
        ("functions", args.functions, ":"),
        ("modules", args.modules, "::"),
        ("providers", args.providers, ":::"),
    ] {
        let input = |text: &String| Input::Clauses(with_fields(text, missing_fields));
        inputs.extend(places(id).zip(texts.iter().map(input)));
    }
    inputs.sort_by_key(|&(place, _)| place);
    if inputs.is_empty() {
        let has_target = args.command.is_some() || args.pid.is_some();
        let everything = [":::", ":::, pid$target:::, *$target:::"][usize::from(has_target)];
        inputs.push((0, Input::Clauses(everything.into())));
    }
    let mut options = Options {
        quiet: args.quiet,
        flow_indent: args.flow_indent,
        allow_unmatched: args.allow_unmatched,
        ..Options::default()
    };
    let mut settings = args.options;
    settings.extend(args.preprocess.then(|| "cpp".to_owned()));
    settings.extend(args.destructive.then(|| "destructive".to_owned()));
    settings.extend(args.demangle.then(|| "demangle".to_owned()));
    for (name, values) in [
        ("define", args.define),
        ("undef", args.undefine),
        ("incdir", args.include),
    ] {
        settings.extend(values.iter().map(|value| format!("{name}={value}")));
    }
    for setting in &settings {
        (options.set(setting)).map_err(|why| {
            command.error(ErrorKind::InvalidValue, format!("-x {setting}: {why}"))
        })?;
    }
    Ok(Settings {
        inputs: inputs.into_iter().map(|(_, input)| input).collect(),
        macro_arguments: args.macro_arguments,
        options,
        command: args.command,
        pid: args.pid,
        follow: args.follow,
        stop: args.stop,
        fast: args.fast,
        verbose: args.verbose,
        list: args.list,
        check: args.check,
        output: args.output,
        debug_dirs: args.debug_dir,
    })
}

/// Adds empty fields to each description of the first clause.
fn with_fields(text: &str, fields: &str) -> String {
    if fields.is_empty() {
        return text.to_owned();
    }
    let (descriptions, rest) = text.split_at(text.find(['/', '{']).unwrap_or(text.len()));
    let whole = descriptions
        .split(',')
        .map(|it| it.trim().to_owned() + fields);
    format!("{} {rest}", Vec::from_iter(whole).join(", "))
}

/// Splits the options of a `#!` line. The kernel passes all that follows the program as one
/// word, including the carriage return of a CRLF file.
fn split_interpreter_options(words: &mut Vec<OsString>) {
    let first = words.get(1).and_then(|word| word.to_str()).unwrap_or("");
    let last = first.split_whitespace().next_back().unwrap_or("");
    if first.starts_with('-') && last.starts_with('-') && last.ends_with('s') {
        let options = Vec::from_iter(first.split_whitespace().map(OsString::from));
        words.splice(1..2, options);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(words: &[&str]) -> Settings {
        parse(["trpid"].iter().chain(words).map(OsString::from).collect()).unwrap()
    }

    #[test]
    fn scripts_and_clauses_keep_their_order() {
        let clauses = |text: &str| Input::Clauses(text.into());
        assert_eq!(
            settings(&["-n", "a", "-s", "b", "-qn", "c"]).inputs,
            [clauses("a"), Input::Script("b".into()), clauses("c")]
        );
    }

    #[test]
    fn an_interpreter_line_may_have_several_options() {
        let settings = settings(&["-q -Z -s\r", "x.d", "-5", "-c", "sh -c 'a b'"]);
        assert!(settings.options.quiet && settings.options.allow_unmatched);
        assert_eq!(settings.macro_arguments, ["-5"]);
        assert_eq!(settings.command.unwrap().words, ["sh", "-c", "a b"]);
    }
}
