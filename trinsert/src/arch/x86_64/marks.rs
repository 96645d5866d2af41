//! Marks the places where a thread switches stacks, or lands after `longjmp` or an exception.
//!
//! Addresses alone can't tell a switch to a stack close by from a call or a `longjmp`.

use super::flow::{self, Flow, Target};
use super::frame::Unwind;
use super::switches::{self, Switches};
use crate::arch::children;
use crate::asm::{Listing, Statement};
use crate::edits::Edits;
use rustc_hash::FxHashMap;
use trtools_format::names::{HAS_MARKS, MARKS_SWITCHES, Mark, SWITCHES_STACKS};

const SETJMPS: [&[u8]; 4] = [b"setjmp", b"_setjmp", b"sigsetjmp", b"__sigsetjmp"];
const LONGJMPS: [&[u8]; 4] = [b"longjmp", b"_longjmp", b"siglongjmp", b"__longjmp_chk"];
const CATCH: &str = "__cxa_begin_catch";
/// A mark's own label. It is a number, since a person's assembly may be repeated by `.rept`.
const DONE: &str = "7412";
const RED_ZONE: i64 = 128;

/// Where a mark goes, relative to a statement.
#[derive(Clone, Copy)]
enum Place {
    /// Before a call, where the flags and the red zone are dead.
    BeforeCall,
    /// After one.
    AfterCall,
    /// After a call of `setjmp`, if this is not its first return.
    AfterSetjmp,
    /// In place of a tail call, which then follows. The function's exit site must come first.
    AtTailCall,
    /// Before a person's assembly, which may need both.
    BeforeAssembly,
    /// After it.
    AfterAssembly,
}

/// The marks of each statement that has any, by its index.
#[derive(Default)]
struct Marks(FxHashMap<usize, Vec<(Place, Mark)>>);

/// Adds the marks to a compiler's assembly, and returns its traits.
pub fn add(listing: &Listing, edits: &mut Edits) -> u32 {
    let switches = switches::in_inline_assembly(listing);
    let mut marks = Marks::around(&switches);
    let words = [&children::SWITCH_WORDS[..], &["setjmp", CATCH]].concat();
    let needs_mark = |name: &[u8]| {
        children::switches_stacks(name) || SETJMPS.contains(&name) || name == CATCH.as_bytes()
    };
    let mut targets =
        (listing.mentioning(&words).into_iter()).filter_map(|s| flow::of(s).direct_target());
    if !switches.names.is_empty() || targets.any(needs_mark) {
        for function in listing.functions() {
            marks.add_calls(listing, function.body, &switches);
        }
    }
    (u32::from(switches.is_any) * SWITCHES_STACKS) | marks.write(listing, edits)
}

/// The same for a file that a person wrote, which gets marks only where it switches stacks.
pub fn add_to_handwritten(listing: &Listing, edits: &mut Edits) -> u32 {
    match Marks::around(&switches::in_handwritten(listing)).write(listing, edits) {
        0 => 0,
        traits => traits | SWITCHES_STACKS,
    }
}

/// The lines that go before a stub's copy of a tail call to `target`.
pub fn before_tail_call(target: &[u8], has_unwind: bool) -> String {
    match children::switches_stacks(target) {
        true => call_hook(Mark::Departure, has_unwind.then_some(8)),
        false => String::new(),
    }
}

/// Whether a function is one of the C library's for a jump to a saved place.
pub fn is_standard_jump(name: &[u8]) -> bool {
    SETJMPS.contains(&name) || LONGJMPS.contains(&name)
}

impl Marks {
    fn around(switches: &Switches) -> Self {
        let mut marks = Self::default();
        for &first in &switches.beginnings {
            marks.put(first, Place::BeforeAssembly, Mark::Departure);
        }
        for &last in &switches.ends {
            marks.put(last, Place::AfterAssembly, Mark::Return);
        }
        // To the code that it goes to, the jump is the return of a call.
        for &jump in &switches.arrivals {
            marks.put(jump, Place::BeforeCall, Mark::Return);
        }
        // This shows which stack the place is on, in case no traced call is near it.
        for &first in &switches.savers {
            marks.put(first, Place::BeforeAssembly, Mark::Landing);
        }
        marks
    }

    fn put(&mut self, index: usize, place: Place, mark: Mark) {
        self.0.entry(index).or_default().push((place, mark));
    }

