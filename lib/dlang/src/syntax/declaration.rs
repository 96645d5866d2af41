//! Declarations and the names of types.

use super::ast::{
    Declaration, Declarator, Derivation, Inline, Item, Specifier, Storage, Translator, TypeName,
};
use super::lexer::Token;
use super::parser::Parser;
use crate::integer::Int;
use crate::ir::Scope;
use crate::source::{Position, Result};

const QUALIFIERS: [&str; 3] = ["const", "volatile", "restrict"];
const BASIC_WORDS: [&str; 10] = [
    "signed", "unsigned", "char", "short", "int", "long", "float", "double", "void", "string",
];
const TAG_WORDS: [&str; 3] = ["struct", "union", "enum"];
const OPENING_WORDS: [&str; 8] = [
    "typedef",
    "inline",
    "self",
    "this",
    "extern",
    "static",
    "translator",
    "provider",
];

impl Parser<'_, '_> {
    fn starts_type(&self, word: &str) -> bool {
        [&QUALIFIERS[..], &BASIC_WORDS, &TAG_WORDS]
            .iter()
            .any(|words| words.contains(&word))
            || self.lexer.context.typedefs.contains(word)
    }

    pub fn starts_declaration(&self, word: &str) -> bool {
        OPENING_WORDS.contains(&word) || self.starts_type(word)
    }

    pub fn at_type(&mut self) -> Result<bool> {
        let word = self.spelling()?.to_owned();
        Ok(self.starts_type(&word))
    }

    pub fn declaration_item(&mut self) -> Result<Item> {
        let position = self.here()?;
        let word = self.spelling()?.to_owned();
        if OPENING_WORDS.contains(&word.as_str()) {
            self.advance();
        }
        if word == "static" {
            self.accept("inline")?;
        }
        let storage = match word.as_str() {
            "translator" => return self.translator().map(Item::Translator),
            "provider" => return position.lacks("provider definitions (USDT)"),
            "inline" => {
                let declared = self.type_name()?;
                self.expect("=")?;
                let value = self.assignment()?;
                self.expect(";")?;
                return Ok(Item::Inline(Inline { declared, value }));
            }
            "typedef" => Storage::Typedef,
            "self" => Storage::Variable(Scope::Thread),
            "this" => Storage::Variable(Scope::Clause),
            _ => Storage::Variable(Scope::Global),
        };
        // `self x;` declares an int, as in old C.
        let base = match matches!(word.as_str(), "self" | "this") && !self.at_type()? {
            true => Specifier::Int(Int::INT),
            false => self.specifier()?,
        };
        let declaration = self.declarators(base)?;
        if let Storage::Typedef = storage {
            let names = declaration.declarators.iter().flat_map(|it| &it.name);
            (self.lexer.context.typedefs).extend(names.map(|name| name.text.clone()));
        }
        Ok(Item::Declaration(storage, declaration))
    }

    /// `OUTPUT < INPUT name > { member = value; ... };`
    fn translator(&mut self) -> Result<Translator> {
        let output = self.type_name()?;
        self.expect("<")?;
        let input = self.type_name()?;
        self.expect(">")?;
        self.expect("{")?;
        let mut members = Vec::new();
        while !self.accept("}")? {
            let name = self.name()?;
            self.expect("=")?;
            members.push((name, self.assignment()?));
            self.expect(";")?;
        }
        self.expect(";")?;
        Ok(Translator {
            output,
            input,
            members,
        })
    }

    /// The rest of a declaration, with its `;`.
    fn declarators(&mut self, base: Specifier) -> Result<Declaration> {
        let declarators = match self.spelling()? {
            ";" => Vec::new(),
            _ => self.list(|parser| {
                let mut declarator = parser.declarator()?;
                if parser.accept(":")? {
                    declarator.bit_width = Some(parser.conditional()?);
                }
                Ok(declarator)
            })?,
        };
        let last = declarators.last().and_then(|it| it.derivations.last());
        if matches!(last, Some(Derivation::Function)) && self.spelling()? == "{" {
            self.skip_function_body()?;
            return Ok(Declaration { base, declarators });
        }
        if self.spelling()? == "=" {
            let message = "a declaration takes no value in D; assign it in BEGIN, or use `inline`";
            return self.here()?.fail(message);
        }
        self.expect(";")?;
        Ok(Declaration { base, declarators })
    }

    /// C headers define small functions, which nothing in D can call.
    fn skip_function_body(&mut self) -> Result<()> {
        let (start, mut depth) = (self.here()?, 0);
        if !self.lexer.context.options.language.preprocess {
            return start.fail("D has no functions of your own; an `inline` with keys comes close");
        }
        loop {
            match self.peek()? {
                Token::Punctuation("{") => depth += 1,
                Token::Punctuation("}") => depth -= 1,
                Token::End => return start.fail("this `{` has no `}`"),
                _ => {}
            }
            self.advance();
            if depth == 0 {
                return Ok(());
            }
        }
    }

