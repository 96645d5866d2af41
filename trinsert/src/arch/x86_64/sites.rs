//! Writes a function's trace points.
//!
//! A site tests the function's bit and branches to a stub after the function's
//! last hot instruction. The stub pushes a slot and calls a hook, which pops it.
//! At entries and exits the flags and the red zone are dead, and the stack
//! pointer is at the return address, so one unwind rule serves every stub.
//!
//! The test is inline because calling the hook to make it costs several times as
//! much when tracing is off. Stubs stay beside their function because a cold section
//! is both slower and larger. Patched no-ops would be cheaper, but need writable code.

use super::exits::{Exit, Way};
use super::flow::{self, Operand};
use super::{X86_64, frame, kernel, notices};
use crate::arch::Numbered;
use crate::asm::{Kind, Listing, Statement, contains};
use crate::edits::Edits;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use trtools_format::names::BlockWriter;

const RED_ZONE: usize = 128;

/// Adds the sites and stubs of one function.
pub fn add(
    file: &X86_64,
    numbered: &Numbered,
    body: &[Statement],
    exits: &[Exit],
    names: &mut BlockWriter,
    edits: &mut Edits,
) {
    let Numbered {
        ordinal, labels, ..
    } = numbered;
    let hook_offset = format!("{labels}_hooked-{labels}");
    // The recorder uses a frame's size to spot a coroutine's stack inside it. A kernel has none.
    let frame_bytes = frame::reserved_bytes(body) * u32::from(!file.in_kernel);
    let slot = numbered.record(names, frame_bytes, &hook_offset);
    let entry = match file.in_kernel {
        true => kernel::entry_point(body),
        false => entry_point(body),
    };
    let parts = parts(body);
    let hot_end = parts[0].1.max(entry);
    let mut sites = Sites {
        listing: file.listing,
        in_kernel: file.in_kernel,
        body,
        labels,
        mask_byte: format!("_trmask+{}(%rip)", ordinal / 8),
        bit: 1 << (ordinal % 8),
        slot: format!("{slot}(%rip)"),
        has_unwind: body[..hot_end].iter().any(|s| s.name == b".cfi_startproc"),
        parts: parts.len(),
        stubs: String::new(),
        shared_stubs: FxHashMap::default(),
        names,
        edits,
    };
    if sites.has_unwind {
        sites.stubs = frame::reset_directives(&body[..=hot_end]);
    }
    sites.enter(entry);
    let undecided = exits.iter().any(|e| matches!(e.way, Way::Undecided(_)));
    if undecided {
        for (number, &(first, last)) in parts.iter().enumerate() {
            // A jump to the very start is a call, so the hot part begins after the site.
            if number > 0 {
                (sites.edits).before(&body[first], &format!("{labels}_from{number}:\n"));
            }
            (sites.edits).after(&body[last], &format!("{labels}_to{number}:\n"));
        }
    }
    for exit in exits {
        sites.leave(exit);
    }
    sites.edits.after(&body[hot_end], &sites.stubs);
}

/// The statement after which the entry site goes: ahead of any label that a
/// loop returns to, but after `endbr64`, which must stay first.
pub fn entry_point(body: &[Statement]) -> usize {
    let code = body
        .iter()
        .position(|s| s.kind == Kind::Instruction || s.inline);
    let head = &body[..code.unwrap_or(body.len())];
    if body
        .get(head.len())
        .is_some_and(|s| s.name == b"endbr64" && !s.inline)
    {
        return head.len();
    }
    head.iter()
        .position(|s| s.name == b".cfi_startproc")
        .unwrap_or_else(|| {
            let marks_start = |s: &&Statement| match s.kind {
                Kind::Label => !flow::is_inner_label(s.name),
                _ => matches!(s.name, b".loc" | b".file" | b".type" | b".globl"),
            };
            head[1..].iter().take_while(marks_start).count()
        })
}

/// The end of `push %rbp; mov %rsp, %rbp`, if the code after `entry` begins so.
/// gdb finds where a function's arguments are in place only if those stay first.
fn frame_pointer_set(body: &[Statement], entry: usize) -> Option<usize> {
    let matters = |s: &Statement| match s.kind {
        Kind::Label => flow::is_inner_label(s.name),
        _ => !(s.name == b".loc" || s.name == b".file" || s.name.starts_with(b".cfi_")),
    };
    let mut code = body
        .iter()
        .enumerate()
        .skip(entry + 1)
        .filter(|(_, s)| matters(s));
    let mut next_is = |name: &[u8], operands: &[u8]| {
        let (index, s) = code.next()?;
        (s.is_compiled() && s.name == name && s.operands == operands).then_some(index)
    };
    next_is(b"pushq", b"%rbp")?;
    let set = next_is(b"movq", b"%rsp, %rbp")?;
    // If nothing else follows, the stubs would come before the site.
    code.find(|(_, s)| s.is_compiled() && s.section == body[set].section)?;
    Some(set + usize::from(body[set + 1].name == b".cfi_def_cfa_register"))
}

