//! Reads the Itanium C++ symbols that `cpp_demangle` can't: those with concepts, modules,
//! `noexcept` types and most of what C++17 and C++20 added to expressions.
//!
//! The grammar is section 5.1 of the Itanium C++ ABI, and names are spelled as `c++filt`
//! spells them. Constraints are read but not shown.

mod expressions;
mod names;
mod node;
mod operators;
mod print;
mod types;

use node::{Node, Tree};

/// How deep the rules of the grammar may nest, which bounds the stack.
const MAX_DEPTH: usize = 200;

/// The readable form of a symbol.
pub fn expand(symbol: &str) -> Option<String> {
    let whole = |parser: &mut Parser| parser.encoding().filter(|_| parser.rest.is_empty());
    print::in_full(&parse(symbol, whole)?)
}

/// The same, but only for a symbol that has an inherited constructor in it.
pub fn expand_inherited(symbol: &str) -> Option<String> {
    symbol.contains("CI").then_some(())?;
    let whole = |it: &mut Parser| {
        it.encoding()
            .filter(|_| it.rest.is_empty() && it.has_inherited)
    };
    print::in_full(&parse(symbol, whole)?)
}

/// The qualified name that a symbol begins with, without template arguments.
pub fn bare_name(symbol: &str) -> Option<String> {
    // Outside any class, the name is known even if its template arguments can't be read.
    let outside_classes = || parse(symbol, |it| it.unscoped_name(&mut Default::default()));
    let whole = parse(symbol, |parser| Some(parser.name()?.0));
    print::without_arguments(&whole.or_else(outside_classes)?)
}

fn parse(symbol: &str, rule: impl Fn(&mut Parser) -> Option<Tree>) -> Option<Tree> {
    let read = |dialect| rule(&mut Parser::new(symbol, dialect)?);
    read(Dialect::Clang).or_else(|| read(Dialect::Gcc))
}

/// In an expression, gcc writes the scope of `A::B<T>::name` as a type. Clang lists its parts
/// and an `E`, as the ABI says, and that numbers the later substitutions differently.
#[derive(Clone, Copy)]
enum Dialect {
    Clang,
    Gcc,
}

/// Each rule is a method, which returns `None` if the symbol breaks it.
struct Parser<'a> {
    rest: &'a str,
    /// What `S_`, `S0_` and so on stand for.
    substitutions: Vec<Tree>,
    depth: usize,
    dialect: Dialect,
    /// Whether this is the type after `operator`. Template arguments that follow are the operator's.
    is_in_conversion: bool,
    /// Whether it has read the name of an inherited constructor.
    has_inherited: bool,
}

impl<'a> Parser<'a> {
    fn new(symbol: &'a str, dialect: Dialect) -> Option<Self> {
        Some(Self {
            rest: symbol.strip_prefix("_Z")?,
            substitutions: Vec::new(),
            depth: 0,
            dialect,
            is_in_conversion: false,
            has_inherited: false,
        })
    }

    /// The next byte, or 0 at the end.
    fn peek(&self) -> u8 {
        self.rest.bytes().next().unwrap_or(0)
    }

    fn is_at(&self, codes: &[&str]) -> bool {
        codes.iter().any(|code| self.rest.starts_with(code))
    }

    fn eat(&mut self, code: &str) -> bool {
        let rest = self.rest.strip_prefix(code);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, code: &str) -> Option<()> {
        self.eat(code).then_some(())
    }

    /// The meaning of whichever of a table's codes comes next.
    fn eat_any<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        Some(table.iter().find(|(code, _)| self.eat(code))?.1)
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    fn take_while(&mut self, is_wanted: fn(&u8) -> bool) -> &'a str {
        let length = self.rest.bytes().take_while(is_wanted).count();
        self.take(length).unwrap_or_default()
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    /// 0 for `_`, 1 for `0_` and so on.
    fn index(&mut self) -> Option<usize> {
        let index = match self.digits() {
            "" => 0,
            digits => digits.parse::<u32>().ok()? as usize + 1,
        };
        self.expect("_").map(|()| index)
    }

