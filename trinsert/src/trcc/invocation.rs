//! What a compiler's arguments ask for.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The options of gcc, its compiler proper and clang whose value is the next word.
const TAKES_VALUE: &str = "-o -x -D -U -I -L -l -A -B -F -T -e -u -z -G -MF -MT -MQ -MJ \
    -include -imacros -idirafter -iprefix -iwithprefix -iwithprefixbefore -isystem -iquote \
    -isysroot -imultilib -imultiarch -include-pch -isystem-after -cxx-isystem -ivfsoverlay \
    -iwithsysroot -Xlinker -Xassembler -Xpreprocessor -Xclang -Xanalyzer -mllvm -target -arch \
    -aux-info -auxbase -auxbase-strip -dumpbase -dumpbase-ext -dumpdir -wrapper -specs -rpath \
    -Ttext -Tdata -Tbss -resource-dir -serialize-diagnostics -working-directory \
    -fdebug-compilation-dir --param --sysroot --specs --config --serialize-diagnostics --output \
    --language --include --imacros --include-directory --define-macro --undefine-macro \
    --library-directory --for-linker --for-assembler --force-link --entry --prefix --std";

/// With one of these, no object or program is made.
const MAKES_NO_CODE: &str = "-E -S -M -MM -fsyntax-only -### --version --help --target-help \
    -dumpversion -dumpfullversion -dumpmachine -dumpspecs --preprocess --assemble \
    --dependencies --user-dependencies --analyze --precompile -emit-ast";

const SOURCE_EXTENSIONS: &str = "c i cc cp cxx cpp CPP c++ C CC CXX ii cppm m mi mm M mii f for F f90 F90 f95 f03 f08 ll bc pcm";
const HEADER_EXTENSIONS: &str = "h hh H hp hxx hpp HPP h++ tcc";

/// Prefixes of the options that the runtime must be compiled with too.
const TARGET_PREFIXES: &str = "-m -B -EB -EL -target --target= --sysroot -specs --specs \
    --config --gcc-toolchain= -fcf-protection -DTRTOOLS_";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// Text, a precompiled header, or an answer such as `--version`'s: nothing to instrument.
    #[default]
    Other,
    /// Objects, by `-c` or `-r`.
    Objects,
    /// An executable or a shared library.
    Program,
}

#[derive(Debug, Default)]
pub struct Invocation<'a> {
    pub goal: Goal,
    pub inputs: Vec<&'a Path>,
    pub output: Option<&'a Path>,
    /// Whether any input is compiled or assembled.
    pub has_sources: bool,
    pub has_assembly: bool,
    /// Whether the linker runs, if only for `-r`.
    pub links: bool,
    pub has_wrapper: bool,
    pub link_time_optimisation: bool,
    pub verbose: bool,
    /// Whether this is a test of a configure script, which takes any text on
    /// standard error for a "no".
    pub is_probe: bool,
    pub target_flags: Vec<OsString>,
    /// The index of `crtend.o` among the arguments. It must be linked after all other code.
    pub closing_object: Option<usize>,
}