/// The first and last statement of each contiguous stretch of the function's code.
fn parts(body: &[Statement]) -> Vec<(usize, usize)> {
    let mut parts = vec![(0, 0)];
    let mut section = Some(body[0].section);
    for (index, statement) in body.iter().enumerate() {
        if statement.is_directive(b".cfi_endproc") && !statement.inline {
            section = None;
        } else if statement.is_compiled() || statement.kind == Kind::InlineEnd {
            match parts.last_mut() {
                Some(part) if section == Some(statement.section) => part.1 = index,
                _ if statement.is_compiled() => {
                    parts.push((index, index));
                    section = Some(statement.section);
                }
                _ => {}
            }
        }
    }
    parts
}

struct Sites<'a> {
    listing: &'a Listing<'a>,
    in_kernel: bool,
    body: &'a [Statement<'a>],
    labels: &'a str,
    mask_byte: String,
    bit: u8,
    slot: String,
    has_unwind: bool,
    parts: usize,
    stubs: String,
    /// The stub for each exit instruction; equal ones share it.
    shared_stubs: FxHashMap<&'a [u8], String>,
    names: &'a mut BlockWriter,
    edits: &'a mut Edits,
}

impl Sites<'_> {
    fn test(&self) -> String {
        format!("\ttestb\t${}, {}\n", self.bit, self.mask_byte)
    }

    /// An instruction that leaves `bytes` on the stack, with its unwind rule.
    fn stacked(&self, instruction: &str, bytes: usize) -> String {
        format!("\t{instruction}\n{}", self.unwind_rule(bytes))
    }

    fn unwind_rule(&self, bytes: usize) -> String {
        match self.has_unwind {
            true => format!("\t.cfi_def_cfa_offset {}\n", 8 + bytes),
            false => String::new(),
        }
    }

    /// Passes `operands` to a hook, which returns to `label`.
    fn call_hook(&self, hook: &str, operands: &[&str], label: &str) -> String {
        let mut text = String::new();
        let mut pushed = 0;
        if self.in_kernel {
            pushed = 8;
            text = self.stacked("pushq\t%rbp", pushed) + "\tmovq\t%rsp, %rbp\n";
        }
        for operand in operands {
            pushed += 8;
            text += &self.stacked(&format!("pushq\t{operand}"), pushed);
        }
        match self.in_kernel {
            true => text + &format!("\tcall\t{hook}\n{label}") + &self.stacked("leave", 0),
            false => text + &self.stacked(&format!("call\t{hook}"), 0) + label,
        }
    }

    fn enter(&mut self, entry: usize) {
        let labels = self.labels;
        match self.in_kernel {
            // A call to a task hook (see `kernel::announce_tasks`) may follow the function's label.
            true => self.edits.before(&self.body[0], &format!("{labels}:\n")),
            false => self.edits.after(&self.body[0], &format!("{labels}:\n")),
        }
        let mut stub = self.call_hook("_trentry", &[&self.slot], &format!("{labels}_hooked:\n"));
        let frame_made = frame_pointer_set(self.body, entry).filter(|_| !self.in_kernel);
        if frame_made.is_some() {
            // The hook wants the stack as it was at entry.
            let rules = |text| if self.has_unwind { text } else { "" };
            let saved = rules("\t.cfi_def_cfa_offset 16\n\t.cfi_offset 6, -16\n");
            let restored = rules("\t.cfi_def_cfa_offset 8\n\t.cfi_restore 6\n");
            stub = format!(
                "{saved}\tpopq\t%rbp\n{restored}{stub}\tpushq\t%rbp\n{saved}\tmovq\t%rsp, %rbp\n"
            );
            stub += &format!("\tjmp\t{labels}_from0\n{restored}");
        } else {
            stub += &format!("\tjmp\t{labels}_from0\n");
        }
        self.stubs += &format!("{labels}_enter:\n{stub}");
        let site = format!("{}\tjne\t{labels}_enter\n{labels}_from0:\n", self.test());
        self.edits
            .after(&self.body[frame_made.unwrap_or(entry)], &site);
    }

    fn record(&mut self, way: Way) -> String {
        match way {
            Way::Return => self.call_hook("_trexit", &[&self.slot], ""),
            Way::Tail(target) => {
                let slot = self.names.tail_call(&utf8(target));
                let mark = match self.in_kernel {
                    true => String::new(),
                    false => super::marks::before_tail_call(target, self.has_unwind),
                };
                self.call_hook("_trexit", &[&format!("{slot}(%rip)")], "") + &mark
            }
            Way::ComputedTail(operand) | Way::Undecided(operand) => {
                let target = operand_text(operand, if self.in_kernel { 8 } else { 0 });
                self.call_hook("_trjump", &[&target, &self.slot], "")
            }
        }
    }

    fn leave(&mut self, exit: &Exit) {
        let (body, text) = (self.body, self.listing.text);
        let statement = &body[exit.index];
        let prefixes = (body[..exit.index].iter().rev())
            .take_while(|s| s.is_compiled() && s.operands.is_empty() && flow::is_prefix(s.name));
        let first = prefixes.last().unwrap_or(statement);
        let original = &text[first.start..statement.end];
        // -mharden-sls puts a trap after each return and computed jump.
        let trap = match body.get(exit.index + 1) {
            Some(next) if next.name == b"int3" => "\tint3\n",
            _ => "",
        };
        let notice = match exit.way {
            Way::Tail(target) if !self.in_kernel => notices::before_tail_call(self.listing, target),
            _ => String::new(),
        };
        let go = format!("{notice}\t{}\n{trap}", utf8(original));
        let stub = format!("{}_{}", self.labels, exit.index);

        if exit.conditional {
            let (test, record) = (self.test(), self.record(exit.way));
            let (branch, target) = (utf8(statement.name), utf8(statement.operands));
            self.edits.replace(statement, format!("{branch}\t{stub}"));
            self.stubs += &format!("{stub}:\n{test}\tje\t{stub}_go\n{record}{stub}_go:\n");
            self.stubs += &format!("{notice}\tjmp\t{target}\n");
        } else if let Way::Undecided(operand) = exit.way {
            self.decide_at_run_time(first, operand, &stub);
            let record = self.record(exit.way);
            self.stubs += &(record + &go);
        } else {
            if !self.shared_stubs.contains_key(original) {
                let record = self.record(exit.way);
                self.stubs += &format!("{stub}:\n{record}{go}");
                self.shared_stubs.insert(original, stub);
            }
            let site = format!("{}\tjne\t{}\n", self.test(), self.shared_stubs[original]);
            self.edits.before(first, &site);
        }
    }

    /// Writes a site that keeps the flags and the red zone, and the start of
    /// its stub, which falls through if the jump leaves the function.
    fn decide_at_run_time(&mut self, jump: &Statement, operand: Operand, stub: &str) {
        let labels = self.labels;
        let give_back = self.stacked("popq\t%rcx", RED_ZONE)
            + &self.stacked(&format!("leaq\t{RED_ZONE}(%rsp), %rsp"), 0);
        let site = [
            self.stacked(&format!("leaq\t-{RED_ZONE}(%rsp), %rsp"), RED_ZONE),
            self.stacked("pushq\t%rcx", RED_ZONE + 8),
            format!("\tmovzbl\t{}, %ecx\n", self.mask_byte),
            format!("\tjrcxz\t{stub}_back\n\tjmp\t{stub}\n{stub}_back:\n{give_back}"),
        ];
        self.edits.before(jump, &site.concat());

        let restore =
            self.stacked("popq\t%rax", RED_ZONE + 16) + &self.stacked("popfq", RED_ZONE + 8);
        let mut lines = vec![
            format!("{stub}_stay:\n{}{restore}", self.unwind_rule(RED_ZONE + 24)),
            format!("\tjmp\t{stub}_back\n{stub}:\n\tmovq\t(%rsp), %rcx\n"),
            self.stacked("pushfq", RED_ZONE + 16),
            self.stacked("pushq\t%rax", RED_ZONE + 24),
            format!("{}\tje\t{stub}_stay\n", self.test()),
            format!("\tmovq\t{}, %rcx\n", operand_text(operand, RED_ZONE + 24)),
        ];
        lines.extend((0..self.parts).map(|part| {
            format!(
                "\tleaq\t{labels}_from{part}(%rip), %rax\n\tcmpq\t%rax, %rcx\n\tjb\t{stub}_{part}\n\
                 \tleaq\t{labels}_to{part}(%rip), %rax\n\tcmpq\t%rax, %rcx\n\tjb\t{stub}_stay\n\
                 {stub}_{part}:\n"
            )
        }));
        lines.extend([restore, give_back]);
        self.stubs += &lines.concat();
    }
}

/// An operand as it reads once `pushed` more bytes are on the stack.
fn operand_text(operand: Operand, pushed: usize) -> String {
    match operand {
        Operand::Register(name) => format!("%{}", utf8(name)),
        Operand::Text(text) if pushed > 0 && contains(text, b"(%rsp") => {
            let plus = if text.starts_with(b"(") { "" } else { "+" };
            format!("{pushed}{plus}{}", utf8(text))
        }
        Operand::Text(text) => utf8(text).into_owned(),
    }
}

fn utf8(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
