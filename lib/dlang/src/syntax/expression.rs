//! C's expressions, with D's additions.

use super::ast::{Binary, Expr, Kind, TypeName, Unary};
use super::lexer::{Token, is_word};
use super::parser::Parser;
use crate::MAX_NESTING;
use crate::integer::Operator;
use crate::ir::Scope;
use crate::source::{Position, Result};

const DECLARATION_IN_CLAUSE: &str =
    "declarations go outside clauses; or just assign, as in `this->x = 0`";

/// A binary operator and how tightly it binds.
fn binary_operator(spelling: &str) -> Option<(Binary, u8)> {
    let (operator, precedence) = match spelling {
        "||" => return Some((Binary::Or, 1)),
        "^^" => return Some((Binary::Xor, 2)),
        "&&" => return Some((Binary::And, 3)),
        "|" => (Operator::Or, 4),
        "^" => (Operator::Xor, 5),
        "&" => (Operator::And, 6),
        "==" => (Operator::Equal, 7),
        "!=" => (Operator::NotEqual, 7),
        "<" => (Operator::Less, 8),
        "<=" => (Operator::LessOrEqual, 8),
        ">" => (Operator::Greater, 8),
        ">=" => (Operator::GreaterOrEqual, 8),
        "<<" => (Operator::ShiftLeft, 9),
        ">>" => (Operator::ShiftRight, 9),
        "+" => (Operator::Add, 10),
        "-" => (Operator::Subtract, 10),
        "*" => (Operator::Multiply, 11),
        "/" => (Operator::Divide, 11),
        "%" => (Operator::Remainder, 11),
        _ => return None,
    };
    Some((Binary::Arithmetic(operator), precedence))
}

fn unary_operator(spelling: &str) -> Option<Unary> {
    Some(match spelling {
        "+" => Unary::Plus,
        "-" => Unary::Minus,
        "~" => Unary::Complement,
        "!" => Unary::Not,
        "*" => Unary::Dereference,
        "&" => Unary::AddressOf,
        "sizeof" => Unary::SizeOf,
        "stringof" => Unary::Stringof,
        _ => return None,
    })
}

fn step_operator(spelling: &str) -> Option<Operator> {
    match spelling {
        "++" => Some(Operator::Add),
        "--" => Some(Operator::Subtract),
        _ => None,
    }
}

impl Parser<'_, '_> {
    fn node(&mut self, kind: Kind, position: Position) -> Result<Expr> {
        self.node_over(0, kind, position)
    }

    /// `type_depth` is the height of the expressions inside the node's type.
    fn node_over(&mut self, type_depth: usize, kind: Kind, position: Position) -> Result<Expr> {
        let depth = (kind.operands()).fold(type_depth, |depth, it| depth.max(it.depth)) + 1;
        if depth > MAX_NESTING {
            return position.too_deep();
        }
        self.deepest = self.deepest.max(depth);
        Ok(Expr {
            kind,
            position,
            depth,
        })
    }

    pub fn expression(&mut self) -> Result<Expr> {
        let mut left = self.assignment()?;
        while let position = self.here()?
            && self.accept(",")?
        {
            let operands = Box::new([left, self.assignment()?]);
            left = self.node(Kind::Binary(Binary::Comma, operands), position)?;
        }
        Ok(left)
    }

    pub fn assignment(&mut self) -> Result<Expr> {
        let left = self.conditional()?;
        let position = self.here()?;
        // `==`, `<=` and the like have been parsed already, so a token that ends in `=` assigns.
        let operator = match self.spelling()?.strip_suffix('=').map(binary_operator) {
            None => return Ok(left),
            Some(Some((Binary::Arithmetic(operator), _))) => Some(operator),
            Some(_) => None,
        };
        self.advance();
        let operands = Box::new([left, self.nested(Self::assignment)?]);
        self.node(Kind::Assign(operator, operands), position)
    }

    pub fn conditional(&mut self) -> Result<Expr> {
        let condition = self.binary(1)?;
        let position = self.here()?;
        if !self.accept("?")? {
            return Ok(condition);
        }
        let then = self.nested(Self::expression)?;
        self.expect(":")?;
        let operands = Box::new([condition, then, self.nested(Self::conditional)?]);
        self.node(Kind::Choose(operands), position)
    }

