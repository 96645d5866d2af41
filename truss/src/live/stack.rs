//! `--stack`: the calls that led to a system call or a signal.

use trtools_format::demangle::qualified_name;
use trtools_probe::probes::Probes;
use trtools_probe::{Abi, Event, Kind};

const MAX_FRAMES: usize = 256;

#[derive(Clone)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Whether there are more.
    pub is_cut: bool,
}

#[derive(Clone)]
pub struct Frame {
    pub address: u64,
    pub module: Option<String>,
    /// The address as `addr2line` and `objdump` know it.
    pub address_in_file: Option<u64>,
    /// The function, and the offset into it.
    pub function: Option<(String, u64)>,
}

impl Stack {
    pub fn of(probes: &mut Probes, event: &Event) -> Option<Self> {
        let limit = match event.kind {
            // The unwinder would misread a 32-bit stack.
            Kind::SyscallEntry(call) | Kind::SyscallExit { call, .. }
                if call.abi != Abi::X86_64 =>
            {
                1
            }
            _ => MAX_FRAMES,
        };
        let registers = probes.registers(event.tid)?;
        let addresses = probes.stack(event.tid, &registers, limit + 1);
        let is_signal = matches!(event.kind, Kind::Signal(_));
        let frames = addresses
            .iter()
            .take(limit)
            .enumerate()
            .map(|(index, &address)| {
                // Look up the instruction that made the call, which may be its function's last.
                let back = u64::from(index > 0 || !is_signal);
                let symbol = probes.symbol(event.tid, address - back);
                let (module, function) = symbol.map(|it| (it.module, it.function)).unzip();
                Frame {
                    address,
                    module,
                    address_in_file: (probes.address_in_file(event.tid, address - back))
                        .map(|it| it + back),
                    function: (function.flatten()).map(|(name, offset)| {
                        (qualified_name(&name).unwrap_or(name), offset + back)
                    }),
                }
            });
        Some(Self {
            frames: frames.collect(),
            is_cut: addresses.len() > limit,
        })
    }
}
