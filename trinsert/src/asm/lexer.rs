//! Splits assembly into statements.

/// What a statement is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `name:`
    Label,
    /// `.name operands`
    Directive,
    /// `name = operands`
    Assignment,
    /// Anything else that the assembler acts on.
    Instruction,
    /// The compiler's comment that ends a piece of inline assembly.
    InlineEnd,
}

/// The comments in clang's output that the rewriter relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// None of them.
    None,
    /// The instruction is a tail call.
    TailCall,
    /// A function begins. Where clang says this, it marks every tail call too.
    FunctionBegins,
}

/// One statement. Comments and the spaces around it are not part of it.
#[derive(Clone, Debug)]
pub struct Statement<'a> {
    /// What it is.
    pub kind: Kind,
    /// Its first word, without quotes.
    pub name: &'a [u8],
    /// The rest.
    pub operands: &'a [u8],
    /// What the compiler's comment says of it.
    pub hint: Hint,
    /// Its offset in the text.
    pub start: usize,
    /// The offset just after it.
    pub end: usize,
    /// The section in force once it has taken effect.
    pub section: usize,
    /// Whether a person wrote it, in an `asm` statement.
    pub inline: bool,
}

impl<'a> Statement<'a> {
    /// Whether it is this directive.
    pub fn is_directive(&self, name: &[u8]) -> bool {
        self.kind == Kind::Directive && self.name == name
    }

    /// Whether it is an instruction that the compiler chose.
    pub fn is_compiled(&self) -> bool {
        self.kind == Kind::Instruction && !self.inline
    }

    /// Whether it emits a value that can be an address or the gap between two.
    pub fn is_data(&self) -> bool {
        self.kind == Kind::Directive
            && matches!(
                self.name,
                b".long"
                    | b".quad"
                    | b".int"
                    | b".word"
                    | b".value"
                    | b".short"
                    | b".byte"
                    | b".2byte"
                    | b".4byte"
                    | b".8byte"
                    | b".dword"
                    | b".gpword"
                    | b".gpdword"
            )
    }

    /// A directive's operands, one by one.
    pub fn arguments(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut quoted = false;
        self.operands
            .split(move |&byte| {
                quoted ^= byte == b'"';
                byte == b',' && !quoted
            })
            .map(|argument| unquote(argument.trim_ascii()))
    }
}

pub(super) struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    inline: bool,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            at: 0,
            inline: false,
        }
    }

    fn line_end(&self, from: usize) -> usize {
        memchr::memchr(b'\n', &self.text[from..]).map_or(self.text.len(), |n| from + n)
    }

    fn block_comment_end(&self, from: usize) -> usize {
        memchr::memmem::find(&self.text[from + 2..], b"*/")
            .map_or(self.text.len(), |n| from + n + 4)
    }

    /// The offset of the `;`, `#` or line end that closes a statement.
    fn statement_end(&self, mut at: usize) -> usize {
        let text = self.text;
        while let Some(&byte) = text.get(at) {
            at = match byte {
                b'\n' | b';' | b'#' => break,
                b'"' => string_end(text, at),
                b'\'' => character_end(text, at),
                b'/' if text.get(at + 1) == Some(&b'*') => self.block_comment_end(at),
                _ => at + 1,
            };
        }
        at
    }

    fn statement(&self, kind: Kind, start: usize, end: usize) -> Statement<'a> {
        Statement {
            kind,
            name: &[],
            operands: &[],
            hint: Hint::None,
            start,
            end,
            section: 0,
            inline: self.inline,
        }
    }

    fn comment(&mut self) -> Option<Statement<'a>> {
        let start = self.at;
        self.at = self.line_end(start);
        match self.text[start + 1..self.at].trim_ascii() {
            b"APP" | b"Start of file scope inline assembly" => self.inline = true,
            b"NO_APP" | b"End of file scope inline assembly" if self.inline => {
                let end = self.statement(Kind::InlineEnd, start, self.at);
                self.inline = false;
                return Some(end);
            }
            _ => {}
        }
        None
    }

    #[inline]
    fn words(&mut self) -> Statement<'a> {
        let (text, start) = (self.text, self.at);
        let name_end = symbol_end(text, start);
        let name = unquote(&text[start..name_end]);
        let blanks = text[name_end..].iter().take_while(|b| b" \t".contains(b));
        let next = name_end + blanks.count();
        if text.get(next) == Some(&b':') {
            self.at = next + 1;
            return Statement {
                name,
                ..self.statement(Kind::Label, start, self.at)
            };
        }
        let stop = self.statement_end(next);
        self.at = stop;
        let mut hint = Hint::None;
        if text.get(stop) == Some(&b'#') {
            self.at = self.line_end(stop);
            hint = match text[stop + 1..self.at].trim_ascii() {
                b"TAILCALL" => Hint::TailCall,
                comment if comment.starts_with(b"-- Begin function") => Hint::FunctionBegins,
                _ => Hint::None,
            };
        }
        let operands = text[next..stop].trim_ascii();
        let (kind, operands) = match operands.strip_prefix(b"=") {
            Some(value) => (Kind::Assignment, value.trim_ascii()),
            None if name.starts_with(b".") => (Kind::Directive, operands),
            None => (Kind::Instruction, operands),
        };
        let end = start + text[start..stop].trim_ascii_end().len();
        Statement {
            name,
            operands,
            hint,
            ..self.statement(kind, start, end)
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Statement<'a>;

    #[inline]
    fn next(&mut self) -> Option<Statement<'a>> {
        loop {
            match *self.text.get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' | b'\x0c' | b';' => self.at += 1,
                b'#' => {
                    if let Some(end) = self.comment() {
                        return Some(end);
                    }
                }
                b'/' if self.text.get(self.at + 1) == Some(&b'*') => {
                    self.at = self.block_comment_end(self.at);
                }
                b'/' => self.at = self.line_end(self.at),
                _ => return Some(self.words()),
            }
        }
    }
}

