//! The rules for expressions, which templates have in their types. Every operand is put in
//! parentheses, so that a `<` or `>` among them can be told from a bracket.

use super::node::{Node, Tree, join, list, scoped, text};
use super::operators::{BINARY, NEW, STEPS, UNARY};
use super::{Dialect, Parser};

const CASTS: [(&str, &str); 4] = [
    ("dc", "dynamic_cast"),
    ("sc", "static_cast"),
    ("cc", "const_cast"),
    ("rc", "reinterpret_cast"),
];
const OF_TYPES: [(&str, &str); 3] = [("st", "sizeof "), ("at", "alignof "), ("ti", "typeid ")];
const OF_EXPRESSIONS: [(&str, &str); 6] = [
    ("sz", "sizeof "),
    ("az", "alignof "),
    ("te", "typeid "),
    ("nx", "noexcept "),
    ("tw", "throw "),
    ("sZ", "sizeof..."),
];
/// The types whose numbers need no cast, and what follows such a number.
const SUFFIXES: [(&str, &str); 6] = [
    ("i", ""),
    ("j", "u"),
    ("l", "l"),
    ("m", "ul"),
    ("x", "ll"),
    ("y", "ull"),
];
const WORDS: [(&str, &str); 4] = [
    ("b0E", "false"),
    ("b1E", "true"),
    ("DnE", "nullptr"),
    ("Dn0E", "nullptr"),
];

