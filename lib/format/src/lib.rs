//! The files and text that the trtools commands exchange. `docs/formats.md`
//! specifies them.

pub mod annotation;
pub mod demangle;
pub mod events;
pub mod names;
pub mod ordfile;
pub mod pattern;
pub mod stalls;
pub mod text;
pub mod trace;
pub mod values;
pub mod varint;

pub use trtools_binary::debug_file;

/// A line of an ordfile or funcfile, trimmed. A `#` inside a word, as in
/// `{lambda()#1}`, begins no comment.
fn without_comment(line: &str) -> &str {
    let comment = memchr::memchr_iter(b'#', line.as_bytes())
        .find(|&at| at == 0 || line[..at].ends_with(char::is_whitespace));
    line[..comment.unwrap_or(line.len())].trim()
}
