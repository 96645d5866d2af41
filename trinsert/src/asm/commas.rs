//! Undoes `sed -e 's/,/, /g'`, which the classic Makefile rule runs and which
//! also changes the program's strings.

use super::contains;
use memchr::{memchr, memchr_iter, memmem};

/// The compiler's own text, if `text` is that text with a space added after each comma.
pub fn undo_spacing(text: &[u8]) -> Option<Vec<u8>> {
    if memchr_iter(b',', text).any(|comma| text.get(comma + 1) != Some(&b' ')) {
        return None;
    }
    // A space after every comma could be chance. gcc writes `.type f, @function` and clang
    // `.type f,@function`, so one more space than that proves that `sed` ran.
    let clang = [&b"\t.addrsig"[..], b"\t.Lfunc_end", b"\n.Lfunc_end"]
        .iter()
        .any(|sign| contains(text, sign))
        || lines_of(text, b"\t.ident\t").any(|line| contains(line, b"clang"));
    let spaced: &[u8] = if clang { b", @" } else { b",  @" };
    if !lines_of(text, b"\t.type\t").any(|line| contains(line, spaced)) {
        return None;
    }
    let mut original = Vec::with_capacity(text.len());
    let mut from = 0;
    for comma in memchr_iter(b',', text) {
        original.extend_from_slice(&text[from..=comma]);
        from = comma + 2;
    }
    original.extend_from_slice(&text[from..]);
    Some(original)
}

/// The rest of each line that has `directive`.
fn lines_of<'a>(text: &'a [u8], directive: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    memmem::find_iter(text, directive).map(move |start| {
        let rest = &text[start..];
        &rest[..memchr(b'\n', rest).unwrap_or(rest.len())]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_went_through_sed_is_changed() {
        let gcc = "\t.type\tf, @function\n\t.string \"a, b\"\n";
        let clang = "\t.type\tf,@function\n\t.asciz \"a,b, c\"\n\t.addrsig\n";
        for original in [gcc, clang] {
            assert_eq!(undo_spacing(original.as_bytes()), None);
            let spaced = original.replace(',', ", ");
            assert_eq!(
                undo_spacing(spaced.as_bytes()).unwrap(),
                original.as_bytes()
            );
        }
    }
}
