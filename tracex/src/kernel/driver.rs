//! The running kernel's driver.

use crate::sys::device::Device;
use anyhow::{Context, Result, anyhow, ensure};
use std::fs::{self, File};
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use trtools_runtime::layout::kernel::{Description, VERSION, VERSION_WITHOUT_MODULES};

const PATH: &str = "/dev/trtools";
/// The cure for a kernel that can't be traced.
pub const HOW_TO_BUILD: &str = "run `trinsert --kernel-runtime .` in its tree, set CONFIG_TRTOOLS=y, \
     build it with `make CC=\"trcc -f ordfile gcc\"`, and boot that";

/// The device, which no other recorder can open while this lasts.
pub struct Driver {
    /// For calls from any thread.
    pub device: Arc<Device>,
    /// What the kernel says of itself.
    pub description: Description,
    /// Its table of names.
    pub names: Vec<u8>,
}

impl Driver {
    /// Opens the device.
    pub fn open() -> Result<Self> {
        let file = File::options().read(true).write(true).open(PATH);
        let mut device = Device(file.map_err(explain)?);
        let description = (device.describe())
            .with_context(|| format!("{PATH} is not the kernel's device; remove it"))?;
        ensure!(
            [VERSION, VERSION_WITHOUT_MODULES].contains(&description.layout.load(Relaxed)),
            "another release of trtools built the running kernel; {HOW_TO_BUILD}"
        );
        let mut names = Vec::new();
        (device.0.read_to_end(&mut names)).with_context(|| format!("cannot read {PATH}"))?;
        Ok(Self {
            device: Arc::new(device),
            description,
            names,
        })
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    let has_driver = || fs::exists("/sys/class/misc/trtools").unwrap_or(false);
    match error.raw_os_error().unwrap_or(0) {
        libc::ENOENT if has_driver() => {
            anyhow!("{PATH} is missing; run `mount -t devtmpfs devtmpfs /dev`")
        }
        libc::ENOENT | libc::ENODEV | libc::ENXIO => {
            anyhow!("the running kernel has no {PATH}, so it can't be traced; {HOW_TO_BUILD}")
        }
        libc::EACCES | libc::EPERM => anyhow!(
            "cannot open {PATH}: {error}; run tracex as root, on a kernel that is not locked down"
        ),
        libc::EBUSY => anyhow!("another tracex is recording this kernel; wait for it, or end it"),
        libc::EOPNOTSUPP => anyhow!("a Xen PV guest can't be traced; boot it as PVH or HVM"),
        _ => anyhow!("cannot open {PATH}: {error}"),
    }
}
