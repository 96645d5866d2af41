//! The rules for types.

use super::Parser;
use super::node::{Node, Tree, join, list, text};

const BUILT_IN: [(&str, &str); 32] = [
    ("v", "void"),
    ("w", "wchar_t"),
    ("b", "bool"),
    ("c", "char"),
    ("a", "signed char"),
    ("h", "unsigned char"),
    ("s", "short"),
    ("t", "unsigned short"),
    ("i", "int"),
    ("j", "unsigned int"),
    ("l", "long"),
    ("m", "unsigned long"),
    ("x", "long long"),
    ("y", "unsigned long long"),
    ("n", "__int128"),
    ("o", "unsigned __int128"),
    ("f", "float"),
    ("d", "double"),
    ("e", "long double"),
    ("g", "__float128"),
    ("z", "..."),
    ("Dd", "decimal64"),
    ("De", "decimal128"),
    ("Df", "decimal32"),
    ("Dh", "half"),
    ("Di", "char32_t"),
    ("Ds", "char16_t"),
    ("Du", "char8_t"),
    ("Da", "auto"),
    ("Dc", "decltype(auto)"),
    ("Dn", "std::nullptr_t"),
    ("DF16b", "std::bfloat16_t"),
];
const FUNCTION_STARTS: [&str; 5] = ["F", "Do", "DO", "Dw", "Dx"];

impl Parser<'_> {
    pub fn type_(&mut self) -> Option<Tree> {
        if let Some(name) = self.eat_any(&BUILT_IN) {
            return Some(text(name));
        }
        if self.eat("DF") {
            let (bits, wider) = (self.digits(), self.eat_any(&[("_", ""), ("x", "x")])?);
            return Some(join!("_Float", bits, wider));
        }
        if self.is_at_substitution() {
            let (before, known) = (self.rest, self.substitution()?);
            let has_arguments = self.peek() == b'I' && !self.is_in_conversion;
            if !has_arguments && !matches!(*known, Node::Module(_)) {
                return Some(known);
            }
            self.rest = before;
        }
        let compound = self.deeper(Self::compound_type)?;
        self.remember(compound)
    }

    fn compound_type(&mut self) -> Option<Tree> {
        let qualifiers = self.qualifiers();
        if self.is_at(&FUNCTION_STARTS) {
            return self.function_type(qualifiers);
        }
        let node = if !qualifiers.is_empty() {
            Node::Qualified(self.type_()?, qualifiers)
        } else if let Some(sign) = self.eat_any(&[("P", "*"), ("R", "&"), ("O", "&&")]) {
            Node::Pointer(self.type_()?, sign)
        } else if let Some(word) = self.eat_any(&[("C", " _Complex"), ("G", " _Imaginary")]) {
            Node::Qualified(self.type_()?, word.into())
        } else if self.eat("A") {
            let (length, element) = (self.length()?, self.type_()?);
            Node::Array { element, length }
        } else if self.eat("M") {
            let (class, member) = (self.type_()?, self.type_()?);
            Node::MemberPointer { class, member }
        } else if self.eat("Dp") {
            Node::Expansion(self.type_()?)
        } else {
            return self.named_type();
        };
        Some(Tree::new(node))
    }

    fn named_type(&mut self) -> Option<Tree> {
        if self.is_at(&["Dt", "DT"]) {
            self.decltype()
        } else if self.eat("Dv") {
            let length = self.length()?;
            Some(join!(self.type_()?, " __vector(", length, ")"))
        } else if let Some(start) = self.eat_any(&[("DB", "_BitInt("), ("DU", "unsigned _BitInt(")])
        {
            Some(join!(start, self.length()?, ")"))
        } else if let Some(word) = self.eat_any(&[("Dk", " auto"), ("DK", " decltype(auto)")]) {
            Some(join!(self.name()?.0, word))
        } else if self.eat("u") {
            let name = text(self.identifier()?);
            self.perhaps_template(name)
        } else if !self.is_at(&["Ut", "Ul"]) && self.eat("U") {
            let qualifier = text(self.identifier()?);
            let qualifier = self.perhaps_template(qualifier)?;
            Some(join!(self.type_()?, " ", qualifier))
        } else if self.eat("Ts") || self.eat("Tu") || self.eat("Te") || self.peek() != b'T' {
            Some(self.name()?.0)
        } else {
            let parameter = self.template_parameter()?;
            if self.peek() != b'I' || self.is_in_conversion {
                return Some(parameter);
            }
            let template = self.remember(parameter)?;
            self.perhaps_template(template)
        }
    }

    /// That of an array or a vector.
    fn length(&mut self) -> Option<Tree> {
        let length = match self.peek() {
            b'0'..=b'9' | b'_' => text(self.digits()),
            _ => self.expression()?,
        };
        self.eat("_").then_some(length)
    }

    pub fn decltype(&mut self) -> Option<Tree> {
        self.take(2)?;
        let tree = join!("decltype (", self.expression()?, ")");
        self.eat("E").then_some(tree)
    }

    pub fn qualifiers(&mut self) -> String {
        let words = [("r", " restrict"), ("V", " volatile"), ("K", " const")];
        let found = words.map(|(code, word)| if self.eat(code) { word } else { "" });
        found.into_iter().rev().collect()
    }

    fn function_type(&mut self, mut qualifiers: String) -> Option<Tree> {
        let exceptions = if self.eat("Do") {
            text(" noexcept")
        } else if self.eat("DO") {
            let condition = self.expression().filter(|_| self.eat("E"))?;
            join!(" noexcept(", condition, ")")
        } else if self.eat("Dw") {
            join!(" throw(", list(self.list("E", Self::type_)?), ")")
        } else {
            text("")
        };
        self.eat("Dx");
        self.expect("F")?;
        self.eat("Y");
        let (result, mut parameters) = (Some(self.type_()?), Vec::new());
        self.eat("v");
        loop {
            if let Some(sign) = self.eat_any(&[("E", ""), ("RE", " &"), ("OE", " &&")]) {
                qualifiers += sign;
                break;
            }
            parameters.push(self.type_()?);
        }
        Some(Tree::new(Node::Function {
            result,
            parameters: list(parameters),
            suffix: join!(&*qualifiers, exceptions),
        }))
    }
}