pub(super) fn is_symbol_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0_u8);
        while byte < 0x80 {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

pub(super) fn symbol_end(text: &[u8], start: usize) -> usize {
    if text.get(start) == Some(&b'"') {
        return string_end(text, start);
    }
    let bytes = text[start..].iter().take_while(|&&b| is_symbol_byte(b));
    start + bytes.count()
}

fn string_end(text: &[u8], quote: usize) -> usize {
    let mut at = quote + 1;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\n' => return at,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

/// The offset just after a character constant: `'c` or `'\c`, with or without a closing quote.
fn character_end(text: &[u8], quote: usize) -> usize {
    let length = match text[quote + 1..] {
        [b'\\', _, b'\'', ..] => 4,
        [b'\\', _, ..] | [_, b'\'', ..] => 3,
        [] | [b'\n', ..] => 1,
        _ => 2,
    };
    quote + length
}

pub(super) fn unquote(word: &[u8]) -> &[u8] {
    match word {
        [b'"', inner @ .., b'"'] => inner,
        _ => word,
    }
}

/// The bytes of the string that `text` begins with.
pub(super) fn unescape(text: &[u8]) -> Vec<u8> {
    let mut rest = unquote(&text[..string_end(text, 0)]);
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match *rest {
            [] => return bytes,
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', b'b', ..] => (8, 2),
            [b'\\', b'f', ..] => (12, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// The bytes of each string in the first line of `text`.
pub fn strings_in_line(mut text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let quote = memchr::memchr2(b'"', b'\n', text).filter(|&at| text[at] == b'"')?;
        let string = unescape(&text[quote..]);
        text = &text[string_end(text, quote)..];
        Some(string)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(text: &str) -> Vec<String> {
        Lexer::new(text.as_bytes())
            .map(|s| {
                let (name, operands) = (s.name.escape_ascii(), s.operands.escape_ascii());
                format!("{:?} {name}|{operands}", s.kind).replace('\\', "")
            })
            .collect()
    }

    #[test]
    fn separators_inside_strings_and_comments_are_text() {
        assert_eq!(
            outline(
                "a: \"b c\": ret; .ascii \"x;#\\\"\" # ret\r\n/* ret\n */ mov $'#', %al\nx = y"
            ),
            [
                "Label a|",
                "Label b c|",
                "Instruction ret|",
                "Directive .ascii|\"x;#\"\"",
                "Instruction mov|$'#', %al",
                "Assignment x|y",
            ]
        );
    }

    #[test]
    fn inline_assembly_is_marked() {
        let inline: Vec<_> = Lexer::new(b"nop\n#APP\nret\n#NO_APP\nret")
            .filter(|s| s.kind == Kind::Instruction)
            .map(|s| s.inline)
            .collect();
        assert_eq!(inline, [false, true, false]);
    }
}
