//! Seeded random programs that are both C and D, with gcc as the oracle.

use fastrand::Rng;
use trtools_testkit::{Scratch, require};

const TYPES: [(&str, usize); 10] = [
    ("char", 8),
    ("unsigned char", 8),
    ("short", 16),
    ("uint16_t", 16),
    ("int", 32),
    ("unsigned", 32),
    ("long", 64),
    ("unsigned long int", 64),
    ("long long", 64),
    ("uint64_t", 64),
];

/// Each statement must print one line.
fn compare(declarations: &str, statements: &[String]) {
    let (scratch, body) = (Scratch::new(), statements.join("\n"));
    let headers = ["stdio", "stdint", "stddef"].map(|name| format!("#include <{name}.h>\n"));
    let headers = headers.concat();
    scratch.write(
        "a.c",
        format!("{headers}{declarations}\nint main() {{\n{body}\n}}"),
    );
    scratch.write(
        "a.d",
        format!("{declarations}\nBEGIN {{\n{body}\nexit(0);\n}}"),
    );
    let expected = scratch.sh("gcc -w -fwrapv a.c && ./a.out").ok().stdout;
    let found = scratch.sh("trpid -qs a.d").ok().stdout;
    for ((found, expected), statement) in found.lines().zip(expected.lines()).zip(statements) {
        assert_eq!(found, expected, "{statement}");
    }
    assert_eq!(found.lines().count(), statements.len());
}

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

fn constant(rng: &mut Rng) -> String {
    let bits = pick(rng, &[0, 3, 7, 8, 15, 16, 31, 32, 62]);
    let value = match rng.bool() {
        true => (1_u64 << bits) - rng.u64(..2),
        false => rng.u64(..2 << bits),
    };
    let suffix = pick(rng, &["", "", "", "u", "L", "ul", "LL"]);
    match rng.u8(..8) {
        0 => pick(rng, &["'a'", r"'\n'", r"'\377'", r"'\x7f'"]).to_owned(),
        1 => format!("0{value:o}{suffix}"),
        2..5 => format!("{value:#x}{suffix}"),
        _ => format!("{value}{suffix}"),
    }
}

/// Most operators get no parentheses, so that precedence is tested too.
/// Nothing in it is undefined under `-fwrapv`.
fn expression(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        return match rng.bool() {
            true => format!("v{}", rng.usize(..TYPES.len())),
            false => constant(rng),
        };
    }
    let [a, b] = [(); 2].map(|()| {
        let depth = rng.u32(..depth);
        expression(rng, depth)
    });
    let plain = "+ - * & | ^ < <= > >= == != && || + - *".split(' ');
    match rng.u8(..14) {
        0 => format!("{} {a}", pick(rng, &["-", "+", "~", "!"])),
        1 => format!("({})({a})", pick(rng, &TYPES).0),
        2 => format!("({}){a}", pick(rng, &TYPES).0),
        3 => format!("({a} {} (({b}) & 31))", pick(rng, &["<<", ">>"])),
        4 => format!("{a} {} (({b}) & 63 | 2)", pick(rng, &["/", "%"])),
        5 => format!("{a} {} ~(({b}) & 63 | 2)", pick(rng, &["/", "%"])),
        6 => format!("{} ? {a} : {b}", expression(rng, depth - 1)),
        7 => format!("({a}, {b})"),
        _ => format!("{a} {} {b}", rng.choice(plain.collect::<Vec<_>>()).unwrap()),
    }
}