impl Parser<'_> {
    pub fn expression(&mut self) -> Option<Tree> {
        self.deeper(|parser| match parser.peek() {
            b'L' => parser.literal(),
            b'T' => {
                let parameter = parser.template_parameter()?;
                parser.perhaps_template(parameter)
            }
            b'f' => parser.parameter_or_fold(),
            _ if parser.eat("gs") => Some(join!("::", parser.expression()?)),
            _ => parser.operation(),
        })
    }

    fn operand(&mut self) -> Option<Tree> {
        Some(join!("(", self.expression()?, ")"))
    }

    /// The expressions up to an `E`.
    fn expressions(&mut self) -> Option<Tree> {
        self.list("E", Self::expression).map(list)
    }

    fn operation(&mut self) -> Option<Tree> {
        Some(if let Some(sign) = self.eat_any(&BINARY) {
            let whole = join!(self.operand()?, sign, self.operand()?);
            match sign.contains(['<', '>']) {
                true => join!("(", whole, ")"),
                false => whole,
            }
        } else if let Some(sign) = (self.eat_any(&UNARY)).or_else(|| self.eat_any(&OF_EXPRESSIONS))
        {
            join!(sign, self.operand()?)
        } else if let Some(sign) = self.eat_any(&STEPS) {
            match self.eat("_") {
                true => join!(sign, self.operand()?),
                false => join!(self.operand()?, sign),
            }
        } else if let Some(word) = self.eat_any(&OF_TYPES) {
            join!(word, "(", self.type_()?, ")")
        } else if let Some(cast) = self.eat_any(&CASTS) {
            join!(cast, "<", self.type_()?, ">", self.operand()?)
        } else if let Some(sign) = self.eat_any(&[("dt", "."), ("pt", "->")]) {
            join!(self.operand()?, sign, self.expression()?)
        } else if let Some(word) = self.eat_any(&NEW) {
            let (place, made) = (list(self.list("_", Self::expression)?), self.type_()?);
            let start = match self.peek() {
                b'E' if self.eat("E") => text(""),
                b'p' if self.eat("pi") => join!("(", self.expressions()?, ")"),
                _ => self.expression()?,
            };
            join!(word, "(", place, ") ", made, start)
        } else {
            return self.other_expression();
        })
    }

    fn other_expression(&mut self) -> Option<Tree> {
        let before = self.rest;
        Some(match self.take(2)? {
            "cl" | "cp" => join!(self.operand()?, "(", self.expressions()?, ")"),
            "cv" => match (self.type_()?, self.eat("_")) {
                (target, true) => join!("(", target, ")(", self.expressions()?, ")"),
                (target, false) => join!("(", target, ")", self.operand()?),
            },
            "ix" => join!(self.operand()?, "[", self.expression()?, "]"),
            "qu" => join!(
                self.operand()?,
                "?",
                self.operand()?,
                " : ",
                self.operand()?
            ),
            "tl" => join!(self.type_()?, "{", self.expressions()?, "}"),
            "il" => join!("{", self.expressions()?, "}"),
            "di" => join!(".", self.identifier()?, "=", self.expression()?),
            "dx" => join!("[", self.expression()?, "]=", self.expression()?),
            "dX" => {
                let range = join!("[", self.expression()?, " ... ", self.expression()?);
                join!(range, "]=", self.expression()?)
            }
            "sp" => Tree::new(Node::Expansion(self.expression()?)),
            "sP" => join!("sizeof...(", self.arguments()?, ")"),
            "tr" => text("throw"),
            "sr" => self.dependent_name()?,
            "rq" => self.requirements()?,
            "rQ" => self
                .list("_", Self::type_)
                .and_then(|_| self.requirements())?,
            "so" | "mc" => {
                let (part, whole) = (self.type_()?, self.operand()?);
                // What follows says where in the whole the part is.
                let place = self.take_while(|&byte| byte != b'E');
                self.expect("E")?;
                join!(whole, ".(", part, " at ", place, ")")
            }
            _ => {
                self.rest = before;
                match self.eat("u") {
                    true => join!(self.identifier()?, "(", self.arguments()?, ")"),
                    false => self.unresolved_name()?,
                }
            }
        })
    }

    fn arguments(&mut self) -> Option<Tree> {
        self.list("E", Self::template_argument).map(list)
    }

    fn parameter_or_fold(&mut self) -> Option<Tree> {
        if self.eat("fpT") {
            return Some(text("this"));
        }
        let code = self.take(2)?;
        // Only a parameter of an outer function has a number after its `fL`.
        if code == "fp" || code == "fL" && !self.digits().is_empty() && self.eat("p") {
            self.qualifiers();
            return Some(text(&format!("{{parm#{}}}", self.index()? + 1)));
        }
        let (sign, first) = (self.eat_any(&BINARY)?, self.operand()?);
        Some(match code {
            "fl" => join!("(...", sign, first, ")"),
            "fr" => join!("(", first, sign, "...)"),
            "fL" | "fR" => join!("(", first, sign, "...", sign, self.operand()?, ")"),
            _ => return None,
        })
    }

    fn requirements(&mut self) -> Option<Tree> {
        while !self.eat("E") {
            match self.take(1)? {
                "T" => self.type_()?,
                "X" | "Q" => self.expression()?,
                _ => return None,
            };
            self.eat("N");
            if self.eat("R") {
                self.name()?;
            }
        }
        Some(text("requires {...}"))
    }

    pub fn literal(&mut self) -> Option<Tree> {
        self.expect("L")?;
        if let Some(word) = self.eat_any(&WORDS) {
            return Some(text(word));
        }
        let literal = if self.eat("_Z") {
            self.encoding()?
        } else if let Some(suffix) = self.eat_any(&SUFFIXES) {
            join!(self.number(), suffix)
        } else {
            join!("(", self.type_()?, ")", self.number())
        };
        self.eat("E").then_some(literal)
    }

    /// An integer, or the hexadecimal bits of any other number.
    fn number(&mut self) -> Tree {
        let sign = if self.eat("n") { "-" } else { "" };
        let digits = self.take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'_'));
        join!(sign, digits)
    }

    /// `T::name`, after its `sr`.
    fn dependent_name(&mut self) -> Option<Tree> {
        let mut parts = Vec::new();
        match (self.dialect, self.peek()) {
            (Dialect::Clang, b'N') if self.eat("N") => parts.extend([self.type_()?, text("::")]),
            (Dialect::Clang, b'0'..=b'9') => {}
            _ => return Some(scoped(self.type_()?, self.unresolved_name()?)),
        }
        while !self.eat("E") {
            parts.extend([self.unresolved_name()?, text("::")]);
        }
        parts.push(self.unresolved_name()?);
        Some(Tree::new(Node::Joined(parts)))
    }

    fn unresolved_name(&mut self) -> Option<Tree> {
        let name = if self.eat("dn") {
            match self.peek() {
                b'0'..=b'9' => join!("~", self.identifier()?),
                _ => join!("~", self.type_()?),
            }
        } else if self.eat("on") {
            self.operator_name()?
        } else {
            text(self.identifier()?)
        };
        self.perhaps_template(name)
    }
}
