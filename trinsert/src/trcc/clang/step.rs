//! Runs one of clang's steps, and instruments the assembly on its way.

use crate::Options;
use crate::trcc::invocation::{Invocation, is_in};
use crate::trcc::{process, unit};
use anyhow::Result;
use memchr::{memchr, memchr_iter, memmem};
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

/// The compiler's options that its assembler needs too: with a value in the
/// next word, and by their beginnings.
const SHARED_PAIRS: &str =
    "-triple -target-cpu -target-feature -target-abi -main-file-name -mrelocation-model -I -o";
const SHARED_PREFIXES: &str = "-dwarf-version= -gdwarf64 --compress-debug-sections \
    -fdebug-compilation-dir= -fdebug-prefix-map= --mrelax-relocations -mrelax-relocations \
    -mnoexecstack -msave-temp-labels --crel";
/// With a value, and for the assembler alone.
const ASSEMBLER_PAIRS: &str = "-split-dwarf-output";

/// A program and its arguments.
pub struct Step(pub Vec<OsString>);

impl Step {
    fn has(&self, option: &str) -> bool {
        self.0.iter().any(|word| word == option)
    }

    pub fn output(&self) -> Option<&Path> {
        let pair = self.0.windows(2).rfind(|pair| pair[0] == "-o")?;
        Some(Path::new(&pair[1]))
    }

    pub fn run(&self, source: &Path, invocation: &Invocation, options: &Options) -> Result<u8> {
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
            && invocation.inputs.contains(&input)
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
        options: &Options,
    ) -> Result<u8> {
        let mut assembler = Command::new(&self.0[0]);
        // The compiler has warned of the inline assembly; the rest is its own work.
        assembler.args(["-cc1as", "-filetype", "obj", "-massembler-no-warn"]);
        // The profile is named after the compiler's output, which then can't be a pipe.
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

/// clang ends each `.loc` with a comment, `# FILE:LINE:COLUMN`, and a line break
/// in FILE would end that comment early.
fn join_locations(assembly: &mut [u8]) {
    let lines_of = |text: &[u8], directive| -> Vec<(usize, usize)> {
        let end = |start| memchr(b'\n', &text[start..]).map_or(text.len(), |end| start + end);
        memmem::find_iter(text, directive)
            .map(|start| (start, end(start)))
            .collect()
    };
    let has_break = |&(start, end): &(usize, usize)| {
        (assembly[start..end].windows(2)).any(|pair| matches!(pair, br"\n" | br"\r"))
    };
    if !lines_of(assembly, "\t.file\t").iter().any(has_break) {
        return;
    }
    let ends_in_place = |mut text: &[u8]| {
        // Newer clangs add where the code was inlined, as ` @[ FILE:LINE:COLUMN ]`.
        while let Some(inner) = text.strip_suffix(b" ]") {
            text = inner;
        }
        let is_number = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
        text.rsplit(|&byte| byte == b':').take(2).all(is_number)
    };
    for (start, end) in lines_of(assembly, "\t.loc\t") {
        let Some(at) = memchr(b'#', &assembly[start..end]) else {
            continue;
        };
        let rest = &mut assembly[start + at..];
        let length = memchr_iter(b'\n', rest).find(|&end| ends_in_place(&rest[..end]));
        let breaks = rest[..length.unwrap_or(0)]
            .iter_mut()
            .filter(|byte| b"\r\n".contains(byte));
        breaks.for_each(|byte| *byte = b' ');
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_line_break_in_a_file_name_is_joined() {
        let listing = |quoted: &str, name: &str| {
            let location = format!("\t.loc\t0 1 2 # {name}:1:2 @[ {name}:3:4 @[ m.c:5:6 ] ]");
            format!("\t.file\t0 \"{quoted}\"\n{location}\n\tnop\n\t.loc\t0 7 8 # m.c:7:8\n")
        };
        for (quoted, name, joined) in [(r"\303\251", "é", "é"), (r"a\nb", "a\nb", "a b")] {
            let mut assembly = listing(quoted, name).into_bytes();
            super::join_locations(&mut assembly);
            assert_eq!(
                String::from_utf8(assembly).unwrap(),
                listing(quoted, joined)
            );
        }
    }
}
