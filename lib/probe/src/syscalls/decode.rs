//! Follows a call's declaration through the memory of a process.

use super::types::{Count, Shape, Type};
use super::x86_64::structures::MESSAGE;
use super::{Bytes, Call, SocketAddress, Value, signal_name};
use crate::{Memory, StringEnd};
use byteorder::{ByteOrder, LittleEndian};

/// Longer text is cut: no path is longer.
pub(super) const MAX_TEXT: usize = 4096;
/// Longer arrays are cut.
pub(super) const MAX_ITEMS: u64 = 1024;

impl Bytes {
    /// The text at `address`, cut at `limit` bytes or where memory ends.
    pub fn read_text(memory: Memory, address: u64, limit: usize) -> Option<Self> {
        let mut bytes = Vec::new();
        (address != 0).then_some(())?;
        let cut = memory.read_string(address, limit, &mut bytes) != StringEnd::Nul;
        (!cut || !bytes.is_empty()).then_some(Self { bytes, cut })
    }
}

/// All of `length` bytes, or nothing.
pub(super) fn read_vec(memory: Memory, address: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    (length == 0 || memory.read_exact(address, &mut bytes)).then_some(bytes)
}

/// Decodes a register without following it.
pub(super) fn number(kind: Type, register: u64) -> Value {
    let int = register as i32;
    match kind {
        Type::DirFd if int == libc::AT_FDCWD => Value::Names("AT_FDCWD".into()),
        Type::Int | Type::Fd | Type::DirFd => Value::Signed(int.into()),
        Type::Id if int == -1 => Value::Signed(-1),
        Type::Uint | Type::Id => Value::Unsigned((register as u32).into()),
        Type::Long => Value::Signed(register as i64),
        Type::Ulong => Value::Unsigned(register),
        Type::Hex => Value::Hex((register as u32).into()),
        Type::LongHex => Value::Hex(register),
        Type::Mode => Value::Octal((register as u16).into()),
        Type::Signal => match signal_name(int) {
            Some(name) => Value::Names(name.into()),
            None => Value::Signed(int.into()),
        },
        Type::Named(symbols) => symbols.describe(register),
        _ => Value::Address(register),
    }
}

pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// The number of `size` bytes at `offset`.
pub(super) fn number_at(bytes: &[u8], offset: usize, size: usize) -> u64 {
    LittleEndian::read_uint(&bytes[offset..], size)
}

/// Reads what a call's arguments point to. Each method gives `None` where memory can't be
/// read, and the bare pointer is then shown.
pub(super) struct Reader<'a> {
    pub call: &'a Call,
    pub memory: Memory,
    /// Known once the call has returned.
    pub result: Option<u64>,
}

