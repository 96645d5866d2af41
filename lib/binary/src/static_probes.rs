//! The static probes that `sys/sdt.h` describes in a file's notes.

use byteorder::{ByteOrder, LittleEndian};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, ReadRef};

/// One place in the code where a static probe fires. Its addresses are the file's own.
#[derive(Clone, Debug)]
pub struct StaticProbe {
    /// As the source spells it.
    pub provider: String,
    /// As the source spells it, such as `function__entry`.
    pub name: String,
    /// The address of its `nop`.
    pub address: u64,
    /// The address of a 16-bit count of its users. The program skips the probe while that is 0.
    pub semaphore: Option<u64>,
    /// Where its arguments are.
    pub arguments: Vec<Argument>,
}

/// An argument of a static probe.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// The note's own words, such as `-4@8(%rsp)`.
    pub text: String,
    /// Its size in bytes, which is negative if it is signed.
    pub size: i8,
    /// `None` if the words are not understood, or name a symbol that the file lacks.
    pub operand: Option<Operand>,
}

/// A sum, which is either the argument or its address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Operand {
    /// The constant part.
    pub constant: u64,
    /// Whether `constant` is an address in the file, which moves with the module.
    pub is_in_file: bool,
    /// The names of registers, such as `eax`, each with its factor.
    pub registers: Vec<(String, u64)>,
    /// Whether the sum is the argument's address.
    pub is_in_memory: bool,
}

/// Finds the address of a symbol.
pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<u64>;

/// The probes of a file. A damaged note ends the list.
pub(crate) fn read<'data>(
    elf: &ElfFile64<'data, Endianness, impl ReadRef<'data>>,
    lookup: Lookup,
) -> Vec<StaticProbe> {
    const NT_STAPSDT: u32 = 3;
    let (mut probes, endian) = (Vec::new(), elf.endian());
    let section = elf.section_by_name(".note.stapsdt");
    let notes = section.and_then(|it| it.elf_section_header().notes(endian, elf.data()).ok()?);
    let base = elf.section_by_name(".stapsdt.base").map(|it| it.address());
    for note in notes.into_iter().flatten().map_while(Result::ok) {
        if note.name() == b"stapsdt" && note.n_type(endian).0 == NT_STAPSDT {
            probes.extend(parse_note(note.desc(), base, lookup));
        }
    }
    probes
}

/// The address of the symbol with this name, unless several places have it.
pub(crate) fn only_symbol<'data>(file: &impl Object<'data>, name: &str) -> Option<u64> {
    let all = file.symbols().chain(file.dynamic_symbols());
    let named = all.filter(|it| !it.is_undefined() && it.name() == Ok(name));
    let mut addresses = named.map(|it| it.address());
    let first = addresses.next()?;
    addresses.all(|other| other == first).then_some(first)
}

fn parse_note(note: &[u8], base: Option<u64>, lookup: Lookup) -> Option<StaticProbe> {
    let (words, strings) = note.split_at_checked(24)?;
    let [address, noted_base, semaphore] =
        [0, 8, 16].map(|at| LittleEndian::read_u64(&words[at..]));
    // A tool that moves a linked file, as `prelink` does, leaves the notes as they were.
    let shift = base.map_or(0, |base| base.wrapping_sub(noted_base));
    let mut strings = strings
        .split(|&byte| byte == 0)
        .map(String::from_utf8_lossy);
    Some(StaticProbe {
        provider: strings.next()?.into_owned(),
        name: strings.next()?.into_owned(),
        address: address.wrapping_add(shift),
        semaphore: (semaphore != 0).then(|| semaphore.wrapping_add(shift)),
        arguments: parse_arguments(&strings.next()?, lookup),
    })
}

fn parse_arguments(text: &str, lookup: Lookup) -> Vec<Argument> {
    // Blanks part the arguments, but Intel's syntax also has some inside one.
    let mut texts: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match texts.last_mut() {
            Some(last) if size_of(last).is_some() && size_of(word).is_none() => {
                *last = format!("{last} {word}");
            }
            _ => texts.push(word.to_owned()),
        }
    }
    let argument = |text: String| {
        let (size, operand) = size_of(&text).unwrap_or((8, &text));
        let operand = parse_operand(operand, lookup);
        Argument {
            text,
            size,
            operand,
        }
    };
    texts.into_iter().map(argument).collect()
}

/// Splits `-4@%eax`. The `f` of a floating-point argument is dropped, so its bits are given.
fn size_of(text: &str) -> Option<(i8, &str)> {
    let (size, operand) = text.split_once('@')?;
    Some((size.trim_end_matches('f').parse().ok()?, operand))
}

/// Reads `%rax`, `$5` or `table+8(%rax,%rcx,4)`.
fn parse_operand(text: &str, lookup: Lookup) -> Option<Operand> {
    if let Some(constant) = text.strip_prefix('$') {
        return parse_sum(constant, lookup);
    } else if let Some(register) = text.strip_prefix('%') {
        return (!register.contains(':')).then(|| Operand {
            registers: vec![(register.to_owned(), 1)],
            ..Operand::default()
        });
    }
    let (displacement, inside) = match text.strip_suffix(')') {
        Some(rest) => rest.rsplit_once('(')?,
        // In Intel's syntax a bare number is a constant, so this can't be taken for an address.
        None if parse_number(text.trim_start_matches('-')).is_some() => return None,
        None => (text, ""),
    };
    let mut operand = parse_sum(displacement, lookup)?;
    operand.is_in_memory = true;
    let mut parts = inside.split(',').map(str::trim);
    let [base, index, scale] = [(); 3].map(|()| parts.next().filter(|it| !it.is_empty()));
    // `name(%rip)` is the address of `name`.
    if base == Some("%rip") {
        return operand.is_in_file.then_some(operand);
    }
    for (register, factor) in [(base, 1), (index, scale.map_or(Some(1), parse_number)?)] {
        if let Some(register) = register {
            (operand.registers).push((register.strip_prefix('%')?.to_owned(), factor));
        }
    }
    Some(operand)
}

/// Reads numbers and at most one symbol, with `+` or `-` between them.
fn parse_sum(text: &str, lookup: Lookup) -> Option<Operand> {
    let mut sum = Operand::default();
    for term in text
        .replace('-', "+-")
        .split('+')
        .filter(|it| !it.is_empty())
    {
        let value = match term.strip_prefix('-') {
            Some(number) => parse_number(number)?.wrapping_neg(),
            None => parse_number(term).or_else(|| {
                let is_first = !std::mem::replace(&mut sum.is_in_file, true);
                lookup(term).filter(|_| is_first)
            })?,
        };
        sum.constant = sum.constant.wrapping_add(value);
    }
    Some(sum)
}

fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_understood_keeps_the_other_arguments_in_place() {
        let text = "8@DWORD PTR [rbp-8] 4@5 8@absent(%rip) 4@%fs:x@tpoff -2@-8+table(,%rcx,2)";
        let arguments = parse_arguments(text, &|name| (name == "table").then_some(100));
        let last = Operand {
            constant: 92,
            is_in_file: true,
            registers: vec![("rcx".into(), 2)],
            is_in_memory: true,
        };
        assert_eq!(arguments[4].size, -2);
        assert_eq!(
            Vec::from_iter(arguments.into_iter().map(|it| it.operand)),
            [None, None, None, None, Some(last)]
        );
    }
}
