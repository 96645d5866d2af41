//! Response files (`@FILE`), and the quoting that they share with `clang -###`.

use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// gcc's own limit, which stops a response file that includes itself.
const MAX_FILES: usize = 2000;

/// The arguments with each `@FILE` replaced by its words. One that names no
/// regular file stays, as it does for the compiler.
pub fn expand(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut pending: Vec<OsString> = arguments.iter().rev().cloned().collect();
    let (mut expanded, mut files) = (Vec::new(), 0);
    while let Some(argument) = pending.pop() {
        let path = argument
            .as_bytes()
            .strip_prefix(b"@")
            .map(|name| Path::new(OsStr::from_bytes(name)));
        let Some(path) = path.filter(|path| path.is_file()) else {
            expanded.push(argument);
            continue;
        };
        files += 1;
        ensure!(
            files <= MAX_FILES,
            "the response file {} includes itself",
            path.display()
        );
        let bytes = trtools_cli::read_input(path)?;
        trtools_cli::ensure_text(&bytes)?;
        // clang reads UTF-16 too. Other bytes may be file names, so they stay as they are.
        let text = trtools_cli::undo_reencoding(&bytes)?;
        let mut rest = &text[..];
        let words: Vec<_> = std::iter::from_fn(|| take_word(&mut rest)).collect();
        pending.extend(words.into_iter().rev());
    }
    Ok(expanded)
}

/// Takes one word from the front of `text`, minding quotes and backslashes.
pub fn take_word(text: &mut &[u8]) -> Option<OsString> {
    *text = text.trim_ascii_start();
    text.first()?;
    let (mut word, mut quote) = (Vec::new(), None);
    while let Some(&byte) = text
        .first()
        .filter(|byte| quote.is_some() || !byte.is_ascii_whitespace())
    {
        *text = &text[1..];
        match byte {
            b'\\' => word.extend(text.split_off_first()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            _ => word.push(byte),
        }
    }
    Some(OsString::from_vec(word))
}
