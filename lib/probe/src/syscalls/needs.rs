//! Which memory the decoding of a call reads, so that a probe can copy it beforehand.

use super::decode::{MAX_ITEMS, MAX_TEXT};
use super::types::{Count, Shape, Type};
use super::{Detail, SocketAddress, Syscall};
use crate::{Length, Needs, Register};

/// No form of an argument whose type depends on the others points to more than this.
const LONGEST_FORM: usize = 257;

impl Syscall {
    /// What [`Call`](super::Call) reads with this detail: at the entry, and after a success.
    pub fn needs(&self, detail: Detail) -> [Needs; 2] {
        let [mut given, mut written] = <[Needs; 2]>::default();
        let result = Length::of(Register::RESULT);
        for (index, kind) in self.arguments.iter().enumerate() {
            let base = Register::OF_SYSCALL[index];
            let next = || Register::OF_SYSCALL[index + 1];
            let expand = |needs: &mut Needs, shape: &Shape| {
                if detail.structures {
                    add_shape(needs, base, shape, detail);
                }
            };
            match *kind {
                Type::Text => given.text(base, 0, MAX_TEXT + 1),
                Type::SizedText => given.bytes(base, 0, Length::of(next()).at_most(MAX_TEXT)),
                Type::Data => given.bytes(base, 0, Length::of(next()).at_most(detail.data_bytes)),
                Type::Socket => given.bytes(
                    base,
                    0,
                    Length::of_int(next()).at_most(SocketAddress::MAX_BYTES),
                ),
                Type::TextOut => written.bytes(base, 0, result.at_most(MAX_TEXT)),
                Type::DataOut => written.bytes(base, 0, result.at_most(detail.data_bytes)),
                Type::SocketOut => {
                    given.bytes(next(), 0, Length::fixed(4));
                    written.bytes(next(), 0, Length::fixed(4));
                    written.bytes(base, 0, Length::fixed(SocketAddress::MAX_BYTES));
                }
                Type::FdPair => written.bytes(base, 0, Length::fixed(8)),
                Type::Inline(shape) => add_shape(&mut given, base, shape, detail),
                Type::In(shape) => expand(&mut given, shape),
                Type::Out(shape) => expand(&mut written, shape),
                Type::InOut(shape) => {
                    expand(&mut given, shape);
                    expand(&mut written, shape);
                }
                Type::Depends(_) => {
                    given.bytes(base, 0, Length::fixed(LONGEST_FORM));
                    if detail.structures {
                        written.bytes(base, 0, Length::fixed(LONGEST_FORM));
                    }
                }
                _ => {}
            }
        }
        [given, written]
    }

    /// The arguments that [`Self::takes_text`] may be true of, each to `most` bytes.
    pub fn texts(&self, most: usize) -> Needs {
        let mut needs = Needs::default();
        for (kind, base) in self.arguments.iter().zip(Register::OF_SYSCALL) {
            // The forms that take text are chosen by small numbers.
            if (0..64).any(|form| matches!(kind.resolve(&[form; 6]), Type::Text)) {
                needs.text(base, 0, most + 1);
            }
        }
        needs
    }
}

fn add_shape(needs: &mut Needs, base: Register, shape: &Shape, detail: Detail) {
    match shape {
        Shape::Vectors(_) => needs.vectors(base, length(shape), detail.data_bytes),
        Shape::Message | Shape::Messages(_) => {
            needs.messages(base, length(shape), detail.data_bytes)
        }
        _ => needs.bytes(base, 0, length(shape)),
    }
}

fn length(shape: &Shape) -> Length {
    let number = |count| match count {
        Count::Fixed(count) => Length::fixed(count as usize),
        Count::Argument(index) | Count::BitsOf(index) => {
            Length::of_int(Register::OF_SYSCALL[index])
        }
        Count::Result => Length::of(Register::RESULT),
    };
    match (shape.items(), shape) {
        (Some((count, size)), _) => number(count).at_most(MAX_ITEMS as usize).times(size),
        // This may be a byte for each bit, which is more than enough.
        (_, &Shape::BitSet(bits)) => number(bits),
        (_, Shape::DirectoryEntries) => number(Count::Result),
        _ => Length::fixed(shape.fixed_size()),
    }
}
