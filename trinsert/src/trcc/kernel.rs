//! Which commands of a Linux build make code that gets trace points.

use anyhow::{Result, ensure};
use std::ffi::OsString;

/// This file goes on after it has cleared `%gs`, through which the hooks find their CPU's data.
const KEXEC: &str = r#"-DKBUILD_BASENAME="machine_kexec_64""#;

/// What a compiler command has to do with Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nothing.
    None,
    /// It makes part of `vmlinux`.
    Kernel,
    /// It makes part of a loadable module.
    Module,
    /// It makes the boot code, the vDSO or the runtime, or assembles a `.S` file.
    Aside,
}

impl Role {
    /// Fails now if the kernel's link would, for want of the runtime.
    pub fn of(arguments: &[OsString]) -> Result<Self> {
        let words = || arguments.iter().filter_map(|word| word.to_str());
        let has = |flag: &str| words().any(|word| word == flag);
        // A mark needs a stack, which entry code lacks. These commands name no module.
        if has("-D__KERNEL__") && has("-D__ASSEMBLY__") {
            return Ok(Self::Aside);
        }
        if !has("-D__KERNEL__") || !words().any(|word| word.starts_with("-DKBUILD_MODNAME=")) {
            return Ok(Self::None);
        }
        if let Ok(settings) = std::fs::read_to_string("include/config/auto.conf") {
            ensure!(
                settings.lines().any(|line| line == "CONFIG_TRTOOLS=y"),
                "this kernel has no trtools runtime; run `trinsert --kernel-runtime TREE`, \
                 and set CONFIG_TRTOOLS=y, which needs x86_64"
            );
        }
        let model = words().rfind(|word| word.starts_with("-mcmodel="));
        let is_aside = model != Some("-mcmodel=kernel")
            || ["-DTRTOOLS_UNTRACED", KEXEC, "-m16", "-m32"]
                .into_iter()
                .any(has);
        Ok(match (is_aside, has("-DMODULE")) {
            (true, _) => Self::Aside,
            (false, true) => Self::Module,
            (false, false) => Self::Kernel,
        })
    }
}