impl<'a> Invocation<'a> {
    /// Reads a driver's arguments, with response files expanded.
    pub fn parse(arguments: &'a [OsString]) -> Self {
        let mut invocation = Self::default();
        let (mut no_code, mut no_link, mut has_code) = (false, false, false);
        let (mut is_library, mut only_compiles) = (false, false);
        let mut language = String::from("none");
        let mut words = arguments.iter().enumerate();
        while let Some((index, word)) = words.next() {
            let option = word.to_string_lossy();
            if option == "-" || !option.starts_with('-') {
                has_code |= invocation.add_input(Path::new(word), &language, index);
                continue;
            }
            let next = is_in(TAKES_VALUE, &option).then(|| words.next().map(|(_, next)| next));
            // The compiler will complain of the missing value.
            no_code |= next == Some(None);
            let next = next.flatten();
            let value_of = |short: &str, long: &str| {
                let joined = |prefix: &str| word.as_bytes().strip_prefix(prefix.as_bytes());
                match next {
                    Some(next) => (option == short || option == long).then_some(next.as_os_str()),
                    None => joined(&format!("{long}="))
                        .or(joined(short))
                        .map(OsStr::from_bytes),
                }
            };
            if let Some(output) = value_of("-o", "--output") {
                invocation.output = Some(Path::new(output));
            } else if let Some(name) = value_of("-x", "--language") {
                language = name.to_string_lossy().into_owned();
            } else if let Some(passed) = value_of("-Wl,", "-Xlinker") {
                let passed = passed.to_string_lossy();
                no_link |= passed
                    .split(',')
                    .any(|part| is_in("-r -i -Ur --relocatable", part));
                is_library |= passed
                    .split(',')
                    .any(|part| is_in("-shared --shared -Bshareable", part));
                has_code |= passed
                    .split(',')
                    .any(|part| part.ends_with(".a") || part.ends_with(".o"));
            } else if TARGET_PREFIXES
                .split(' ')
                .any(|prefix| option.starts_with(prefix))
                && !(option == "-mllvm" || option.starts_with("-masm="))
            {
                invocation
                    .target_flags
                    .extend([word].into_iter().chain(next).cloned());
            }
            let is_query = ["-print-", "--print-", "--help="]
                .iter()
                .any(|start| option.starts_with(start));
            no_code |= is_query || is_in(MAKES_NO_CODE, &option);
            only_compiles |= is_in("-c --compile", &option);
            no_link |= only_compiles || option == "-r";
            is_library |= is_in("-shared --shared", &option);
            has_code |= option.starts_with("-l");
            invocation.has_wrapper |= option == "-wrapper";
            invocation.verbose |= option == "-v" || option == "--verbose";
            if option == "-flto" || option.starts_with("-flto=") || option == "-fno-lto" {
                invocation.link_time_optimisation = option != "-fno-lto";
            }
        }
        if !is_library {
            invocation.target_flags.push("-DTRTOOLS_EXECUTABLE".into());
        }
        invocation.links = has_code && !no_code && !only_compiles;
        invocation.goal = match (has_code && !no_code, no_link) {
            (false, _) => Goal::Other,
            (true, true) => Goal::Objects,
            (true, false) => Goal::Program,
        };
        invocation
    }

    /// Returns whether the input holds code, as a header doesn't.
    fn add_input(&mut self, path: &'a Path, language: &str, index: usize) -> bool {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let (is_header, is_assembly, is_source) = match language {
            "none" => (
                is_in(HEADER_EXTENSIONS, &extension),
                extension == "s",
                is_in(SOURCE_EXTENSIONS, &extension),
            ),
            _ => (language.ends_with("-header"), language == "assembler", true),
        };
        let stem = path.file_stem().unwrap_or_default().as_bytes();
        self.inputs.push(path);
        self.has_sources |= !is_header && (is_source || is_assembly);
        self.has_assembly |= is_assembly || extension == "S" || language == "assembler-with-cpp";
        self.is_probe |= stem.starts_with(b"conftest");
        if stem.starts_with(b"crtend") {
            self.closing_object.get_or_insert(index);
        }
        !is_header
    }
}

/// Whether `word` is in a list of words with spaces between them.
pub fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_goal_and_whether_anything_is_compiled() {
        for (line, goal, has_sources) in [
            ("a.c", Goal::Program, true),
            ("-o a.c b.o", Goal::Program, false),
            ("-MD -MF x.c -include y.c b.o -lm", Goal::Program, false),
            ("-xc -", Goal::Program, true),
            ("-shared -Wl,--whole-archive,x.a", Goal::Program, false),
            ("-Xlinker -S a.o", Goal::Program, false),
            ("-Wl,-rpath,/r a.o", Goal::Program, false),
            ("-c a.s", Goal::Objects, true),
            ("-r a.c", Goal::Objects, true),
            ("-nostdlib -Wl,-d,-r a.o", Goal::Objects, false),
            ("-Xlinker -r a.o", Goal::Objects, false),
            ("-c -E a.c", Goal::Other, true),
            ("a.c -o", Goal::Other, true),
            ("a.h", Goal::Other, false),
            ("-x c++-header a.c", Goal::Other, false),
            ("-v", Goal::Other, false),
            ("-Wl,--version", Goal::Other, false),
            ("-print-file-name=libc.a a.o", Goal::Other, false),
        ] {
            let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
            let parsed = Invocation::parse(&words);
            assert_eq!(
                (parsed.goal, parsed.has_sources),
                (goal, has_sources),
                "{line}"
            );
        }
    }
}
