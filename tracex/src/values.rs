//! Checks `-A` against the program's own file, before anything is recorded.

use crate::hints::imports_of;
use crate::settings::{Settings, Subject};
use crate::sys::map_file;
use anyhow::{Result, bail};
use std::fs::File;
use std::path::{Path, PathBuf};
use trtools_binary::debug_file;
use trtools_binary::functions::{Function, Functions};
use trtools_cli::{find_program, warn};
use trtools_collect::Recording;
use trtools_collect::values::{Requests, open_module};
use trtools_format::demangle::demangle;
use trtools_format::pattern::{Definitions, Selection};
use trtools_procfs as procfs;
use trtools_values::{Module, Target};

/// What must be patched for `-A` to have its functions.
#[derive(Default)]
pub struct Needs {
    /// Whether some are the executable's own, and it has no trace points.
    pub own_functions: bool,
    /// Rules for those that it imports from the system's libraries.
    pub rules: Vec<String>,
}

/// Fails if a request is wrong for every function of the executable that it matches.
/// It warns of a pattern of `-A` or `--slower` that looks like a misspelling of one's name.
pub fn check_program(settings: &Settings) -> Result<Needs> {
    let requests = &settings.values;
    // Whatever keeps a program from being read is reported when it is run, or joins.
    let has_patterns = !requests.list.is_empty() || !settings.slower.is_empty();
    let program = has_patterns.then(|| open_program(&settings.subject));
    let Some((path, module)) = program.flatten() else {
        return Ok(Needs::default());
    };
    let (functions, imports) = (functions_of(&path).unwrap_or_default(), imports_of(&path));
    let has_trace_points = File::open(&path).is_ok_and(trtools_binary::names::is_in);
    // Any other command may be a wrapper, such as `env`.
    let is_attached = matches!(settings.subject, Subject::Process { .. });
    if has_trace_points || is_attached || settings.why || !settings.patching.is_empty() {
        warn_of_misspellings(settings, &functions, &imports);
    }
    let mut matches = vec![Vec::new(); requests.list.len()];
    let definitions = Definitions::of(&path.to_string_lossy(), &[]);
    for function in &functions {
        let names = function.names.iter().map(String::as_str);
        for index in requests.matching(Some(&definitions), names, &function.source) {
            matches[index].push(function);
        }
    }
    let mut rules = Vec::new();
    for (index, functions) in matches.iter().enumerate() {
        refuse_if_wrong(requests, index, functions, &module)?;
        let pattern = requests.list[index].0.pattern();
        let import = imports
            .iter()
            .find(|(name, library)| !library.is_empty() && name == pattern);
        if let Some((_, library)) = import.filter(|_| functions.is_empty()) {
            rules.push(format!("{library}:{pattern}"));
        }
    }
    Ok(Needs {
        own_functions: !has_trace_points && matches.iter().any(|it| !it.is_empty()),
        rules,
    })
}

/// A pattern may be for a library, so it draws a warning only if the executable has a name that is close.
fn warn_of_misspellings(settings: &Settings, functions: &[Function], imports: &[(String, String)]) {
    let own = functions
        .iter()
        .flat_map(|it| it.names.iter().map(|name| (&**name, &*it.source)));
    let names = Vec::from_iter(own.chain(imports.iter().map(|(name, _)| (&**name, ""))));
    let values = settings
        .values
        .list
        .iter()
        .map(|(request, _)| ("-A", request.pattern()));
    for (option, pattern) in values.chain(settings.slower.iter().map(|it| ("--slower", &*it.0))) {
        let selection = Selection::from_args(&[pattern.into()], &[])
            .ok()
            .filter(|_| !pattern.starts_with("sys:"));
        for text in selection.iter().flat_map(|it| it.unmatched(&names)) {
            if let Some((_, hint)) = text
                .split_once("matches no function")
                .filter(|it| it.1.starts_with("; nearest"))
            {
                warn(format_args!(
                    "{option}: the executable has no function `{pattern}`{hint}"
                ));
            }
        }
    }
}

fn open_program(subject: &Subject) -> Option<(PathBuf, Module)> {
    match *subject {
        Subject::Command { ref words, .. } => {
            let path = find_program(&words[0]).ok()?.canonicalize().ok()?;
            let module = Module::open(&path, "/".as_ref()).ok()?;
            Some((path, module))
        }
        Subject::Process { pid, .. } => {
            let tid = procfs::living_thread(pid);
            let module = open_module(&procfs::executable(tid)?, pid).ok()?;
            Some((format!("/proc/{tid}/exe").into(), module))
        }
        Subject::Kernel(_) => None,
    }
}

fn functions_of(path: &Path) -> Result<Vec<Function>> {
    let bytes = map_file(&File::open(path)?)?;
    let elf = object::File::parse(&*bytes)?;
    let own_path = path.canonicalize().unwrap_or(path.into());
    let separate = debug_file::separate(&elf, &own_path, &debug_file::roots(&[]));
    let separate = separate.and_then(|path| map_file(&File::open(path).ok()?).ok());
    let separate = separate
        .as_deref()
        .and_then(|bytes| object::File::parse(bytes).ok());
    Ok(Functions::of([&elf].into_iter().chain(&separate))
        .into_lists()
        .0)
}

fn refuse_if_wrong(
    requests: &Requests,
    index: usize,
    functions: &[&Function],
    module: &Module,
) -> Result<()> {
    let request = &requests.list[index].0;
    let mistakes_for = |function: &&Function| {
        let target = Target {
            symbol: &function.names[0],
            source: &function.source,
            address: Some(function.range.start),
        };
        Some(module.recipe(&target, &[request]).mistakes).filter(|it| !it.is_empty())
    };
    if let Some(first) = functions.first()
        && let Some(mistakes) = mistakes_for(first)
        && functions[1..].iter().all(|it| mistakes_for(it).is_some())
    {
        let name = demangle(&first.names[0]);
        bail!("-A '{request}': {name}: {}", mistakes.join("; "));
    }
    Ok(())
}

/// Warns of the requests that matched no function of the programs that ran.
pub fn warn_of_unused(recording: Recording) {
    for request in recording.unused_requests() {
        let pattern = request.pattern();
        let cure = match pattern.starts_with("sys:") {
            true => "system calls have values only with --syscalls=fast".to_owned(),
            false => format!("if it is a library's, add --libcalls or --patch 'ALL:{pattern}'"),
        };
        warn(format_args!(
            "-A: no traced function matches {pattern}; {cure}"
        ));
    }
}
