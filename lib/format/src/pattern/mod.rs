//! Patterns that choose functions, and the funcfiles that list them.

mod definitions;
mod glob;
mod matcher;
mod selection;
mod spelling;
mod suggest;

pub use definitions::Definitions;
pub use matcher::Matcher;
pub use selection::Selection;
pub use spelling::brief;
pub use suggest::nearest;

use crate::names::MAX_NAME_BYTES;
use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use spelling::Function;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use trtools_glob::Glob;

/// What stands where a file would in the names of calls that are no function's: `sys:read`,
/// `sched:blocked`, `mem:fault`. Each has the option of `tracex` that records them.
const RESERVED: [(&str, &str); 3] = [
    ("sys", "--syscalls"),
    ("sched", "--sched"),
    ("mem", "--faults"),
];

/// Whether a function's source is `sys`, `sched` or `mem`, and so not a file.
pub fn is_reserved(source: &str) -> bool {
    RESERVED.iter().any(|&(prefix, _)| prefix == source)
}

/// `ALL`, a name, a glob or `/regex/`, perhaps after `file.c:`; or `@file.c`.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    file: Option<glob::PathSuffix>,
    name: Name,
}

#[derive(Clone, Debug)]
enum Name {
    All,
    /// As [`spelling::squeeze`] gives it.
    Exact(String),
    Glob(Glob),
    Regex(Regex),
    /// Any function that one of these files defines.
    DefinedIn {
        files: glob::PathSuffix,
        /// Whether any copy of the pattern has matched. Finding out again would mean reading the modules again.
        has_matched: Arc<AtomicBool>,
    },
}

