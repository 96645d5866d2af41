//! Parses programs, clauses and statements, and keeps the token of look-ahead.

use super::Context;
use super::ast::{Clause, Item, Name, Statement};
use super::lexer::{self, Lexer, Token};
use crate::source::{Position, Result};
use crate::{Description, MAX_NESTING, Source};

/// Parses the source that has this index in its program.
pub fn parse(source: &Source, index: usize, context: &mut Context) -> Result<Vec<Item>> {
    let lexer = Lexer::new(source, index, context);
    let mut parser = Parser {
        last_end: lexer.position,
        lexer,
        ahead: None,
        nesting: 0,
        deepest: 0,
        in_predicate: false,
    };
    let mut items = Vec::new();
    while let Some(item) = parser.item()? {
        items.push(item);
    }
    Ok(items)
}

pub(super) struct Parser<'a, 'c> {
    pub lexer: Lexer<'a, 'c>,
    /// A token that has been looked at, and where it starts.
    ahead: Option<(Token, Position)>,
    /// Where the last token taken ends.
    last_end: Position,
    nesting: usize,
    /// The tallest expression built since this was last reset.
    pub deepest: usize,
    pub in_predicate: bool,
}

impl Parser<'_, '_> {
    fn look(&mut self) -> Result<&(Token, Position)> {
        let ahead = match self.ahead.take() {
            Some(ahead) => ahead,
            None => {
                self.lexer.skip_blanks()?;
                let start = self.lexer.position;
                (self.lexer.token()?, start)
            }
        };
        Ok(self.ahead.insert(ahead))
    }

    pub fn peek(&mut self) -> Result<&Token> {
        Ok(&self.look()?.0)
    }

    /// Where the next token starts.
    pub fn here(&mut self) -> Result<Position> {
        Ok(self.look()?.1)
    }

    /// Consumes the token that was looked at.
    pub fn advance(&mut self) {
        self.ahead = None;
        self.last_end = self.lexer.position;
    }

    /// Goes back, to read from `position` again.
    pub fn rewind(&mut self, position: Position) {
        self.ahead = None;
        self.lexer.position = position;
    }

    /// The next token, if it is a word or punctuation; else empty.
    pub fn spelling(&mut self) -> Result<&str> {
        Ok(match self.peek()? {
            Token::Word(word) => word,
            Token::Punctuation(punctuation) => punctuation,
            _ => "",
        })
    }

    pub fn accept(&mut self, spelling: &str) -> Result<bool> {
        let found = self.spelling()? == spelling;
        if found {
            self.advance();
        }
        Ok(found)
    }

    pub fn expect(&mut self, spelling: &str) -> Result<()> {
        match self.accept(spelling)? {
            true => Ok(()),
            // Report it at the end of the last token, since the next may be many lines away.
            false => self.unexpected_at(self.last_end, &format!("`{spelling}`")),
        }
    }

    pub fn unexpected<T>(&mut self, wanted: &str) -> Result<T> {
        let position = match self.peek()? {
            Token::End => self.last_end,
            _ => self.here()?,
        };
        self.unexpected_at(position, wanted)
    }

    fn unexpected_at<T>(&mut self, position: Position, wanted: &str) -> Result<T> {
        let start = self.here()?;
        let found = match self.lexer.since(start) {
            "" => "the end of the script".to_owned(),
            text => format!("`{text:.40}`"),
        };
        position.fail(format!("expected {wanted} before {found}"))
    }

    pub fn optional_name(&mut self) -> Result<Option<Name>> {
        let (Token::Word(text), position) = self.look()?.clone() else {
            return Ok(None);
        };
        self.advance();
        Ok(Some(Name { text, position }))
    }

    pub fn name(&mut self) -> Result<Name> {
        match self.optional_name()? {
            Some(name) => Ok(name),
            None => self.unexpected("a name"),
        }
    }

    /// Runs `parse` one level deeper. All recursion in the grammar passes here, so this limits
    /// nesting.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return self.here()?.too_deep();
        }
        self.nesting += 1;
        let result = parse(self);
        self.nesting -= 1;
        result
    }

    /// Parses one or more items, with commas between.
    pub fn list<T>(&mut self, parse: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![parse(self)?];
        while self.accept(",")? {
            items.push(parse(self)?);
        }
        Ok(items)
    }

    fn item(&mut self) -> Result<Option<Item>> {
        self.lexer.skip_blanks()?;
        while self.lexer.rest().starts_with(';') {
            self.expect(";")?;
            self.lexer.skip_blanks()?;
        }
        let rest = self.lexer.rest();
        if rest.is_empty() {
            return Ok(None);
        }
        let word = lexer::prefix(rest, lexer::is_word);
        let has_fields = lexer::prefix(rest, lexer::is_in_description).contains(':');
        match !has_fields && self.starts_declaration(word) {
            true => self.declaration_item().map(Some),
            false => Ok(Some(Item::Clause(self.clause()?))),
        }
    }

    fn description(&mut self) -> Result<Description> {
        self.lexer.skip_blanks()?;
        let start = self.lexer.position;
        let text = self.lexer.description()?;
        if text.is_empty() {
            return self.unexpected("a probe description");
        }
        self.advance();
        Description::parse(text, start)
    }

    fn clause(&mut self) -> Result<Clause> {
        let descriptions = self.list(Self::description)?;
        let mut predicate = None;
        if self.accept("/")? {
            self.in_predicate = true;
            predicate = Some(self.expression()?);
            self.in_predicate = false;
            self.expect("/")?;
        }
        let body = match self.peek()? {
            Token::End => Vec::new(),
            Token::Punctuation("{") => self.block()?,
            _ if predicate.is_some() => return self.unexpected("`{`"),
            Token::Punctuation("=") => {
                let position = descriptions[0].position;
                return position.fail("an assignment belongs in a clause, such as BEGIN { ... }");
            }
            _ => return self.unexpected("`,`, a /predicate/ or `{`"),
        };
        Ok(Clause {
            descriptions,
            predicate,
            body,
        })
    }

    /// Whether the `/` just looked at closes a predicate, and does not divide.
    pub fn slash_ends_predicate(&mut self) -> Result<bool> {
        if !self.in_predicate {
            return Ok(false);
        }
        let after_slash = self.lexer.position;
        self.lexer.skip_blanks()?;
        let next = self.lexer.rest().chars().next();
        self.lexer.position = after_slash;
        Ok(matches!(next, None | Some('{' | ';' | '/')))
    }

    /// Statements in braces, or a single one.
    fn block(&mut self) -> Result<Vec<Statement>> {
        let start = self.here()?;
        if !self.accept("{")? {
            return Ok(self.statement()?.into_iter().collect());
        }
        let mut statements = Vec::new();
        while !self.accept("}")? {
            if *self.peek()? == Token::End {
                return start.fail("this `{` has no `}`");
            }
            statements.extend(self.statement()?);
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Result<Option<Statement>> {
        let position = self.here()?;
        if self.accept(";")? {
            return Ok(None);
        }
        let (expr, branches);
        if self.accept("if")? {
            self.expect("(")?;
            expr = self.expression()?;
            self.expect(")")?;
            let then = self.nested(Self::block)?;
            let otherwise = match self.accept("else")? {
                true => self.nested(Self::block)?,
                false => Vec::new(),
            };
            branches = Some([then, otherwise]);
        } else {
            (expr, branches) = (self.expression()?, None);
            if self.spelling()? != "}" && *self.peek()? != Token::End {
                self.expect(";")?;
            }
        }
        Ok(Some(Statement {
            position,
            expr,
            branches,
        }))
    }
}
