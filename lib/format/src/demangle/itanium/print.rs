//! Spells out a symbol's tree.

use super::node::{Node, Tree};
use crate::demangle::MAX_DEMANGLED_BYTES;
use std::rc::Rc;

const MAX_DEPTH: usize = 400;
/// Substitutions let a short symbol have a vast tree, so the work is limited. It counts bytes copied.
const MAX_WORK: usize = 8 << 20;

pub fn in_full(tree: &Tree) -> Option<String> {
    Printer::default().show(tree, Place::default())
}

pub fn without_arguments(tree: &Tree) -> Option<String> {
    let mut printer = Printer {
        is_bare: true,
        ..Printer::default()
    };
    printer.show(tree, Place::default())
}

#[derive(Default)]
struct Printer {
    /// Whether to leave out template arguments and parameters.
    is_bare: bool,
    depth: usize,
    work: usize,
    /// The length of the latest pack that a parameter stood for.
    pack_length: Option<usize>,
}

/// What the template parameters in some part of the tree stand for.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    /// The arguments of the function whose type this is, and the place where they were written.
    arguments: Option<(&'a [Tree], &'a Place<'a>)>,
    /// Within a function's name: its own arguments, which a conversion refers to.
    upcoming: Option<&'a Rc<[Tree]>>,
    /// Within an expansion: which argument of each pack is meant.
    index: Option<usize>,
}

impl Printer {
    fn show(&mut self, tree: &Tree, place: Place) -> Option<String> {
        self.declare(tree, String::new(), place)
    }

    /// A type around its `declarator`, as C has it: `void (*)(int)` is `void (int)` around `*`.
    fn declare(&mut self, tree: &Tree, declarator: String, place: Place) -> Option<String> {
        self.depth += 1;
        (self.depth < MAX_DEPTH && self.work < MAX_WORK).then_some(())?;
        let text = self.spell(tree, declarator, place)?;
        self.depth -= 1;
        self.work += text.len() + 8;
        Some(text).filter(|text| text.len() <= MAX_DEMANGLED_BYTES)
    }

    fn spell(&mut self, tree: &Tree, declarator: String, place: Place) -> Option<String> {
        let (tree, place) = self.resolve(tree, place);
        match &**tree {
            Node::Qualified(inner, words) => match &**self.resolve(inner, place).0 {
                // These add nothing to a reference or a function, or to what has them already.
                Node::Pointer(_, "&" | "&&") | Node::Function { .. } => {
                    self.declare(inner, declarator, place)
                }
                _ if declarator.starts_with(words) => self.declare(inner, declarator, place),
                _ => self.declare(inner, format!("{words}{declarator}"), place),
            },
            Node::Pointer(inner, sign) => {
                // A reference to a reference is one reference, and `&&` only if both are.
                let outer = declarator.trim_start_matches('&');
                let whole = match (*sign, declarator.len() - outer.len()) {
                    ("*", _) | (_, 0) => format!("{sign}{declarator}"),
                    ("&&", 2) => declarator,
                    _ => format!("&{outer}"),
                };
                self.declare(inner, whole, place)
            }
            Node::MemberPointer { class, member } => {
                let class = self.show(class, place)?;
                self.declare(member, format!(" {class}::*{declarator}"), place)
            }
            Node::Array { element, length } => {
                // An array's qualifiers are its elements'.
                let mut outer = &*declarator;
                while let Some(rest) = [" const", " volatile"].iter().find_map(|word| {
                    (outer.strip_prefix(word)).filter(|it| !it.starts_with(char::is_alphanumeric))
                }) {
                    outer = rest;
                }
                let words = &declarator[..declarator.len() - outer.len()];
                let start = match outer {
                    "" => " ".to_owned(),
                    _ if outer.ends_with(']') && outer.starts_with(' ') => outer.to_owned(),
                    _ => format!(" ({}) ", outer.trim_start()),
                };
                let whole = format!("{words}{start}[{}]", self.show(length, place)?);
                self.declare(element, whole, place)
            }
            Node::Function { .. } if declarator.is_empty() => self.function(tree, "", place),
            Node::Function { .. } => {
                self.function(tree, &format!("({})", declarator.trim_start()), place)
            }
            _ => Some(self.plain(tree, place)? + &declarator),
        }
    }

