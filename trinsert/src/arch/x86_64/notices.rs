//! Tells the runtime of calls that name a thread, begin a sandbox, lock all memory, change the user
//! or set a signal stack.
//!
//! The object may be linked with the runtime of release 0.1.0, which lacks these hooks.
//! So they are weak symbols, and each use tests that its hook is there.

use super::flow::{self, Flow, Target};
use crate::asm::{Kind, Listing, Statement};
use crate::edits::Edits;

const MLOCKALL: &str = "mlockall";
const SYSCALL: &str = "syscall";
const SYS_MLOCKALL: u32 = 151;
/// Each function, and its hook. That runs before it with the same arguments, except that the
/// hook of `mlockall` runs in its place, and takes the real function as its second argument.
const NOTICED: [(&str, &str); 10] = [
    (MLOCKALL, "_trmlockall"),
    (SYSCALL, "_trsyscall"),
    ("prctl", "_trprctl"),
    ("pthread_setname_np", "_trsetname"),
    ("seccomp_load", "_trsandbox"),
    ("sigaltstack", "_trsigaltstack"),
    ("setuid", "_trsetuid"),
    ("seteuid", "_trsetuid"),
    ("setreuid", "_trsetuid"),
    ("setresuid", "_trsetuid"),
];
/// Runs in place of `syscall(SYS_mlockall, ...)`, with the real function in `%r11`.
const LOCKING_SYSCALL: &str = "_trlocking_syscall";
/// Local labels. They are numbers, since stubs have copies of a tail call.
const ORIGINAL: &str = "7413";
const DONE: &str = "7414";

/// Adds the hooks to a file's calls.
pub fn add(listing: &Listing, edits: &mut Edits) {
    let mentions = listing.mentioning(&NOTICED.map(|(name, _)| name));
    for (name, hook) in NOTICED {
        if defines(&mentions, name) {
            continue;
        }
        let target = Target::Symbol(name.as_bytes());
        for statement in mentions.iter().filter(|s| s.is_compiled()) {
            if flow::of(statement) == Flow::Call(target) {
                let divert = |wrapper: &str| format!("\tcall\t{wrapper}\n\tjmp\t{DONE}f\n");
                edits.before(statement, &notice(name, hook, divert));
                edits.after(statement, &format!("{DONE}:\n"));
            } else if flow::of(statement) == Flow::Jump(target) {
                // A replacement comes after the function's exit site, which must run first.
                let jump = String::from_utf8_lossy(&listing.text[statement.start..statement.end]);
                edits.replace(
                    statement,
                    format!("{}\t{jump}", notice(name, hook, jump_to)),
                );
            }
        }
    }
}

/// The lines that go before a copy of a tail call to `target`.
pub fn before_tail_call(listing: &Listing, target: &[u8]) -> String {
    match NOTICED.iter().find(|(name, _)| name.as_bytes() == target) {
        Some((name, hook)) if !defines(&listing.mentioning(&[name]), name) => {
            notice(name, hook, jump_to)
        }
        _ => String::new(),
    }
}

fn defines(mentions: &[&Statement], name: &str) -> bool {
    (mentions.iter()).any(|s| s.kind == Kind::Label && s.name == name.as_bytes())
}

/// The lines before a call of `name`. `divert` gives those that go to a wrapper in its place.
fn notice(name: &str, hook: &str, divert: impl Fn(&str) -> String) -> String {
    let declare = |symbol| format!("\t.weak\t{symbol}\n\t.hidden\t{symbol}\n");
    let lines = match name {
        MLOCKALL => format!("\tmovq\t{name}@GOTPCREL(%rip), %rsi\n{}", divert(hook)),
        SYSCALL => format!(
            "\tcall\t{hook}\n\tcmpl\t${SYS_MLOCKALL}, %edi\n\tjne\t{ORIGINAL}f\n\
             \tmovq\t{name}@GOTPCREL(%rip), %r11\n{}{}",
            declare(LOCKING_SYSCALL),
            divert(LOCKING_SYSCALL)
        ),
        _ => format!("\tcall\t{hook}\n"),
    };
    format!(
        "{}\tcmpq\t$0, {hook}@GOTPCREL(%rip)\n\tje\t{ORIGINAL}f\n{lines}{ORIGINAL}:\n",
        declare(hook)
    )
}

fn jump_to(wrapper: &str) -> String {
    format!("\tjmp\t{wrapper}\n")
}
