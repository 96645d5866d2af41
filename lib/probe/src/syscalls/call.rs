//! A call in progress, decoded at its entry and again at its end.

use super::decode::{Reader, number};
use super::types::{Returns, Type};
use super::{Syscall, Value};
use crate::Memory;

/// How much to decode.
#[derive(Clone, Copy, Debug)]
pub struct Detail {
    /// Whether to follow pointers to structures.
    pub structures: bool,
    /// How many bytes of a buffer to read.
    pub data_bytes: usize,
}

/// A call that a thread has begun.
pub struct Call {
    pub(super) syscall: &'static Syscall,
    pub(super) registers: [u64; 6],
    pub(super) detail: Detail,
    /// The size of the buffer for a socket address. It is read at the entry, because the
    /// kernel overwrites it with the address's full length.
    pub(super) socket_room: usize,
    values: [Option<Value>; 6],
}

impl Call {
    /// Decodes what the thread passes to the kernel.
    pub fn enter(
        syscall: &'static Syscall,
        registers: [u64; 6],
        detail: Detail,
        memory: Memory,
    ) -> Self {
        let mut call = Self {
            syscall,
            registers,
            detail,
            socket_room: 0,
            values: Default::default(),
        };
        for (index, kind) in call.types() {
            if let Type::SocketOut = kind {
                call.socket_room = call.reader(memory, None).socket_length(index).unwrap_or(0);
            }
            let value = call.reader(memory, None).given(kind, index);
            call.values[index] = Some(value.unwrap_or_else(|| number(kind, registers[index])));
        }
        call
    }

    /// Decodes what the kernel wrote in a call that succeeded.
    pub fn succeed(&mut self, result: u64, memory: Memory) {
        for (index, kind) in self.types() {
            if let Some(value) = self.reader(memory, Some(result)).written(kind, index) {
                self.values[index] = Some(value);
            }
        }
    }

    /// The arguments that this form of the call uses, and their positions from 0.
    pub fn arguments(&self) -> impl Iterator<Item = (usize, &Value)> {
        (self.values.iter().enumerate()).filter_map(|(index, value)| Some((index, value.as_ref()?)))
    }

    /// Decodes the result of a call that succeeded.
    pub fn result(&self, result: u64) -> Value {
        match self.syscall.returns {
            Returns::Value(kind) => number(kind.resolve(&self.registers), result),
            Returns::Never => number(Type::Long, result),
        }
    }

    pub(super) fn types(&self) -> impl Iterator<Item = (usize, Type)> + use<> {
        let registers = self.registers;
        let types = (self.syscall.arguments.iter()).map(move |kind| kind.resolve(&registers));
        (types.enumerate()).filter(|(_, kind)| !matches!(kind, Type::Unused))
    }

    fn reader(&self, memory: Memory, result: Option<u64>) -> Reader<'_> {
        Reader {
            call: self,
            memory,
            result,
        }
    }
}
