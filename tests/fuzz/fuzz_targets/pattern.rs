//! A funcfile's pattern, and on the next line a symbol to try it on.

#![no_main]

use trtools_format::demangle::demangle;
use trtools_format::pattern::Selection;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (pattern, symbol) = text.split_once('\n').unwrap_or((text, "main"));
    if let Ok(selection) = Selection::from_args(&[pattern.to_owned()], &[]) {
        for name in [symbol, &demangle(symbol)] {
            let is_idle = !selection.unmatched(&[(name, "a.c")]).is_empty();
            let excludes = pattern.trim_start().starts_with('!');
            assert_eq!(selection.matches(name, "a.c"), is_idle == excludes);
        }
    }
});
