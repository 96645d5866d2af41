//! Which probes capture inside the process, and which stop their threads.

use super::Matcher;
use crate::cli::Settings;
use rustc_hash::FxHashMap;
use trtools_dlang::{Extent, ProbeId};
use trtools_probe::probes::{Capturing, Probes};
use trtools_probe::{Length, Needs, Register, syscalls};

/// How the probes are served.
#[derive(Default)]
pub struct Methods {
    /// Why no function's probe captures, if that is so.
    refusal: Option<&'static str>,
    is_capturing: bool,
    /// With `-v`, whether each probe captured when the user was last told of it.
    told: Option<FxHashMap<u32, bool>>,
}

impl Matcher {
    /// Has those probes capture that can. Call it before any function is offered.
    pub fn choose_methods(&mut self, probes: &mut Probes, settings: &Settings) {
        let (program, descriptions) = (self.session.program(), self.descriptions());
        let is_sampled = descriptions.iter().any(|it| it.profile().is_some());
        let refusals = [
            (settings.stop, "--stop was given"),
            (
                is_sampled,
                "a profile probe would sample the code that captures",
            ),
        ];
        let refusal = refusals
            .into_iter()
            .find_map(|(is_so, why)| is_so.then_some(why));
        let can_capture = |&index: &usize| {
            descriptions[index].pid(0).is_some()
                && descriptions[index].instruction().is_none()
                && program.needs([index].into_iter()).is_ok()
        };
        let is_fast =
            settings.fast && super::wanted_syscalls(program) != trtools_probe::Syscalls::None;
        let is_wanted = is_fast || (0..descriptions.len()).any(|it| can_capture(&it));
        self.methods = Methods {
            refusal,
            is_capturing: is_wanted && refusal.is_none() && !settings.list,
            told: settings.verbose.then(FxHashMap::default),
        };
        if let Some(why) = refusal.filter(|_| is_fast) {
            trtools_cli::warn(format_args!("--fast has no effect, since {why}"));
        }
        if !self.methods.is_capturing {
            return;
        }
        let mut by_number = FxHashMap::default();
        for call in syscalls::all().iter().filter(|_| is_fast) {
            let choice = self.syscalls[&call.number];
            let tags = [choice.entry, choice.exit];
            let [given, result] =
                tags.map(|tag| tag.map_or(Ok(Needs::default()), |it| self.needs_of(it)));
            let needs = given.and_then(|given| Ok([given, result?]));
            for tag in tags.into_iter().flatten() {
                self.tell_method(tag, needs.as_ref().map(drop).map_err(String::as_str));
            }
            by_number.insert(u64::from(call.number), needs.ok());
        }
        let of_syscall = |number| {
            by_number
                .get(&number)
                .cloned()
                .unwrap_or(Some(Default::default()))
        };
        probes.capture(Capturing {
            syscalls: is_fast.then_some(&of_syscall),
            landings: false,
        });
    }

    /// Tells of a function's probe, if none is going to be asked whether it can capture.
    pub(super) fn tell_if_settled(&mut self, tag: u32) {
        if !self.methods.is_capturing && self.methods.told.is_some() {
            let why = self
                .methods
                .refusal
                .map(String::from)
                .or_else(|| self.needs_of(tag).err());
            self.tell_method(
                tag,
                Err(&why.unwrap_or_else(|| "its function's other probe does".into())),
            );
        }
    }

    pub(super) fn tell_method(&mut self, tag: u32, method: Result<(), &str>) {
        let is_news =
            |told: &mut FxHashMap<_, _>| told.insert(tag, method.is_ok()) != Some(method.is_ok());
        if self.methods.told.as_mut().is_some_and(is_news) {
            let probe = self.session.probe(ProbeId(tag));
            match method {
                Ok(()) => trtools_cli::note(format_args!("{probe} captures inside the process")),
                Err(why) => trtools_cli::note(format_args!("{probe} stops its thread: {why}")),
            }
        }
    }

    pub(super) fn needs_of(&self, tag: u32) -> Result<Needs, String> {
        let (probe, wanted) = (
            self.session.probe(ProbeId(tag)),
            self.session.needs(ProbeId(tag))?,
        );
        let (is_syscall, is_entry) = (probe.provider == "syscall", probe.name == "entry");
        let register = |index: usize| match (is_syscall, is_entry) {
            (true, true) => Register::OF_SYSCALL.get(index).copied(),
            (false, true) => Register::OF_FUNCTION.get(index).copied(),
            (_, false) => (index == 1 || is_syscall && index == 0).then_some(Register::RESULT),
        };
        let mut needs = Needs::default();
        if wanted.has_registers && is_syscall {
            return Err("it reads uregs[]".into());
        } else if wanted.has_registers {
            needs.all_registers();
        }
        for &index in &wanted.arguments {
            match register(index) {
                Some(register) => needs.register(register),
                None if is_entry && !is_syscall => needs.argument(index),
                None => {}
            }
        }
        let held = |index| {
            register(index)
                .ok_or_else(|| format!("it copies by arg{index}, which is in no register"))
        };
        for copied in &wanted.copies {
            let (base, offset) = (held(copied.argument)?, copied.offset);
            match copied.extent {
                Extent::Text(most) => needs.text(base, offset, most),
                Extent::Bytes(count) => needs.bytes(base, offset, Length::fixed(count)),
                Extent::Argument(index) => needs.bytes(base, offset, Length::of(held(index)?)),
            }
        }
        Ok(needs)
    }
}
