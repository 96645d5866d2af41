//! Gives functions their names.

use super::Code;
use crate::instruction::Use;

/// What a function is called.
#[derive(Default)]
pub struct Naming {
    pub names: Vec<String>,
    pub source: String,
}

/// The names of each routine. An ifunc's name goes to the functions that its resolver
/// chooses among, after any of their own, and the resolver is called `NAME.resolver`.
pub fn name_routines(code: &Code) -> Vec<Naming> {
    let symbols = || (code.routines.iter()).map(|it| code.parts[it.parts[0]].symbol.as_ref());
    let mut all: Vec<Naming> = symbols()
        .map(|symbol| match symbol {
            Some(symbol) if symbol.is_indirect => Naming {
                names: (symbol.names.iter())
                    .map(|it| format!("{it}.resolver"))
                    .collect(),
                source: symbol.source.clone(),
            },
            Some(symbol) => Naming {
                names: symbol.names.clone(),
                source: symbol.source.clone(),
            },
            None => Naming::default(),
        })
        .collect();
    for (resolver, symbol) in symbols().enumerate() {
        let Some(symbol) = symbol.filter(|it| it.is_indirect) else {
            continue;
        };
        for choice in choices(code, resolver) {
            for name in &symbol.names {
                if !all[choice].names.contains(name) {
                    all[choice].names.push(name.clone());
                }
            }
        }
    }
    all
}

/// The other functions whose addresses a resolver takes.
fn choices(code: &Code, resolver: usize) -> impl Iterator<Item = usize> {
    (code.within(&code.routines[resolver].parts))
        .map(|index| &code.instructions[index])
        .filter(|it| matches!(it.usage, Use::Address | Use::Number))
        .filter_map(|it| code.at(it.operand).filter(|&index| code.starts_part(index)))
        .filter_map(|index| code.part_of(index).owner)
        .filter(move |&choice| choice != resolver)
}