impl Pattern {
    /// Parses one pattern, without a leading `!`.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let parse = || {
            ensure!(
                text.len() <= MAX_NAME_BYTES,
                "it is over the limit of 1 MiB"
            );
            let (file, name) = split_file(text);
            anyhow::Ok(Self {
                text: text.to_owned(),
                file: file.map(glob::PathSuffix::parse).transpose()?,
                name: Name::parse(name)?,
            })
        };
        parse().with_context(|| format!("bad pattern `{text:.200}`"))
    }

    /// Whether the function with this symbol and file (empty if none) is meant. `@FILE`
    /// goes by that file, which only a static function has; see [`Self::matches_in`].
    pub fn matches(&self, name: &str, source: &str) -> bool {
        self.covers(&Function::new(name, source))
    }

    /// The same, for a function of the module that has these `definitions`.
    pub fn matches_in(&self, definitions: &Definitions, name: &str, source: &str) -> bool {
        self.covers(&Function::new(name, source).within(Some(definitions)))
    }

    /// Whether it is `@FILE`, which can be judged only in a module.
    pub fn is_by_file(&self) -> bool {
        matches!(self.name, Name::DefinedIn { .. })
    }

    /// Whether it is `@FILE`, and has matched some function.
    pub fn has_matched_by_file(&self) -> bool {
        matches!(&self.name, Name::DefinedIn { has_matched, .. } if has_matched.load(Relaxed))
    }

    fn covers(&self, function: &Function) -> bool {
        self.covers_file(function.source) && self.covers_name(function)
    }

    /// Whether it is `file.c:name`, and would match this function if that were static in such a file.
    fn covers_but_for_file(&self, function: &Function) -> bool {
        let is_real = |file: &glob::PathSuffix| !file.literal().is_some_and(is_reserved);
        self.file.as_ref().is_some_and(is_real) && !self.is_by_file() && self.covers_name(function)
    }

    fn covers_name(&self, function: &Function) -> bool {
        match &self.name {
            Name::All => true,
            Name::Exact(name) => function.any_key(|key| key == name),
            Name::Glob(glob) => function.any_name_key(|key| glob.matches(key)),
            Name::Regex(regex) => function.any_name(|name| regex.is_match(name)),
            Name::DefinedIn { files, has_matched } => {
                let is_in = function.is_defined_in(files);
                has_matched.fetch_or(is_in, Relaxed);
                is_in
            }
        }
    }

    fn covers_file(&self, source: &str) -> bool {
        let file = self.file.as_ref();
        file.is_none_or(|file| match file.literal().filter(|it| is_reserved(it)) {
            Some(prefix) => prefix == source,
            None => !source.is_empty() && file.matches(source),
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

impl Name {
    fn parse(text: &str) -> Result<Self> {
        if let Some(regex) = text.strip_prefix('/') {
            let regex = regex.strip_suffix('/');
            let regex = regex.context("end a regular expression with `/`, as in /^lua_/")?;
            return Ok(Self::Regex(compile(regex)?));
        }
        if let Some(file) = text.strip_prefix('@').map(str::trim_start) {
            ensure!(!file.is_empty(), "name a source file, as in @db/*.cc");
            return Ok(Self::DefinedIn {
                files: glob::PathSuffix::parse(file)?,
                has_matched: Arc::default(),
            });
        }
        match text {
            "" => bail!("write ALL, a name, file.c:name, @file.c, a glob or /regex/"),
            "ALL" | "*" => return Ok(Self::All),
            _ => {}
        }
        let name = spelling::squeeze(text).into_owned();
        Ok(glob::name(&name)?.map_or(Self::Exact(name), Self::Glob))
    }
}

fn compile(regex: &str) -> Result<Regex> {
    Regex::new(regex).map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => {
            anyhow!("it is too complex; split it into several patterns")
        }
        // The other lines would repeat the whole of it.
        regex::Error::Syntax(text) if regex.len() > 200 => {
            anyhow!("{}", text.lines().last().unwrap_or_default())
        }
        error => error.into(),
    })
}

/// Splits `file.c:name`. A C++ name has only double colons, except in `[abi:cxx11]`
/// and in a lambda's `auto:1`.
pub fn split_label(label: &str) -> Option<(&str, &str)> {
    let is_file = |file: &str| !file.ends_with("[abi") && !file.ends_with("auto");
    (label.split_once(':')).filter(|(file, name)| !name.starts_with(':') && is_file(file))
}

/// Splits a pattern likewise, unless its colon is that of `/(?:a|b)/`.
fn split_file(text: &str) -> (Option<&str>, &str) {
    let is_regex = text.starts_with('/') && text.ends_with('/');
    match split_label(text) {
        Some((file, name)) if !is_regex && !text.starts_with('@') => {
            (Some(file.trim()), name.trim())
        }
        _ => (None, text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_and_selections_choose_the_right_functions() {
        let functions = [
            ("parse", ""),
            ("parse.part.0", "src/a/util.c"),
            ("parser", "myutil.c"),
            ("_ZN2ns1fEPKc", ""),
            ("_ZN2ns1fEii.isra.0", "x.cc"),
            ("_ZNK1VmlEi", ""),
            ("_ZN1VixEi", ""),
            ("_ZN3BoxIPcE3getEv", ""),
            ("_Z4nameB5cxx11v", ""),
            ("_ZN12_GLOBAL__N_14hideEv", "x.cc"),
            ("_Z5twiceIiET_S0_", ""),
            ("_ZN1VltEi", ""),
            ("_ZN3app6renderIiEESt6stringT_", ""),
            ("std::string app::render<int>(int)", ""),
            ("blocked", "sched"),
            ("blocked", "kernel/sched"),
        ];
        let cases: &[(&str, &[usize])] = &[
            ("parse", &[0, 1]),
            ("parse.part.0", &[1]),
            ("pars?", &[0, 1]),
            ("parse[q-s]", &[2]),
            ("/^p.*r$/", &[2]),
            ("/(?:ns)::f/", &[3, 4]),
            ("util.c:parse*", &[1]),
            ("a/util.c:ALL", &[1]),
            ("b/util.c:parse", &[]),
            ("*.cc:/hide/", &[9]),
            ("ns::f", &[3, 4]),
            ("x.cc:ns::f", &[4]),
            ("ns::f(char const *)", &[3]),
            ("ns::f(int,int)", &[4]),
            ("ns::f(*)", &[3, 4]),
            ("_ZN2ns1fEii", &[4]),
            ("V::operator*", &[5]),
            ("V::operator*(int)", &[5]),
            ("V::operator[]", &[6]),
            ("V::operator<", &[11]),
            ("V::*", &[5, 6, 11]),
            ("Box<char*>::get", &[7]),
            ("Box<*>::get", &[7]),
            ("Box::get", &[7]),
            ("name", &[8]),
            ("name[abi:cxx11]()", &[8]),
            ("hide", &[9]),
            ("twice", &[10]),
            ("std::*", &[]),
            ("/^std::|^int /", &[]),
            ("app::*", &[12, 13]),
            ("sched:ALL", &[14]),
            ("@*", &[1, 2, 4, 9, 15]),
            ("@a/*.c", &[1]),
            ("twice<int>(int)", &[10]),
            ("int twice<int>(int)", &[10]),
        ];
        for &(text, expected) in cases {
            let pattern = Pattern::parse(text).unwrap();
            let selection = Selection::from_args(&[text.to_owned()], &[]).unwrap();
            for (index, (name, source)) in functions.into_iter().enumerate() {
                let answers = [
                    pattern.matches(name, source),
                    selection.matches(name, source),
                ];
                assert_eq!(answers, [expected.contains(&index); 2], "{text} on {name}");
            }
        }
    }

    #[test]
    fn a_rust_method_belongs_to_its_type() {
        let functions = [
            "_RNvMCs1234_1qNtB2_1S3get",
            "_ZN43_$LT$q..S$u20$as$u20$core..clone..Clone$GT$5clone17h0123456789abcdefE.llvm.7",
            "<q::S<u8 as a::B>>::get::<u8>::{closure#0}",
            "<&mut q::S<T> as core::ops::Add<u8>>::add",
            "m::<impl core::fmt::Debug for q::S>::fmt",
            "<<q::S as a::B>::C as a::D>::f",
            "<u8 as q::Trait>::get",
        ];
        let cases: &[(&str, &[usize])] = &[
            ("q::*", &[0, 1, 2, 3, 4, 5]),
            ("core::*", &[]),
            ("m::*", &[4]),
            ("q::S::get", &[0]),
            ("<q::S>::get", &[0]),
            ("q::S::get::*", &[2]),
            ("q::S::clone", &[1]),
            ("q::S::add", &[3]),
            ("q::S<T>::add", &[3]),
            ("q::S::fmt", &[4]),
            ("u8::get", &[6]),
        ];
        for &(text, expected) in cases {
            let selection = Selection::from_args(&[text.to_owned()], &[]).unwrap();
            let chosen = (0..functions.len()).filter(|&at| selection.matches(functions[at], ""));
            assert_eq!(Vec::from_iter(chosen), expected, "{text}");
        }
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for text in ["", "/(/", "/open", "f[a", "a.c:", ":f", "@"] {
            assert!(Pattern::parse(text).is_err(), "{text}");
        }
        for (text, complaint) in [
            ("f".repeat(MAX_NAME_BYTES + 1), "over the limit"),
            ("/(a{1000}){1000}/".to_owned(), "too complex"),
            (format!("/{}/", "(".repeat(10_000)), "error: "),
        ] {
            let error = format!("{:#}", Pattern::parse(&text).unwrap_err());
            assert!(error.contains(complaint) && error.len() < 400, "{error}");
        }
    }
}
