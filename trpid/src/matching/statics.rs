//! Matches descriptions with the static probes of `sys/sdt.h`.

use super::{Matcher, abridged};
use trtools_dlang::{Description, Probe, ProbeId};
use trtools_probe::probes::{Module, StaticProbe};

/// A name as D spells it: C has no `-` in names, so the source has `__`.
fn with_dashes(name: &str) -> String {
    name.replace("__", "-")
}

impl Matcher {
    /// Enables a static probe in the function with these `names`, if a description matches it.
    pub(super) fn enable_static(
        &mut self,
        pid: u32,
        module: &Module,
        names: &[String],
        probe: &StaticProbe,
    ) -> Option<ProbeId> {
        let (provider, name) = (with_dashes(&probe.provider), with_dashes(&probe.name));
        let known = self.static_probes.entry(provider.clone()).or_default();
        known.insert(name.clone());
        let nameless = [String::new()];
        let names = if names.is_empty() { &nameless } else { names };
        let mut among = self.select_for_module(pid, module);
        among.retain(|&index| {
            let it = &self.descriptions()[index];
            (it.matches_static_provider(&provider) || it.matches_static_provider(&probe.provider))
                && (it.matches_name(&name) || it.matches_name(&probe.name))
        });
        let (descriptions, [module, function]) = self.match_function(among, module, names)?;
        let probe = Probe {
            provider: format!("{provider}{}", self.family.founder_of(pid)),
            module: module.into(),
            function: function.into(),
            name,
        };
        Some(self.enable(probe, &descriptions))
    }

    pub(super) fn why_no_static_probe(&self, description: &Description) -> String {
        const LATER: &str = "for a library that is loaded later, add -Z";
        let mut providers = self.static_probes.iter();
        match providers.find(|(provider, _)| description.matches_static_provider(provider)) {
            Some((provider, names)) => {
                format!("{provider} has {}; -l shows where", abridged(names.iter()))
            }
            None if self.static_probes.is_empty() => {
                format!("no static probes were found; {LATER}")
            }
            None => {
                let providers = abridged(self.static_probes.keys());
                format!("the static providers are {providers}; {LATER}")
            }
        }
    }
}
