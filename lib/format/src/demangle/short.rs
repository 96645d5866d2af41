//! Names without return types, template arguments and parameters.

use super::pieces::{Signature, is_word, pieces};
use super::split_clone_suffix;
use crate::pattern::split_label;

/// Rust's `<<A as B>::C as D>::f` is shortened inside, to this depth.
const MAX_DEPTH: usize = 16;

/// The qualified name in a function's label, without its return type, template arguments,
/// parameters, ABI tags, modules and anonymous namespaces. A file before it and a clone's suffix stay,
/// and so does any name that is not C++ or Rust. Several functions may have one short name.
pub fn short_name(label: &str) -> String {
    let file = split_label(label).map_or(0, |(file, _)| file.len() + 1);
    let (name, suffix) = split_clone_suffix(&label[file..]);
    if !name.contains(['(', '<', '[']) {
        return label.to_owned();
    }
    match without_arguments(Signature::of(name).name) {
        short if short.is_empty() => label.to_owned(),
        short => format!("{}{short}{suffix}", &label[..file]),
    }
}

/// A qualified name as its definition has it.
pub fn without_arguments(name: &str) -> String {
    let mut short = String::new();
    shorten(&name.replace("(anonymous namespace)::", ""), 0, &mut short);
    short
}

fn shorten(name: &str, depth: usize, short: &mut String) {
    let (start, mut resume) = (short.len(), 0);
    for piece in pieces(name) {
        let (before, after) = (&name[..piece.at], &name[piece.end()..]);
        if piece.at < resume {
            continue;
        }
        if let Some(inner) = piece.inside('<', '>') {
            // Rust's `<T as Trait>::f` and `m::<impl T>::f` are scopes, not arguments.
            let is_scope = before.is_empty() || inner.starts_with("impl ");
            if is_scope && depth < MAX_DEPTH {
                short.push('<');
                shorten(inner, depth + 1, short);
                short.push('>');
            } else {
                let kept = short[start..].trim_end_matches([':', ' ']).len();
                short.truncate(start + kept);
            }
        } else if let Some(inner) = piece.inside('{', '}').filter(|it| it.starts_with("lambda")) {
            let number = inner.rfind('#').map_or("", |at| &inner[at..]);
            short.extend(["{lambda", number, "}"]);
        } else if piece.text.starts_with('(') && depth == 0 {
            // These are the parameters of the function around a lambda or a local class.
            resume = piece.end() + after.find("::").unwrap_or(0);
        } else if piece.text == "@" {
            // A module's name follows.
            let is_in_name = |letter| is_word(letter) || letter == '.';
            resume = name.len() - after.trim_start_matches(is_in_name).len();
        } else if !piece.text.starts_with("[abi:") {
            short.push_str(piece.text);
        }
    }
}

#[test]
fn a_short_name_is_the_qualified_name_alone() {
    let cases = "\
        main => main
        parse.part.0 => parse.part.0
        sys:read => sys:read
        git+0x28a4b0 => git+0x28a4b0
        [waiting for tracex] => [waiting for tracex]
        a/x.cc:(anonymous namespace)::f(int, ...).isra.0 => a/x.cc:f.isra.0
        ns::(anonymous namespace)::f(int) => ns::f
        std::pair<int, char> const& app::f<std::less<void> >(int) const && => app::f
        unsigned long constant<3>() => constant
        decltype ((a)<(b)) less<int>(int, int) => less
        std::enable_if<(1)<(2), void>::type f<1>() => f
        void (*handler<int>(int))(char) => handler
        char const (&) [2] std::forward<char>(char) => std::forward
        int (*)() noexcept get<int>(int) => get
        void (A::*&& std::move<void (A::*&)()>(int))() => std::move
        non-virtual thunk to A<int>::f(int) => non-virtual thunk to A::f
        name[abi:cxx11]() => name
        V<int>::operator[](unsigned long) const => V::operator[]
        V::operator()(int) => V::operator()
        bool operator< <char>(A<char>, int) => operator<
        A<int>& operator<<<int>(A<int>&, int) => operator<<
        V::operator->() => V::operator->
        V::operator unsigned long() const => V::operator unsigned long
        operator new[](unsigned long) => operator new[]
        operators::T cooperator<int>() => cooperator
        V::get(int) const::{lambda(char)#2}::operator()(char) const => V::get::{lambda#2}::operator()
        geo::Box@shapes.core<int>::area@shapes() => geo::Box::area
        std::io::stdin => std::io::stdin
        core::ptr::drop_in_place<(u8, fn() -> u8)> => core::ptr::drop_in_place
        app::run::<u8>::{closure#0} => app::run::{closure#0}
        <alloc::vec::Vec<T,A> as core::ops::Drop>::drop => <alloc::vec::Vec as core::ops::Drop>::drop
        core::num::<impl a::B<u8> for u32>::fmt => core::num::<impl a::B for u32>::fmt
        <F as FnOnce<()>>::call_once::{shim:vtable#0} => <F as FnOnce>::call_once::{shim:vtable#0}
        FnOnce::call_once{{vtable.shim}} => FnOnce::call_once{{vtable.shim}}";
    for case in cases.lines() {
        let (label, short) = case.trim().split_once(" => ").unwrap();
        assert_eq!(short_name(label), short);
    }
}
