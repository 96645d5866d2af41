//! Takes apart a name that is demangled already, which is all that trace text has.

/// The signs that follow `operator` and could be taken for brackets or wildcards, longest first.
const SIGNS: &str =
    "new[],delete[], new[], delete[],<=>,<<=,>>=,->*,(),[],->,<<,>>,<=,>=,*=,<,>,*,==,!=";

/// How many pointers to functions or arrays a return type may have around the name.
const MAX_NESTING: usize = 8;

/// A letter, the name of an operator, or brackets with all that they hold.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub at: usize,
    pub text: &'a str,
}

impl<'a> Piece<'a> {
    pub fn end(&self) -> usize {
        self.at + self.text.len()
    }

    /// What it holds, if it is a pair of these brackets.
    pub fn inside(&self, opening: char, closing: char) -> Option<&'a str> {
        self.text.strip_prefix(opening)?.strip_suffix(closing)
    }
}

/// The outermost pieces of a name.
pub fn pieces(name: &str) -> impl Iterator<Item = Piece<'_>> + Clone {
    let mut next = 0;
    std::iter::from_fn(move || {
        let at = next;
        next = match name[at..].chars().next()? {
            '<' | '(' | '[' | '{' => end_of_brackets(name, at),
            letter => at + operator_at(name, at).map_or(letter.len_utf8(), str::len),
        };
        let text = &name[at..next];
        Some(Piece { at, text })
    })
}

fn end_of_brackets(name: &str, start: usize) -> usize {
    let (bytes, mut at) = (name.as_bytes(), start);
    // Inside other brackets, `<` and `>` may be an expression's, and don't matter.
    let (mut angles, mut others) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        let previous = if at > start { bytes[at - 1] } else { 0 };
        match byte {
            b'o' => at += operator_at(name, at).map_or(0, |it| it.len() - 1),
            b'(' | b'[' | b'{' => others += 1,
            b')' | b']' | b'}' => others -= 1,
            // These are `(a)<(b)`, `(a)<<(b)`, `(a)>=(b)` and `a->b`.
            b'<' if previous == b')' => at += usize::from(bytes.get(at + 1) == Some(&b'<')),
            b'>' if previous == b'-' || bytes.get(at + 1) == Some(&b'=') => {}
            b'<' if others == 0 => angles += 1,
            b'>' if others == 0 => angles -= 1,
            _ => {}
        }
        at += 1;
        if angles <= 0 && others <= 0 {
            break;
        }
    }
    at
}

/// `operator` and its sign, if that begins at `at`.
pub fn operator_at(name: &str, at: usize) -> Option<&str> {
    let rest = name[at..].strip_prefix("operator")?;
    let sign = SIGNS.split(',').find(|&sign| rest.starts_with(sign))?;
    (!name[..at].ends_with(is_word)).then(|| &name[at..at + "operator".len() + sign.len()])
}

pub fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The part of a function's label that begins with its name, and so has no return type.
pub struct Signature<'a> {
    /// The qualified name, with its template arguments.
    pub name: &'a str,
    /// The name and the parameters.
    pub with_parameters: &'a str,
    /// Those, and any `const` or `&` that follows.
    pub whole: &'a str,
}

impl<'a> Signature<'a> {
    /// Reads a label that has no file and no clone suffix.
    pub fn of(mut label: &'a str) -> Self {
        // The words of `virtual thunk to A::f()` or `TLS init function for x` are part of its name.
        let words = label.split(['(', '<', ':']).next().unwrap_or(label);
        let may_have_result = !words.contains(" to ") && !words.contains(" for ");
        let mut levels = 0..MAX_NESTING;
        'label: loop {
            let may_descend = levels.next().is_some();
            let (mut start, mut parameters) = (0, None);
            for piece in pieces(label) {
                let (before, after) = (&label[start..piece.at], &label[piece.end()..]);
                if let Some(inner) = piece.inside('(', ')') {
                    // The name in `void (*f<int>(int))(char)` is inside its return type.
                    if may_descend
                        && before.is_empty()
                        && let Some(declarator) = after_pointer(inner)
                    {
                        label = declarator;
                        continue 'label;
                    }
                    if !before.is_empty() && !before.ends_with("::") {
                        parameters = Some(piece);
                    }
                } else if piece.text == " " && may_have_result && ends_return_type(before, after) {
                    (start, parameters) = (piece.end(), None);
                }
            }
            // In `f()::local`, the brackets belong to the scope.
            let parameters = parameters.filter(|it| !label[it.end()..].contains("::"));
            let whole = &label[start..];
            return Self {
                name: parameters.map_or(whole, |it| &label[start..it.at]),
                with_parameters: parameters.map_or(whole, |it| &label[start..it.end()]),
                whole,
            };
        }
    }
}

/// The function in `*f(int)` or `A::*&f(int)`.
fn after_pointer(declarator: &str) -> Option<&str> {
    let parameters = pieces(declarator)
        .filter(|it| it.text.starts_with('('))
        .last()?;
    let signs = pieces(&declarator[..parameters.at]).filter(|it| matches!(it.text, "*" | "&"));
    let is_operator = |sign: &Piece| declarator[..sign.at].contains("operator");
    let name = &declarator[signs.take_while(|it| !is_operator(it)).last()?.end()..];
    Some(name.trim_start())
}

/// Whether a space between these two parts of a label may be the one before the name.
fn ends_return_type(before: &str, after: &str) -> bool {
    let word = after.split(|it| !is_word(it)).next().unwrap_or_default();
    let is_qualifier =
        matches!(word, "const" | "volatile" | "restrict") || after.starts_with(['&', '[']);
    let mut scopes = pieces(before).filter(|it| it.at == 0 || before[..it.at].ends_with("::"));
    let is_operator = scopes.any(|it| {
        let rest = before[it.at..].strip_prefix("operator");
        rest.is_some_and(|rest| !rest.starts_with(is_word))
    });
    !is_qualifier && !is_operator
}
