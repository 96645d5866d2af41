//! The formats of `printf` and `printa`.

use crate::ir::Shape;
use crate::source::lacking;

/// The largest width or precision.
pub(super) const MAX_WIDTH: usize = 1 << 16;

#[derive(Debug)]
pub struct Format {
    pub(super) pieces: Vec<Piece>,
}

#[derive(Debug)]
pub(super) enum Piece {
    Text(Vec<u8>),
    Conversion(Conversion),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Conversion {
    pub letter: char,
    pub is_aggregated: bool,
    pub is_alternate: bool,
    pub is_left: bool,
    pub is_zero_padded: bool,
    /// What stands before a signed number that is not negative.
    pub plus: &'static str,
    pub width: Option<Count>,
    pub precision: Option<Count>,
    /// The size that `h` or `hh` asks for. Longer sizes come from the argument's type.
    pub bytes: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Count {
    Fixed(usize),
    /// `*`
    Argument,
}

/// What a conversion prints.
#[derive(Clone, Copy, PartialEq)]
pub enum Wants {
    Integer,
    /// No key is one, so [`Self::accepts`] takes no shape for it.
    Float,
    Text,
    Stack,
    Symbol,
}

impl Wants {
    pub fn accepts(self, shape: Shape) -> bool {
        matches!(
            (self, shape),
            (Self::Integer, Shape::Int(_))
                | (Self::Text, Shape::String | Shape::Symbol)
                | (Self::Stack, Shape::Stack)
                | (Self::Symbol, Shape::Symbol)
        )
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Integer => "an integer",
            Self::Float => "a `float` or `double`",
            Self::Text => "a string",
            Self::Stack => "ustack()",
            Self::Symbol => "uaddr(), ufunc() or umod()",
        }
    }
}

impl Conversion {
    fn wants(&self) -> Wants {
        match self.letter {
            's' | 'S' => Wants::Text,
            'e' | 'E' | 'f' | 'g' | 'G' => Wants::Float,
            'k' => Wants::Stack,
            'A' => Wants::Symbol,
            _ => Wants::Integer,
        }
    }
}

impl Format {
    pub fn parse(mut rest: &[u8]) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some(at) = memchr::memchr(b'%', rest) {
            let is_escape = rest.get(at + 1) == Some(&b'%');
            let end = at + usize::from(is_escape);
            pieces.push(Piece::Text(rest[..end].to_vec()));
            rest = &rest[end + 1..];
            if !is_escape {
                pieces.push(Piece::Conversion(conversion(&mut rest)?));
            }
        }
        pieces.push(Piece::Text(rest.to_vec()));
        Ok(Self { pieces })
    }

    fn conversions(&self) -> impl Iterator<Item = &Conversion> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Conversion(conversion) => Some(conversion),
            Piece::Text(_) => None,
        })
    }

    /// The arguments or keys that it takes, each with its conversion's letter.
    pub fn wants(&self) -> impl Iterator<Item = (char, Wants)> {
        self.conversions().flat_map(|it| {
            let star = |count| (count == Some(Count::Argument)).then_some(('*', Wants::Integer));
            let value = (!it.is_aggregated).then(|| (it.letter, it.wants()));
            [star(it.width), star(it.precision), value]
                .into_iter()
                .flatten()
        })
    }

    /// What the conversions with the `@` flag take.
    pub fn aggregated(&self) -> impl Iterator<Item = Wants> {
        let conversions = self.conversions().filter(|it| it.is_aggregated);
        conversions.map(Conversion::wants)
    }
}

/// Reads what follows a `%`. As in DTrace, flags may come anywhere before the letter.
fn conversion(rest: &mut &[u8]) -> Result<Conversion, String> {
    let mut it = Conversion::default();
    loop {
        let Some(&byte) = rest.split_off_first() else {
            return Err("the format ends inside a conversion; a percent sign is %%".to_owned());
        };
        let count = match it.precision {
            Some(_) => &mut it.precision,
            None => &mut it.width,
        };
        match (byte, *count) {
            (b'0', None) => it.is_zero_padded = true,
            (b'0'..=b'9', so_far) => {
                let so_far = match so_far {
                    Some(Count::Fixed(so_far)) => so_far,
                    _ => 0,
                };
                let number = so_far * 10 + usize::from(byte - b'0');
                if number > MAX_WIDTH {
                    return Err(format!("a width or precision is {MAX_WIDTH} at most"));
                }
                *count = Some(Count::Fixed(number));
            }
            (b'*', _) => *count = Some(Count::Argument),
            (b'?', _) => *count = Some(Count::Fixed(16)),
            (b'.', _) => it.precision = Some(Count::Fixed(0)),
            (b'@', _) => it.is_aggregated = true,
            (b'#', _) => it.is_alternate = true,
            (b'-', _) => it.is_left = true,
            (b'+', _) => it.plus = "+",
            (b' ', _) if it.plus.is_empty() => it.plus = " ",
            (b'h', _) => it.bytes = Some(if it.bytes.is_some() { 1 } else { 2 }),
            // The C locale groups no digits.
            (b' ' | b'\'' | b'l' | b'L' | b'z' | b'j' | b't', _) => {}
            _ => {
                it.letter = byte.into();
                return check_letter(it.letter).map(|()| it);
            }
        }
    }
}

fn check_letter(letter: char) -> Result<(), String> {
    Err(match letter {
        _ if "diuoxXpcCsSkAYTeEfgG".contains(letter) => return Ok(()),
        'a' => lacking("%a, for kernel addresses; the process's take %A"),
        'w' | 'I' | 'P' => lacking(format_args!("conversion %{letter}")),
        _ => format!(
            "%{} is no conversion; a percent sign is %%",
            letter.escape_default()
        ),
    })
}