    fn add_calls(&mut self, listing: &Listing, body: std::ops::Range<usize>, switches: &Switches) {
        let statements = &listing.statements;
        let compiled = body.filter(|&index| statements[index].is_compiled());
        let flows = compiled.map(|index| (index, flow::of(&statements[index])));
        let is_setjmp =
            |(_, flow)| matches!(flow, Flow::Call(Target::Symbol(name)) if SETJMPS.contains(&name));
        let has_setjmp = flows.clone().any(is_setjmp);
        for (index, flow) in flows {
            // Where a call can return by a jump, `endbr64` must come first.
            let is_pad = |next: &Statement| next.name == b"endbr64";
            let last = index + usize::from(statements.get(index + 1).is_some_and(is_pad));
            match flow {
                Flow::Call(Target::Symbol(name)) if switches.names.contains(name) => {
                    self.put(last, Place::AfterCall, Mark::Return);
                }
                Flow::Call(Target::Symbol(name)) if children::switches_stacks(name) => {
                    self.put(index, Place::BeforeCall, Mark::Departure);
                    self.put(last, Place::AfterCall, Mark::Return);
                }
                Flow::Call(Target::Symbol(name)) if SETJMPS.contains(&name) => {
                    self.put(last, Place::AfterSetjmp, Mark::Landing);
                }
                // Coroutines can switch by `if (!setjmp(here)) longjmp(there, 1)`.
                Flow::Call(Target::Symbol(name)) if has_setjmp && LONGJMPS.contains(&name) => {
                    self.put(index, Place::BeforeCall, Mark::Departure);
                }
                Flow::Call(Target::Symbol(name)) if name == CATCH.as_bytes() => {
                    self.put(index, Place::BeforeCall, Mark::Landing);
                }
                // Only its stub has a mark, which needs the slots.
                Flow::Branch(Target::Symbol(name)) if children::switches_stacks(name) => {
                    self.0.entry(index).or_default();
                }
                Flow::Jump(Target::Symbol(name)) if children::switches_stacks(name) => {
                    self.put(index, Place::AtTailCall, Mark::Departure);
                }
                _ => {}
            }
        }
    }

    /// Returns the traits that they give the file.
    fn write(self, listing: &Listing, edits: &mut Edits) -> u32 {
        if self.0.is_empty() {
            return 0;
        }
        let (mut unwind, mut traits) = (Unwind::default(), HAS_MARKS);
        for (index, statement) in listing.statements.iter().enumerate() {
            let offset = unwind.offset_from_rsp();
            for &(place, mark) in self.0.get(&index).into_iter().flatten() {
                let hook = call_hook(mark, offset);
                // A `longjmp` may be no switch, and `setcontext` often is none.
                let is_jump = flow::of(statement)
                    .direct_target()
                    .is_some_and(|name| name == b"setcontext" || LONGJMPS.contains(&name));
                if mark == Mark::Departure && !is_jump {
                    traits |= MARKS_SWITCHES;
                }
                match place {
                    Place::BeforeCall => edits.before(statement, &hook),
                    Place::AfterCall => edits.after(statement, &hook),
                    Place::AfterSetjmp => {
                        edits.after(
                            statement,
                            &format!("\ttestl\t%eax, %eax\n\tje\t{DONE}f\n{hook}"),
                        );
                    }
                    Place::AtTailCall => {
                        let jump = &listing.text[statement.start..statement.end];
                        let jump = String::from_utf8_lossy(jump);
                        edits.replace(statement, format!("{}\t{jump}", hook.trim_start()));
                    }
                    Place::BeforeAssembly => {
                        edits.before(statement, &call_hook_with_care(mark, offset))
                    }
                    Place::AfterAssembly => {
                        edits.after(statement, &call_hook_with_care(mark, offset))
                    }
                }
            }
            unwind.follow(statement);
        }
        traits
    }
}

/// `offset` is the unwind rule's, if that goes by the stack pointer.
fn call_hook(mark: Mark, offset: Option<i64>) -> String {
    format!(
        "\ttestb\t$1, _trmask(%rip)\n\tje\t{DONE}f\n\tpushq\t{}(%rip)\n{}\tcall\t_trexit\n{}{DONE}:\n",
        mark.slot(),
        unwind_rule(offset, 8),
        unwind_rule(offset, 0)
    )
}

/// The same, but it keeps the flags and the red zone.
fn call_hook_with_care(mark: Mark, offset: Option<i64>) -> String {
    let rule = |pushed| unwind_rule(offset, pushed);
    let lines = [
        format!("\tleaq\t-{RED_ZONE}(%rsp), %rsp\n{}", rule(RED_ZONE)),
        format!("\tpushfq\n{}", rule(RED_ZONE + 8)),
        call_hook(mark, offset.map(|offset| offset + RED_ZONE + 8)),
        format!("\tpopfq\n{}", rule(RED_ZONE)),
        format!("\tleaq\t{RED_ZONE}(%rsp), %rsp\n{}", rule(0)),
    ];
    lines.concat()
}

fn unwind_rule(offset: Option<i64>, pushed: i64) -> String {
    offset.map_or(String::new(), |offset| {
        format!("\t.cfi_def_cfa_offset {}\n", offset + pushed)
    })
}
