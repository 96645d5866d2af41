//! `-u`: calls of functions, by the probe crate's breakpoints.
//!
//! A return is caught at the return address and matched by the stack pointer,
//! so that the result is right after a tail call too.

mod jumps;
mod rules;
mod unmatched;

pub use rules::Rule;

use anyhow::Result;
use jumps::{Part, Targets};
use rules::Callers;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::rc::Rc;
use trtools_format::demangle::qualified_name;
use trtools_probe::probes::{Choice, Chooser, Hit, Module, Place, Probes, Report};
use trtools_probe::{Event, Kind, Length, Memory, Needs, Register, Wake};
use unmatched::Matches;

/// A stack pointer that is further than this from a frame is on another stack.
const SAME_STACK: u64 = 1 << 20;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    pub library: String,
    pub name: String,
}

/// A call's beginning or end.
pub struct FunctionEvent {
    pub pid: u32,
    pub tid: u32,
    pub function: Rc<Function>,
    /// How many shown calls it is inside.
    pub depth: usize,
    pub passage: Passage,
}

#[derive(Clone, Copy)]
pub enum Passage {
    /// The call began. It has the first four argument registers, since nothing says how many
    /// are in use.
    Entered([u64; 4]),
    Returned(u64),
    /// The call was left by `longjmp` or an exception.
    Abandoned,
}

pub enum Step {
    Wake(Wake),
    Function(FunctionEvent),
}

#[derive(Clone)]
struct Frame {
    function: Rc<Function>,
    /// Where its code begins. Two versions of a symbol, or two static functions, share a name.
    entry: u64,
    /// The return address, and the stack pointer there.
    landing: (u64, u64),
}

pub struct Functions {
    pub probes: Probes,
    chosen: Chosen,
    stacks: FxHashMap<u32, Vec<Frame>>,
    targets: Targets,
    ready: VecDeque<FunctionEvent>,
    /// How many of the processes that were attached to have yet to offer their functions.
    awaited: Option<usize>,
}

impl Functions {
    pub fn new(probes: Probes, rules: &[Rule], attached: usize) -> Self {
        Self {
            probes,
            chosen: Chosen {
                rules: rules.to_vec(),
                matches: Matches::new(rules),
                functions: Vec::new(),
                tags: FxHashMap::default(),
            },
            stacks: FxHashMap::default(),
            targets: Targets::default(),
            ready: VecDeque::new(),
            awaited: (attached > 0).then_some(attached),
        }
    }

