//! Tokens, read on demand: only the parser knows whether a probe description
//! comes next.

use super::{Context, literal};
use crate::Source;
use crate::integer::Int;
use crate::source::{Position, Result};

/// The commonest come first, except that a token comes before its own prefixes (`<<` before `<`).
const PUNCTUATION: [&str; 47] = [
    ";", ",", "==", "=", "(", ")", "[", "]", "{", "}", "<<=", ">>=", "...", "->", "++", "--", "<<",
    ">>", "<=", ">=", "!=", "&&", "||", "^^", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "+",
    "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", "?", ":", ".",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    Aggregation(String),
    Integer(u64, Int),
    String(Vec<u8>),
    Target,
    Punctuation(&'static str),
    End,
}

pub struct Lexer<'a, 'c> {
    source: &'a Source,
    pub context: &'a mut Context<'c>,
    /// Where reading goes on.
    pub position: Position,
}

impl<'a, 'c> Lexer<'a, 'c> {
    pub fn new(source: &'a Source, index: usize, context: &'a mut Context<'c>) -> Self {
        let position = Position {
            source: index,
            offset: 0,
        };
        Self {
            source,
            context,
            position,
        }
    }

    pub fn rest(&self) -> &'a str {
        &self.source.text[self.position.offset..]
    }

    /// What has been read since `start`.
    pub fn since(&self, start: Position) -> &'a str {
        &self.source.text[start.offset..self.position.offset]
    }

    fn take(&mut self, length: usize) -> &'a str {
        let text = &self.rest()[..length];
        self.position.offset += length;
        text
    }

    fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        self.take(prefix(self.rest(), accept).len())
    }

    /// Skips blanks and comments, and obeys directives.
    pub fn skip_blanks(&mut self) -> Result<()> {
        loop {
            self.take_while(char::is_whitespace);
            let (start, rest) = (self.position, self.rest());
            if let Some(comment) = rest.strip_prefix("/*") {
                let Some(length) = comment.find("*/") else {
                    return start.fail("this comment has no closing `*/`");
                };
                self.take(length + 4);
            } else if rest.starts_with("\\\n") {
                self.take(2);
            } else if rest.starts_with("//") || rest.starts_with("#!") {
                self.take_while(|letter| letter != '\n');
            } else if rest.starts_with('#') {
                let line = self.take_while(|letter| letter != '\n');
                self.context.directive(&line[1..], start)?;
                // A comment that starts on this line may end on another.
                self.position.offset -= line.find("/*").map_or(0, |at| line.len() - at);
            } else {
                return Ok(());
            }
        }
    }

    /// The token that starts here, after [`Self::skip_blanks`].
    pub fn token(&mut self) -> Result<Token> {
        let (start, rest) = (self.position, self.rest());
        let number = |parsed: std::result::Result<_, String>| match parsed {
            Ok((value, int)) => Ok(Token::Integer(value, int)),
            Err(message) => start.fail(message),
        };
        match rest.chars().next() {
            None => Ok(Token::End),
            Some('0'..='9') => number(literal::integer(
                self.take_while(|letter| is_word(letter) || letter == '.'),
            )),
            Some(quote @ ('"' | '\'')) => {
                let Some((bytes, length)) = literal::quoted(rest) else {
                    return start.fail(format!("this {quote} is not closed on its line"));
                };
                self.take(length);
                match quote {
                    '"' => Ok(Token::String(bytes)),
                    _ => number(literal::character(&bytes)),
                }
            }
            Some('@') => {
                self.take(1);
                Ok(Token::Aggregation(self.take_while(is_word).to_owned()))
            }
            Some('$') => self.macro_token(),
            Some('`') => start.lacks("kernel and module symbols (`name)"),
            Some(letter) if is_word(letter) => {
                let word = self.take_while(is_word).to_owned();
                match self.rest().starts_with('`') {
                    true => self.token(),
                    false => Ok(Token::Word(word)),
                }
            }
            Some('“' | '”' | '‘' | '’') => {
                start.fail("this quote is curly; type a plain one")
            }
            Some(letter) => match PUNCTUATION.iter().find(|it| rest.starts_with(**it)) {
                Some(punctuation) => {
                    self.take(punctuation.len());
                    Ok(Token::Punctuation(punctuation))
                }
                None => start.fail(format!("{letter:?} has no meaning in D")),
            },
        }
    }

    /// Reads `$name` or `$$name`, and gives its text unless it is `$target`.
    fn macro_text(&mut self) -> Result<Option<String>> {
        let start = self.position;
        let default = match self.take_while(|letter| letter == '$') {
            "$" => "0",
            _ => "",
        };
        let name = match self.take_while(|letter| letter.is_ascii_digit()) {
            "" => self.take_while(is_word),
            number => number,
        };
        match name {
            "target" => {
                self.context.first_target.get_or_insert(start);
                Ok(None)
            }
            "0" if self.source.name == "-n" => Ok(Some("trpid".to_owned())),
            "0" => Ok(Some(self.source.name.clone())),
            _ => self.context.expand(name, default, start).map(Some),
        }
    }

    fn macro_token(&mut self) -> Result<Token> {
        let (start, is_string) = (self.position, self.rest().starts_with("$$"));
        let text = match self.macro_text()? {
            None if is_string => return start.lacks("$$target; write lltostr($target)"),
            None => return Ok(Token::Target),
            Some(text) if is_string => return Ok(Token::String(text.into_bytes())),
            Some(text) => text,
        };
        let digits = text.strip_prefix(['-', '+']).unwrap_or(&text);
        Ok(match literal::integer(digits) {
            Ok((value, int)) if text.starts_with('-') => {
                Token::Integer(int.wrap(value.wrapping_neg()), int)
            }
            Ok((value, int)) => Token::Integer(value, int),
            Err(_) if is_identifier(&text) => Token::Word(text),
            Err(_) => Token::String(text.into_bytes()),
        })
    }

    /// The probe description that starts here, with macros pasted in.
    pub fn description(&mut self) -> Result<String> {
        let mut text = String::new();
        loop {
            text += self.take_while(|letter| letter != '$' && is_in_description(letter));
            if !self.rest().starts_with('$') {
                return Ok(text);
            }
            text += self.macro_text()?.as_deref().unwrap_or("$target");
        }
    }
}

/// The longest start of `text` that `accept` takes.
pub fn prefix(text: &str, accept: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|letter| !accept(letter)).unwrap_or(text.len())]
}

pub fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

pub fn is_in_description(letter: char) -> bool {
    letter.is_alphanumeric() || "_-+$:.`?*\\[]!^@~".contains(letter)
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_word)
}