impl Reader<'_> {
    pub fn given(&self, kind: Type, index: usize) -> Option<Value> {
        let address = self.call.registers[index];
        let next = || self.call.registers[index + 1];
        match kind {
            Type::Text => Bytes::read_text(self.memory, address, MAX_TEXT).map(Value::Text),
            Type::SizedText => self.bytes(address, next(), MAX_TEXT).map(Value::Text),
            Type::Data => self.data(address, next()),
            Type::Socket => self.socket(address, next() as u32 as usize),
            Type::In(shape) | Type::InOut(shape) => self.expand(address, shape),
            Type::Inline(shape) => self.at(address, shape),
            _ => None,
        }
    }

    pub fn written(&self, kind: Type, index: usize) -> Option<Value> {
        let address = self.call.registers[index];
        let length = || Some(self.result?.min(self.call.registers[index + 1]));
        match kind {
            Type::TextOut => {
                let mut text = self.bytes(address, length()?, MAX_TEXT)?;
                text.bytes.pop_if(|last| *last == 0);
                Some(Value::Text(text))
            }
            Type::DataOut => self.data(address, length()?),
            Type::SocketOut => self.socket(
                address,
                self.socket_length(index)?.min(self.call.socket_room),
            ),
            Type::FdPair => {
                const PAIR: Shape = Shape::Array(&Shape::Scalar(4, Type::Int), Count::Fixed(2));
                self.at(address, &PAIR)
            }
            // A result of 0 means that no child has changed state, so no status was written.
            Type::Out(Shape::WaitStatus) if self.result == Some(0) => None,
            Type::Out(shape) | Type::InOut(shape) => self.expand(address, shape),
            _ => None,
        }
    }

    fn bytes(&self, address: u64, length: u64, limit: usize) -> Option<Bytes> {
        let kept = length.min(limit as u64);
        (address != 0).then_some(())?;
        Some(Bytes {
            bytes: read_vec(self.memory, address, kept as usize)?,
            cut: kept < length,
        })
    }

    fn data(&self, address: u64, length: u64) -> Option<Value> {
        (self.bytes(address, length, self.call.detail.data_bytes)).map(Value::Data)
    }

    fn socket(&self, address: u64, length: usize) -> Option<Value> {
        let bytes = self.bytes(address, length as u64, SocketAddress::MAX_BYTES)?;
        SocketAddress::parse(&bytes.bytes).map(Value::Socket)
    }

    pub fn socket_length(&self, index: usize) -> Option<usize> {
        let length = self.bytes(self.call.registers[index + 1], 4, 4)?;
        Some(number_at(&length.bytes, 0, 4) as usize)
    }

    fn expand(&self, address: u64, shape: &Shape) -> Option<Value> {
        (self.call.detail.structures && address != 0).then_some(())?;
        Some(Value::Expanded(address, self.at(address, shape)?.into()))
    }

    fn count(&self, count: Count) -> u64 {
        let argument = |index: usize| (self.call.registers[index] as i32).max(0) as u64;
        match count {
            Count::Fixed(count) => count,
            Count::Argument(index) => argument(index),
            Count::Result => self.result.unwrap_or(0),
            Count::BitsOf(index) => 8 * argument(index).min(self.result.unwrap_or(u64::MAX)),
        }
    }

    fn size(&self, shape: &Shape) -> usize {
        match (shape.items(), shape) {
            (Some((count, size)), _) => self.count(count).min(MAX_ITEMS) as usize * size,
            (_, &Shape::BitSet(bits)) => self.count(bits).min(1 << 20).div_ceil(8) as usize,
            (_, Shape::DirectoryEntries) => self.count(Count::Result).min(1 << 20) as usize,
            _ => shape.fixed_size(),
        }
    }

    fn at(&self, address: u64, shape: &Shape) -> Option<Value> {
        Some(self.value(shape, &read_vec(self.memory, address, self.size(shape))?))
    }

    /// `bytes` begins with one `shape`.
    fn value(&self, shape: &Shape, bytes: &[u8]) -> Value {
        let bytes = &bytes[..self.size(shape)];
        let is_cut = |count| self.count(count) > MAX_ITEMS;
        let is_set = |bit: &u64| bytes[*bit as usize / 8] >> (bit % 8) & 1 == 1;
        match *shape {
            Shape::Scalar(2, Type::Int) => Value::Signed((number_at(bytes, 0, 2) as i16).into()),
            Shape::Scalar(size, kind) => number(kind, number_at(bytes, 0, size)),
            Shape::Record(_, fields) => Value::Record(
                (fields.iter())
                    .map(|field| (field.name, self.value(&field.shape, &bytes[field.offset..])))
                    .collect(),
            ),
            Shape::Chars(_) => text(until_nul(bytes)),
            Shape::Array(item, count) => {
                let items = bytes.chunks(self.size(item));
                let items = items.map(|bytes| self.value(item, bytes));
                Value::List(items.collect(), is_cut(count))
            }
            Shape::SignalSet => {
                let is_most = number_at(bytes, 0, 8).count_ones() > 48;
                let signals = (0..64).filter(|bit| is_set(bit) != is_most);
                let signals = list(signals.map(|bit| number(Type::Signal, bit + 1)));
                match is_most {
                    true => Value::Record(vec![("all_but", signals)]),
                    false => signals,
                }
            }
            Shape::BitSet(bits) => {
                let bits = (0..self.count(bits).min(8 * bytes.len() as u64)).filter(is_set);
                list(bits.map(Value::Unsigned))
            }
            Shape::Vectors(count) => Value::List(self.vectors(bytes, self.result), is_cut(count)),
            Shape::Message => self.message(bytes, self.result),
            Shape::Messages(count) => {
                let messages = bytes.chunks(size_of::<libc::mmsghdr>()).map(|bytes| {
                    let length = number_at(bytes, std::mem::offset_of!(libc::mmsghdr, msg_len), 4);
                    self.message(bytes, self.result.and(Some(length)))
                });
                Value::List(messages.collect(), is_cut(count))
            }
            Shape::SignalInfo => Value::signal_info(bytes),
            Shape::WaitStatus => wait_status(number_at(bytes, 0, 4) as i32),
            Shape::DirectoryEntries => list(directory_entries(bytes)),
        }
    }

    /// `filled` is how many of the bytes a call has written.
    fn vectors(&self, bytes: &[u8], filled: Option<u64>) -> Vec<Value> {
        let mut left = filled.unwrap_or(u64::MAX);
        let vectors = super::transfer::spans(bytes).map(|(address, length)| {
            let valid = length.min(left);
            left -= valid;
            let data = self.data(address, valid);
            Value::Record(vec![
                ("iov_base", data.unwrap_or(Value::Address(address))),
                ("iov_len", Value::Unsigned(length)),
            ])
        });
        vectors.collect()
    }

    fn message(&self, bytes: &[u8], filled: Option<u64>) -> Value {
        let mut message = self.value(&MESSAGE, bytes);
        let Value::Record(members) = &mut message else {
            return message;
        };
        // Each pointer of a message is followed by its length.
        for index in 1..members.len() {
            let [
                (name, pointer @ Value::Address(_)),
                (_, Value::Unsigned(length)),
            ] = &mut members[index - 1..=index]
            else {
                continue;
            };
            let (&Value::Address(address), length) = (&*pointer, *length) else {
                continue;
            };
            let followed = match *name {
                "msg_name" => self.socket(address, length as usize),
                "msg_iov" => read_vec(
                    self.memory,
                    address,
                    self.size(&Shape::Vectors(Count::Fixed(length))),
                )
                .map(|bytes| Value::List(self.vectors(&bytes, filled), length > MAX_ITEMS)),
                _ => (self.bytes(address, length, MAX_TEXT))
                    .map(|control| list(super::socket::control_messages(&control.bytes))),
            };
            *pointer = followed.unwrap_or(Value::Address(address));
        }
        message
    }
}