    pub fn next(&mut self) -> Result<Step> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(Step::Function(event));
            }
            match self.probes.next(&mut self.chosen)? {
                Report::Hit(hit) => match hit.place {
                    Place::Entry { tag } => self.on_entry(&hit, tag),
                    _ => self.on_landing(&hit),
                },
                // A process that was attached to may run for long, so don't leave this until its end.
                Report::Ready { .. } => {
                    self.awaited = self.awaited.map(|count| count.saturating_sub(1));
                    if self.awaited.take_if(|count| *count == 0).is_some() {
                        self.chosen.matches.warn_if_stripped(&self.chosen.rules);
                    }
                }
                Report::Warning(message) => trtools_cli::warn(message),
                Report::Wake(wake) => {
                    if let Wake::Event(event) = wake {
                        self.on_event(event);
                    }
                    return Ok(Step::Wake(wake));
                }
            }
        }
    }

    /// Takes the breakpoints out, and names the options that found no function.
    pub fn leave(&mut self) {
        self.probes.detach();
        self.chosen.matches.warn_of_all(&self.chosen.rules);
    }

    fn on_event(&mut self, Event { tid, kind, .. }: Event) {
        match kind {
            Kind::Exec { former_tid } => {
                self.stacks.retain(|it, _| ![tid, former_tid].contains(it))
            }
            Kind::Exited { .. } => drop(self.stacks.remove(&tid)),
            _ => {}
        }
    }

    fn on_entry(&mut self, hit: &Hit, tag: u32) {
        let (function, callers, part) = self.chosen.functions[tag as usize].clone();
        if let Some(callers) = callers {
            self.on_call(hit, function, callers);
        }
        part.and_then(|part| self.follow_jump(hit, part));
    }

    fn follow_jump(&mut self, hit: &Hit, part: Part) -> Option<()> {
        let buffer = hit.registers.argument(0, Memory::of(hit.tid))?;
        let sp = hit.registers.sp_after_return();
        let target = self.targets.follow(part, hit.tid, buffer, sp)?;
        // A jump to another stack leaves a coroutine, whose calls go on later.
        (target.wrapping_sub(sp) < SAME_STACK).then_some(())?;
        let is_left = |frame: &Frame| (sp..=target).contains(&frame.landing.1);
        let live = self.stacks.get(&hit.tid)?.iter().position(is_left)?;
        self.close(hit, live, |_| Passage::Abandoned);
        Some(())
    }

    fn on_call(&mut self, hit: &Hit, function: Rc<Function>, callers: Callers) {
        let (registers, memory) = (&hit.registers, Memory::of(hit.tid));
        let address = registers.return_address(memory).unwrap_or(0);
        let (entry, landing) = (registers.ip(), (address, registers.sp_after_return()));
        let stack = self.stacks.entry(hit.tid).or_default();
        // An open call with the same return address and stack pointer either made a tail call
        // to this one, and is still live, or is an abandoned call of the same function.
        let is_dead = |frame: &Frame| match frame.landing == landing {
            true => frame.entry == entry && frame.function == function,
            false => landing.1.wrapping_sub(frame.landing.1) < SAME_STACK,
        };
        let suspects = (stack.iter().rev()).take_while(|it| it.landing == landing || is_dead(it));
        let first = stack.len() - suspects.count();
        let live = first + stack[first..].iter().take_while(|it| !is_dead(it)).count();
        self.close(hit, live, |_| Passage::Abandoned);
        let stack = self.stacks.entry(hit.tid).or_default();
        let module_at = |address| self.probes.module_at(hit.tid, address);
        let is_named_alike = |module: &Rc<Module>| rules::library_name(module) == function.library;
        let is_internal = || {
            let jumper = stack.last().filter(|top| top.landing == landing);
            let caller = module_at(jumper.map_or(address, |top| top.entry));
            // Two libraries may share a name too. But an indirect function's code may lie
            // outside its library, as that of `time` does, and then only the name can tell.
            match module_at(entry).filter(is_named_alike) {
                Some(home) => caller.is_some_and(|caller| Rc::ptr_eq(&caller, &home)),
                None => caller.as_ref().is_some_and(is_named_alike),
            }
        };
        if callers == Callers::Outside && is_internal() {
            return;
        }
        let arguments = [0, 1, 2, 3].map(|index| registers.argument(index, memory).unwrap_or(0));
        self.ready.push_back(FunctionEvent {
            pid: hit.pid,
            tid: hit.tid,
            function: function.clone(),
            depth: stack.len(),
            passage: Passage::Entered(arguments),
        });
        stack.push(Frame {
            function,
            entry,
            landing,
        });
        self.probes.watch_landing(hit.tid, address);
    }

    fn on_landing(&mut self, hit: &Hit) {
        let landing = (hit.registers.ip(), hit.registers.sp());
        let stack = self.stacks.entry(hit.tid).or_default();
        let Some(last) = stack.iter().rposition(|frame| frame.landing == landing) else {
            return;
        };
        let chain = stack[..=last]
            .iter()
            .rev()
            .take_while(|it| it.landing == landing);
        let live = last + 1 - chain.count();
        self.close(hit, live, |frame| match frame.landing == landing {
            true => Passage::Returned(hit.registers.result()),
            false => Passage::Abandoned,
        });
    }

    /// Ends all but the thread's `live` outermost calls.
    fn close(&mut self, hit: &Hit, live: usize, passage: impl Fn(&Frame) -> Passage) {
        let closed = self.stacks.entry(hit.tid).or_default().drain(live..);
        self.ready.extend(
            closed
                .enumerate()
                .rev()
                .map(|(index, frame)| FunctionEvent {
                    pid: hit.pid,
                    tid: hit.tid,
                    passage: passage(&frame),
                    function: frame.function,
                    depth: live + index,
                }),
        );
    }
}

/// The functions that the rules have matched, by their tags.
struct Chosen {
    rules: Vec<Rule>,
    matches: Matches,
    /// Those that are probed only for their part in a jump have no callers to show.
    functions: Vec<(Rc<Function>, Option<Callers>, Option<Part>)>,
    /// Each function's tag, by library and symbol, so that a new process reuses the same tags.
    tags: FxHashMap<(String, String), u32>,
}

impl Chooser for Chosen {
    fn needs(&mut self, _: u32) -> Result<Needs, String> {
        let mut needs = Needs::default();
        (0..4).for_each(|index| needs.argument(index));
        needs.bytes(Register::STACK, 0, Length::fixed(8));
        Ok(needs)
    }

    fn wants_process(&mut self, _: u32) -> bool {
        !self.rules.is_empty()
    }

    fn wants_module(&mut self, _: u32, module: &Module) -> bool {
        let library = rules::library_name(module);
        self.matches.note_module(module);
        let may_have_longjmp = library == "libc" || module.is_executable || module.is_loader;
        (self.rules.iter()).any(|rule| may_have_longjmp || rule.covers(library))
    }

    fn choose(&mut self, _: u32, module: &Module, names: &[String]) -> Choice {
        let library = rules::library_name(module);
        self.matches.note_function(&self.rules, module, names);
        let part = Part::of(names);
        let shown = rules::decide(&self.rules, library, names).map(|(name, it)| (name, Some(it)));
        let wanted = shown.or_else(|| part.map(|_| (names[0].as_str(), None)));
        let entry = wanted.map(|(name, callers)| {
            let key = (library.to_owned(), name.to_owned());
            *self.tags.entry(key).or_insert_with(|| {
                let function = Function {
                    library: library.into(),
                    name: qualified_name(name).unwrap_or(name.into()),
                };
                self.functions.push((Rc::new(function), callers, part));
                self.functions.len() as u32 - 1
            })
        });
        Choice { entry, exit: None }
    }
}