    /// What a template parameter stands for. Any other tree stands for itself.
    fn resolve<'a>(&mut self, mut tree: &'a Tree, mut place: Place<'a>) -> (&'a Tree, Place<'a>) {
        while let Node::Parameter(number) = **tree
            && let Some((arguments, outer)) = place.arguments
            && let Some(argument) = arguments.get(number)
        {
            tree = argument;
            if let (Node::Pack(items), Some(index)) = (&**argument, place.index) {
                self.pack_length = Some(items.len());
                tree = items.get(index).unwrap_or(argument);
            }
            place = Place {
                index: None,
                ..*outer
            };
        }
        (tree, place)
    }

    /// A function's type around its name, or around a pointer to it.
    fn function(&mut self, tree: &Tree, name: &str, place: Place) -> Option<String> {
        let Node::Function {
            result,
            parameters,
            suffix,
        } = &**tree
        else {
            return None;
        };
        let (parameters, suffix) = (self.show(parameters, place)?, self.show(suffix, place)?);
        let declarator = format!("{name}({parameters}){suffix}");
        match result {
            Some(result) => self.declare(result, format!(" {declarator}"), place),
            None => Some(declarator),
        }
    }

    /// `has_result` is false where the function is only the scope of something else.
    fn encoding(&mut self, tree: &Tree, has_result: bool, outer: Place) -> Option<String> {
        let Node::Encoding {
            name,
            arguments,
            function,
        } = &**tree
        else {
            return self.show(tree, outer);
        };
        let upcoming = arguments.as_ref();
        let name = self.show(name, Place { upcoming, ..outer })?;
        let place = upcoming.map_or(outer, |arguments| Place::inside(arguments, &outer));
        match &**function {
            _ if self.is_bare => Some(name + "()"),
            Node::Function {
                parameters, suffix, ..
            } if !has_result => {
                let parameters = self.show(parameters, place)?;
                Some(format!("{name}({parameters}){}", self.show(suffix, place)?))
            }
            _ => self.function(function, &name, place),
        }
    }

    /// Whatever has no part after a declarator.
    fn plain(&mut self, tree: &Tree, place: Place) -> Option<String> {
        Some(match &**tree {
            Node::Text(text) | Node::Module(text) => text.clone(),
            Node::Joined(parts) => {
                let parts = parts.iter().map(|part| self.show(part, place));
                parts.collect::<Option<_>>()?
            }
            Node::List(items) | Node::Pack(items) => self.list(items, place)?,
            Node::Scoped(scope, name) => {
                self.encoding(scope, false, place)? + "::" + &self.show(name, place)?
            }
            Node::Tagged(name, tag) => self.show(name, place)? + &self.show(tag, place)?,
            Node::Template(name, _) if self.is_bare => self.show(name, place)?,
            Node::Template(name, arguments) => {
                let (name, arguments) = (self.show(name, place)?, self.list(arguments, place)?);
                let apart = |text: &str, sign| if text.ends_with(sign) { " " } else { "" };
                let spaces = (apart(&name, '<'), apart(&arguments, '>'));
                format!("{name}{}<{arguments}{}>", spaces.0, spaces.1)
            }
            Node::Parameter(number) => format!("auto:{}", number + 1),
            Node::Expansion(pattern) => self.expansion(pattern, place)?,
            Node::Conversion(target) => {
                let own = (place.upcoming).map(|arguments| Place::inside(arguments, &place));
                format!("operator {}", self.show(target, own.unwrap_or(place))?)
            }
            // A closure's template parameters are its own, and have no arguments.
            Node::Lambda(parameters, number) => {
                let parameters = self.show(parameters, Place::default())?;
                format!("{{lambda({parameters})#{number}}}")
            }
            Node::Encoding { .. } => self.encoding(tree, true, place)?,
            _ => return None,
        })
    }

    fn list(&mut self, items: &[Tree], place: Place) -> Option<String> {
        let items = items.iter().map(|item| self.show(item, place));
        let mut items: Vec<_> = items.collect::<Option<_>>()?;
        items.retain(|item| !item.is_empty());
        Some(items.join(", "))
    }

    fn expansion(&mut self, pattern: &Tree, place: Place) -> Option<String> {
        let nth = |index| Place {
            index: Some(index),
            ..place
        };
        // Showing the first finds out how many there are.
        let outer = self.pack_length.take();
        let mut text = self.show(pattern, nth(0))?;
        match self.pack_length {
            None => text += "...",
            Some(0) => text.clear(),
            Some(length) => {
                for index in 1..length {
                    text = text + ", " + &self.show(pattern, nth(index))?;
                }
            }
        }
        self.pack_length = outer;
        Some(text)
    }
}

impl<'a> Place<'a> {
    fn inside(arguments: &'a [Tree], outer: &'a Self) -> Self {
        Self {
            arguments: Some((arguments, outer)),
            ..Self::default()
        }
    }
}
