//! Tells the runtime of calls that name a thread, begin a sandbox or lock all memory.
//!
//! The object may be linked with the runtime of release 0.1.0, which lacks these hooks.
//! So they are weak symbols, and each use tests that its hook is there.

use super::flow::{self, Flow, Target};
use crate::asm::{Kind, Listing, Statement};
use crate::edits::Edits;

const MLOCKALL: &str = "mlockall";
/// The runtime's wrapper, which takes the real function as its second argument.
const WRAPPER: &str = "_trmlockall";
/// Each function, and the hook that runs before it with the same arguments.
const NOTICED: [(&str, &str); 3] = [
    ("prctl", "_trprctl"),
    ("pthread_setname_np", "_trsetname"),
    ("seccomp_load", "_trsandbox"),
];

/// Adds the hooks to a file's calls.
pub fn add(listing: &Listing, edits: &mut Edits) {
    let names = [&NOTICED.map(|(name, _)| name)[..], &[MLOCKALL]].concat();
    let mentions = listing.mentioning(&names);
    for statement in mentions.iter().filter(|s| s.is_compiled()) {
        let (name, is_call) = match flow::of(statement) {
            Flow::Call(Target::Symbol(name)) => (name, true),
            Flow::Jump(Target::Symbol(name)) => (name, false),
            _ => continue,
        };
        if defines(&mentions, name) {
            continue;
        }
        let label = format!(".Ltrnotice{}", statement.start);
        if let Some((_, hook)) = NOTICED.iter().find(|(it, _)| it.as_bytes() == name) {
            let test = test_for(hook);
            edits.before(
                statement,
                &format!("{test}\tje\t{label}\n\tcall\t{hook}\n{label}:\n"),
            );
        } else if name == MLOCKALL.as_bytes() && is_call {
            let wrapped =
                format!("\tje\t{label}\n\tcall\t{WRAPPER}\n\tjmp\t{label}_done\n{label}:\n");
            edits.before(statement, &(prepare_wrapper() + &wrapped));
            edits.after(statement, &format!("{label}_done:\n"));
        } else if name == MLOCKALL.as_bytes() {
            // A replacement comes after the function's exit site, which must run first.
            let jump = String::from_utf8_lossy(&listing.text[statement.start..statement.end]);
            edits.replace(statement, format!("{}\t{jump}", divert_jump()));
        }
    }
}

/// The lines that go before a copy of a tail call to `target`.
pub fn before_tail_call(listing: &Listing, target: &[u8]) -> String {
    match target == MLOCKALL.as_bytes() && !defines(&listing.mentioning(&[MLOCKALL]), target) {
        true => divert_jump(),
        false => String::new(),
    }
}

fn defines(mentions: &[&Statement], name: &[u8]) -> bool {
    (mentions.iter()).any(|s| s.kind == Kind::Label && s.name == name)
}

fn test_for(hook: &str) -> String {
    format!("\t.weak\t{hook}\n\t.hidden\t{hook}\n\tcmpq\t$0, {hook}@GOTPCREL(%rip)\n")
}

fn prepare_wrapper() -> String {
    format!(
        "\tmovq\t{MLOCKALL}@GOTPCREL(%rip), %rsi\n{}",
        test_for(WRAPPER)
    )
}

fn divert_jump() -> String {
    format!("{}\tjne\t{WRAPPER}\n", prepare_wrapper())
}
