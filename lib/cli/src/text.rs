//! Text files as people save them.

use anyhow::{Result, ensure};

/// Fails if these bytes, perhaps only the start of a file, are not text.
pub fn ensure_text(bytes: &[u8]) -> Result<()> {
    ensure_no_nul(bytes, wide_mark(bytes))
}

fn ensure_no_nul(bytes: &[u8], wide_mark: Option<[u8; 2]>) -> Result<()> {
    let is_binary = match wide_mark {
        Some(_) => bytes.as_chunks().0.contains(&[0, 0]),
        None => bytes.contains(&0),
    };
    ensure!(
        !is_binary,
        "this is a binary file, and text is expected here"
    );
    Ok(())
}

/// If this is UTF-16, the byte order mark that it has or should have.
pub fn wide_mark(bytes: &[u8]) -> Option<[u8; 2]> {
    match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => Some([0xff, 0xfe]),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => Some([0xfe, 0xff]),
        _ => None,
    }
}

/// Decodes UTF-8, UTF-16 or Latin-1 into text with `\n` line ends and no byte
/// order mark. Binary data is an error.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    decode_part(bytes, wide_mark(bytes))
}

/// Likewise for part of a file, whose start gave this [`wide_mark`].
pub fn decode_part(bytes: &[u8], wide_mark: Option<[u8; 2]>) -> Result<String> {
    ensure_no_nul(bytes, wide_mark)?;
    let text = if let Some(mark) = wide_mark {
        let unit = match mark {
            [0xff, _] => u16::from_le_bytes,
            _ => u16::from_be_bytes,
        };
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
        String::from_utf16_lossy(&units)
    } else {
        // Byte by byte, so that one Latin-1 comment spoils neither a mark nor a name in UTF-8.
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text += chunk.valid();
            text.extend(chunk.invalid().iter().copied().map(char::from));
        }
        text
    };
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
            b"\xef\xbb\xbf\xe9\nb".to_vec(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
        ] {
            assert_eq!(decode_text(&bytes).unwrap(), "é\nb");
        }
        assert!(decode_text(b"\x7fELF\x02\x01\x01\0").is_err());
    }
}
