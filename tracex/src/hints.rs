//! Gives the `--patch` command that would trace what this one could not.

use crate::cli;
use crate::settings::{Choice, Subject};
use object::Object;
use std::ffi::OsString;
use std::path::Path;
use trtools_cli::note;
use trtools_format::pattern::Selection;

/// The command to give for a program that has no trace points at all. Its patterns become rules.
pub fn command_for_plain_program() -> String {
    let (mut words, mut kept, mut rules) = (std::env::args_os(), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let pattern = match &*text {
            "-e" | "--enable" => words.next().map(|it| it.to_string_lossy().into_owned()),
            _ => (text.strip_prefix("--enable=").or(text.strip_prefix("-e"))).map(String::from),
        };
        match pattern {
            Some(pattern) => rules.push(format!("ALL:{pattern}")),
            None if text == "--" => kept.extend([word].into_iter().chain(words.by_ref())),
            None => kept.push(word),
        }
    }
    match cli::parse(std::env::args_os().collect()).map(|it| it.choice) {
        Ok(Choice::Patterns { .. }) if !rules.is_empty() => with_rules(kept, &rules),
        _ => command_that_patches(&["a.out".into()]),
    }
}

/// This run's command line, with these rules for `--patch`, as a shell takes it.
fn command_that_patches(rules: &[String]) -> String {
    let mut given = Vec::from_iter(std::env::args_os());
    // An ordfile is of no use to a program that has no trace points.
    if let Ok(settings) = cli::parse(given.clone())
        && let (Choice::Files { .. }, Subject::Command { words, .. }) =
            (settings.choice, settings.subject)
    {
        given = [
            "tracex".into(),
            "-o".into(),
            settings.out.into(),
            "--".into(),
        ]
        .into();
        given.extend(words);
    }
    with_rules(given, rules)
}

fn with_rules(given: Vec<OsString>, rules: &[String]) -> String {
    let added = rules
        .iter()
        .flat_map(|rule| ["--patch".into(), OsString::from(rule)]);
    let words = ["tracex".into()]
        .into_iter()
        .chain(added)
        .chain(given.into_iter().skip(1));
    let quoted = |word: OsString| {
        let word = word.to_string_lossy();
        shlex::try_quote(&word).map_or_else(|_| word.to_string(), String::from)
    };
    Vec::from_iter(words.map(quoted)).join(" ")
}

/// If a pattern matches none of the `known` functions, but one that `modules` import, says how to trace that.
pub fn point_to_libraries<'a>(
    selection: &Selection,
    known: &[(&str, &str)],
    modules: impl Iterator<Item = &'a Path>,
) {
    const MOST: usize = 10;
    if selection.unmatched(known).is_empty() {
        return;
    }
    let imports = Vec::from_iter(modules.flat_map(imports_of));
    let rules = selection.inclusions().filter_map(|pattern| {
        let (_, library) = imports.iter().find(|(name, _)| pattern.matches(name, ""))?;
        let is_idle = !known
            .iter()
            .any(|(name, source)| pattern.matches(name, source));
        let module = library.split(".so").next().filter(|it| !it.is_empty());
        (is_idle && pattern.to_string() != "ALL")
            .then(|| format!("{}:{pattern}", module.unwrap_or("ALL")))
    });
    let rules = Vec::from_iter(rules.take(MOST));
    if !rules.is_empty() {
        note(format_args!(
            "a library's functions have no trace points; to trace them, run `{}`",
            command_that_patches(&rules)
        ));
    }
}

/// Each symbol that a file imports, and its library if the file says which.
pub fn imports_of(path: &Path) -> Vec<(String, String)> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let imports = trtools_binary::with_elf(path, |elf| {
        let imports = elf.imports()?.map_while(Result::ok);
        Ok(imports
            .filter_map(|it| Some((text(it.name().into_name()?), text(it.library()))))
            .collect())
    });
    imports.unwrap_or_default()
}
