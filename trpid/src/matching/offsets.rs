//! Matches descriptions that name one instruction, by its offset or its address.

use super::Matcher;
use std::collections::BTreeMap;
use trtools_dlang::Probe;
use trtools_probe::probes::{Code, Module};

impl Matcher {
    /// Enables the probes on a function's instructions, and gives the offset and tag of each.
    pub(super) fn enable_instructions(
        &mut self,
        pid: u32,
        module: &Module,
        code: &Code,
    ) -> Vec<(u64, u32)> {
        let mut by_offset = BTreeMap::<_, Vec<_>>::new();
        if self.has_offsets {
            for index in self.select_for_module(pid, module) {
                let description = &self.descriptions()[index];
                let Some(number) = description.instruction() else {
                    continue;
                };
                // With `-` for a function, the number is an address.
                let is_address = description.function_literal() == Some("-");
                let base = if is_address { code.entry } else { 0 };
                let key = (number.wrapping_sub(base), is_address, number);
                by_offset.entry(key).or_default().push(index);
            }
        }
        let dash = ["-".to_owned()];
        let enable = |((offset, is_address, number), among)| {
            let names = if is_address { &dash } else { code.names };
            let (descriptions, [module, function]) = self.match_function(among, module, names)?;
            let probe = (code.begins_instruction)(offset).then(|| Probe {
                provider: format!("pid{}", self.family.founder_of(pid)),
                module: module.into(),
                function: function.into(),
                name: format!("{number:x}"),
            })?;
            Some((offset, self.enable(probe, &descriptions).0))
        };
        by_offset.into_iter().filter_map(enable).collect()
    }
}
