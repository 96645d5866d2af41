//! The lines of a listing from `nm`, `System.map` or `/proc/kallsyms`.

/// The symbol that one line describes.
#[derive(Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// The letter for its type, such as `T` for a global function.
    pub kind: char,
    /// Its name.
    pub name: &'a str,
    /// Its address, if the line is laid out as in `System.map`: a padded hexadecimal
    /// address, the type and the name. Other layouts may be in any radix.
    pub address: Option<u64>,
}

impl<'a> Line<'a> {
    /// Reads `[FILE:]ADDRESS [SIZE] TYPE NAME`, or POSIX's `NAME TYPE ADDRESS [SIZE]`.
    pub fn parse(line: &'a str) -> Option<Self> {
        let words = line.split_whitespace();
        // Five words are enough to tell the layouts apart.
        let words = Vec::from_iter(words.skip_while(|file| file.ends_with(':')).take(5));
        let mut padded_address = None;
        let (kind, name) = match words[..] {
            // An undefined symbol has no address.
            [kind @ ("U" | "w" | "v"), name, ..] if !is_kind(name) || words.len() == 2 => {
                (kind, name)
            }
            // In `face T 1139 b`, the first word could be a name or an address. It is
            // the name, because nm pads the addresses that begin a line.
            [name, kind, address, size] if is_kind(kind) && is_hex(address) && is_hex(size) => {
                (kind, name)
            }
            [address, kind, name, ..] if is_address(address) && is_kind(kind) => {
                padded_address = Some(address).filter(|address| address.len() >= 8);
                (kind, name)
            }
            [address, size, kind, name, ..]
                if is_address(address) && is_hex(size) && is_kind(kind) =>
            {
                (kind, name)
            }
            [name, kind, address] if is_kind(kind) && is_hex(address) => (kind, name),
            // This is an undefined symbol in POSIX's layout, or a symbol with no name.
            [name, kind] if is_kind(kind) && !"tTWi".contains(kind) => (kind, name),
            _ => return None,
        };
        Some(Self {
            kind: kind.chars().next()?,
            name,
            address: padded_address.and_then(|digits| u64::from_str_radix(digits, 16).ok()),
        })
    }
}

fn is_hex(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_kind(word: &str) -> bool {
    matches!(word.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z' | b'?' | b'-'])
}

fn is_address(word: &str) -> bool {
    let digits = word.rsplit(':').next().unwrap_or(word);
    let digits = digits.trim_start_matches("0x");
    digits.len() >= 4 && is_hex(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_has_a_name_and_only_a_map_has_an_address() {
        for (line, kind, name, address) in [
            (
                "ffffffff81000000 T _text",
                'T',
                "_text",
                Some(0xffff_ffff_8100_0000),
            ),
            (
                "c0001000 t probe\t[module]",
                't',
                "probe",
                Some(0xc000_1000),
            ),
            ("a.o:00001139 T main", 'T', "main", None),
            ("00001139 0000000b T main", 'T', "main", None),
            ("face T 1139 b", 'T', "face", None),
            ("         U puts", 'U', "puts", None),
        ] {
            let expected = Line {
                kind,
                name,
                address,
            };
            assert_eq!(Line::parse(line), Some(expected), "{line}");
        }
        assert_eq!(Line::parse("#!/bin/sh"), None);
    }
}
