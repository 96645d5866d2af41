//! Writes a function's trace points.
//!
//! A site tests the function's bit, and its stub is right beside it, so that no
//! size of function puts one out of the other's reach. A stub ends with three
//! words: the distances to its slot, its hook and the bit's byte.
//!
//! An exit's site comes before the jump, and leaves its delay slot in place. The
//! stub runs a copy of the slot first, since that may pop the frame or fault.

use super::Code;
use super::exits::{Exit, Way};
use super::flow::{self, AT, RA, Register, SP, T9};
use super::settings::{Abi, Machine};
use super::spare::{Chooser, Spare};
use crate::asm::Statement;
use crate::edits::Edits;
use rustc_hash::FxHashMap;
use std::fmt::Write;
use trtools_format::names::BlockWriter;

/// No site is longer than this, with its stub.
pub const MOST_BYTES: usize = 160;

/// `nal`, a call that is never taken. Every release has it, though not every assembler.
const LINK: &str = ".word\t0x04100000";

/// Assembly that the assembler must take as written, with no reordering or expansion.
struct Lines {
    text: String,
    abi: Abi,
    unwinds: bool,
}

macro_rules! put {
    ($lines:expr, $($format:literal),+) => {{
        $(let _ = writeln!($lines.text, "\t{}", format_args!($format));)+
    }};
}

impl Lines {
    fn label(&mut self, name: &str) {
        let _ = writeln!(self.text, "{name}:");
    }

    fn unwind(&mut self, directive: &str) {
        if self.unwinds {
            put!(self, ".cfi_{directive}");
        }
    }

    fn add(&mut self, to: Register, register: Register) {
        let add = if self.abi == Abi::N64 {
            "daddu"
        } else {
            "addu"
        };
        put!(self, "{add}\t${to}, ${to}, ${register}");
    }

    /// Loads (`l`) or stores (`s`) a register under the stack pointer.
    fn under_stack(&mut self, action: char, register: Register) {
        let width = if self.abi == Abi::O32 { 'w' } else { 'd' };
        let offset = if register == RA { -8 } else { -16 };
        put!(self, "{action}{width}\t${register}, {offset}($sp)");
    }

    /// Keeps the return address, and puts that of the instruction after next in `$31`.
    fn link(&mut self, spare: Spare) {
        self.unwind("remember_state");
        if let Some(keeper) = spare.keeper {
            put!(self, "move\t${keeper}, $31");
            self.unwind(&format!("register 31, {keeper}"));
        } else {
            self.under_stack('s', RA);
            self.unwind("rel_offset 31, -8");
        }
        put!(self, "{LINK}");
    }

    fn restore_return(&mut self, spare: Spare) {
        match spare.keeper {
            Some(keeper) => put!(self, "move\t$31, ${keeper}"),
            None => self.under_stack('l', RA),
        }
    }

    fn unlink(&mut self, spare: Spare) {
        self.restore_return(spare);
        self.unwind("restore_state");
    }

    fn give_back(&mut self, spare: Spare) {
        if spare.borrowed {
            self.under_stack('l', AT);
        }
    }

    fn finish(self) -> String {
        format!(
            "\t.set\tpush\n\t.set\tnoreorder\n\t.set\tnoat\n{}\t.set\tpop\n",
            self.text
        )
    }
}

/// What two exits must have in common to share a stub: the destination, the spare registers,
/// the jump and the instruction in its delay slot.
type Likeness<'a> = (Way<'a>, Spare, &'a [u8], &'a [u8]);

/// Adds the sites of one function.
pub struct Sites<'a> {
    /// The function.
    pub code: &'a Code<'a>,
    /// Its target.
    pub machine: Machine,
    /// The prefix of its labels.
    pub labels: &'a str,
    /// Its ordinal.
    pub ordinal: u32,
    /// An expression for its slot.
    pub slot: String,
    /// Whether any site is near enough to any stub.
    pub is_small: bool,
}

