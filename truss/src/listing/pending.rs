//! What is read from a process for one call.

use crate::cli::Settings;
use std::time::Instant;
use trtools_probe::syscalls::{self, Bytes, Detail, Direction, Value};
use trtools_probe::{Abi, Call, Memory};

/// How much of a buffer shows among the arguments.
const DATA_BYTES: usize = 12;
/// The same for JSON, which need not keep its lines short.
const JSON_DATA_BYTES: usize = 64;
/// The kernel's limits on one string given to `exec`, and on all of them together.
const MAX_EXEC_STRING: usize = 128 << 10;
const MAX_EXEC_BYTES: usize = 6 << 20;

/// A call, from its entry until it is shown.
pub struct Pending {
    pub call: Call,
    pub began: Instant,
    /// Whether it is still to be shown as sleeping.
    pub may_sleep: bool,
    /// `None` for an unknown call.
    decoded: Option<syscalls::Call>,
    is_raw: bool,
    pub exec: Option<Exec>,
    /// With `-r` or `-w`, all the bytes that the call read or wrote.
    pub data: Option<Vec<u8>>,
}

/// What an exec was given.
pub struct Exec {
    pub count: usize,
    pub arguments: Option<Vec<Bytes>>,
    pub environment: Option<Vec<Bytes>>,
}

/// How much of a call is decoded.
pub fn detail(call: &Call, settings: &Settings) -> Detail {
    Detail {
        structures: settings.verbose.has_call(call),
        data_bytes: if settings.json {
            JSON_DATA_BYTES
        } else {
            DATA_BYTES
        },
    }
}

impl Pending {
    pub fn enter(call: Call, settings: &Settings, memory: Memory, now: Instant) -> Self {
        let is_raw = settings.raw.has_call(&call);
        let detail = detail(&call, settings);
        let decoded = syscalls::of(&call);
        let decoded = decoded.map(|known| syscalls::Call::enter(known, call.args, detail, memory));
        let data = match decoded.as_ref().and_then(syscalls::Call::transfer) {
            Some((Direction::Read, fd)) => settings.reads.has(fd as u64).then(Vec::new),
            Some((Direction::Write, fd)) => settings.writes.has(fd as u64).then(Vec::new),
            None => None,
        };
        Self {
            call,
            began: now,
            may_sleep: settings.show_sleep,
            decoded,
            is_raw,
            exec: Exec::read(&call, settings, memory),
            data,
        }
    }

    pub fn succeed(&mut self, result: u64, memory: Memory) {
        let Some(decoded) = &mut self.decoded else {
            return;
        };
        decoded.succeed(result, memory);
        let Some(data) = &mut self.data else { return };
        for (address, length) in decoded.transferred(result, memory) {
            let start = data.len();
            data.resize(start + length as usize, 0);
            let read = memory.read(address, &mut data[start..]);
            data.truncate(start + read);
        }
    }

    pub fn returns(&self) -> bool {
        syscalls::of(&self.call).is_none_or(|known| known.returns())
    }

    /// The registers that the call can use.
    pub fn registers(&self) -> impl Iterator<Item = u64> {
        syscalls::registers(&self.call)
    }

    /// The arguments and their positions from 0, unless they are to be shown as registers.
    pub fn arguments(&self) -> Option<impl Iterator<Item = (usize, &Value)>> {
        let decoded = self.decoded.as_ref().filter(|_| !self.is_raw)?;
        Some(decoded.arguments())
    }

    /// What `-v` found, by the argument's position from 1.
    pub fn structures(&self) -> impl Iterator<Item = (usize, &Value)> {
        let arguments = self.decoded.iter().flat_map(syscalls::Call::arguments);
        arguments.filter_map(|(index, value)| match value {
            Value::Expanded(_, content) => Some((index + 1, &**content)),
            _ => None,
        })
    }

    pub fn result(&self, result: i64) -> Value {
        match (&self.decoded, self.call.abi) {
            (Some(decoded), _) => decoded.result(result as u64),
            _ if (-0xffff..=0xffff).contains(&result) => Value::Signed(result),
            (_, Abi::I386) => Value::Hex((result as u32).into()),
            _ => Value::Hex(result as u64),
        }
    }
}

impl Exec {
    fn read(call: &Call, settings: &Settings, memory: Memory) -> Option<Self> {
        let [arguments, environment] = match (call.abi, call.number as i64, call.args) {
            (Abi::X86_64, libc::SYS_execve, [_, arguments, environment, ..])
            | (Abi::X86_64, libc::SYS_execveat, [_, _, arguments, environment, ..]) => {
                [arguments, environment]
            }
            _ => return None,
        };
        let pointers = |array: u64| {
            let addresses = (0..MAX_EXEC_BYTES as u64).step_by(8);
            let pointers = addresses.map_while(move |at| memory.read_u64(array.wrapping_add(at)));
            pointers.take_while(|&pointer| pointer != 0)
        };
        let strings = |array| {
            let mut total = 0;
            let strings = pointers(array).map_while(|pointer| {
                let text = Bytes::read_text(memory, pointer, MAX_EXEC_STRING)?;
                total += text.bytes.len();
                (total <= MAX_EXEC_BYTES).then_some(text)
            });
            strings.collect()
        };
        Some(Self {
            count: pointers(arguments).count(),
            arguments: settings.exec_arguments.then(|| strings(arguments)),
            environment: settings.exec_environment.then(|| strings(environment)),
        })
    }
}