#[test]
fn expressions_have_the_values_and_types_that_c_gives_them() {
    require!("gcc");
    let rng = &mut Rng::with_seed(1);
    let declare = |(index, (name, _)): (usize, &(&str, usize))| format!("{name} v{index};\n");
    let declarations: String = TYPES.iter().enumerate().map(declare).collect();
    let statement = |_| {
        let (variable, value) = (format!("v{}", rng.usize(..TYPES.len())), expression(rng, 5));
        let change = match rng.u8(..12) {
            0 | 1 => format!("{variable} = {}", constant(rng)),
            2 => format!(
                "{variable} {}= {value}",
                pick(rng, &["+", "-", "*", "^", "|", "&"])
            ),
            3 => format!(
                "{variable} {}= ({value}) & 15 | 2",
                pick(rng, &["/", "%", "<<", ">>"])
            ),
            4 => format!("{variable}{}", pick(rng, &["++", "--"])),
            5 => format!("{}{variable}", pick(rng, &["++", "--"])),
            _ => {
                let is_signed = format!("({value}) * 0 - 1 < 0");
                return format!(
                    r#"printf("%lld %d %d\n", (long long)({value}), (int)sizeof({value}), {is_signed});"#
                );
            }
        };
        format!(r#"printf("%lld\n", (long long)({change}));"#)
    };
    compare(&declarations, &Vec::from_iter((0..4000).map(statement)));
}

#[test]
fn structs_unions_and_bit_fields_lie_as_in_c() {
    require!("gcc");
    let rng = &mut Rng::with_seed(2);
    let (mut declarations, mut statements) = (String::new(), Vec::new());
    for record in 0..150 {
        let (mut members, mut scalars) = (String::new(), Vec::new());
        for index in 0..rng.usize(1..7) {
            let ((ty, bits), name) = (pick(rng, &TYPES), format!("m{index}"));
            let (member, scalar) = match rng.u8(..9) {
                0..3 => (format!("{ty} {name}:{}", rng.usize(1..=bits)), name),
                3 => (format!("{ty} :{}; char {name}", rng.usize(..=bits)), name),
                4 => (format!("{ty} {name}[2][3]"), format!("{name}[1][1]")),
                5 => (format!("union {{ char c{index}; {ty} {name}; }}"), name),
                6 if record > 0 => (
                    format!("t{} n{index}; char {name}", rng.usize(..record)),
                    name,
                ),
                7 => (format!("void (*p{index})(int); {ty} {name}"), name),
                _ => (format!("{ty} {name}"), name),
            };
            members += &format!("{member}; ");
            scalars.push(format!("r{record}.{scalar}"));
        }
        let keyword = pick(rng, &["struct", "struct", "union"]);
        declarations +=
            &format!("typedef {keyword} {{ {members}}} t{record}; t{record} r{record};\n");
        let print = |value: String| format!(r#"printf("%lld\n", (long long)({value}));"#);
        statements.push(print(format!("sizeof(t{record})")));
        let assign = |scalar| print(format!("{scalar} = {:#x}", rng.u64(..)));
        statements.extend(scalars.iter().map(assign));
        statements.extend(scalars.into_iter().map(print));
        for _ in 0..6 {
            let byte = format!("{} % sizeof r{record}", rng.u16(..));
            statements.push(print(format!("*((uint8_t *)&r{record} + {byte})")));
        }
    }
    compare(&declarations, &statements);
}

#[test]
fn printf_formats_as_the_c_library_does() {
    require!("gcc");
    let rng = &mut Rng::with_seed(3);
    let statement = |_| {
        let flags: String = "-+ #0".chars().filter(|_| rng.u8(..3) == 0).collect();
        let width = pick(rng, &["", "1", "7", "24", "*"]);
        let precision = pick(rng, &["", "", ".", ".0", ".3", ".12", ".*"]);
        let stars = width.matches('*').chain(precision.matches('*'));
        let stars: String = stars.map(|_| format!("{}, ", rng.i32(-9..10))).collect();
        let number = pick(rng, &["0", "1", "-1", "255", "-70000", "0x123456789a"]);
        let (conversion, value) = match rng.u8(..5) {
            0 => (
                "s".to_owned(),
                pick(rng, &[r#""""#, r#""a b\tcde""#]).to_owned(),
            ),
            _ => {
                let (size, ty) = pick(
                    rng,
                    &[("", "int"), ("hh", "int"), ("h", "int"), ("ll", "long")],
                );
                let letter = pick(rng, &["d", "i", "u", "o", "x", "X"]);
                (format!("{size}{letter}"), format!("({ty}){number}"))
            }
        };
        format!(
            r#"printf("[%{flags}{width}{precision}{conversion}] %3c%%\n", {stars}{value}, 'x');"#
        )
    };
    compare("", &Vec::from_iter((0..1500).map(statement)));
}
