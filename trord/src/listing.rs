//! Listings from `nm`, `System.map` and `/proc/kallsyms`.

use crate::program::{Symbol, function_name};
use anyhow::{Context, Result, bail, ensure};
use trtools_binary::nm::Line;

const EXPECTED: &str = "give an ELF file, an archive, or the output of `nm -B`";

/// Fails if an input that is not ELF can't be a listing either.
pub fn ensure_text(bytes: &[u8], input: &str) -> Result<()> {
    let is_text = trtools_cli::ensure_text(bytes).is_ok();
    ensure!(is_text, "{input} is neither ELF nor text; {EXPECTED}");
    Ok(())
}

/// The functions of a listing that messages call `input`.
pub fn parse(bytes: &[u8], input: &str) -> Result<Vec<Symbol>> {
    ensure_text(bytes, input)?;
    trtools_cli::ensure_size(input, bytes.len() as u64)?;
    let text = trtools_cli::decode_text(bytes)?;
    let mut symbols = Vec::new();
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        let is_remark = line.starts_with('#') || line.starts_with("nm: ") || line.ends_with(':');
        if !line.is_empty() && !is_remark {
            symbols.extend(parse_line(line).with_context(|| format!("{input}:{number}"))?);
        }
    }
    Ok(symbols)
}

fn parse_line(line: &str) -> Result<Option<Symbol>> {
    let Some(Line { kind, name, .. }) = Line::parse(line) else {
        bail!("`{line:.60}` is not `ADDRESS TYPE NAME`; {EXPECTED}");
    };
    if !matches!(kind, 't' | 'T' | 'W' | 'i') {
        return Ok(None);
    }
    if name.contains(['(', '<']) || name.contains("::") {
        bail!("{name:.60} is demangled; run nm without -C");
    }
    Ok(function_name(name).map(|name| Symbol {
        name: name.to_owned(),
        source: String::new(),
        local: kind == 't',
    }))
}
