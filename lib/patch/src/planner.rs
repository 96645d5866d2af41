//! The steps of planning, in order.

use crate::actions::{Action, Client, Hook, When};
use crate::code::{Code, Naming, name_routines};
use crate::exits::{self, Edges};
use crate::module::Module;
use crate::sites::AimedCalls;
use crate::windows::{Bypass, Windows};
use crate::{Function, NOTICED, Plan, Refusal, late_entries, sites, syscalls, tiny, x86_64};
use anyhow::Result;
use rustc_hash::FxHashSet;

/// Plans the sites of the ELF file `elf`, with the symbols of its separate `debug_file`.
pub fn plan(elf: &[u8], debug_file: Option<&[u8]>) -> Result<Plan> {
    plan_for(Purpose::Calls, elf, debug_file)
}

/// Plans sites for probes. Each of [`Plan::points`] passes a slot of its own to
/// [`Hooks::exit`](crate::Hooks::exit), with every register as the program has it there.
pub fn plan_probes(elf: &[u8]) -> Result<Plan> {
    plan_for(Purpose::Probes, elf, None)
}

/// What the sites are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Calls,
    Probes,
}

fn plan_for(purpose: Purpose, elf: &[u8], debug_file: Option<&[u8]>) -> Result<Plan> {
    let (module, symbols) = Module::read(elf, debug_file)?;
    let code = Code::study(&module, symbols);
    let namings = name_routines(&code);

    let mut actions = Vec::new();
    let mut edges = exits::find(&code, &mut actions);
    add_notices(&namings, &edges, &mut actions);
    if purpose == Purpose::Calls {
        add_switches(&code, &edges, &mut actions);
    }
    let syscalls = syscalls::find(&code, &mut actions);
    actions.sort_by_key(Action::order);
    let (windows, aimed) = make_room(purpose, &code, &mut actions, &mut edges);

    let (functions, slots) = describe(&code, namings, edges);
    let (sites, mut contents, site_of_action) =
        sites::write(purpose, &code, &windows, &actions, &aimed, &functions);
    let points = std::mem::take(&mut contents.points);
    let mut plan = Plan {
        functions,
        syscalls,
        has_old_syscalls: syscalls::has_old_ones(&code),
        sites,
        imports: module.imports.clone(),
        has_trace_points: module.names_table.is_some(),
        extent: module.extent.clone(),
        code_bytes: contents.template.bytes.len(),
        slots: match purpose {
            Purpose::Calls => slots,
            Purpose::Probes => points.len(),
        },
        points,
        contents,
    };
    for (action, site) in actions.iter().zip(site_of_action) {
        tell_client(&mut plan, action, site);
    }
    let routines = Vec::from_iter(aimed.routines());
    for (&routine, site) in routines
        .iter()
        .zip((plan.sites.len() - routines.len()) as u32..)
    {
        plan.functions[routine].sites.push(site);
    }
    for function in &mut plan.functions {
        function.sites.sort_unstable();
        function.sites.dedup();
    }
    Ok(plan)
}

fn add_notices(namings: &[Naming], edges: &[Edges], actions: &mut Vec<Action>) {
    for (routine, naming) in namings.iter().enumerate() {
        let is_its_name = |name: &&str| naming.names.iter().any(|it| it == name);
        actions.extend(NOTICED.iter().position(is_its_name).map(|index| Action {
            instruction: edges[routine].entry,
            when: When::Arriving,
            hook: Hook::Notice(index as u32),
            client: Client::Notice(routine),
        }));
    }
}

fn add_switches(code: &Code, edges: &[Edges], actions: &mut Vec<Action>) {
    for (routine, found) in code.routines.iter().enumerate() {
        if edges[routine].refusal == Some(Refusal::OddStack)
            && x86_64::saves_and_loads_stack_pointer(code.module, code.body(found.parts[0]))
        {
            actions.push(Action {
                instruction: edges[routine].entry,
                when: When::Arriving,
                hook: Hook::Exit(None),
                client: Client::Switch(routine),
            });
        }
    }
}

