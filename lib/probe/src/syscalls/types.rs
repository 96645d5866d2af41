//! The language in which calls and structures are declared.

use super::symbols::Symbols;

/// What a register, or a field of a structure, holds.
#[derive(Clone, Copy)]
pub(super) enum Type {
    Int,
    Uint,
    Long,
    Ulong,
    /// A 32-bit number that reads best in hexadecimal.
    Hex,
    LongHex,
    /// A user or group id, which is shown as unsigned unless it is -1.
    Id,
    /// Permission bits.
    Mode,
    /// An address that is not followed.
    Pointer,
    Signal,
    /// A descriptor.
    Fd,
    /// A descriptor, or `AT_FDCWD`.
    DirFd,
    /// Flags, or one of several constants.
    Named(&'static Symbols),
    /// Points to text that ends in NUL.
    Text,
    /// Points to text of the length in the next argument.
    SizedText,
    /// Points to text that the call writes, as long as its result.
    TextOut,
    /// Points to data for the kernel, of the length in the next argument.
    Data,
    /// Points to data from the kernel: as much as the result, and at most the next argument.
    DataOut,
    /// Points to a socket address, of the length in the next argument.
    Socket,
    /// Points to room for a socket address; the next argument points to its length.
    SocketOut,
    /// Points to two new descriptors.
    FdPair,
    /// Points to what the kernel reads.
    In(&'static Shape),
    /// Points to what the kernel writes.
    Out(&'static Shape),
    /// Points to what the kernel reads and then changes; the later state is shown.
    InOut(&'static Shape),
    /// Points to a structure that stands for arguments, and is always shown.
    Inline(&'static Shape),
    /// The type depends on the other arguments, and this function finds it.
    Depends(fn(&[u64; 6]) -> Type),
    /// Not used in this form of the call.
    Unused,
}

impl Type {
    pub(super) fn resolve(self, registers: &[u64; 6]) -> Self {
        match self {
            Self::Depends(choose) => choose(registers),
            plain => plain,
        }
    }
}

/// What a pointer points to.
pub(super) enum Shape {
    /// A number of so many bytes.
    Scalar(usize, Type),
    /// A structure of so many bytes.
    Record(usize, &'static [Field]),
    /// Text in an array of so many bytes.
    Chars(usize),
    Array(&'static Shape, Count),
    SignalSet,
    /// A set of bits; the count is of bits.
    BitSet(Count),
    /// An array of `struct iovec`.
    Vectors(Count),
    /// A `struct msghdr`.
    Message,
    /// An array of `struct mmsghdr`.
    Messages(Count),
    /// A `siginfo_t`.
    SignalInfo,
    /// How a child ended or stopped.
    WaitStatus,
    /// What `getdents64` writes.
    DirectoryEntries,
}

impl Shape {
    /// For an array, the number of its items and the size of each.
    pub fn items(&self) -> Option<(Count, usize)> {
        match *self {
            Self::Array(item, count) => Some((count, item.fixed_size())),
            Self::Vectors(count) => Some((count, size_of::<libc::iovec>())),
            Self::Messages(count) => Some((count, size_of::<libc::mmsghdr>())),
            _ => None,
        }
    }

    /// Its size, or 0 if that depends on the call.
    pub fn fixed_size(&self) -> usize {
        match *self {
            Self::Scalar(size, _) | Self::Record(size, _) | Self::Chars(size) => size,
            Self::Array(item, Count::Fixed(count)) => count as usize * item.fixed_size(),
            Self::SignalSet => 8,
            Self::WaitStatus => 4,
            Self::Message => size_of::<libc::msghdr>(),
            Self::SignalInfo => size_of::<libc::siginfo_t>(),
            Self::Array(..)
            | Self::BitSet(_)
            | Self::Vectors(_)
            | Self::Messages(_)
            | Self::DirectoryEntries => 0,
        }
    }
}

/// How many of something there are.
#[derive(Clone, Copy)]
pub(super) enum Count {
    Fixed(u64),
    /// The `int` in this argument.
    Argument(usize),
    /// The call's result.
    Result,
    /// The bits in as many bytes as this argument, or the result if that is fewer.
    BitsOf(usize),
}

/// A member of a structure.
pub(super) struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub shape: Shape,
}

/// What a successful call returns.
#[derive(Clone, Copy)]
pub(super) enum Returns {
    Value(Type),
    Never,
}

/// Declares the members of a C structure that are shown. Offsets and sizes come
/// from its Rust binding. A member is `name: Type`, or `name: {Shape}`.
macro_rules! record {
    ($binding:ty { $($name:ident: $kind:tt $(($argument:expr))?),* $(,)? }) => {
        Shape::Record(size_of::<$binding>(), &[$(Field {
            name: stringify!($name),
            offset: std::mem::offset_of!($binding, $name),
            shape: record!(@shape $binding, $name, $kind $(($argument))?),
        }),*])
    };
    (@shape $binding:ty, $name:ident, {$shape:expr}) => { $shape };
    (@shape $binding:ty, $name:ident, $($kind:tt)+) => {
        Shape::Scalar($crate::syscalls::types::size_of_member(|whole: $binding| whole.$name), $($kind)+)
    };
}
pub(super) use record;

pub(super) const fn size_of_member<Whole, Member>(_: fn(Whole) -> Member) -> usize {
    size_of::<Member>()
}