    fn identifier(&mut self) -> Option<&'a str> {
        let length = self.digits().parse().ok().filter(|&length| length > 0)?;
        self.take(length)
    }

    /// Applies a rule until `end`.
    fn list(&mut self, end: &str, rule: fn(&mut Self) -> Option<Tree>) -> Option<Vec<Tree>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(rule(self)?);
        }
        Some(items)
    }

    fn deeper<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = (self.depth < MAX_DEPTH).then(|| rule(self));
        self.depth -= 1;
        result?
    }

    /// Lets later parts of the symbol refer to `tree`.
    fn remember(&mut self, tree: Tree) -> Option<Tree> {
        // Each may hold the one before, and dropping a long chain of them would take much stack.
        const MOST: usize = 2000;
        self.substitutions.push(tree.clone());
        (self.substitutions.len() <= MOST).then_some(tree)
    }

    /// A function with its type, a variable, or something that the compiler made for one.
    fn encoding(&mut self) -> Option<Tree> {
        if matches!(self.peek(), b'T' | b'G') {
            return self.deeper(Self::special_name);
        }
        let (name, facts) = self.name()?;
        let is_at_end = |parser: &Self| matches!(parser.peek(), 0 | b'E' | b'Q');
        if is_at_end(self) {
            return Some(name);
        }
        let mut suffix = node::text(&facts.qualifiers);
        if self.eat("Ua9enable_ifI") {
            let conditions = node::list(self.list("E", Self::template_argument)?);
            suffix = node::join!(suffix, " [enable_if(", conditions, ")]");
        }
        let result = match facts.arguments.is_some() && !facts.has_no_result {
            true => Some(self.type_()?),
            false => None,
        };
        let mut parameters = Vec::new();
        self.eat("v");
        while !is_at_end(self) {
            parameters.push(self.type_()?);
        }
        self.skip_constraint()?;
        Some(Tree::new(Node::Encoding {
            name,
            arguments: facts.arguments,
            function: Tree::new(Node::Function {
                result,
                parameters: node::list(parameters),
                suffix,
            }),
        }))
    }

    fn skip_constraint(&mut self) -> Option<()> {
        match self.eat("Q") {
            true => self.expression().map(drop),
            false => Some(()),
        }
    }

    fn special_name(&mut self) -> Option<Tree> {
        const OF_TYPES: [(&str, &str); 4] = [
            ("TV", "vtable for "),
            ("TT", "VTT for "),
            ("TI", "typeinfo for "),
            ("TS", "typeinfo name for "),
        ];
        const OF_ENCODINGS: [(&str, &str); 5] = [
            ("TH", "TLS init function for "),
            ("TW", "TLS wrapper function for "),
            ("GV", "guard variable for "),
            ("GTt", "transaction clone for "),
            ("GTn", "non-transaction clone for "),
        ];
        if let Some(words) = self.eat_any(&OF_TYPES) {
            return Some(node::join!(words, self.type_()?));
        } else if let Some(words) = self.eat_any(&OF_ENCODINGS) {
            return Some(node::join!(words, self.encoding()?));
        } else if self.eat("TA") {
            let words = "template parameter object for ";
            return Some(node::join!(words, self.template_argument()?));
        } else if self.eat("GI") {
            let module = self.module(None)??;
            return Some(node::join!("initializer for module ", module));
        } else if self.eat("GR") {
            let (name, _) = self.name()?;
            self.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
            self.eat("_");
            return Some(node::join!("reference temporary for ", name));
        } else if self.eat("TC") {
            let (whole, _, base) = (self.type_()?, self.index()?, self.type_()?);
            return Some(node::join!("construction vtable for ", base, "-in-", whole));
        }
        self.expect("T")?;
        let words = match self.peek() {
            b'c' if self.eat("c") => self.skip_offset().map(|()| "covariant return thunk to ")?,
            b'v' => "virtual thunk to ",
            _ => "non-virtual thunk to ",
        };
        self.skip_offset()?;
        Some(node::join!(words, self.encoding()?))
    }

    /// Passes over what a thunk adds to `this`.
    fn skip_offset(&mut self) -> Option<()> {
        (0..self.eat_any(&[("h", 1), ("v", 2)])?).try_for_each(|_| {
            self.eat("n");
            self.index().map(drop)
        })
    }
}
