//! Offers a module's functions to the chooser, and arms those that it picks.

use super::module::Module;
use super::space::{Space, with_surroundings};
use super::text::Role;
use super::{Choice, Chooser, Code};
use std::rc::Rc;
use trtools_binary::functions::Function;
use trtools_binary::image::Placed;

/// The probes that one module's names for a function ask for.
#[derive(Clone)]
pub struct Claim {
    pub module: u64,
    /// The indirect functions that resolved to it.
    indirect_names: Vec<String>,
    pub choice: Choice,
}

impl Space {
    pub fn offer(&mut self, module: &Module, tid: u32, chooser: &mut dyn Chooser) {
        let placed = match self.load(module, tid) {
            Ok(placed) => placed,
            Err(why) => {
                return self
                    .warnings
                    .push(format!("no probes in {}: {why}", module.name));
            }
        };
        self.offer_statics(module, placed, chooser);
        for function in placed.image.functions.iter() {
            let address = placed.address_of(function);
            if !module.text.contains(&address) {
                continue;
            }
            if !function.is_indirect {
                self.offer_instructions(module, placed, function, chooser);
            }
            let choice = chooser.choose(self.pid, module, &function.names);
            if choice == Choice::default() {
            } else if function.is_indirect {
                self.unresolved.insert(address, function.names.clone());
                self.text.add(address, Role::Resolver);
            } else {
                let claim = Claim {
                    module: module.text.start,
                    indirect_names: Vec::new(),
                    choice,
                };
                self.arm(module, address, claim, chooser);
            }
        }
    }

    fn offer_instructions(
        &mut self,
        module: &Module,
        placed: Placed,
        function: &Function,
        chooser: &mut dyn Chooser,
    ) {
        let entry = placed.address_of(function);
        let begins_instruction = &|offset: u64| {
            with_surroundings(module, placed, &self.text, |around| {
                let (mut body, address) = (around.body_at(entry), entry.wrapping_add(offset));
                body.contains(address) && {
                    body.explore(entry, around);
                    body.begins_instruction(address)
                }
            })
        };
        let code = Code {
            names: &function.names,
            entry,
            begins_instruction,
        };
        for (offset, tag) in chooser.choose_instructions(self.pid, module, &code) {
            (self.text).add(entry.wrapping_add(offset), Role::Instruction(tag));
        }
    }

    /// Probes the code at `address`, to which `resolver` has resolved its function.
    pub fn resolved(
        &mut self,
        resolver: u64,
        address: u64,
        tid: u32,
        chooser: &mut dyn Chooser,
    ) -> Option<()> {
        let names = self.unresolved.remove(&resolver)?;
        let owner = self.modules.around(resolver)?.clone();
        let home = self.modules.around(address)?.clone();
        let placed = self.load(&home, tid).ok()?;
        let patched = self.inside.as_mut().and_then(|it| it.module_at(address));
        let capturing = patched
            .and_then(|it| it.functions.get(&address))
            .into_iter()
            .flatten();
        let stopping = self
            .functions
            .get(&address)
            .into_iter()
            .flat_map(|it| &it.claims);
        let earlier = (stopping.chain(capturing.map(|it| &it.0)))
            .find(|claim| claim.module == owner.text.start);
        let mut indirect_names = earlier.map_or(Vec::new(), |claim| claim.indirect_names.clone());
        indirect_names.extend(names);
        // Offer all names of the code together, so that a call fires once however many it
        // has.
        let own = (placed.image.functions.around(placed.in_file(address)))
            .filter(|it| Rc::ptr_eq(&owner, &home) && placed.address_of(it) == address);
        let names = [&indirect_names[..], own.map_or(&[], |it| &it.names)].concat();
        let claim = Claim {
            module: owner.text.start,
            choice: chooser.choose(self.pid, &owner, &names),
            indirect_names,
        };
        self.arm(&home, address, claim, chooser);
        self.plant();
        Some(())
    }

    /// Has a function capture if all that want it allow that. Otherwise it gets breakpoints.
    fn arm(&mut self, home: &Module, address: u64, claim: Claim, chooser: &mut dyn Chooser) {
        let Some(inside) = &mut self.inside else {
            return self.set_breakpoints(home, address, claim);
        };
        inside.is_due = true;
        let Some(patched) = inside.module_at(address) else {
            return;
        };
        let mut claims = patched.functions.remove(&address).unwrap_or_default();
        claims.retain(|other| other.0.module != claim.module);
        patched.is_changed = true;
        let needs = [claim.choice.entry, claim.choice.exit]
            .map(|tag| tag.map(|it| chooser.needs(it)).transpose());
        let why = match needs {
            [Err(why), _] | [_, Err(why)] => why,
            _ if self.functions.contains_key(&address) => {
                "its code has another name, with breakpoints".into()
            }
            [Ok(entry), Ok(exit)] => {
                claims.push((claim, [entry, exit].map(Option::unwrap_or_default)));
                return drop(patched.functions.insert(address, claims));
            }
        };
        for claim in claims.into_iter().map(|it| it.0).chain([claim]) {
            self.stop_at(home, address, claim, &why);
        }
    }
}
