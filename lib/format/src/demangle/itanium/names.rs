//! The rules for names, substitutions and template arguments.

use super::Parser;
use super::node::{Node, Tree, join, list, scoped, text};
use std::rc::Rc;

/// What a function's name says about the type that follows it.
#[derive(Default)]
pub struct Facts {
    /// The template arguments that end it. A template's type begins with its result.
    pub arguments: Option<Rc<[Tree]>>,
    /// Whether it is a constructor, a destructor or a conversion.
    pub has_no_result: bool,
    /// A method's ` const` and ` &`.
    pub qualifiers: String,
}

impl Parser<'_> {
    pub fn name(&mut self) -> Option<(Tree, Facts)> {
        self.deeper(|parser| {
            if parser.eat("Z") {
                return parser.local_name();
            }
            let mut facts = Facts::default();
            if parser.eat("N") {
                return Some((parser.nested_name(&mut facts)?, facts));
            }
            let is_substitution = parser.is_at_substitution();
            let mut name = match is_substitution {
                true => parser.substitution()?,
                false => parser.unscoped_name(&mut facts)?,
            };
            let is_module = matches!(*name, Node::Module(_));
            if is_module {
                name = parser.unqualified_name(None, Some(name), &mut facts)?;
            }
            if parser.peek() == b'I' {
                if is_module || !is_substitution {
                    parser.remember(name.clone())?;
                }
                name = parser.template(name, &mut facts)?;
            }
            Some((name, facts))
        })
    }

    pub fn unscoped_name(&mut self, facts: &mut Facts) -> Option<Tree> {
        let scope = self.eat("St").then(|| text("std"));
        let module = match scope.is_some() && self.is_at_substitution() {
            true => Some(self.substitution()?),
            false => None,
        };
        self.unqualified_name(scope, module, facts)
    }

    fn local_name(&mut self) -> Option<(Tree, Facts)> {
        let mut function = self.encoding()?;
        self.expect("E")?;
        let (name, facts) = if self.eat("s") {
            (text("string literal"), Facts::default())
        } else {
            if self.rest.starts_with('d') && !self.rest[1..].starts_with(char::is_alphabetic) {
                self.eat("d");
                let number = self.index()? + 1;
                function = scoped(function, text(&format!("{{default arg#{number}}}")));
            }
            self.name()?
        };
        // A number tells it from its namesakes in the function.
        let is_digit_at = |at| self.rest.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        if self.is_at(&["__"]) && is_digit_at(2) {
            self.take(2)?;
            self.index()?;
        } else if self.is_at(&["_"]) && is_digit_at(1) {
            self.take(2)?;
        }
        Some((scoped(function, name), facts))
    }

    fn nested_name(&mut self, facts: &mut Facts) -> Option<Tree> {
        // `H` says that the first parameter is `this`.
        self.eat("H");
        facts.qualifiers = self.qualifiers();
        facts.qualifiers += self.eat_any(&[("R", " &"), ("O", " &&")]).unwrap_or("");
        let (mut name, mut module) = (self.eat("St").then(|| text("std")), None);
        loop {
            facts.arguments = None;
            let longer = match self.peek() {
                b'S' => {
                    let known = self.substitution()?;
                    match *known {
                        Node::Module(_) if module.is_none() => module = Some(known),
                        _ if name.is_none() => name = Some(known),
                        _ => return None,
                    }
                    continue;
                }
                b'I' => self.template(name?, facts)?,
                b'T' if name.is_none() => self.template_parameter()?,
                b'D' if name.is_none() && self.is_at(&["Dt", "DT"]) => self.decltype()?,
                _ => self.unqualified_name(name, module.take(), facts)?,
            };
            // `M` follows a variable whose initializer has a lambda.
            self.eat("M");
            if self.eat("E") {
                return Some(longer);
            }
            name = Some(self.remember(longer)?);
        }
    }

    fn unqualified_name(
        &mut self,
        mut scope: Option<Tree>,
        module: Option<Tree>,
        facts: &mut Facts,
    ) -> Option<Tree> {
        let module = self.module(module)?;
        // These mark a constrained friend, and a static function.
        self.eat("F");
        self.eat("L");
        facts.has_no_result = self.is_at(&["C", "D", "cv"]);
        let mut name = match self.peek() {
            b'0'..=b'9' => match self.identifier()? {
                name if name.starts_with("_GLOBAL__N") => text("(anonymous namespace)"),
                name => text(name),
            },
            b'U' => self.unnamed_type()?,
            b'D' if self.eat("DC") => {
                let names = self.list("E", |parser| parser.identifier().map(text))?;
                join!("[", list(names), "]")
            }
            b'C' | b'D' => {
                scope = scope.map(unabbreviated);
                self.constructor_or_destructor(scope.as_ref()?)?
            }
            _ => self.operator_name()?,
        };
        if let Some(module) = module {
            name = Tree::new(Node::Tagged(name, join!("@", module)));
        }
        name = self.with_tags(name)?;
        Some(
            scope
                .into_iter()
                .fold(name, |name, scope| scoped(scope, name)),
        )
    }

    fn with_tags(&mut self, name: Tree) -> Option<Tree> {
        let mut tags = String::new();
        while self.eat("B") {
            tags.extend(["[abi:", self.identifier()?, "]"]);
        }
        Some(match tags.is_empty() {
            true => name,
            false => Tree::new(Node::Tagged(name, text(&tags))),
        })
    }

    /// Adds any further parts to a module's name. The inner `None` means that there is no module.
    pub fn module(&mut self, mut module: Option<Tree>) -> Option<Option<Tree>> {
        while self.eat("W") {
            let separator = if self.eat("P") { ":" } else { "." };
            let name = match (module.as_deref(), self.identifier()?) {
                (Some(Node::Module(start)), part) => format!("{start}{separator}{part}"),
                (_, part) => part.to_owned(),
            };
            module = Some(self.remember(Tree::new(Node::Module(name)))?);
        }
        Some(module)
    }

    fn constructor_or_destructor(&mut self, class: &Tree) -> Option<Tree> {
        let (is_inherited, sign) = (self.eat("CI"), if self.eat("D") { "~" } else { "" });
        self.eat("C");
        self.take(1)?.parse::<u8>().ok()?;
        self.has_inherited |= is_inherited;
        // An inherited constructor has the name of the base that declares it.
        let base = if is_inherited {
            Some(self.type_()?)
        } else {
            None
        };
        let mut class = base.as_ref().unwrap_or(class);
        while let Node::Scoped(_, name) | Node::Tagged(name, _) | Node::Template(name, _) = &**class
        {
            class = name;
        }
        Some(join!(sign, class.clone()))
    }

    pub fn unnamed_type(&mut self) -> Option<Tree> {
        if self.eat("Ut") {
            return Some(text(&format!("{{unnamed type#{}}}", self.index()? + 1)));
        }
        self.expect("Ul")?;
        while self.is_at_declaration() {
            self.parameter_declaration()?;
        }
        self.skip_constraint()?;
        let mut parameters = Vec::new();
        self.eat("v");
        while !self.is_at(&["E", "Q"]) {
            parameters.push(self.type_()?);
        }
        self.skip_constraint()?;
        self.expect("E")?;
        Some(Tree::new(Node::Lambda(list(parameters), self.index()? + 1)))
    }

    pub fn is_at_substitution(&self) -> bool {
        self.peek() == b'S' && !self.is_at(&["St"])
    }

    pub fn substitution(&mut self) -> Option<Tree> {
        const ABBREVIATIONS: [(&str, &str); 6] = [
            ("Sa", "allocator"),
            ("Sb", "basic_string"),
            ("Ss", "string"),
            ("Si", "istream"),
            ("So", "ostream"),
            ("Sd", "iostream"),
        ];
        if let Some(name) = self.eat_any(&ABBREVIATIONS) {
            let known = scoped(text("std"), text(name));
            return match self.peek() {
                b'B' => self.with_tags(known).and_then(|it| self.remember(it)),
                _ => Some(known),
            };
        }
        self.expect("S")?;
        let index = match self.take_while(|it| it.is_ascii_digit() || it.is_ascii_uppercase()) {
            "" => 0,
            digits => usize::from(u16::from_str_radix(digits, 36).ok()?) + 1,
        };
        self.expect("_")?;
        self.substitutions.get(index).cloned()
    }

    pub fn template_parameter(&mut self) -> Option<Tree> {
        self.expect("T")?;
        // One of an inner template, such as a lambda's, has no argument here.
        if self.eat("L") {
            self.index()?;
            return Some(text(&format!("auto:{}", self.index()? + 1)));
        }
        Some(Tree::new(Node::Parameter(self.index()?)))
    }

    /// `name`, with the template arguments that come next if any do.
    pub fn perhaps_template(&mut self, name: Tree) -> Option<Tree> {
        match self.peek() {
            b'I' => self.template(name, &mut Facts::default()),
            _ => Some(name),
        }
    }

    fn template(&mut self, name: Tree, facts: &mut Facts) -> Option<Tree> {
        self.expect("I")?;
        let (mut arguments, outer) = (Vec::new(), std::mem::take(&mut self.is_in_conversion));
        while !self.eat("E") {
            arguments.push(self.template_argument()?);
            self.skip_constraint()?;
        }
        self.is_in_conversion = outer;
        let arguments = facts.arguments.insert(arguments.into());
        Some(Tree::new(Node::Template(name, arguments.clone())))
    }

    pub fn template_argument(&mut self) -> Option<Tree> {
        while self.is_at_declaration() {
            self.parameter_declaration()?;
        }
        self.deeper(|parser| match parser.peek() {
            b'L' => parser.literal(),
            b'X' if parser.eat("X") => parser.expression().filter(|_| parser.eat("E")),
            b'J' | b'I' => {
                parser.take(1)?;
                let arguments = parser.list("E", Self::template_argument)?;
                Some(Tree::new(Node::Pack(arguments)))
            }
            _ => parser.type_(),
        })
    }

    fn is_at_declaration(&self) -> bool {
        self.is_at(&["Ty", "Tk", "Tn", "Tt", "Tp"])
    }

    /// Passes over the declaration of a template parameter, noting its substitutions.
    fn parameter_declaration(&mut self) -> Option<()> {
        self.deeper(|parser| match parser.take(2)? {
            "Ty" => Some(()),
            "Tk" => parser.name().map(drop),
            "Tn" => parser.type_().map(drop),
            "Tp" => parser.parameter_declaration(),
            "Tt" => {
                while !parser.eat("E") {
                    parser.parameter_declaration()?;
                    parser.skip_constraint()?;
                }
                Some(())
            }
            _ => None,
        })
    }
}

/// The class that `std::string` or a stream's name stands for, since a constructor has that one's name.
fn unabbreviated(class: Tree) -> Tree {
    if let Node::Scoped(scope, name) = &*class
        && let (Node::Text(space), Node::Text(name)) = (&**scope, &**name)
        && space == "std"
        && matches!(&**name, "string" | "istream" | "ostream" | "iostream")
    {
        let all = ["char", "std::char_traits<char>", "std::allocator<char>"].map(text);
        let arguments = &all[..if name == "string" { 3 } else { 2 }];
        let name = scoped(scope.clone(), text(&format!("basic_{name}")));
        return Tree::new(Node::Template(name, arguments.into()));
    }
    class
}