/// Finds a window for each action. It refuses the functions that lack one, and drops
/// the actions that can't or needn't be done.
fn make_room<'a>(
    purpose: Purpose,
    code: &'a Code,
    actions: &mut Vec<Action>,
    edges: &mut [Edges],
) -> (Windows<'a>, AimedCalls) {
    let is_wanted = |action: &Action, edges: &[Edges]| match action.client {
        Client::Routine(routine) => edges[routine].refusal.is_none(),
        _ => true,
    };
    actions.retain(|action| is_wanted(action, edges));
    let arrivals = actions.iter().filter(|it| it.when == When::Arriving);
    let bypasses = arrivals.map(|action| match action.client {
        Client::Syscall(_) => (action.instruction, Bypass::All),
        _ => (action.instruction, Bypass::Own),
    });
    let mut windows = Windows::new(code, bypasses.collect());
    let left: Vec<&Action> = (actions.iter())
        .filter(|it| !windows.cover(it.instruction))
        .collect();
    windows.allow_islands();
    let mut late = Vec::new();
    for action in left {
        if is_wanted(action, edges)
            && !windows.cover(action.instruction)
            && let Client::Routine(routine) = action.client
        {
            if action.when == When::Arriving
                && let Some(entry) = late_entries::find(code, routine, action.instruction)
                && (entry.has_arguments || purpose == Purpose::Calls)
            {
                late.push(entry);
                continue;
            }
            edges[routine].refusal = Some(match action.hook {
                Hook::Entry => Refusal::NoRoomAtEntry,
                _ => Refusal::NoRoomAtExit,
            });
        }
    }
    actions.retain(|it| is_wanted(it, edges) && windows.holding(it.instruction).is_some());
    // A later window may have taken in an entry, as the host of an island.
    late.retain(|it| {
        edges[it.routine].refusal.is_none() && windows.holding(edges[it.routine].entry).is_none()
    });
    let has_no_room = |it: &usize| {
        matches!(
            edges[*it].refusal,
            Some(Refusal::NoRoomAtEntry | Refusal::NoRoomAtExit)
        )
    };
    let late_calls = FxHashSet::from_iter(late.iter().map(|it| it.call));
    let tiny = tiny::find(code, (0..edges.len()).filter(has_no_room), |call| {
        late_calls.contains(&call)
    });
    tiny.iter().for_each(|it| edges[it.routine].refusal = None);
    (windows, AimedCalls { late, tiny })
}

/// The functions, as yet without sites, and the number of their slots.
fn describe(code: &Code, namings: Vec<Naming>, edges: Vec<Edges>) -> (Vec<Function>, usize) {
    let mut slots = 0;
    let mut next_slot = || {
        slots += 1;
        slots - 1
    };
    let functions = (code.routines.iter().zip(namings).zip(edges))
        .map(|((routine, naming), edges)| Function {
            address: code.parts[routine.parts[0]].range.start,
            names: naming.names,
            source: naming.source,
            frame_bytes: x86_64::frame_bytes(code.module, code.body(routine.parts[0])),
            slot: next_slot(),
            tail_calls: (edges.tail_calls.into_iter())
                .filter(|_| edges.refusal.is_none())
                .map(|target| (target, next_slot()))
                .collect(),
            sites: Vec::new(),
            entry_site: None,
            switch_site: None,
            refusal: edges.refusal,
        })
        .collect();
    (functions, slots as usize)
}

fn tell_client(plan: &mut Plan, action: &Action, site: u32) {
    match (action.client, action.when) {
        (Client::Routine(routine), when) => {
            let function = &mut plan.functions[routine];
            function.sites.push(site);
            if when == When::Arriving {
                function.entry_site = Some(site);
            }
        }
        (Client::Notice(routine), _) => plan.functions[routine].entry_site = Some(site),
        (Client::Switch(routine), _) => plan.functions[routine].switch_site = Some(site),
        (Client::Syscall(index), When::Arriving) => plan.syscalls[index].after = Some(site),
        (Client::Syscall(index), _) => plan.syscalls[index].before = Some(site),
    }
}
