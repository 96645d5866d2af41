//! Where the bytes are that a call read from a descriptor, or wrote to one.

use super::decode::{number_at, read_vec};
use super::types::{Shape, Type};
use super::{Call, Syscall};
use crate::Memory;
use std::mem::offset_of;

/// Which way data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From a descriptor.
    Read,
    /// To a descriptor.
    Write,
}

impl Syscall {
    /// Which way it moves data between buffers and a descriptor, if it does.
    pub fn direction(&self) -> Option<Direction> {
        match self.arguments {
            [Type::Fd, Type::Data, ..] => Some(Direction::Write),
            [Type::Fd, Type::DataOut, ..] => Some(Direction::Read),
            [Type::Fd, Type::In(shape), ..] if holds_data(shape) => Some(Direction::Write),
            [Type::Fd, Type::Out(shape), ..] if holds_data(shape) => Some(Direction::Read),
            _ => None,
        }
    }
}

impl Call {
    /// The descriptor that the call reads or writes through buffers, if it does.
    pub fn transfer(&self) -> Option<(Direction, i32)> {
        Some((self.syscall.direction()?, self.registers[0] as i32))
    }

    /// The address and length of each piece that a [transfer](Self::transfer) moved.
    pub fn transferred(&self, result: u64, memory: Memory) -> Vec<(u64, u64)> {
        let [_, address, count, ..] = self.registers;
        let of_message = |message: u64, length: u64| {
            let member = |offset| memory.read_u64(message.wrapping_add(offset as u64));
            let vectors = member(offset_of!(libc::msghdr, msg_iov))?;
            let count = member(offset_of!(libc::msghdr, msg_iovlen))?;
            filled(memory, vectors, count, length)
        };
        let pieces = match self.syscall.arguments.get(1) {
            Some(Type::In(shape) | Type::Out(shape)) => match shape {
                Shape::Vectors(_) => filled(memory, address, count, result),
                Shape::Message => of_message(address, result),
                _ => {
                    let messages = (0..result.min(MAX_VECTORS)).filter_map(|index| {
                        let message =
                            address.wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
                        let length =
                            message.wrapping_add(offset_of!(libc::mmsghdr, msg_len) as u64);
                        of_message(message, (memory.read_u64(length)? as u32).into())
                    });
                    Some(messages.flatten().collect())
                }
            },
            _ => Some(vec![(address, result.min(count))]),
        };
        pieces.unwrap_or_default()
    }
}

/// The kernel's limit.
const MAX_VECTORS: u64 = libc::UIO_MAXIOV as u64;

fn holds_data(shape: &Shape) -> bool {
    matches!(
        shape,
        Shape::Vectors(_) | Shape::Message | Shape::Messages(_)
    )
}

/// The parts of an array of `struct iovec` that its first `left` bytes take.
fn filled(memory: Memory, array: u64, count: u64, mut left: u64) -> Option<Vec<(u64, u64)>> {
    let bytes = read_vec(
        memory,
        array,
        count.min(MAX_VECTORS) as usize * size_of::<libc::iovec>(),
    )?;
    let pieces = spans(&bytes).map(|(address, length)| {
        let length = length.min(left);
        left -= length;
        (address, length)
    });
    Some(pieces.collect())
}

/// The address and length of each `struct iovec`.
pub(super) fn spans(vectors: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    (vectors.chunks_exact(size_of::<libc::iovec>()))
        .map(|vector| (number_at(vector, 0, 8), number_at(vector, 8, 8)))
}