    pub fn type_name(&mut self) -> Result<TypeName> {
        Ok(TypeName {
            base: self.specifier()?,
            declarator: self.declarator()?,
        })
    }

    fn skip_qualifiers(&mut self) -> Result<()> {
        while QUALIFIERS.contains(&self.spelling()?) {
            self.advance();
        }
        Ok(())
    }

    fn specifier(&mut self) -> Result<Specifier> {
        self.skip_qualifiers()?;
        let position = self.here()?;
        let mut words = Vec::new();
        while let spelling = self.spelling()?
            && let Some(word) = BASIC_WORDS.into_iter().find(|word| *word == spelling)
        {
            words.push(word);
            self.advance();
            self.skip_qualifiers()?;
        }
        if !words.is_empty() {
            return basic_type(words, position);
        }
        let Some(name) = self.optional_name()? else {
            return self.unexpected("a type");
        };
        let specifier = match name.text.as_str() {
            "struct" | "union" => self.nested(|parser| parser.record(name.text == "union"))?,
            "enum" => self.enumeration()?,
            _ => Specifier::Typedef(name),
        };
        self.skip_qualifiers()?;
        Ok(specifier)
    }

    fn record(&mut self, is_union: bool) -> Result<Specifier> {
        let tag = self.optional_name()?;
        let mut members = None;
        if self.accept("{")? {
            let members = members.insert(Vec::new());
            while !self.accept("}")? {
                let base = self.specifier()?;
                members.push(self.declarators(base)?);
            }
        } else if tag.is_none() {
            return self.unexpected("a name or `{`");
        }
        Ok(Specifier::Record {
            is_union,
            tag,
            members,
        })
    }

    fn enumeration(&mut self) -> Result<Specifier> {
        // Every enum is an int, so its tag says nothing.
        self.optional_name()?;
        let mut constants = Vec::new();
        if self.accept("{")? {
            while !self.accept("}")? {
                let name = self.name()?;
                let value = self.accept("=")?.then(|| self.conditional()).transpose()?;
                constants.push((name, value));
                if self.spelling()? != "}" {
                    self.expect(",")?;
                }
            }
        }
        Ok(Specifier::Enum(constants))
    }

    /// A declarator, whose name may be missing.
    fn declarator(&mut self) -> Result<Declarator> {
        let position = self.here()?;
        let mut derivations = Vec::new();
        while self.accept("*")? {
            derivations.push(Derivation::Pointer);
            self.skip_qualifiers()?;
        }
        let (name, inner) = if self.accept("(")? {
            let inner = self.nested(Self::declarator)?;
            self.expect(")")?;
            (inner.name, inner.derivations)
        } else {
            (self.optional_name()?, Vec::new())
        };
        let mut suffixes = Vec::new();
        while let Some(suffix) = self.nested(Self::suffix)? {
            suffixes.push(suffix);
        }
        derivations.extend(suffixes.into_iter().rev().chain(inner));
        Ok(Declarator {
            position: name.as_ref().map_or(position, |name| name.position),
            name,
            derivations,
            bit_width: None,
        })
    }

    fn suffix(&mut self) -> Result<Option<Derivation>> {
        if self.accept("(")? {
            // Nothing can call a function, so its parameters don't matter.
            while !self.accept(")")? {
                if !self.accept(",")? && !self.accept("...")? {
                    self.type_name()?;
                }
            }
            return Ok(Some(Derivation::Function));
        }
        if !self.accept("[")? {
            return Ok(None);
        }
        let derivation = if self.at_type()? {
            Derivation::Keys(self.list(Self::type_name)?)
        } else if self.spelling()? == "]" {
            Derivation::Array(None)
        } else {
            Derivation::Array(Some(self.conditional()?))
        };
        self.expect("]")?;
        Ok(Some(derivation))
    }
}

fn basic_type(mut words: Vec<&str>, position: Position) -> Result<Specifier> {
    words.sort_unstable();
    let sign = words.iter().position(|word| word.ends_with("signed"));
    let sign = sign.map(|index| words.remove(index));
    let int = |bytes| Specifier::Int(Int::new(bytes, sign != Some("unsigned")));
    Ok(match (&words[..], sign) {
        (["char"], _) => int(1),
        (["short"] | ["int", "short"], _) => int(2),
        ([] | ["int"], _) => int(4),
        (["long"] | ["int", "long"] | ["long", "long"] | ["int", "long", "long"], _) => int(8),
        (["void"], None) => Specifier::Void,
        (["string"], None) => Specifier::String,
        (["float"], None) => Specifier::Float(4),
        (["double"], None) => Specifier::Float(8),
        (["double", "long"], None) => Specifier::Float(16),
        _ => return position.fail("these words together name no type"),
    })
}
