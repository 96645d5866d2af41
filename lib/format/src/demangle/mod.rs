//! C++ and Rust symbol names as their authors wrote them.

mod cpp;
mod itanium;
pub(crate) mod pieces;
mod short;

pub use short::short_name;
pub(crate) use short::without_arguments;

use cpp_demangle::DemangleOptions;
use pieces::Signature;
use std::borrow::Cow;
use std::fmt::{self, Write};

/// Back-references let a short symbol stand for an astronomically long name.
const MAX_DEMANGLED_BYTES: usize = 1 << 16;

/// The readable form of `name`, or `name` itself if it is not mangled. A clone
/// keeps its suffix: `_Z1fi.part.0` is `f(int).part.0`. Where only the qualified name of a C++
/// function can be read, its symbol stands in place of its parameters.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let (symbol, suffix) = split_clone_suffix(name);
    match expand(symbol) {
        Some(readable) => Cow::Owned(readable + suffix),
        None => Cow::Borrowed(name),
    }
}

/// The qualified name alone of a mangled symbol: no return type, parameters or
/// clone suffix.
pub fn qualified_name(name: &str) -> Option<String> {
    let readable = expand(split_clone_suffix(name).0)?;
    Some(Signature::of(&readable).name.to_owned())
}

/// Splits `f.part.0` into `f` and `.part.0`.
pub fn split_clone_suffix(name: &str) -> (&str, &str) {
    // Rust's older mangling spells `::` as `..` inside a symbol.
    let from = name.rfind("..").map_or(1, |at| at + 2);
    // gcc names a coroutine's body after a type that it calls `MANGLED.Frame`.
    let from = name
        .rfind(".Frame")
        .filter(|_| name.starts_with("_Z"))
        .map_or(from, |at| from.max(at + 1));
    // A name that is demangled already may have `...` among its parameters.
    let from = from.max(name.rfind([')', '>', '}']).unwrap_or(0));
    // Between the `$` of its escapes it has single dots too, as in `{{vtable.shim}}`.
    let from = from.max((name.rfind('$').filter(|_| name.starts_with("_Z"))).unwrap_or(0));
    let dot = name.bytes().skip(from).position(|byte| byte == b'.');
    name.split_at(dot.map_or(name.len(), |at| from + at))
}

fn expand(symbol: &str) -> Option<String> {
    let text = if is_rust(symbol) {
        let mut text = Bounded(String::new());
        write!(text, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()?;
        text.0
    } else {
        // Where both can read a symbol, users know the library's spelling. But the library
        // drops the first parameter of a constructor template that is inherited.
        itanium::expand_inherited(symbol)
            .or_else(|| cpp::expand(symbol, &DemangleOptions::new()))
            .or_else(|| itanium::expand(symbol))
            .or_else(|| in_part(symbol))?
    };
    Some(text).filter(|text| !text.is_empty())
}

fn in_part(symbol: &str) -> Option<String> {
    (symbol.len() <= MAX_DEMANGLED_BYTES).then_some(())?;
    Some(format!("{}({symbol})", itanium::bare_name(symbol)?))
}

/// Rust's older mangling is valid C++ too, but for the hash that ends it.
fn is_rust(symbol: &str) -> bool {
    let hash = symbol.len().checked_sub(20).and_then(|at| symbol.get(at..));
    symbol.starts_with("_R")
        || symbol.starts_with("_ZN")
            && hash
                .and_then(|hash| hash.strip_prefix("17h")?.strip_suffix('E'))
                .is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coroutines_body_is_a_clone_of_it() {
        let body = "_Z3genPZ3genvE13_Z3genv.Frame.actor";
        assert_eq!(split_clone_suffix(body).1, ".actor");
        assert_eq!(qualified_name(body).as_deref(), Some("gen"));
    }

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, readable) in [
            ("main", "main"),
            ("i", "i"),
            ("", ""),
            ("é.part.0", "é.part.0"),
            ("_Zebra", "_Zebra"),
            ("_Run", "_Run"),
            ("_ZN2ns1fEi", "ns::f(int)"),
            ("_Zli2_sPKcm", "operator\"\"_s(char const*, unsigned long)"),
            ("_ZN3li3li1sEe", "li3::operator\"\"s(long double)"),
            ("_ZN1AC2IiEET_c", "A::A<int>(int, char)"),
            (
                "_ZZN1AC1IiEET_ENKUlcE_clEc",
                "A::A<int>()::{lambda(char)#1}::operator()(char) const",
            ),
            ("_ZN1k1DCI2NS_1BEEi", "k::D::B(int)"),
            ("_ZN1DCI11BIcEIiEET_c", "D::B<int>(int, char)"),
            ("_Z1fIiJEEvPT_DpOT0_", "void f<int>(int*)"),
            ("_ZL1fi.part.0.cold", "f(int).part.0.cold"),
            ("_ZN3std2io5stdin17h0123456789abcdefE", "std::io::stdin"),
            ("_ZN4a..b1f17h0123456789abcdefE.llvm.7", "a::b::f.llvm.7"),
            (
                "_ZN1F40call_once$u7b$$u7b$vtable.shim$u7d$$u7d$17h0123456789abcdefE.llvm.7",
                "F::call_once{{vtable.shim}}.llvm.7",
            ),
            ("_ZN8a..Frame1f17h0123456789abcdefE", "a::Frame::f"),
            ("_Z5twiceITkSt8integraliET_S0_", "int twice<int>(int)"),
            (
                "_ZN3geoW6shapesW4core3useENS_S1_3BoxE",
                "geo::use@shapes.core(geo::Box@shapes.core)",
            ),
            ("_ZN2ns1fE9!", "ns::f(_ZN2ns1fE9!)"),
            ("_RNvCs1234_4demo3run", "demo::run"),
        ] {
            assert_eq!(demangle(symbol), readable);
        }
        assert_eq!(qualified_name("_Z1fIiEvT_.isra.0").unwrap(), "f<int>");
    }

    #[test]
    fn a_name_that_explodes_keeps_its_symbol() {
        let mut doubling = String::from("_Z1f1A1BIS_S_E");
        for previous in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars() {
            doubling += &format!("S0_IS{previous}_S{previous}_E");
        }
        let deep = format!("_Z1f{}i", "P".repeat(100_000));
        assert_eq!(demangle(&doubling), format!("f({doubling})"));
        assert_eq!(demangle(&deep), deep);
    }
}
