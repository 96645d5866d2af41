//! Listings from `nm`, `System.map` and `/proc/kallsyms`.

use crate::program::{Symbol, function_name};
use anyhow::{Context, Result, bail, ensure};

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
    let words = line
        .split_whitespace()
        .skip_while(|file| file.ends_with(':'));
    // No layout tells a fifth word from a sixth.
    let words: Vec<&str> = words.take(5).collect();
    let Some((kind, name)) = kind_and_name(&words) else {
        bail!("`{line:.60}` is not `ADDRESS TYPE NAME`; {EXPECTED}");
    };
    if !matches!(kind, "t" | "T" | "W" | "i") {
        return Ok(None);
    }
    if name.contains(['(', '<']) || name.contains("::") {
        bail!("{name:.60} is demangled; run nm without -C");
    }
    Ok(function_name(name).map(|name| Symbol {
        name: name.to_owned(),
        source: String::new(),
        local: kind == "t",
    }))
}

/// Reads `[FILE:]ADDRESS [SIZE] TYPE NAME`, or POSIX's `NAME TYPE ADDRESS [SIZE]`.
fn kind_and_name<'a>(words: &[&'a str]) -> Option<(&'a str, &'a str)> {
    let is_hex = |word: &str| word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_kind = |word: &str| matches!(word.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z' | b'?' | b'-']);
    let is_address = |word: &str| {
        let digits = word.rsplit(':').next().unwrap_or(word);
        let digits = digits.trim_start_matches("0x");
        digits.len() >= 4 && is_hex(digits)
    };
    match *words {
        [kind @ ("U" | "w" | "v"), name, ..] if !is_kind(name) || words.len() == 2 => {
            Some((kind, name))
        }
        // An address of nm's own is padded, so `face T 1139 b` names `face`.
        [name, kind, address, size] if is_kind(kind) && is_hex(address) && is_hex(size) => {
            Some((kind, name))
        }
        [address, kind, name, ..] if is_address(address) && is_kind(kind) => Some((kind, name)),
        [address, size, kind, name, ..] if is_address(address) && is_hex(size) && is_kind(kind) => {
            Some((kind, name))
        }
        [name, kind, address] if is_kind(kind) && is_hex(address) => Some((kind, name)),
        // Undefined in POSIX's layout, or a symbol with no name.
        [name, kind] if is_kind(kind) && !"tTWi".contains(kind) => Some((kind, name)),
        _ => None,
    }
}
