//! What every agent in one process is told.

use super::Work;
use anyhow::{Context, Result};
use byteorder::{ByteOrder, NativeEndian};
use std::io;
use std::mem::offset_of;
use trtools_procfs as procfs;
use trtools_runtime::layout::Module;
use trtools_runtime::layout::agent::Agent;
use trtools_runtime::layout::desk::CAUTION_SANDBOXED;

pub struct Surroundings {
    /// Its `Agent`, up to the stretches.
    pub state: Vec<u8>,
    pub cautions: u32,
    /// Offsets in its `Module`, with their values. The cookie is last, since it starts the agent.
    pub fields: [(usize, u32); 5],
}

impl Surroundings {
    pub fn of(tid: u32, work: &Work) -> Result<Self> {
        let ids = procfs::own_ids(tid).ok_or(io::Error::from_raw_os_error(libc::ESRCH))?;
        let (setup, vector) = (&work.setup, procfs::auxiliary_vector(tid)?);
        let mut state = vec![0; offset_of!(Agent, stretches)];
        let room = &mut state[offset_of!(Agent, auxiliary) + 8..offset_of!(Agent, ptracer)];
        room.get_mut(..vector.len())
            .context("its auxiliary vector is too long")?
            .copy_from_slice(&vector);
        if ids.is_native && procfs::ptrace_scope() == 1 && !rustix::process::geteuid().is_root() {
            NativeEndian::write_u32(&mut state[offset_of!(Agent, ptracer)..], std::process::id());
        }
        if setup.choice.syscalls {
            NativeEndian::write_u32(
                &mut state[offset_of!(Agent, any_syscall)..],
                setup.any_syscall,
            );
            let room = &mut state[offset_of!(Agent, syscalls)..][..4 * setup.syscall_words.len()];
            NativeEndian::write_u32_into(&setup.syscall_words, room);
        }
        // A command's filter is our own, which has allowed us the same calls.
        let ignored = match work.is_attached.get() {
            Some(()) => 0,
            None => CAUTION_SANDBOXED,
        };
        Ok(Self {
            state,
            cautions: trtools_collect::outside::cautions_of(tid) & !ignored,
            fields: [
                (offset_of!(Module, door), setup.door),
                (offset_of!(Module, network), setup.network),
                (
                    offset_of!(Module, native_pid),
                    if ids.is_native { ids.process } else { 0 },
                ),
                (offset_of!(Module, segment), setup.segment),
                (offset_of!(Module, cookie), setup.cookie),
            ],
        })
    }

    pub fn cookie(&self) -> u32 {
        self.fields[self.fields.len() - 1].1
    }
}