    fn binary(&mut self, loosest: u8) -> Result<Expr> {
        let mut left = self.unary()?;
        while let Some((operator, precedence)) = binary_operator(self.spelling()?)
            && precedence >= loosest
            && !(self.spelling()? == "/" && self.slash_ends_predicate()?)
        {
            let position = self.here()?;
            self.advance();
            let right = self.nested(|parser| parser.binary(precedence + 1))?;
            left = self.node(Kind::Binary(operator, Box::new([left, right])), position)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        let position = self.here()?;
        let operand = |parser: &mut Self| parser.nested(Self::unary).map(Box::new);
        let kind = if let Some(operator) = unary_operator(self.spelling()?) {
            self.advance();
            if operator == Unary::SizeOf
                && let Some((name, depth)) = self.parenthesized_type()?
            {
                return self.node_over(depth, Kind::SizeOfType(name), position);
            }
            Kind::Unary(operator, operand(self)?)
        } else if let Some(operator) = step_operator(self.spelling()?) {
            self.advance();
            Kind::Step {
                operator,
                is_postfix: false,
                operand: operand(self)?,
            }
        } else if let Some((name, depth)) = self.parenthesized_type()? {
            let kind = Kind::Cast(name, operand(self)?);
            return self.node_over(depth, kind, position);
        } else {
            let primary = self.primary()?;
            return self.postfixes(primary);
        };
        self.node(kind, position)
    }

    fn parenthesized_type(&mut self) -> Result<Option<(Box<TypeName>, usize)>> {
        let start = self.here()?;
        if !self.accept("(")? {
            return Ok(None);
        }
        if !self.at_type()? && !self.at_unknown_cast()? {
            self.rewind(start);
            return Ok(None);
        }
        let measured = self.measured_type()?;
        self.expect(")")?;
        Ok(Some(measured))
    }

    /// Whether `name *)` or `name) operand` is next, which only a cast can be.
    fn at_unknown_cast(&mut self) -> Result<bool> {
        if !matches!(self.peek()?, Token::Word(_)) {
            return Ok(false);
        }
        let rest = self.lexer.rest().trim_start_matches(' ');
        let after = rest.trim_start_matches(['*', ' ']).strip_prefix(')');
        let is_operand = |after: &str| after.starts_with(is_word);
        Ok(after.is_some_and(|after| rest.starts_with('*') || is_operand(after)))
    }

    fn measured_type(&mut self) -> Result<(Box<TypeName>, usize)> {
        let outside = std::mem::take(&mut self.deepest);
        let name = Box::new(self.nested(Self::type_name)?);
        let inside = self.deepest;
        self.deepest = inside.max(outside);
        Ok((name, inside))
    }

    fn postfixes(&mut self, mut expr: Expr) -> Result<Expr> {
        loop {
            let mut position = self.here()?;
            let kind = match self.spelling()? {
                "[" => {
                    self.advance();
                    position = expr.position;
                    Kind::Index(Box::new(expr), self.arguments("]")?)
                }
                spelling @ ("." | "->") => {
                    let is_arrow = spelling == "->";
                    self.advance();
                    Kind::Member {
                        object: Box::new(expr),
                        member: self.name()?,
                        is_arrow,
                    }
                }
                spelling => {
                    let Some(operator) = step_operator(spelling) else {
                        return Ok(expr);
                    };
                    self.advance();
                    Kind::Step {
                        operator,
                        is_postfix: true,
                        operand: Box::new(expr),
                    }
                }
            };
            expr = self.node(kind, position)?;
        }
    }

    fn arguments(&mut self, closer: &str) -> Result<Vec<Expr>> {
        let arguments = match closer == ")" && self.spelling()? == ")" {
            true => Vec::new(),
            false => self.nested(|parser| parser.list(Self::assignment))?,
        };
        self.expect(closer)?;
        Ok(arguments)
    }

    fn primary(&mut self) -> Result<Expr> {
        let position = self.here()?;
        if self.accept("(")? {
            let inner = self.nested(Self::expression)?;
            self.expect(")")?;
            return Ok(inner);
        }
        let mut kind = match self.peek()? {
            Token::Word(_) => return self.named(),
            Token::Integer(value, int) => Kind::Integer(*value, *int),
            Token::String(bytes) => Kind::String(bytes.clone()),
            Token::Aggregation(name) => Kind::Aggregation(name.clone()),
            Token::Target => Kind::Target,
            Token::Punctuation(_) | Token::End => return self.unexpected("an expression"),
        };
        self.advance();
        while let (Kind::String(bytes), Token::String(more)) = (&mut kind, self.peek()?) {
            bytes.extend(more);
            self.advance();
        }
        self.node(kind, position)
    }

    /// What follows `xlate`: `<TYPE> (operand)`.
    #[inline(never)]
    fn translation(&mut self, position: Position) -> Result<Expr> {
        self.expect("<")?;
        let (output, depth) = self.measured_type()?;
        self.expect(">")?;
        self.expect("(")?;
        let operand = Box::new(self.nested(Self::expression)?);
        self.expect(")")?;
        self.node_over(depth, Kind::Translate(output, operand), position)
    }

    /// An expression that begins with a word.
    fn named(&mut self) -> Result<Expr> {
        let is_type = self.at_type()?;
        let name = self.name()?;
        let position = name.position;
        let kind = match name.text.as_str() {
            _ if is_type => return position.fail(DECLARATION_IN_CLAUSE),
            word @ ("self" | "this") => {
                if self.at_type()? {
                    return position.fail(DECLARATION_IN_CLAUSE);
                }
                self.expect("->")?;
                let scope = match word {
                    "self" => Scope::Thread,
                    _ => Scope::Clause,
                };
                Kind::Variable(scope, self.name()?.text)
            }
            "offsetof" => {
                self.expect("(")?;
                let (record, depth) = self.measured_type()?;
                self.expect(",")?;
                let kind = Kind::OffsetOf(record, self.name()?);
                self.expect(")")?;
                return self.node_over(depth, kind, position);
            }
            "xlate" => return self.translation(position),
            "else" => return position.fail("this `else` has no `if`"),
            word @ ("for" | "while" | "do" | "switch" | "goto" | "break" | "continue"
            | "return") => {
                return position.fail(format!(
                    "D has no `{word}`, and no loops; use `if`, or more clauses with predicates"
                ));
            }
            _ if self.accept("(")? => Kind::Call(name.text, self.arguments(")")?),
            _ => Kind::Variable(Scope::Global, name.text),
        };
        self.node(kind, position)
    }
}
