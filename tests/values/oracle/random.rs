//! Writes programs with random signatures, and knows what each call passes and returns.
//!
//! The functions tempt an optimiser: some are static, ignore or overwrite a parameter, always
//! get the same constant, only read through a pointer, or return what nobody uses.

use fastrand::Rng;
use std::collections::BTreeMap;
use std::fmt::Write;

const CALLS_EACH: usize = 2;
const MAX_VALUES: usize = 16;

const PRELUDE: &str = r#"
#include <stdbool.h>
enum colour { RED, GREEN = 7, BLUE = -3 };
typedef const char *text;
typedef void *address;
typedef _Complex double complex_double;
volatile long sink;
volatile double float_sink;
volatile int turn;
#define OPAQUE(type, value) ({ type volatile opaque = value; opaque; })
#define NOINLINE __attribute__((noinline))
#ifdef __cplusplus
template <class T> inline __attribute__((always_inline)) const T &published(const T &it) {
  asm volatile("" : : "r"(&it) : "memory");
  return it;
}
#endif
"#;

/// Each scalar type, and the bits of an integer one, negative if it has a sign.
const SCALARS: [(&str, i32); 19] = [
    ("signed char", -8),
    ("unsigned char", 8),
    ("short", -16),
    ("unsigned short", 16),
    ("int", -32),
    ("int", -32),
    ("unsigned", 32),
    ("long", -64),
    ("unsigned long", 64),
    ("bool", 0),
    ("enum colour", 0),
    ("float", 0),
    ("float", 0),
    ("double", 0),
    ("text", 0),
    ("address", 0),
    ("long double", 0),
    ("__int128", 0),
    ("complex_double", 0),
];
/// The last of those can't be shown, but take up room.
const SHOWN_SCALARS: usize = 16;

/// Members that decide whether C++ passes a class by reference. `@` is its name.
const SPECIAL_MEMBERS: [&str; 7] = [
    "~@() { sink = 1; }",
    "~@() = default;",
    "@(const @ &) = default; @(@ &&) = default;",
    "@(const @ &) { __builtin_trap(); }",
    "@(const @ &) = delete; @(@ &&) = default;",
    "virtual void act() {}",
    "",
];

