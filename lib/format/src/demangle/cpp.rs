//! `cpp_demangle`, with three kinds of name put right that it misreads.

use super::Bounded;
use cpp_demangle::{DemangleOptions, Symbol};

/// Mending parses a symbol many times, so a longer one is left as it is.
const MAX_MENDED_BYTES: usize = 2048;
/// An identifier that stands in for `operator""`.
const LITERAL: &str = "operator$$";

/// The readable form of an Itanium C++ symbol.
pub fn expand(symbol: &str, options: &DemangleOptions) -> Option<String> {
    symbol.starts_with("_Z").then_some(())?;
    let mut text = plainly(symbol, options)?;
    if symbol.len() <= MAX_MENDED_BYTES {
        let mended = match text.contains("operator \"\"") {
            true => literal_operator(symbol, options),
            false => constructor_template(symbol, options),
        };
        text = mended.unwrap_or(text);
    }
    Some(without_empty_packs(text))
}

fn plainly(symbol: &str, options: &DemangleOptions) -> Option<String> {
    let (parsed, mut text) = (Symbol::new(symbol).ok()?, Bounded(String::new()));
    parsed.structured_demangle(&mut text, options).ok()?;
    Some(text.0)
}

/// `operator""_s` would come out as `operator_s::operator ""`.
fn literal_operator(symbol: &str, options: &DemangleOptions) -> Option<String> {
    symbol.match_indices("li").find_map(|(at, _)| {
        let rest = symbol[at + 2..].trim_start_matches(|letter: char| letter.is_ascii_digit());
        let length: u16 = symbol[at + 2..symbol.len() - rest.len()].parse().ok()?;
        let length = usize::from(length) + LITERAL.len();
        let text = plainly(
            &format!("{}{length}{LITERAL}{rest}", &symbol[..at]),
            options,
        )?;
        (text.contains(LITERAL) && !text.contains("operator \"\""))
            .then(|| text.replace(LITERAL, "operator\"\""))
    })
}

/// `cpp_demangle` would take this symbol's first parameter for its return type and
/// drop it, so a `void` return type is put into the symbol first.
fn constructor_template(symbol: &str, options: &DemangleOptions) -> Option<String> {
    let from = (["C1I", "C2I", "C3I"].iter()).find_map(|code| symbol.find(code))?;
    let mut ends = symbol[from..]
        .match_indices('E')
        .map(|(at, _)| from + at + 1);
    let end = ends.find(|&end| Symbol::new(&symbol[..end]).is_ok())?;
    let name = plainly(symbol, &DemangleOptions::new().no_params().no_return_type())?;
    let text = plainly(&format!("{}v{}", &symbol[..end], &symbol[end..]), options)?;
    // For any other function, the `void` shows.
    let parameters = text.strip_prefix(&name)?;
    (!parameters.starts_with("(void,")).then_some(text)
}

/// An empty parameter pack leaves its comma and its `&&` behind.
fn without_empty_packs(text: String) -> String {
    const TRACES: [(&str, &str); 6] = [
        (", >", ">"),
        (", , ", ", "),
        (", &&)", ")"),
        (", )", ")"),
        ("(&&)", "()"),
        ("<, ", "<"),
    ];
    TRACES
        .into_iter()
        .fold(text, |text, (trace, meant)| match text.contains(trace) {
            true => text.replace(trace, meant),
            false => text,
        })
}
