//! The codes of operators.

use super::Parser;
use super::node::{Node, Tree, join};

pub const UNARY: [(&str, &str); 9] = [
    ("ps", "+"),
    ("ng", "-"),
    ("ad", "&"),
    ("de", "*"),
    ("co", "~"),
    ("nt", "!"),
    ("aw", "co_await "),
    ("dl", "delete "),
    ("da", "delete[] "),
];

pub const BINARY: [(&str, &str); 33] = [
    ("pl", "+"),
    ("mi", "-"),
    ("ml", "*"),
    ("dv", "/"),
    ("rm", "%"),
    ("an", "&"),
    ("or", "|"),
    ("eo", "^"),
    ("aS", "="),
    ("pL", "+="),
    ("mI", "-="),
    ("mL", "*="),
    ("dV", "/="),
    ("rM", "%="),
    ("aN", "&="),
    ("oR", "|="),
    ("eO", "^="),
    ("ls", "<<"),
    ("rs", ">>"),
    ("lS", "<<="),
    ("rS", ">>="),
    ("eq", "=="),
    ("ne", "!="),
    ("lt", "<"),
    ("gt", ">"),
    ("le", "<="),
    ("ge", ">="),
    ("ss", "<=>"),
    ("aa", "&&"),
    ("oo", "||"),
    ("cm", ","),
    ("pm", "->*"),
    ("ds", ".*"),
];

pub const STEPS: [(&str, &str); 2] = [("pp", "++"), ("mm", "--")];
pub const NEW: [(&str, &str); 2] = [("nw", "new "), ("na", "new[] ")];
const OTHERS: [(&str, &str); 4] = [("cl", "()"), ("ix", "[]"), ("pt", "->"), ("qu", "?")];

impl Parser<'_> {
    pub fn operator_name(&mut self) -> Option<Tree> {
        if self.eat("cv") {
            let outer = std::mem::replace(&mut self.is_in_conversion, true);
            let target = self.type_()?;
            self.is_in_conversion = outer;
            return Some(Tree::new(Node::Conversion(target)));
        } else if self.eat("li") {
            return Some(join!("operator\"\"", self.identifier()?));
        }
        let tables = [&UNARY[..], &BINARY, &STEPS, &NEW, &OTHERS];
        let sign = tables.into_iter().find_map(|table| self.eat_any(table))?;
        let space = if sign.ends_with(' ') { " " } else { "" };
        Some(join!("operator", space, sign.trim_end()))
    }
}
