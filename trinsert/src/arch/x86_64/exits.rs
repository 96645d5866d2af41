//! Decides which instructions leave a function.

use super::X86_64;
use super::flow::{self, Flow, Operand, Target};
use super::frame::Unwind;
use crate::asm::{self, Hint, Kind, Statement};

/// An instruction that leaves its function.
pub struct Exit<'a> {
    /// Its index in the function's body.
    pub index: usize,
    /// Where it goes.
    pub way: Way<'a>,
    /// Whether it is a conditional jump.
    pub conditional: bool,
}

/// Where an exit goes.
#[derive(Clone, Copy)]
pub enum Way<'a> {
    /// To the caller.
    Return,
    /// To a named function.
    Tail(&'a [u8]),
    /// To the function that an operand points to.
    ComputedTail(Operand<'a>),
    /// To wherever an operand points, in this function or not: only the address tells.
    Undecided(Operand<'a>),
}

/// Finds the exits among the instructions that the compiler wrote.
pub fn find<'a>(body: &[Statement<'a>], file: &X86_64<'a>) -> Vec<Exit<'a>> {
    let code_start = body.iter().position(|s| s.kind == Kind::Instruction);
    let labels = || body.iter().filter(|s| s.kind == Kind::Label);
    // Besides `.L` labels, these are the cold parts and labels in inline assembly.
    let named_inside: Vec<&[u8]> = (body[code_start.unwrap_or(0)..].iter())
        .filter(|s| s.kind == Kind::Label && !asm::is_local_label(s.name))
        .map(|s| s.name)
        .collect();
    let jumps_within = labels().any(|label| file.labels_taken.contains(label.name));

    let mut unwind = Unwind::default();
    let mut exits = Vec::new();
    for (index, statement) in body.iter().enumerate() {
        unwind.follow(statement);
        if !statement.is_compiled() {
            continue;
        }
        let marked = statement.hint == Hint::TailCall;
        let flow = flow::of(statement);
        let way = match flow {
            Flow::Return => Way::Return,
            Flow::Jump(Target::Symbol(name)) | Flow::Branch(Target::Symbol(name)) => {
                let name = flow::function_name(file.local_aliases.get(name).unwrap_or(&name));
                if name == b"__x86_return_thunk" {
                    Way::Return
                } else if marked || !(asm::is_local_label(name) || named_inside.contains(&name)) {
                    Way::Tail(name)
                } else {
                    continue;
                }
            }
            Flow::Jump(Target::Computed(operand)) | Flow::Branch(Target::Computed(operand)) => {
                if marked {
                    Way::ComputedTail(operand)
                } else if file.marks_tail_calls
                    || unwind.has_frame()
                    || reads_red_zone(operand)
                    || has_jump_table(&body[index..])
                {
                    continue;
                } else if jumps_within && matches!(flow, Flow::Jump(_)) {
                    Way::Undecided(operand)
                } else {
                    Way::ComputedTail(operand)
                }
            }
            _ => continue,
        };
        exits.push(Exit {
            index,
            way,
            conditional: matches!(flow, Flow::Branch(_)),
        });
    }
    exits
}

/// Whether the operand is in the red zone. A function that still has locals there is not leaving.
fn reads_red_zone(operand: Operand) -> bool {
    matches!(operand, Operand::Text(text) if text.starts_with(b"-") && asm::contains(text, b"(%rsp"))
}

/// Whether a switch's table follows a jump, which is where gcc puts it.
fn has_jump_table(from_jump: &[Statement]) -> bool {
    let mut following = from_jump[1..].iter().filter(|s| {
        !matches!(
            s.name,
            b".section" | b".align" | b".p2align" | b".balign" | b".loc" | b"int3"
        ) && s.kind != Kind::Label
    });
    following.next().is_some_and(|entry| {
        entry.is_data() && !entry.inline && flow::is_inner_label(entry.operands)
    })
}
