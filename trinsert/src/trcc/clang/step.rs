//! Runs one of clang's steps, and instruments the assembly on its way.

use crate::asm;
use crate::settings::Settings;
use crate::trcc::invocation::{Invocation, is_in};
use crate::trcc::{process, unit};
use anyhow::Result;
use memchr::memmem;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

/// The compiler's options that its assembler needs too. These take a value in the next word;
/// `SHARED_PREFIXES` are matched by how they begin.
const SHARED_PAIRS: &str =
    "-triple -target-cpu -target-feature -target-abi -main-file-name -mrelocation-model -I -o";
const SHARED_PREFIXES: &str = "-dwarf-version= -gdwarf64 --compress-debug-sections \
    -fdebug-compilation-dir= -fdebug-prefix-map= --mrelax-relocations -mrelax-relocations \
    -mnoexecstack -msave-temp-labels --crel";
/// Options that take a value in the next word, and go only to the assembler.
const ASSEMBLER_PAIRS: &str = "-split-dwarf-output";

/// A program and its arguments.
pub struct Step(pub Vec<OsString>);

impl Step {
    fn has(&self, option: &str) -> bool {
        self.0.iter().any(|word| word == option)
    }

    /// Whether the assembler takes this option of LLVM's. It can't load a plugin, so where one
    /// may have added options, it gets only the targets' own.
    fn assembler_knows(&self, option: &str) -> bool {
        let is_plugin = |word: &OsString| {
            word == "-load" || word.as_encoded_bytes().starts_with(b"-fpass-plugin=")
        };
        let name = option.trim_start_matches('-');
        name.starts_with("x86-") || name.starts_with("mips") || !self.0.iter().any(is_plugin)
    }

    pub fn output(&self) -> Option<&Path> {
        let pair = self.0.windows(2).rfind(|pair| pair[0] == "-o")?;
        Some(Path::new(&pair[1]))
    }

    pub fn run(&self, source: &Path, invocation: &Invocation, options: &Settings) -> Result<u8> {
        let mut command = Command::new(&self.0[0]);
        let Some((input, flags)) = self.0[1..].split_last() else {
            return process::wait_for(&mut command);
        };
        let input = Path::new(input);
        let is_compiler = self.0[1] == "-cc1";
        if is_compiler && self.has("-emit-obj") {
            return self.compile_and_assemble(command, source, options);
        }
        if !is_compiler
            && invocation.has_assembly
            && (invocation.inputs.contains(&input)
                || source.extension().is_some_and(|it| it == "S") && self.has("-cc1as"))
            && let Some(assembly) = unit::saved(input, options)?
        {
            return process::feed(command.args(flags).arg("-"), &assembly);
        }
        let status = process::wait_for(command.args(flags).arg(input))?;
        // With -save-temps or -fno-integrated-as, assembling is a step already.
        if status == 0
            && is_compiler
            && self.has("-S")
            && let Some(output) = self.output()
        {
            unit::compiled_in_place(output, source, options)?;
        }
        Ok(status)
    }

    fn compile_and_assemble(
        &self,
        mut compiler: Command,
        input: &Path,
        options: &Settings,
    ) -> Result<u8> {
        let mut assembler = Command::new(&self.0[0]);
        // Silence the assembler, since the compiler has already warned about any inline assembly.
        assembler.args(["-cc1as", "-filetype", "obj", "-massembler-no-warn"]);
        // `-ftime-trace` names its profile after the compiler's output, so that can't be a pipe.
        let profiled = self.output().filter(|_| self.has("-ftime-trace"));
        let listing = profiled
            .map(|object| tempfile::TempPath::try_from_path(object.with_extension("trcc")))
            .transpose()?;
        let mut words = self.0[1..].iter().map(OsString::as_os_str);
        while let Some(word) = words.next() {
            let option = word.to_string_lossy();
            if is_in(ASSEMBLER_PAIRS, &option) {
                assembler.arg(word).args(words.next());
            } else if is_in(SHARED_PAIRS, &option) {
                let value = words.next().unwrap_or_default();
                assembler.args([word, value]);
                let listing = listing.as_deref().unwrap_or(Path::new("-")).as_os_str();
                compiler.args([word, if option == "-o" { listing } else { value }]);
            } else if option == "-mllvm" {
                let value = words.next().unwrap_or_default();
                compiler.args([word, value]);
                if self.assembler_knows(&value.to_string_lossy()) {
                    assembler.args([word, value]);
                }
            } else if option == "-emit-obj" {
                compiler.arg("-S");
            } else {
                if SHARED_PREFIXES
                    .split(' ')
                    .any(|prefix| option.starts_with(prefix))
                {
                    assembler.arg(word);
                }
                compiler.arg(word);
            }
        }
        let mut assembly = match (process::capture(&mut compiler)?, &listing) {
            ((0, _), Some(listing)) => trtools_cli::read_input(listing)?,
            ((0, piped), None) => piped,
            ((status, _), _) => return Ok(status),
        };
        join_locations(&mut assembly);
        process::feed(
            assembler.arg("-"),
            &unit::compiled(&assembly, input, options)?,
        )
    }
}

/// clang ends each `.loc` with a comment, `# FILE:LINE`, and a line break in FILE would
/// end that comment early. Newer clangs add where the code was inlined, as `@[ FILE:LINE ]`.
fn join_locations(assembly: &mut [u8]) {
    const FILE: &str = "\t.file\t";
    let is_break = |byte: &u8| b"\r\n".contains(byte);
    let names: BTreeSet<_> = memmem::find_iter(assembly, FILE)
        .flat_map(|at| asm::strings_in_line(&assembly[at + FILE.len()..]))
        .filter(|name| name.iter().any(is_break))
        .collect();
    for name in names {
        for before in ["# ", "@[ "] {
            let place = [before.as_bytes(), &name, b":"].concat();
            for at in Vec::from_iter(memmem::find_iter(assembly, &place)) {
                let bytes = assembly[at..][..place.len()].iter_mut();
                (bytes.filter(|byte| is_break(byte))).for_each(|byte| *byte = b' ');
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_line_break_in_a_file_name_is_joined() {
        let listing = |quoted: &str, name: &str| {
            format!(
                "\t.file\t0 \"/\" \"{quoted}\" source \"int a;\\n\"\n\
                 \t.loc\t0 1 2 # {name}:1:2 @[ {name}:3 @[ m.c:5:6 ] ]\n\tnop\n\
                 \t.loc\t0 0 0 # m.c:0\n\tnop\n\t.loc\t0 7 8 # m.c:7:8\n"
            )
        };
        for (quoted, name, joined) in [
            (r"\303\251", "é", "é"),
            (r"a\\new", r"a\new", r"a\new"),
            (r"a:1:2\n\tb\r", "a:1:2\n\tb\r", "a:1:2 \tb "),
        ] {
            let mut assembly = listing(quoted, name).into_bytes();
            super::join_locations(&mut assembly);
            assert_eq!(
                String::from_utf8(assembly).unwrap(),
                listing(quoted, joined)
            );
        }
    }
}
