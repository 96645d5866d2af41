//! What differs in a kernel's code.
//!
//! objtool follows the stack through every instruction, and knows of no callee
//! that pops. So a stub makes a frame for the hook's operands, and the hook
//! finds the function's return address just above that.

use super::exits::{self, Way};
use super::{X86_64, flow, sites};
use crate::asm::{self, Function, Kind, Listing, Statement};
use crate::edits::Edits;
use rustc_hash::FxHashSet;
use trtools_format::names::ANNOUNCES_SWITCHES;

/// Prefixes of the names of sections whose code gets no trace points, each with the reason.
const UNTRACED_SECTIONS: [(&str, &str); 8] = [
    (".head.text", "it runs before the kernel is set up"),
    (".init.text", "it is freed after booting"),
    (".meminit.text", "it is freed after booting"),
    (".exit.text", "it is freed after booting"),
    (".entry.text", "it is entry code"),
    (".noinstr.text", "it is noinstr"),
    (".cpuidle.text", "it is noinstr"),
    (".text..", "it is a thunk"),
];

/// Of those, the sections that a loadable module runs as it comes and goes, perhaps in a recording.
const TRACED_IN_MODULES: [&[u8]; 2] = [b".init.text", b".exit.text"];

/// Prefixes of the names of the sanitizers' callbacks, which must not call anything.
const UNTRACED_NAMES: [&str; 16] = [
    "__asan_",
    "__kasan_check_",
    "kasan_check_range",
    "kasan_report",
    "__tsan_",
    "__kcsan_",
    "kcsan_",
    "__msan_",
    "kmsan_",
    "__ubsan_",
    "ubsan_",
    "__sanitizer_cov_",
    "write_comp_data",
    "check_kcov_mode",
    "ftrace_likely_update",
    "stackleak_",
];

/// The Linux functions that tell the runtime about tasks, traced or not, and the hook each calls.
const NOTICES: [(&str, &str); 3] = [
    ("__switch_to", "_trswitch"),
    ("wake_up_new_task", "_trfork"),
    ("setup_new_exec", "_trexec"),
];

/// Why a kernel's function is left alone, if it is.
pub fn obstacle(function: &Function, file: &X86_64) -> Option<&'static str> {
    let body = file.body(function);
    let section = file.listing.sections[body[0].section].name;
    let in_section = (UNTRACED_SECTIONS.iter())
        .find(|(start, _)| section.starts_with(start.as_bytes()))
        .filter(|_| !(file.in_module && TRACED_IN_MODULES.contains(&section)))
        .map(|&(_, why)| why);
    let is_callback =
        (UNTRACED_NAMES.iter()).any(|start| function.name.starts_with(start.as_bytes()));
    let is_undecided = |exit: &exits::Exit| matches!(exit.way, Way::Undecided(_));
    in_section
        .or(is_callback.then_some("a sanitizer calls it"))
        .or_else(|| {
            (exits::find(body, file).iter().any(is_undecided))
                .then_some("objtool could not follow the trace points of its computed goto")
        })
}

/// The labels that a computed `goto` can reach. Those in a switch's table, or in
/// what inline assembly lists for patching and for faults, are not among them.
pub fn goto_labels<'a>(listing: &Listing<'a>) -> FxHashSet<&'a [u8]> {
    let (mut labels, mut tables) = (FxHashSet::default(), Vec::new());
    let mut latest: &[u8] = b"";
    for statement in listing.statements.iter().filter(|s| !s.inline) {
        let mentioned = asm::symbols(statement.operands).filter(|s| s.starts_with(b".L"));
        match statement.kind {
            Kind::Label => latest = statement.name,
            Kind::Instruction if flow::of(statement).direct_target().is_none() => {
                labels.extend(mentioned);
            }
            _ if !statement.is_data() => {}
            _ if asm::is_local_label(latest) => tables.push(latest),
            _ => labels.extend(mentioned),
        }
    }
    for table in tables {
        labels.remove(table);
    }
    labels
}

/// The statement after which the first site goes. ftrace's call must stay first.
pub fn entry_point(body: &[Statement]) -> usize {
    let first_call = (body.iter())
        .position(|s| s.kind == Kind::Instruction && s.name != b"endbr64")
        .filter(|&index| flow::of(&body[index]).direct_target() == Some(b"__fentry__"));
    first_call.unwrap_or_else(|| sites::entry_point(body))
}

/// Has the functions in [`NOTICES`] call their hooks while the bit of ordinal 0 is set.
pub fn announce_tasks(file: &X86_64, edits: &mut Edits) -> u32 {
    let defines = |name: &str| {
        let mentions = file.listing.mentioning(&[name]);
        (mentions.iter()).any(|s| s.kind == Kind::Label && s.name == name.as_bytes())
    };
    let mut traits = 0;
    for (name, hook) in NOTICES.into_iter().filter(|(name, _)| defines(name)) {
        let functions = file.listing.functions();
        for function in functions.iter().filter(|f| f.name == name.as_bytes()) {
            let body = file.body(function);
            let site = format!(
                "\ttestb\t$1, _trmask(%rip)\n\tje\t.L{hook}\n\
                 \tpushq\t%rbp\n\tmovq\t%rsp, %rbp\n\tcall\t{hook}\n\tleave\n.L{hook}:\n"
            );
            edits.after(&body[entry_point(body)], &site);
            traits |= ANNOUNCES_SWITCHES * u32::from(name == NOTICES[0].0);
        }
    }
    traits
}
