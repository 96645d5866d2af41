//! Tells functions from cold parts, and gives each cold part to its function.

use super::{Code, Routine};
use crate::instruction::Flow;
use trtools_binary::stretches::Depth;

/// A cold part may be reached only through others, as when each block has its own section.
const LONGEST_CHAIN: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Function,
    /// It belongs to the function that begins with this part.
    ColdPartOf(usize),
    /// It is not a function, and has no owner so far.
    Stray,
}

/// A direct jump from one part to another.
struct Link {
    from: usize,
    to: usize,
    is_to_middle: bool,
}

/// Whether all the evidence names the same part.
#[derive(Clone, Copy, PartialEq)]
enum Vote {
    None,
    For(usize),
    Split,
}

impl Vote {
    fn add(&mut self, part: usize) {
        *self = match *self {
            Self::None => Self::For(part),
            Self::For(it) if it == part => *self,
            _ => Self::Split,
        };
    }
}

pub fn assign(code: &mut Code) {
    let links: Vec<Link> = (code.crossings())
        .map(|(source, target)| Link {
            from: code.marks[source].part as usize,
            to: code.marks[target].part as usize,
            is_to_middle: !code.starts_part(target),
        })
        .collect();
    let mut roles: Vec<Role> = (0..code.parts.len())
        .map(|it| plain_role(code, it))
        .collect();
    for (&block, &function) in &code.module.blocks {
        let part_at = |address| code.at(address).map(|it| code.marks[it].part as usize);
        if let Some((block, hot)) = part_at(block).zip(part_at(function))
            && (roles[block], roles[hot]) == (Role::Stray, Role::Function)
            && can_be_owned(code, block)
        {
            roles[block] = Role::ColdPartOf(hot);
        }
    }
    find_frameless_cold_parts(code, &links, &mut roles);
    for _ in 0..LONGEST_CHAIN {
        adopt_strays(code, &links, &mut roles);
    }
    for (part, &role) in roles.iter().enumerate() {
        if role == Role::Function && !is_process_start(code, part) {
            code.parts[part].owner = Some(code.routines.len());
            code.routines.push(Routine {
                parts: vec![part],
                refusal: None,
            });
        }
    }
    for (part, &role) in roles.iter().enumerate() {
        if let Role::ColdPartOf(hot) = role
            && let Some(owner) = code.parts[hot].owner
        {
            code.parts[part].owner = Some(owner);
            code.routines[owner].parts.push(part);
        }
    }
    pin_starts(code, &roles);
}

/// Anything may call a function, but the ways into a cold part are all known.
fn pin_starts(code: &mut Code, roles: &[Role]) {
    let mut is_run_into = false;
    for (part, role) in code.parts.iter().zip(roles) {
        let is_cold = matches!(role, Role::ColdPartOf(_));
        code.marks[part.instructions.start].is_pinned |= !is_cold || is_run_into;
        is_run_into = part.runs_on;
    }
}

/// Whether nothing names it as a function, or calls it.
fn may_be_cold(code: &Code, part: usize) -> bool {
    let part = &code.parts[part];
    (part.symbol.is_none() || part.has_cold_name) && !code.marks[part.instructions.start].is_called
}

fn can_be_owned(code: &Code, part: usize) -> bool {
    let part = &code.parts[part];
    part.is_declared()
        && !part.is_signal_return
        && code.depth_at(part.instructions.start) != Depth::Outermost
}

fn plain_role(code: &Code, index: usize) -> Role {
    let part = &code.parts[index];
    let depth = code.depth_at(part.instructions.start);
    let is_cold = may_be_cold(code, index) && (part.has_cold_name || !depth.may_be_bare());
    let is_padding =
        part.symbol.is_none() && code.body(index).iter().all(|it| it.flow == Flow::Nop);
    match is_cold || is_padding || !can_be_owned(code, index) {
        true => Role::Stray,
        false => Role::Function,
    }
}

fn is_process_start(code: &Code, part: usize) -> bool {
    code.parts[part].range.start == code.module.entry_point
        && !code.marks[code.parts[part].instructions.start].is_called
        && !code.parts[part].has.returns
}

/// Finds the cold parts that have no symbol, and begin with the stack as a function does.
fn find_frameless_cold_parts(code: &Code, links: &[Link], roles: &mut [Role]) {
    let mut sources = vec![Vote::None; roles.len()];
    let mut rejoined = vec![Vote::None; roles.len()];
    let mut is_entered_in_middle = vec![false; roles.len()];
    for link in links.iter().filter(|it| roles[it.from] == Role::Function) {
        sources[link.to].add(link.from);
        if link.is_to_middle {
            rejoined[link.from].add(link.to);
            is_entered_in_middle[link.to] = true;
        }
    }
    // gcc puts a cold part's unwind entry right after its function's, and its code before.
    let is_placed_as_cold = |cold: usize, hot: usize| {
        let entries = code.parts[cold]
            .unwind_entry
            .zip(code.parts[hot].unwind_entry);
        cold < hot && entries.is_some_and(|(cold, hot)| cold == hot + 1)
    };
    let mut is_case = vec![false; roles.len()];
    for &(from, to) in &code.table_links {
        if is_placed_as_cold(to, from) {
            sources[to].add(from);
            is_case[to] = true;
        }
    }
    // A function and its cold part may each jump into the other, so the surer sign goes first.
    for by_place in [true, false] {
        for cold in (0..roles.len()).filter(|&it| may_be_cold(code, it)) {
            let Vote::For(hot) = sources[cold] else {
                continue;
            };
            if roles[cold] != Role::Function || roles[hot] != Role::Function {
                continue;
            }
            let rejoins = rejoined[cold] == Vote::For(hot);
            let has_pointer =
                code.marks[code.parts[cold].instructions.start].is_label && !is_case[cold];
            let is_cold = match by_place {
                true => is_placed_as_cold(cold, hot) && (rejoins || !has_pointer),
                false => !has_pointer && (rejoins || is_entered_in_middle[cold]),
            };
            if is_cold {
                roles[cold] = Role::ColdPartOf(hot);
            }
        }
    }
}

fn adopt_strays(code: &Code, links: &[Link], roles: &mut [Role]) {
    let head = |part: usize| match roles[part] {
        Role::Function => Some(part),
        Role::ColdPartOf(hot) => Some(hot),
        Role::Stray => None,
    };
    // From the strongest evidence to the weakest: who jumps here, where it jumps back to,
    // and whose tables lead here.
    let mut votes = vec![[Vote::None; 3]; roles.len()];
    let mut vote = |stray: usize, rank: usize, other: usize| {
        if let Some(head) = head(other) {
            votes[stray][rank].add(head);
        }
    };
    for link in links {
        vote(link.to, 0, link.from);
        if link.is_to_middle {
            vote(link.from, 1, link.to);
        }
    }
    for &(from, to) in &code.table_links {
        vote(to, 2, from);
    }
    for index in 0..roles.len() {
        if roles[index] == Role::Stray
            && can_be_owned(code, index)
            && let Some(&Vote::For(hot)) = votes[index].iter().find(|it| **it != Vote::None)
        {
            roles[index] = Role::ColdPartOf(hot);
        }
    }
}