impl<'a> Sites<'a> {
    /// Adds them all.
    pub fn add(&self, exits: &[Exit<'a>], names: &mut BlockWriter, edits: &mut Edits) {
        let (body, labels) = (self.code.body, self.labels);
        let chooser = Chooser::new(self.code);
        edits.after(&body[0], &format!("{labels}:\n"));
        edits.after(&body[self.code.entry], &self.entry(chooser.at_entry()));
        let restores = self.restores();
        let mut stubs: FxHashMap<Likeness, String> = FxHashMap::default();
        for exit in exits {
            let spare = chooser.at_exit(exit);
            let own = format!("{labels}_{}", exit.jump);
            let slot = exit.slot.map_or(&[][..], |slot| self.text(&body[slot]));
            let likeness = (exit.way, spare, self.text(&body[exit.jump]), slot);
            let shared =
                (stubs.get(&likeness)).filter(|_| self.is_small && exit.way != Way::Undecided);
            let site = self.exit_site(exit, spare, &own, shared.unwrap_or(&own), &restores);
            edits.before(&body[exit.first], &site);
            if shared.is_none() {
                let stub = self.exit_stub(exit, spare, &own, &restores, names);
                edits.after(&body[exit.slot.unwrap_or(exit.jump)], &stub);
                stubs.insert(likeness, own);
            }
        }
        if exits.iter().any(|exit| exit.way == Way::Undecided) {
            edits.after(&body[self.code.last()], &format!("{labels}_end:\n"));
        }
    }

    fn text(&self, statement: &Statement) -> &'a [u8] {
        &self.code.file.listing.text[statement.start..statement.end]
    }

    fn lines(&self) -> Lines {
        Lines {
            text: String::new(),
            abi: self.machine.abi,
            unwinds: self.code.modes[self.code.entry].unwinds,
        }
    }

    /// The unwind directives that say that the frame is gone. clang writes none, and gcc's come late.
    fn restores(&self) -> Vec<String> {
        let saves = self
            .code
            .body
            .iter()
            .filter(|s| s.is_directive(b".cfi_offset"));
        let mut restores: Vec<_> = (saves.filter_map(|s| s.arguments().next()))
            .map(|register| format!("restore {}", register.escape_ascii()))
            .collect();
        restores.sort();
        restores.dedup();
        restores.push("def_cfa 29, 0".into());
        restores
    }

    fn mask_byte(&self) -> String {
        format!("_trmask+{}", self.ordinal / 8)
    }

    /// Tests the bit and ends with `branch`. `site` and `stub` are prefixes for labels.
    fn test(&self, lines: &mut Lines, spare: Spare, site: &str, stub: &str, branch: (&str, &str)) {
        let (work, bit, (branch, target)) = (spare.worker, 1 << (self.ordinal % 8), branch);
        if self.machine.fixed_addresses {
            let byte = self.mask_byte();
            put!(
                lines,
                "lui\t${work}, %hi({byte})",
                "lbu\t${work}, %lo({byte})(${work})"
            );
            put!(
                lines,
                "andi\t${work}, ${work}, {bit}",
                "{branch}\t${work}, {target}",
                "nop"
            );
            return;
        }
        let distance = format!("%lo(({stub}_mask)-({site}_linked))");
        lines.link(spare);
        put!(lines, "lw\t${work}, {distance}($31)");
        lines.label(&format!("{site}_linked"));
        lines.add(work, RA);
        put!(lines, "lbu\t${work}, {distance}(${work})");
        put!(
            lines,
            "andi\t${work}, ${work}, {bit}",
            "{branch}\t${work}, {target}"
        );
        lines.unlink(spare);
    }

    /// Calls a hook, which finds the slot three instructions after its return address.
    fn call(&self, lines: &mut Lines, spare: Spare, passed: Option<Register>) {
        lines.link(spare);
        put!(lines, "lw\t$1, 28($31)");
        lines.add(AT, RA);
        put!(lines, "jalr\t$1");
        match passed {
            Some(register) => put!(lines, "move\t$1, ${register}"),
            None => put!(lines, "nop"),
        }
    }

    fn words(&self, lines: &mut Lines, stub: &str, slot: &str, hook: &str) {
        put!(lines, ".word\t{slot}-.", ".word\t{hook}+28-.");
        if !self.machine.fixed_addresses {
            let byte = self.mask_byte();
            lines.label(&format!("{stub}_mask"));
            put!(lines, ".word\t{byte}-.");
        }
    }

