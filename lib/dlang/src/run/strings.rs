//! The subroutines that need nothing but strings.

use super::memory::Memory;
use super::{Fault, Outcome};
use crate::ir::Routine;
use memchr::memmem;

pub fn call(memory: &mut Memory, routine: Routine, arguments: &[u64]) -> Outcome<u64> {
    let integer = |index: usize| arguments.get(index).map(|&value| value as i64);
    let base = || match integer(1).unwrap_or(10) {
        base @ 2..=36 => Ok(base as u32),
        _ => Err(Fault::IllegalOperation),
    };
    if routine == Routine::Lltostr {
        return memory.new_string(&lltostr(arguments[0] as i64, base()?));
    }
    let text = memory.string(arguments[0])?;
    let other = || memory.string(arguments[1]);
    let pointer = |found: Option<usize>| Ok(found.map_or(0, |at| arguments[0] + at as u64));
    let position = |found: Option<usize>| Ok(found.map_or(u64::MAX, |at| at as u64));
    let result = match routine {
        Routine::Strlen => return Ok(text.len() as u64),
        Routine::Compare => return Ok(text.cmp(other()?) as i64 as u64),
        Routine::Strchr => return pointer(memchr::memchr(arguments[1] as u8, text)),
        Routine::Strrchr => return pointer(memchr::memrchr(arguments[1] as u8, text)),
        Routine::Strstr => return pointer(memmem::find(text, other()?)),
        Routine::Index => return position(index(text, other()?, integer(2).unwrap_or(0))),
        Routine::Rindex => return position(rindex(text, other()?, integer(2).unwrap_or(i64::MAX))),
        Routine::Strtoll => return Ok(strtoll(text, base()?)),
        Routine::Strjoin => [text, other()?].concat(),
        Routine::Substr => substr(text, arguments[1] as i64, integer(2)).to_vec(),
        Routine::Toupper => text.to_ascii_uppercase(),
        Routine::Tolower => text.to_ascii_lowercase(),
        Routine::Basename => split_path(text).1.to_vec(),
        Routine::Dirname => split_path(text).0.to_vec(),
        Routine::Cleanpath => cleanpath(text),
        _ => unreachable!("{routine:?} needs more than strings"),
    };
    memory.new_string(&result)
}

fn index(text: &[u8], wanted: &[u8], from: i64) -> Option<usize> {
    let from = from.clamp(0, text.len() as i64) as usize;
    Some(from + memmem::find(&text[from..], wanted)?)
}

fn rindex(text: &[u8], wanted: &[u8], last_start: i64) -> Option<usize> {
    let end = last_start.saturating_add(wanted.len() as i64);
    memmem::rfind(&text[..end.clamp(0, text.len() as i64) as usize], wanted)
}

/// A negative start counts from the end, and a negative length stops short of it.
fn substr(text: &[u8], start: i64, length: Option<i64>) -> &[u8] {
    let size = text.len() as i64;
    let start = if start < 0 { start + size } else { start };
    let end = match length {
        None => size,
        Some(length @ ..0) => size + length,
        Some(length) => start.saturating_add(length),
    };
    let [start, end] = [start, end].map(|at| at.clamp(0, size) as usize);
    &text[start..end.max(start)]
}

/// Only base 10 has a sign; 8 and 16 have C's prefixes.
fn lltostr(value: i64, base: u32) -> Vec<u8> {
    let (prefix, mut rest) = match base {
        10 => return value.to_string().into_bytes(),
        16 => ("0x", value as u64),
        8 if value != 0 => ("0", value as u64),
        _ => ("", value as u64),
    };
    let mut digits = Vec::new();
    while rest != 0 || digits.is_empty() {
        digits.extend(char::from_digit((rest % u64::from(base)) as u32, base));
        rest /= u64::from(base);
    }
    let text: String = prefix.chars().chain(digits.into_iter().rev()).collect();
    text.into_bytes()
}

fn strtoll(text: &[u8], base: u32) -> u64 {
    let (is_negative, text) = match text.trim_ascii_start() {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    };
    let text = match text {
        [b'0', b'x' | b'X', rest @ ..] if base == 16 => rest,
        _ => text,
    };
    let digits = text.iter().map_while(|&it| char::from(it).to_digit(base));
    let value = digits.fold(0_u64, |value, digit| {
        value.wrapping_mul(base.into()).wrapping_add(digit.into())
    });
    if is_negative {
        value.wrapping_neg()
    } else {
        value
    }
}

/// Takes the first token off `rest`.
pub fn next_token(rest: &mut Vec<u8>, separators: &[u8]) -> Option<Vec<u8>> {
    let start = rest.iter().position(|byte| !separators.contains(byte))?;
    let length = rest[start..].iter().position(|it| separators.contains(it));
    let end = length.map_or(rest.len(), |length| start + length);
    Some(rest.drain(..end).skip(start).collect())
}

/// POSIX's `dirname` and `basename`.
fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    let without_slashes = |path: &[u8]| path.iter().rposition(|&byte| byte != b'/');
    let Some(last) = without_slashes(path) else {
        return if path.is_empty() {
            (b".", b".")
        } else {
            (b"/", b"/")
        };
    };
    let Some(slash) = memchr::memrchr(b'/', &path[..last]) else {
        return (b".", &path[..=last]);
    };
    let folder = &path[..=without_slashes(&path[..slash]).unwrap_or(0)];
    (folder, &path[slash + 1..=last])
}

/// Removes `//`, `/./` and `name/..`, without looking at the file system.
fn cleanpath(path: &[u8]) -> Vec<u8> {
    let mut parts: Vec<&[u8]> = Vec::new();
    let count = path.split(|&byte| byte == b'/').count();
    for (index, part) in path.split(|&byte| byte == b'/').enumerate() {
        match (part, parts.last().copied()) {
            // After `name/..` an empty part must not read as the root.
            (b"", None) if index > 0 => {}
            (_, None) => parts.push(part),
            (b"", _) if index + 1 == count => parts.push(part),
            (b"" | b".", _) | (b"..", Some(b"")) => {}
            (b"..", Some(last)) if last != b".." && last != b"." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    match parts[..] {
        [b""] if !path.is_empty() => b"/".to_vec(),
        [] => b".".to_vec(),
        _ => parts.join(&b'/'),
    }
}
