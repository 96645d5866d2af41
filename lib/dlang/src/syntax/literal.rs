//! Integer, character and string constants.

use crate::integer::Int;
use byteorder::{BigEndian, ByteOrder};

/// The value and type of an integer constant, by C's rules.
pub fn integer(text: &str) -> Result<(u64, Int), String> {
    let lower = text.to_ascii_lowercase();
    let number = lower.trim_end_matches(['u', 'l']);
    let suffix = &lower[number.len()..];
    let (digits, radix) = match number.as_bytes() {
        [b'0', b'x', ..] => (&number[2..], 16),
        [b'0', b'b', ..] => (&number[2..], 2),
        [b'0', _, ..] => (number, 8),
        _ => (number, 10),
    };
    let is_valid = ["", "u", "l", "ul", "lu", "ll", "ull", "llu"].contains(&suffix)
        && !digits.is_empty()
        && digits.chars().all(|digit| digit.is_digit(radix));
    if !is_valid {
        return Err(if radix != 16 && number.contains(['.', 'e']) {
            "D has no floating-point arithmetic; scale up to integers".to_owned()
        } else if radix == 8 {
            format!("`{text}` is not a number: a leading 0 means octal")
        } else {
            format!("`{text}` is not a number")
        });
    }
    let value = u64::from_str_radix(digits, radix)
        .map_err(|_| format!("`{text}` does not fit in 64 bits"))?;
    let is_unsigned = suffix.contains('u');
    let fits = |int: &Int| {
        int.number(int.wrap(value)) == value.into()
            && (int.bytes == 8 || !suffix.contains('l'))
            && (int.signed != is_unsigned || radix != 10 && !is_unsigned)
    };
    let int = [Int::INT, Int::UINT, Int::LONG].into_iter().find(fits);
    Ok((value, int.unwrap_or(Int::ULONG)))
}

/// The value and type of a character constant. Several bytes make one integer,
/// the first most significant.
pub fn character(bytes: &[u8]) -> Result<(u64, Int), String> {
    let int = match bytes.len() {
        1 => return Ok((Int::CHAR.wrap(bytes[0].into()), Int::INT)),
        2..=4 => Int::INT,
        5..=8 => Int::LONG,
        _ => return Err("single quotes hold one character; a string goes in double quotes".into()),
    };
    let value = BigEndian::read_uint(bytes, bytes.len());
    Ok((int.wrap(value), int))
}

/// Decodes the quoted text that `text` begins with, and gives its length in the
/// source. `None` if the line ends first.
pub fn quoted(text: &str) -> Option<(Vec<u8>, usize)> {
    let (quote, mut rest) = text.as_bytes().split_first()?;
    let mut bytes = Vec::new();
    loop {
        let byte;
        (byte, rest) = match rest {
            [] | [b'\n', ..] => return None,
            [last, tail @ ..] if last == quote => return Some((bytes, text.len() - tail.len())),
            [b'\\', b'\n', tail @ ..] => (None, tail),
            [b'\\', b'0'..=b'7', ..] => number_escape(&rest[1..], 8, 3),
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                number_escape(&rest[2..], 16, usize::MAX)
            }
            [b'\\', letter, tail @ ..] => match b"abfnrtv\\'\"?".iter().position(|it| it == letter)
            {
                Some(index) => (Some(b"\x07\x08\x0c\n\r\t\x0b\\'\"?"[index]), tail),
                // DTrace keeps the backslash of an unknown escape.
                None => (Some(b'\\'), &rest[1..]),
            },
            [byte, tail @ ..] => (Some(*byte), tail),
        };
        bytes.extend(byte);
    }
}

fn number_escape(text: &[u8], radix: u32, most: usize) -> (Option<u8>, &[u8]) {
    let digits = text.iter().take(most);
    let digits = digits.map_while(|&digit| char::from(digit).to_digit(radix));
    let value = (digits.clone()).fold(0, |value, digit| (value * radix + digit) & 0xff);
    (Some(value as u8), &text[digits.count()..])
}
