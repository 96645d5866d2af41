//! Which commands of a Linux build make code that gets trace points.

use anyhow::{Result, ensure};
use std::ffi::OsString;

/// What a compiler command has to do with a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nothing.
    Program,
    /// It makes part of `vmlinux`.
    Kernel,
    /// It makes a module, the boot code, the vDSO or the runtime, or is a probe.
    Aside,
}

impl Role {
    pub fn of(arguments: &[OsString]) -> Self {
        let words = || arguments.iter().filter_map(|word| word.to_str());
        let has = |flag: &str| words().any(|word| word == flag);
        let model = words().rfind(|word| word.starts_with("-mcmodel="));
        if !has("-D__KERNEL__") {
            Self::Program
        } else if model == Some("-mcmodel=kernel")
            && words().any(|word| word.starts_with("-DKBUILD_MODNAME="))
            && !["-DMODULE", "-DTRTOOLS_UNTRACED", "-m16", "-m32"]
                .into_iter()
                .any(has)
        {
            Self::Kernel
        } else {
            Self::Aside
        }
    }
}

/// Fails now if the link would, for want of the runtime.
pub fn check_configuration() -> Result<()> {
    let Ok(settings) = std::fs::read_to_string("include/config/auto.conf") else {
        return Ok(());
    };
    ensure!(
        settings.lines().any(|line| line == "CONFIG_TRTOOLS=y"),
        "this kernel has no trtools runtime; run `trinsert --kernel-runtime TREE`, \
         and set CONFIG_TRTOOLS=y"
    );
    Ok(())
}
