//! Text files as people save them.

use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The most that is read into memory from one input.
const MAX_INPUT_BYTES: u64 = 1 << 30;

/// Reads a whole file, or standard input for `-`.
pub fn read_input(path: &Path) -> Result<Vec<u8>> {
    let read = || -> io::Result<Option<Vec<u8>>> {
        let (source, size): (Box<dyn Read>, u64) = if path == Path::new("-") {
            (Box::new(io::stdin()), 0)
        } else {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            (Box::new(file), size)
        };
        if size > MAX_INPUT_BYTES {
            return Ok(None);
        }
        let mut bytes = Vec::with_capacity(size as usize + 1);
        let size = source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)?;
        Ok((size as u64 <= MAX_INPUT_BYTES).then_some(bytes))
    };
    read()
        .with_context(|| format!("cannot read {}", path.display()))?
        .with_context(|| format!("{} is over the limit of 1 GiB", path.display()))
}

/// Reads a file, or standard input for `-`, through [`decode_text`].
pub fn read_text(path: &Path) -> Result<String> {
    decode_text(&read_input(path)?).with_context(|| path.display().to_string())
}

/// Decodes UTF-8, UTF-16 or Latin-1 into text with `\n` line ends and no byte
/// order mark. Binary data is an error.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => bytes.iter().map(|&byte| char::from(byte)).collect(),
        },
    };
    if text.contains('\0') {
        bail!("this is a binary file, and text is expected here");
    }
    if !text.contains(['\r', '\u{feff}']) {
        return Ok(text);
    }
    // Files joined by `cat` have byte order marks in the middle too.
    Ok(text
        .replace('\u{feff}', "")
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let wide = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            "\u{feff}é\r\nb".encode_utf16().flat_map(unit).collect()
        };
        for bytes in [
            "\u{feff}é\r\nb".as_bytes().to_vec(),
            b"\xe9\rb".to_vec(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
        ] {
            assert_eq!(decode_text(&bytes).unwrap(), "é\nb");
        }
        assert!(decode_text(b"\x7fELF\x02\x01\x01\0").is_err());
    }
}
