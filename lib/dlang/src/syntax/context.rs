//! What the sources of one program share while they are parsed: macros,
//! options, and the names of types.

use crate::Options;
use crate::source::{Position, Result};
use rustc_hash::FxHashSet;
use rustix::process;
use trtools_procfs::own_stat;

pub struct Context<'a> {
    pub options: Options,
    pub first_target: Option<Position>,
    pub(super) typedefs: FxHashSet<String>,
    arguments: &'a [String],
    used: Vec<bool>,
}

impl<'a> Context<'a> {
    pub fn new(arguments: &'a [String], options: Options) -> Self {
        Self {
            options,
            first_target: None,
            typedefs: FxHashSet::default(),
            arguments,
            used: vec![false; arguments.len()],
        }
    }

    /// The text of `$name`, for any name but `target` and `0`. `default`
    /// stands for a missing argument under `defaultargs`.
    pub(super) fn expand(&mut self, name: &str, default: &str, at: Position) -> Result<String> {
        if let Ok(number @ 1..) = name.parse::<usize>() {
            if let Some(argument) = self.arguments.get(number - 1) {
                self.used[number - 1] = true;
                return Ok(argument.clone());
            }
            if self.options.language.default_arguments {
                return Ok(default.to_owned());
            }
            return at.fail(format!(
                "macro argument ${number} was not given; add it to the command line, \
                 or put `#pragma D option defaultargs` above"
            ));
        }
        // rustix is not used for the group or session, since it can't represent the id 0 that
        // one outside a container has.
        let id = match name {
            "pid" => std::process::id(),
            "ppid" => std::os::unix::process::parent_id(),
            "pgid" => own_stat(|it| it.group()).unwrap_or(0),
            "sid" => own_stat(|it| it.session()).unwrap_or(0),
            "uid" => process::getuid().as_raw(),
            "euid" => process::geteuid().as_raw(),
            "gid" => process::getgid().as_raw(),
            "egid" => process::getegid().as_raw(),
            "projid" | "taskid" => return at.lacks(format_args!("macro ${name}")),
            _ => return at.fail(format!("there is no macro ${name}; try $target or $1")),
        };
        Ok(id.to_string())
    }

    pub fn check_all_arguments_used(&self) -> std::result::Result<(), String> {
        // As in DTrace, an unused argument is no error if a later one is used.
        let used = self.used.iter().rposition(|&used| used);
        let next = used.map_or(0, |last| last + 1);
        match self.arguments.get(next) {
            Some(extra) if !self.options.language.allow_unused_arguments => Err(format!(
                "extraneous argument `{extra}`: the script has no ${}; \
                 a command to trace goes in -c 'COMMAND ARGS'",
                next + 1
            )),
            _ => Ok(()),
        }
    }

    /// Obeys a line that begins with `#`, given without it.
    pub(super) fn directive(&mut self, line: &str, at: Position) -> Result<()> {
        let line = line.split("/*").next().unwrap_or_default();
        let line = line.split("//").next().unwrap_or_default();
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            ["pragma", "D", "option"] => at.fail("name an option: #pragma D option quiet"),
            ["pragma", "D", "option", ref setting @ ..] => {
                let result = self.options.set(setting.join(" ").trim_end_matches(';'));
                result.map_err(|message| at.mistake(message))
            }
            ["pragma", "D", "attributes" | "binding" | "depends_on", ..] => Ok(()),
            ["error", ref message @ ..] | ["pragma", "D", "error", ref message @ ..] => {
                at.fail(format!("#error {}", message.join(" ")))
            }
            ["pragma", "D" | "d" | "option", ..] => {
                at.fail("this pragma is unknown; write #pragma D option NAME")
            }
            [] | ["pragma" | "ident" | "line", ..] => Ok(()),
            // What the C preprocessor leaves behind.
            [number, ..] if number.parse::<u32>().is_ok() => Ok(()),
            [word, ..] if is_preprocessor_word(word) => {
                at.fail("this is for the C preprocessor; run trpid with -C")
            }
            _ => at.fail("`#` starts no comment in D; write /* ... */"),
        }
    }
}

fn is_preprocessor_word(word: &str) -> bool {
    let word = word.split(['<', '"', '(']).next().unwrap_or_default();
    let mut words = "include define undef if ifdef ifndef elif else endif".split(' ');
    words.any(|known| known == word)
}
