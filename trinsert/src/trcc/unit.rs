//! Instruments the assembly of one translation unit.

use super::response::take_word;
use crate::rewrite::{instrument_with, mark_switches};
use crate::settings::Settings;
use anyhow::Result;
use memchr::memmem;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Component, Path, PathBuf};
use trtools_format::names;

/// Instruments what the compiler made of `input`.
pub fn compiled(assembly: &[u8], input: &Path, options: &Settings) -> Result<Vec<u8>> {
    let source = original_of(input).unwrap_or_else(|| input.to_owned());
    let mut options = options.clone();
    options.source = options
        .ordfile
        .as_ref()
        .and_then(|ordfile| seen_from(ordfile, &source));
    let name = format!("{} (as assembly)", source.display());
    Ok(instrument_with(assembly, &name, &options)?.assembly)
}

/// The same, for assembly that the compiler wrote to `path`.
pub fn compiled_in_place(path: &Path, input: &Path, options: &Settings) -> Result<()> {
    if path.is_file() {
        let assembly = compiled(&trtools_cli::read_input(path)?, input, options)?;
        // Overwrite the file in place, as it is only the driver's temporary. A rename over it
        // would make some file systems wait for the disk.
        let file = File::options().write(true).open(path)?;
        file.write_all_at(&assembly, 0)?;
        file.set_len(assembly.len() as u64)?;
    }
    Ok(())
}

/// What the assembler is to get in place of `path`: assembly from an earlier `-S`,
/// instrumented, or a person's with marks where it switches stacks. `None` if it needs no change.
pub fn saved(path: &Path, options: &Settings) -> Result<Option<Vec<u8>>> {
    let is_pipe =
        path == Path::new("-") || fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo());
    let text = match is_pipe {
        true => Some(trtools_cli::read_input(path)?),
        false => path.is_file().then(|| fs::read(path).ok()).flatten(),
    };
    let Some(text) = text else { return Ok(None) };
    let has = |part: &str| memmem::find(&text, part.as_bytes()).is_some();
    let is_compiled =
        has("\t.ident\t\"GCC") || has("\t.ident\t") && has("clang version") || has("\t.addrsig");
    // The preprocessor's first line says which `.S` file it read.
    let is_preprocessed = matches!(text[..], [b'#', b' ', b'0'..=b'9', ..]);
    if !is_compiled || is_preprocessed || has(names::SECTION) {
        let may_mark = !options.is_for_kernel() && has("%rsp") && !has(names::SECTION);
        let marked = may_mark.then(|| mark_switches(&text)).flatten();
        // The assembler can't read a pipe that we have emptied, so hand on its text unchanged.
        return Ok(marked.or(is_pipe.then_some(text)));
    }
    let instrumented = instrument_with(&text, &trtools_cli::input_name(path), options)?;
    Ok(Some(instrumented.assembly))
}

/// The source that a preprocessed file names on its first line.
fn original_of(input: &Path) -> Option<PathBuf> {
    input
        .extension()
        .filter(|&extension| extension == "i" || extension == "ii")?;
    let file = File::open(input).ok().filter(|_| input.is_file())?;
    let mut line = Vec::new();
    BufReader::new(file.take(8192))
        .read_until(b'\n', &mut line)
        .ok()?;
    let mut rest = line.strip_prefix(b"# ")?;
    take_word(&mut rest)?;
    take_word(&mut rest).map(PathBuf::from)
}

/// The path of `source` from the ordfile's folder: the same from whichever
/// folder the compiler runs, and after the tree is moved.
fn seen_from(ordfile: &Path, source: &Path) -> Option<String> {
    let folder_of = |file: &Path| {
        std::path::absolute(file)
            .ok()?
            .parent()?
            .canonicalize()
            .ok()
    };
    let (from, to) = (folder_of(ordfile)?, folder_of(source)?);
    let name = source.file_name().filter(|_| source.is_file())?;
    let shared = from
        .iter()
        .zip(&to)
        .take_while(|(one, other)| one == other)
        .count();
    let mut path = to.clone();
    if shared > 1 {
        let up = from.components().skip(shared).map(|_| Component::ParentDir);
        path = up.chain(to.components().skip(shared)).collect();
    }
    Some(path.join(name).to_string_lossy().into_owned())
}