    fn entry(&self, spare: Spare) -> String {
        let (mut lines, labels) = (self.lines(), self.labels);
        let begun = format!("{labels}_begun");
        self.test(&mut lines, spare, labels, labels, ("beqz", &begun));
        self.call(&mut lines, spare, None);
        lines.label(&format!("{labels}_hooked"));
        put!(lines, "b\t{begun}");
        lines.unlink(spare);
        // This never runs. It keeps the words where the hook looks for them.
        put!(lines, "nop");
        self.words(&mut lines, labels, &self.slot, "_trentry");
        lines.label(&begun);
        lines.finish()
    }

    fn exit_site(
        &self,
        exit: &Exit,
        spare: Spare,
        site: &str,
        stub: &str,
        restores: &[String],
    ) -> String {
        let mut lines = self.lines();
        let slot_pops = exit
            .slot
            .and_then(|slot| flow::destination(&self.code.body[slot]))
            == Some(SP);
        lines.unwind("remember_state");
        if !slot_pops && !exit.doubtful {
            restores.iter().for_each(|rule| lines.unwind(rule));
        }
        if spare.borrowed {
            lines.under_stack('s', AT);
        }
        self.test(&mut lines, spare, site, stub, ("bnez", stub));
        if exit.way == Way::Undecided {
            lines.label(&format!("{site}_stay"));
        }
        lines.give_back(spare);
        lines.unwind("restore_state");
        lines.finish()
    }

    fn exit_stub(
        &self,
        exit: &Exit,
        spare: Spare,
        stub: &str,
        restores: &[String],
        names: &mut BlockWriter,
    ) -> String {
        let (mut lines, body) = (self.lines(), self.code.body);
        let copy = |index: usize| String::from_utf8_lossy(self.text(&body[index]));
        lines.label(stub);
        if exit.way == Way::Undecided {
            self.decide(&mut lines, spare, stub);
        }
        lines.give_back(spare);
        if let Some(slot) = exit.slot.map(copy).filter(|slot| slot != "nop") {
            put!(lines, "{slot}");
        }
        lines.unwind("remember_state");
        restores.iter().for_each(|rule| lines.unwind(rule));
        let (hook, slot, passed) = match exit.way {
            Way::Return => ("_trexit", None, None),
            Way::Tail(target) => (
                "_trexit",
                Some(names.tail_call(&String::from_utf8_lossy(target))),
                None,
            ),
            Way::ComputedTail(register) => ("_trjump", None, Some(register)),
            Way::Undecided => ("_trjump", None, Some(T9)),
        };
        self.call(&mut lines, spare, passed);
        lines.unlink(spare);
        let jump = copy(exit.jump);
        // gcc marks an absolute jump with `.option pic0`. The copy needs that too, or the
        // assembler would turn it into a branch of short reach.
        match body[exit.jump - 1].is_directive(b".option") {
            true => put!(lines, ".option\tpic0", "{jump}", ".option\tpic2", "nop"),
            false => put!(lines, "{jump}", "nop"),
        }
        lines.unwind("restore_state");
        self.words(&mut lines, stub, slot.as_ref().unwrap_or(&self.slot), hook);
        if exit.way == Way::Undecided {
            let labels = self.labels;
            lines.label(&format!("{stub}_bounds"));
            put!(
                lines,
                ".word\t({labels}_begun)-({stub}_here)",
                ".word\t({labels}_end)-({stub}_here)"
            );
        }
        lines.finish()
    }

    /// Writes code that goes back to the site if `$25` points into this function. A jump to the
    /// function's very start counts as a call.
    fn decide(&self, lines: &mut Lines, spare: Spare, stub: &str) {
        let distance = format!("({stub}_bounds)-({stub}_here)");
        lines.link(spare);
        put!(lines, "lw\t$1, %lo({distance})($31)");
        lines.label(&format!("{stub}_here"));
        lines.add(AT, RA);
        put!(
            lines,
            "sltu\t$1, $25, $1",
            "bnez\t$1, {stub}_leave",
            "lw\t$1, %lo({distance}+4)($31)"
        );
        lines.add(AT, RA);
        put!(lines, "sltu\t$1, $25, $1", "bnez\t$1, {stub}_stay");
        lines.restore_return(spare);
        lines.label(&format!("{stub}_leave"));
        lines.unlink(spare);
    }
}
