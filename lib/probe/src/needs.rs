//! What a probe must capture, if its thread is not to stop.

use trtools_runtime::layout::capture::{
    AS_INT, COPY_BYTES, COPY_MESSAGES, COPY_TEXT, COPY_VECTORS, ONE,
};

/// A general register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub(crate) u32);

impl Register {
    /// The one with a result, or with the number of a system call that is about to be made.
    pub const RESULT: Self = Self(0);
    /// The stack pointer. At a function's entry or exit, it points to the return address.
    pub const STACK: Self = Self(7);
    /// Those with a function's first arguments.
    pub const OF_FUNCTION: [Self; 6] = [Self(5), Self(4), Self(1), Self(2), Self(8), Self(9)];
    /// Those with a system call's arguments. They are the same after the call.
    pub const OF_SYSCALL: [Self; 6] = [Self(5), Self(4), Self(1), Self(10), Self(8), Self(9)];
}

/// How many bytes to copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Length {
    count: u32,
    unit: u32,
    most: u32,
}

impl Length {
    /// So many.
    pub fn fixed(bytes: usize) -> Self {
        let most = bytes.try_into().unwrap_or(u32::MAX);
        Self {
            count: ONE,
            unit: most,
            most,
        }
    }

    /// As many as the register says.
    pub fn of(register: Register) -> Self {
        Self {
            count: register.0,
            unit: 1,
            most: u32::MAX,
        }
    }

    /// The same for a register that holds an `int`.
    pub(crate) fn of_int(register: Register) -> Self {
        Self {
            count: register.0 | AS_INT,
            ..Self::of(register)
        }
    }

    /// For so many items of `size` bytes each.
    pub(crate) fn times(self, size: usize) -> Self {
        let size = size as u32;
        Self {
            unit: self.unit.saturating_mul(size),
            most: self.most.saturating_mul(size),
            ..self
        }
    }

    /// But no more than this.
    pub(crate) fn at_most(self, bytes: usize) -> Self {
        Self {
            most: self.most.min(Self::fixed(bytes).most),
            ..self
        }
    }
}

/// The registers and the memory that a probe's reader will ask for. Other registers read as 0, and
/// other memory can't be read. If the memory is more than a record holds, the thread stops after all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    /// A bit for each, by DWARF number.
    pub(crate) registers: u32,
    /// Each as the words of the runtime's `Step`.
    steps: Vec<[u32; 7]>,
}

impl Needs {
    /// Adds a register.
    pub fn register(&mut self, register: Register) {
        self.registers |= 1 << register.0;
    }

    /// Adds all the general registers.
    pub fn all_registers(&mut self) {
        self.registers = u16::MAX.into();
    }

    /// Adds a function's argument, at its entry.
    pub fn argument(&mut self, index: usize) {
        match Register::OF_FUNCTION.get(index) {
            Some(&register) => self.register(register),
            None => self.bytes(Register::STACK, 8 * (index as i32 - 5), Length::fixed(8)),
        }
    }

    /// Adds the bytes at an offset from the address in a register.
    pub fn bytes(&mut self, base: Register, offset: i32, length: Length) {
        self.step(COPY_BYTES, base, offset, length, 0);
    }

    /// Adds the C string there, with its NUL, or else its first `most` bytes.
    pub fn text(&mut self, base: Register, offset: i32, most: usize) {
        self.step(COPY_TEXT, base, offset, Length::fixed(most), 0);
    }

    /// Adds an array of `struct iovec`, and `most_data` bytes of each buffer.
    pub(crate) fn vectors(&mut self, base: Register, length: Length, most_data: usize) {
        self.step(COPY_VECTORS, base, 0, length, most_data);
    }

    /// The same for a `struct msghdr`, or an array of `struct mmsghdr`.
    pub(crate) fn messages(&mut self, base: Register, length: Length, most_data: usize) {
        self.step(COPY_MESSAGES, base, 0, length, most_data);
    }

    fn step(&mut self, action: u32, base: Register, offset: i32, length: Length, most_data: usize) {
        let Length { count, unit, most } = length;
        self.register(base);
        self.add_step([
            action,
            base.0,
            offset as u32,
            count,
            unit,
            most,
            Length::fixed(most_data).most,
        ]);
    }

    fn add_step(&mut self, step: [u32; 7]) {
        if !self.steps.contains(&step) {
            self.steps.push(step);
        }
    }

    /// Adds all of another's.
    pub fn include(&mut self, other: &Self) {
        self.registers |= other.registers;
        other.steps.iter().for_each(|&step| self.add_step(step));
    }

    /// Whether it has no register but those of a function's arguments.
    pub(crate) fn is_of_arguments(&self) -> bool {
        (Register::OF_FUNCTION.iter()).fold(self.registers, |left, it| left & !(1 << it.0)) == 0
    }

    /// The words of the runtime's `Recipe`, and of its steps.
    pub(crate) fn recipe(&self) -> impl Iterator<Item = u32> {
        let heading = [self.registers, self.steps.len() as u32];
        heading
            .into_iter()
            .chain(self.steps.iter().flatten().copied())
    }
}