fn text(bytes: &[u8]) -> Value {
    Value::Text(Bytes {
        bytes: bytes.into(),
        cut: false,
    })
}

fn list(mut items: impl Iterator<Item = Value>) -> Value {
    let kept = items.by_ref().take(MAX_ITEMS as usize).collect();
    Value::List(kept, items.next().is_some())
}

fn wait_status(status: i32) -> Value {
    let signal = |signal: i32| number(Type::Signal, signal as u64);
    Value::Record(vec![if libc::WIFEXITED(status) {
        ("exited", Value::Signed(libc::WEXITSTATUS(status).into()))
    } else if libc::WIFSIGNALED(status) {
        ("killed", signal(libc::WTERMSIG(status)))
    } else if libc::WIFSTOPPED(status) {
        ("stopped", signal(libc::WSTOPSIG(status)))
    } else {
        ("continued", signal(libc::SIGCONT))
    }])
}

/// The names in the output of `getdents64`.
fn directory_entries(mut bytes: &[u8]) -> impl Iterator<Item = Value> {
    const NAME: usize = std::mem::offset_of!(libc::dirent64, d_name);
    const LENGTH: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
    std::iter::from_fn(move || {
        let entry;
        (entry, bytes) =
            bytes.split_at_checked(number_at(bytes.get(..NAME)?, LENGTH, 2) as usize)?;
        Some(text(until_nul(entry.get(NAME..)?)))
    })
}