#[derive(Clone)]
enum Type {
    Scalar(&'static str, i32),
    BitField(i32),
    Array(Box<Type>),
    Struct(String, Vec<Type>),
    /// A struct with a constructor that takes its members.
    Class(String, Vec<Type>),
    Pointer(Box<Type>),
    Reference(Box<Type>),
    Library(&'static str),
}

/// Each value's label and text.
pub type Values = BTreeMap<String, String>;

pub struct Program {
    pub source: String,
    /// For `-A`.
    pub requests: Vec<String>,
    /// Each call's function and values, in order.
    pub calls: Vec<(String, Values)>,
}

struct Writer {
    rng: Rng,
    is_cxx: bool,
    declarations: String,
    names: usize,
}

impl Type {
    fn spelling(&self) -> String {
        match self {
            Self::Scalar(name, _) | Self::Library(name) => name.to_string(),
            Self::BitField(bits) => if *bits < 0 { "int" } else { "unsigned" }.into(),
            Self::Array(element) => element.spelling(),
            Self::Struct(name, _) | Self::Class(name, _) => name.clone(),
            Self::Pointer(target) => format!("const {} *", target.spelling()),
            Self::Reference(target) => format!("const {} &", target.spelling()),
        }
    }

    /// The path to each scalar in a variable of this type.
    fn leaves(&self, path: &str) -> Vec<(String, Type)> {
        let members = |members: &[Type], sign: &str| {
            let leaves = |(index, it): (usize, &Type)| it.leaves(&format!("{path}{sign}m{index}"));
            members.iter().enumerate().flat_map(leaves).collect()
        };
        match self {
            Self::Array(it) => [0, 1].map(|n| it.leaves(&format!("{path}[{n}]"))).concat(),
            Self::Struct(_, all) | Self::Class(_, all) => members(all, "."),
            Self::Pointer(target) => match &**target {
                Self::Struct(_, all) => members(all, "->"),
                other => other.leaves(&format!("{path}[0]")),
            },
            Self::Reference(target) => target.leaves(path),
            _ => vec![(path.to_owned(), self.clone())],
        }
    }
}

impl Writer {
    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn scalar(&mut self) -> Type {
        let choices = if self.rng.u8(..4) == 0 {
            SCALARS.len()
        } else {
            SHOWN_SCALARS
        };
        let (name, bits) = SCALARS[self.rng.usize(..choices)];
        Type::Scalar(name, bits)
    }

    fn structure(&mut self, depth: u8) -> Type {
        let member = |this: &mut Self| match this.rng.u8(..12) {
            0 => Type::BitField(this.rng.i32(2..20) * [1, -1][this.rng.usize(..2)]),
            1 => Type::Array(Box::new(this.scalar())),
            2 if depth == 0 => this.structure(1),
            _ => this.scalar(),
        };
        let members: Vec<_> = (0..self.rng.u8(1..4)).map(|_| member(self)).collect();
        let (name, mut body) = (self.name("s"), String::new());
        for (index, member) in members.iter().enumerate() {
            let suffix = match member {
                Type::BitField(bits) => format!(":{}", bits.abs()),
                Type::Array(_) => "[2]".into(),
                _ => String::new(),
            };
            _ = write!(body, "{} m{index}{suffix}; ", member.spelling());
        }
        let packing = if self.rng.u8(..10) == 0 {
            "__attribute__((packed))"
        } else {
            ""
        };
        _ = writeln!(
            self.declarations,
            "typedef struct {packing} {name} {{ {body}}} {name};"
        );
        Type::Struct(name, members)
    }

    fn class(&mut self) -> Type {
        let (name, member) = (self.name("c"), self.scalar());
        let special = SPECIAL_MEMBERS[self.rng.usize(..SPECIAL_MEMBERS.len())].replace('@', &name);
        let ty = member.spelling();
        let body = format!("{ty} m0; {name}({ty} m) : m0(m) {{ published(*this); }} {special}");
        _ = writeln!(self.declarations, "struct {name} {{ {body} }};");
        if self.rng.bool() {
            return Type::Class(name, vec![member]);
        }
        let outer = self.name("s");
        _ = writeln!(self.declarations, "struct {outer} {{ {name} m0; }};");
        Type::Struct(outer, vec![Type::Class(name, vec![member])])
    }

    fn result(&mut self) -> Type {
        match self.rng.u8(..12) {
            0..3 => self.structure(0),
            3 if self.is_cxx => self.class(),
            4 if self.is_cxx => {
                Type::Library(["std::string", "std::string_view"][self.rng.usize(..2)])
            }
            _ => self.scalar(),
        }
    }

    fn parameter(&mut self) -> Type {
        match self.rng.u8(..12) {
            0 => Type::Pointer(Box::new(self.structure(0))),
            1 => Type::Pointer(Box::new(Type::Scalar("long", -64))),
            2 if self.is_cxx => Type::Reference(Box::new(self.result())),
            _ => self.result(),
        }
    }

    fn integer(&mut self, bits: i32) -> (String, String) {
        let unused = 64 - bits.unsigned_abs();
        let text = match bits < 0 {
            true => (self.rng.i64(i64::MIN + 1..) >> unused).to_string(),
            false => (self.rng.u64(..) >> unused).to_string(),
        };
        (
            format!("{text}{}", if bits < 0 { "ll" } else { "ull" }),
            text,
        )
    }

    /// A literal, and how it is shown.
    fn literal(&mut self, ty: &Type) -> (String, String) {
        let number = self.rng.u16(1..);
        let same = |text: String| (text.clone(), text);
        match ty {
            Type::Scalar("bool", _) => same(number.is_multiple_of(2).to_string()),
            Type::Scalar("enum colour", _) => {
                same(["RED", "GREEN", "BLUE"][number as usize % 3].into())
            }
            Type::Scalar("float" | "double", _) => same(format!("{number}.5")),
            Type::Scalar("text", _) | Type::Library(_) => same(format!(
                "\"{}{number}\"",
                "word".repeat(number as usize % 7)
            )),
            Type::Scalar("address", _) => same(format!("{number:#x}")),
            Type::Scalar(_, 0) => (number.to_string(), "?".into()),
            Type::Scalar(_, bits) | Type::BitField(bits) => self.integer(*bits),
            _ => unreachable!("not a scalar"),
        }
    }

    /// An expression of a type. How its scalars are shown is appended to `texts`.
    fn value(&mut self, ty: &Type, is_constant: bool, texts: &mut Vec<String>) -> String {
        let mut list = |this: &mut Self, types: &[Type]| {
            let values = types.iter().map(|it| this.value(it, is_constant, texts));
            values.collect::<Vec<_>>().join(", ")
        };
        match ty {
            Type::Array(it) => format!("{{{}}}", list(self, &[*it.clone(), *it.clone()])),
            Type::Struct(name, all) if !self.is_cxx => format!("({name}){{{}}}", list(self, all)),
            Type::Struct(name, all) | Type::Class(name, all) => {
                format!("{name}{{{}}}", list(self, all))
            }
            // gcc would leave a temporary unfilled if the function doesn't read it.
            Type::Reference(target) => format!("published({})", list(self, &[*target.clone()])),
            Type::Pointer(target) => {
                let (value, name) = (list(self, &[*target.clone()]), target.spelling());
                format!("({{ static {name} target; target = {value}; &target; }})")
            }
            _ => {
                let ((literal, text), name) = (self.literal(ty), ty.spelling());
                texts.push(text);
                match is_constant || matches!(ty, Type::Library(_)) {
                    true => format!("({name}){literal}"),
                    false => format!("OPAQUE({name}, ({name}){literal})"),
                }
            }
        }
    }

    /// Statements that use some or all of a variable.
    fn uses(&mut self, name: &str, ty: &Type) -> String {
        let is_thorough = self.rng.u8(..4) > 0;
        let mut leaves = ty.leaves(name);
        leaves.retain(|_| is_thorough || self.rng.bool());
        let statement = |(path, ty): &(String, Type)| match ty {
            Type::Library(_) => format!("sink = {path}.size() + {path}[0]; "),
            Type::Scalar("complex_double", _) => format!("float_sink = __real__ {path}; "),
            Type::Scalar("float" | "double" | "long double", _) => format!("float_sink = {path}; "),
            _ => format!("sink = (long){path}; "),
        };
        leaves.iter().map(statement).collect()
    }

    fn body(&mut self, parameters: &[(String, Type)]) -> String {
        let mut body = String::new();
        let integers = parameters
            .iter()
            .filter(|it| matches!(it.1, Type::Scalar(_, bits) if bits != 0));
        let integers: Vec<_> = integers.map(|it| &it.0).collect();
        for name in &integers {
            let other = integers[self.rng.usize(..integers.len())];
            body += &match self.rng.u8(..16) {
                0 => format!("{name} = 5; "),
                1 => format!("{name} ^= 1; "),
                2 => format!("{name} = sink; "),
                4 => format!("{name} = {other}; "),
                3 => format!("sink = (long)&{name}; "),
                _ => String::new(),
            };
        }
        if self.rng.u8(..3) == 0 {
            body += "elsewhere(); ";
        }
        let mut uses: Vec<_> = parameters
            .iter()
            .map(|(name, ty)| self.uses(name, ty))
            .collect();
        self.rng.shuffle(&mut uses);
        body + &uses.concat() + "sink = 0; "
    }

    /// Declares a function, and returns the statements that call it.
    fn function(&mut self, program: &mut Program) -> String {
        let name = self.name("fn");
        let (mut parameters, mut labels) = (Vec::new(), Vec::new());
        for index in 0..self.rng.usize(1..=12) {
            let (name, ty) = (format!("p{index}"), self.parameter());
            if labels.len() + ty.leaves("").len() <= MAX_VALUES {
                labels.extend(ty.leaves(&name).into_iter().map(|it| it.0));
                parameters.push((name, ty));
            }
        }
        let result = Some(self.result()).filter(|it| it.leaves("").len() <= MAX_VALUES);
        let result = result.filter(|_| self.rng.u8(..5) > 0);
        labels.extend(result.iter().flat_map(|it| it.leaves("ret")).map(|it| it.0));
        let mut body = self.body(&parameters);
        let seeds: Vec<_> = (parameters.iter().map(|_| ()))
            .map(|()| (self.rng.u8(..6) == 0).then(|| self.rng.fork()))
            .collect();
        let (is_result_used, is_method) =
            (self.rng.u8(..4) > 0, self.is_cxx && self.rng.u8(..4) == 0);
        let mut calls = String::new();
        for turn in 0..CALLS_EACH {
            let (mut texts, mut arguments) = (Vec::new(), Vec::new());
            for ((_, ty), seed) in parameters.iter().zip(&seeds) {
                // A constant is drawn from the same seed each time.
                let ours = seed
                    .clone()
                    .map(|seed| std::mem::replace(&mut self.rng, seed));
                arguments.push(self.value(ty, seed.is_some(), &mut texts));
                self.rng = ours.unwrap_or(self.rng.clone());
            }
            let object = if is_method {
                format!("({name}_class *)&sink)->")
            } else {
                "".into()
            };
            let opening = if is_method { "(" } else { "" };
            let mut call = format!("{opening}{object}{name}({});", arguments.join(", "));
            if let Some(ty) = &result {
                let test = if turn + 1 < CALLS_EACH {
                    format!("if (turn == {turn})")
                } else {
                    "".into()
                };
                _ = write!(
                    body,
                    "{test} return {}; ",
                    self.value(ty, false, &mut texts)
                );
                if is_result_used {
                    call = format!("{{ {} r = {call} {}}}", ty.spelling(), self.uses("r", ty));
                }
            }
            _ = writeln!(calls, "  turn = {turn}; {call}");
            (program.calls).push((name.clone(), labels.iter().cloned().zip(texts).collect()));
        }
        let declare = |(name, ty): &(String, Type)| format!("{} {name}", ty.spelling());
        let list = parameters
            .iter()
            .map(declare)
            .collect::<Vec<_>>()
            .join(", ");
        let returned = result.map_or("void".into(), |it| it.spelling());
        let function = format!("NOINLINE {returned} {name}({list}) {{ {body}}}");
        _ = match (is_method, self.rng.bool()) {
            (true, true) => writeln!(
                self.declarations,
                "namespace {{ struct {name}_class {{ {function} }}; }}"
            ),
            (true, false) => writeln!(self.declarations, "struct {name}_class {{ {function} }};"),
            (false, true) => writeln!(self.declarations, "static {function}"),
            (false, false) => writeln!(self.declarations, "{function}"),
        };
        program
            .requests
            .push(format!("*{name}@{}", labels.join(",")));
        calls
    }
}

pub fn program(seed: u64, functions: usize, is_cxx: bool) -> Program {
    let mut writer = Writer {
        rng: Rng::with_seed(seed),
        is_cxx,
        declarations: String::new(),
        names: 0,
    };
    let mut program = Program {
        source: if is_cxx {
            "#include <string>\n#include <string_view>\n"
        } else {
            ""
        }
        .into(),
        requests: Vec::new(),
        calls: Vec::new(),
    };
    let mut main = String::new();
    for index in 0..functions {
        let calls = writer.function(&mut program);
        _ = writeln!(
            writer.declarations,
            "NOINLINE void call{index}(void) {{\n{calls}  sink = 0;\n}}"
        );
        _ = writeln!(main, "  call{index}();");
    }
    program.source += PRELUDE;
    program.source += "void nothing(void) {}\nvoid (*volatile elsewhere)(void) = nothing;\n";
    program.source += &format!("{}int main(void) {{\n{main}}}\n", writer.declarations);
    program
}
