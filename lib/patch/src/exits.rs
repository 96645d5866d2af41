//! Finds where control enters and leaves each function, and the actions that record it.

use crate::actions::{Action, Client, Hook, When};
use crate::code::Code;
use crate::instruction::{Flow, Use};
use crate::x86_64::{self, Computed, JumpOperand, Thunk};
use crate::{Refusal, TailTarget};
use rustc_hash::FxHashMap;
use trtools_binary::stretches::Depth;

/// What is to be recorded of one routine.
pub struct Edges {
    /// The instruction before which its entry is recorded.
    pub entry: usize,
    pub tail_calls: Vec<TailTarget>,
    pub refusal: Option<Refusal>,
}

/// Adds the actions of every routine that isn't refused.
pub fn find(code: &Code, actions: &mut Vec<Action>) -> Vec<Edges> {
    let mut all = Vec::with_capacity(code.routines.len());
    let dead_ends: Vec<bool> = (0..code.parts.len())
        .map(|it| is_dead_end(code, it))
        .collect();
    let red_zone_users: Vec<bool> = (code.routines.iter())
        .map(|it| it.parts.iter().any(|&it| code.parts[it].has.red_zone_uses))
        .collect();
    for (routine, found) in code.routines.iter().enumerate() {
        let mut finder = Finder {
            code,
            routine,
            dead_ends: &dead_ends,
            uses_red_zone: red_zone_users[routine],
            has_labels: None,
            actions,
            tail_calls: FxHashMap::default(),
        };
        let refusal = found.refusal.or_else(|| finder.add_all().err());
        let mut tail_calls: Vec<_> = finder.tail_calls.into_iter().collect();
        tail_calls.sort_unstable_by_key(|it| it.1);
        all.push(Edges {
            entry: entry_of(code, routine),
            tail_calls: tail_calls.into_iter().map(|it| it.0).collect(),
            refusal,
        });
    }
    add_side_entries(code, &red_zone_users, &mut all, actions);
    all
}

fn head_of(code: &Code, routine: usize) -> usize {
    code.parts[code.routines[routine].parts[0]]
        .instructions
        .start
}

/// An indirect call must still land on a function's first instruction, if that is the mark for it.
fn entry_of(code: &Code, routine: usize) -> usize {
    let head = head_of(code, routine);
    let is_marked = code.instructions[head].flow == Flow::Landing;
    head + usize::from(is_marked && code.part_of(head).instructions.len() > 1)
}

/// Whether a jump from another function to `target` passes the entry of `routine`.
fn is_front_door(code: &Code, routine: usize, target: usize) -> bool {
    (head_of(code, routine)..=entry_of(code, routine)).contains(&target)
}

/// Whether control never leaves a part, except by a call.
fn is_dead_end(code: &Code, part: usize) -> bool {
    let range = &code.parts[part].range;
    !code.parts[part].runs_on
        && !code.parts[part].has.returns
        && code.body(part).iter().all(|it| {
            it.flow != Flow::ComputedJump && it.jump_target().is_none_or(|it| range.contains(&it))
        })
}

/// A jump into the middle of another function, as from `mempcpy` into `memmove`, is recorded as
/// a tail call. The stub at the jump records the entry, so it is one of the other function's sites.
fn add_side_entries(
    code: &Code,
    red_zone_users: &[bool],
    all: &mut [Edges],
    actions: &mut Vec<Action>,
) {
    for (source, target) in code.crossings() {
        let (from, Some(to)) = (code.part_of(source).owner, code.part_of(target).owner) else {
            continue;
        };
        if from == Some(to) {
            continue;
        }
        if is_front_door(code, to, target) {
            // It may be a cold part that went unrecognised, and that needs what a hook would change.
            let uses_red_zone = from.is_none_or(|from| red_zone_users[from]);
            if code.is_only_jumped_to(target)
                && !is_like_a_call(code, source, target, uses_red_zone)
            {
                all[to].refusal.get_or_insert(Refusal::SharedCode);
            }
            continue;
        }
        if from.is_some_and(|from| is_like_a_call(code, source, target, red_zone_users[from])) {
            actions.push(Action {
                instruction: source,
                when: When::Leaving,
                hook: Hook::Entry,
                client: Client::Routine(to),
            });
        } else {
            all[to].refusal.get_or_insert(Refusal::SharedCode);
        }
    }
}

