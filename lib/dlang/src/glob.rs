//! The globs of probe descriptions: `*`, `?`, `[...]` and `\`.

/// A pattern for a whole field. An empty one matches everything.
#[derive(Clone, Debug)]
pub struct Glob {
    parts: Vec<Part>,
    literal: Option<String>,
}

#[derive(Clone, Debug)]
enum Part {
    Byte(u8),
    Star,
    /// `?` is the negated empty class.
    Class {
        negated: bool,
        ranges: Vec<(u8, u8)>,
    },
}

impl Glob {
    /// `None` if a `[` is never closed.
    pub fn new(pattern: &str) -> Option<Self> {
        let mut rest = if pattern.is_empty() { "*" } else { pattern }.as_bytes();
        let mut parts = Vec::new();
        while let [first, tail @ ..] = rest {
            let part;
            (part, rest) = match (first, tail) {
                (b'\\', [escaped, tail @ ..]) => (Part::Byte(*escaped), tail),
                (b'*', _) => (Part::Star, tail),
                (b'?', _) => {
                    let (negated, ranges) = (true, Vec::new());
                    (Part::Class { negated, ranges }, tail)
                }
                (b'[', [b'!' | b'^', tail @ ..]) => class(true, tail)?,
                (b'[', _) => class(false, tail)?,
                _ => (Part::Byte(*first), tail),
            };
            parts.push(part);
        }
        let bytes = parts.iter().map(|part| match part {
            Part::Byte(byte) => Some(*byte),
            _ => None,
        });
        let literal = (bytes.collect::<Option<_>>()).and_then(|it| String::from_utf8(it).ok());
        Some(Self { parts, literal })
    }

    /// The one text that matches, if there is just one.
    pub fn literal(&self) -> Option<&str> {
        self.literal.as_deref()
    }

    pub fn matches(&self, text: &str) -> bool {
        if let Some(literal) = &self.literal {
            return literal == text;
        }
        let (mut part, mut at) = (0, 0);
        // Only the latest star ever needs to take more.
        let mut retry = None;
        while let Some(&byte) = text.as_bytes().get(at) {
            let accepted = match self.parts.get(part) {
                Some(Part::Star) => {
                    part += 1;
                    retry = Some((part, at));
                    continue;
                }
                Some(Part::Byte(wanted)) => *wanted == byte,
                Some(Part::Class { negated, ranges }) => {
                    (ranges.iter()).any(|&(low, high)| (low..=high).contains(&byte)) != *negated
                }
                None => false,
            };
            match &mut retry {
                _ if accepted => (part, at) = (part + 1, at + 1),
                Some((after_star, from)) => {
                    *from += 1;
                    (part, at) = (*after_star, *from);
                }
                None => return false,
            }
        }
        self.parts[part..].iter().all(|it| matches!(it, Part::Star))
    }
}

fn class(negated: bool, mut rest: &[u8]) -> Option<(Part, &[u8])> {
    let mut ranges = Vec::new();
    loop {
        let range;
        (range, rest) = match rest {
            [] => return None,
            [b']', tail @ ..] if !ranges.is_empty() => {
                return Some((Part::Class { negated, ranges }, tail));
            }
            [low, b'-', high, tail @ ..] if *high != b']' => ((*low, *high), tail),
            [b'\\', byte, tail @ ..] | [byte, tail @ ..] => ((*byte, *byte), tail),
        };
        ranges.push(range);
    }
}

#[cfg(test)]
mod tests {
    use super::Glob;

    #[test]
    fn a_glob_matches_the_whole_field() {
        for (pattern, matching, others) in [
            ("", "a anything", ""),
            ("read", "read", "readv pread"),
            ("*alloc*", "malloc alloca alloc", "free"),
            ("a*ab", "aab aaaab abab", "ab aaba"),
            ("?et", "get set", "et reset"),
            ("[a-cx]1", "a1 c1 x1", "d1 -1"),
            ("[!_]*", "main", "_start"),
            ("[]-]", "] -", "a"),
            (r"a\*", "a*", "ab"),
        ] {
            let glob = Glob::new(pattern).unwrap();
            for text in matching.split_whitespace() {
                assert!(glob.matches(text), "{pattern} {text}");
            }
            for text in others.split_whitespace() {
                assert!(!glob.matches(text), "{pattern} {text}");
            }
        }
        assert!(Glob::new("[ab").is_none());
    }
}