/// Whether a hook can run at a jump to code that is not the start of a function.
fn is_like_a_call(code: &Code, source: usize, target: usize, uses_red_zone: bool) -> bool {
    let pushes_nothing = |it| x86_64::bytes_pushed(code.module, it) == Some(0);
    !uses_red_zone
        && (code.depth_at(source) != Depth::Unknown
            || code.up_to(source).iter().all(pushes_nothing))
        && code.depth_at(source).may_be_bare()
        && code.depth_at(target).may_be_bare()
        && code.reads_flags(target) == Some(false)
}

struct Finder<'a> {
    code: &'a Code<'a>,
    routine: usize,
    dead_ends: &'a [bool],
    uses_red_zone: bool,
    has_labels: Option<bool>,
    actions: &'a mut Vec<Action>,
    tail_calls: FxHashMap<TailTarget, usize>,
}

type Found = Result<Option<Hook>, Refusal>;

impl Finder<'_> {
    fn add_all(&mut self) -> Result<(), Refusal> {
        let code = self.code;
        let (head, entry) = (head_of(code, self.routine), entry_of(code, self.routine));
        let marks = code.marks[entry];
        if marks.is_case || entry != head && marks.is_pinned {
            return Err(Refusal::NoRoomAtEntry);
        }
        self.add(entry, When::Arriving, Some(Hook::Entry));
        for &part in &code.routines[self.routine].parts {
            let instructions = code.parts[part].instructions.clone();
            for index in instructions.clone() {
                let hook = match code.instructions[index].flow {
                    Flow::Return => self.returning(index)?,
                    Flow::Jump | Flow::Branch | Flow::FixedBranch => self.direct_jump(index)?,
                    Flow::ComputedJump => self.computed_jump(index)?,
                    _ => continue,
                };
                self.add(index, When::Leaving, hook);
            }
            if code.parts[part].runs_on {
                let hook = self.running_on(instructions.end)?;
                self.add(instructions.end - 1, When::GoingOn, hook);
            }
        }
        Ok(())
    }

    fn add(&mut self, instruction: usize, when: When, hook: Option<Hook>) {
        self.actions.extend(hook.map(|hook| Action {
            instruction,
            when,
            hook,
            client: Client::Routine(self.routine),
        }));
    }

    fn tail_call(&mut self, target: TailTarget) -> Found {
        let next = self.tail_calls.len();
        let place = *self.tail_calls.entry(target).or_insert(next);
        Ok(Some(Hook::Exit(Some(place))))
    }

    fn returning(&self, index: usize) -> Found {
        match self.code.depth_at(index).may_be_bare() {
            true => Ok(Some(Hook::Exit(None))),
            false => Err(Refusal::OddStack),
        }
    }

    fn direct_jump(&mut self, index: usize) -> Found {
        let code = self.code;
        let address = code.instructions[index].operand;
        let own = &code.part_of(index).range;
        if (own.start + 1..own.end).contains(&address) {
            return Ok(None);
        }
        let Some(target) = code.around(address) else {
            return self.jump_out_of_code(index, address);
        };
        let part = code.part_of(target);
        if code.instructions[target].address != address && part.owner != Some(self.routine) {
            return Err(Refusal::OverlappingInstructions);
        }
        if part.owner == Some(self.routine) {
            // Any other jump to the function's start is taken for a loop.
            let is_call = target == head_of(code, self.routine)
                && (target != entry_of(code, self.routine) || code.ends_epilogue(index));
            return match is_call {
                true => self
                    .returning(index)
                    .and(self.tail_call(TailTarget::Function(self.routine))),
                false => Ok(None),
            };
        }
        match part.thunk.filter(|_| code.starts_part(target)) {
            Some(Thunk::Return) => self.returning(index),
            Some(Thunk::Jump(operand)) => self.jump_by_pointer(index, operand),
            None => self.jump_to_other_part(index, target),
        }
    }

    fn jump_to_other_part(&mut self, index: usize, target: usize) -> Found {
        let code = self.code;
        let (owner, marks) = (code.part_of(target).owner, code.marks[target]);
        let is_to_function = owner.is_some_and(|it| is_front_door(code, it, target))
            && code.depth_at(index).may_be_bare()
            && code.reads_flags(target) != Some(true);
        let is_call = is_to_function || is_like_a_call(code, index, target, self.uses_red_zone);
        match owner {
            Some(other) if is_call => self.tail_call(TailTarget::Function(other)),
            _ if self.dead_ends[marks.part as usize] => Ok(None),
            None if is_call => {
                let target = JumpOperand::Constant(code.instructions[target].address);
                Ok(Some(Hook::Jump(target)))
            }
            _ => Err(Refusal::SharedCode),
        }
    }

    fn jump_out_of_code(&mut self, index: usize, address: u64) -> Found {
        let module = self.code.module;
        if !module.linkage.iter().any(|it| it.contains(&address)) {
            // A weak function that isn't linked in has the address 0, and is never reached.
            return match address {
                0 => Ok(None),

                _ => Err(Refusal::UnknownTargets),
            };
        }
        self.returning(index)?;
        let word = x86_64::linkage_word(module, address).filter(|it| module.extent.contains(it));
        match word.map(|word| (word, module.pointers.linkage_names.get(&word))) {
            Some((_, Some(&name))) => self.tail_call(TailTarget::Import(name.to_owned())),
            // The loader fills any other word at once, so it holds the real target.
            Some((word, None)) => Ok(Some(Hook::Jump(JumpOperand::Word(word)))),
            None => Ok(Some(Hook::Jump(JumpOperand::Constant(address)))),
        }
    }

    fn computed_jump(&mut self, index: usize) -> Found {
        let code = self.code;
        let instruction = &code.instructions[index];
        let operand = JumpOperand::Of(instruction.address);
        if instruction.uses_red_zone && self.has_labels() {
            return Ok(None);
        } else if instruction.uses_red_zone {
            return Err(Refusal::OddStack);
        } else if instruction.usage == Use::Access {
            return self.jump_by_pointer(index, operand);
        }
        let is_switch = match x86_64::computed_jump(code.module, code.up_to(index)) {
            Computed::Table(table) => {
                let first = code.module.word_at(table).and_then(|it| code.at(it));
                first.is_some_and(|it| self.is_label(it))
            }
            Computed::Sum => self.has_labels() && !code.module.is_fixed,
            _ => false,
        };
        match is_switch {
            true => Ok(None),
            false => self.jump_by_pointer(index, operand),
        }
    }

    fn jump_by_pointer(&mut self, index: usize, operand: JumpOperand) -> Found {
        match (self.code.depth_at(index).may_be_bare(), self.has_labels()) {
            (true, true) => Ok(Some(Hook::JumpIfLeaving(operand))),
            (true, false) => Ok(Some(Hook::Jump(operand))),
            (false, true) => Ok(None),
            (false, false) => Err(Refusal::OddStack),
        }
    }

    /// Whether a computed jump to an instruction would stay inside the function.
    fn is_label(&self, index: usize) -> bool {
        self.code.marks[index].is_label
            && self.code.part_of(index).owner == Some(self.routine)
            && index != head_of(self.code, self.routine)
    }

    fn has_labels(&mut self) -> bool {
        let mut all = self.code.within(&self.code.routines[self.routine].parts);
        let found = (self.has_labels).unwrap_or_else(|| all.any(|it| self.is_label(it)));
        *self.has_labels.insert(found)
    }

    /// A function that runs into the next one, as `__memcpy_chk` does, makes a tail call.
    /// With a frame on the stack it has come to a place that its compiler knew to be unreachable.
    fn running_on(&mut self, next: usize) -> Found {
        let code = self.code;
        let end = code.instructions[next - 1].end();
        let last = code.around(code.part_of(next - 1).range.end - 1);
        let depth = last.map_or(Depth::Unknown, |last| code.depth_at(last));
        let owner = code.at(end).and_then(|next| code.part_of(next).owner);
        match owner.filter(|&it| it != self.routine && head_of(code, it) == next) {
            Some(_) if !code.depth_at(next).may_be_bare() => Err(Refusal::SharedCode),
            Some(_) if !depth.may_be_bare() || code.marks[next - 1].is_dead => Ok(None),
            Some(_) => self.jump_to_other_part(last.unwrap_or(next - 1), next),
            None => Ok(None),
        }
    }
}
