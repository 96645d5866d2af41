//! The processors and calling conventions that values can be captured on.

use anyhow::{Result, bail};
use object::{Architecture, Object};

/// A processor and its calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// x86_64, with the System V convention.
    X86_64,
    /// MIPS.
    Mips {
        /// Its convention.
        abi: MipsAbi,
        /// Its byte order.
        is_big_endian: bool,
    },
}

/// A calling convention of MIPS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MipsAbi {
    /// Registers and pointers have 32 bits.
    O32,
    /// Registers have 64 bits, and pointers 32.
    N32,
    /// Registers and pointers have 64 bits.
    N64,
}

impl Machine {
    pub(crate) fn of<'data>(elf: &impl Object<'data>) -> Result<Self> {
        let abi = match elf.architecture() {
            Architecture::X86_64 => return Ok(Self::X86_64),
            Architecture::Mips => MipsAbi::O32,
            Architecture::Mips64_N32 => MipsAbi::N32,
            Architecture::Mips64 => MipsAbi::N64,
            other => bail!("values can be captured on x86_64 and MIPS, and this is {other:?}"),
        };
        let is_big_endian = !elf.is_little_endian();
        Ok(Self::Mips { abi, is_big_endian })
    }

    fn mips_abi(self) -> Option<MipsAbi> {
        match self {
            Self::X86_64 => None,
            Self::Mips { abi, .. } => Some(abi),
        }
    }

    pub(crate) fn is_big_endian(self) -> bool {
        matches!(self, Self::Mips { is_big_endian, .. } if is_big_endian)
    }

    pub(crate) fn pointer_bytes(self) -> u64 {
        match self.mips_abi() {
            Some(MipsAbi::O32 | MipsAbi::N32) => 4,
            Some(MipsAbi::N64) | None => 8,
        }
    }

    pub(crate) fn register_bytes(self) -> u64 {
        match self.mips_abi() {
            Some(MipsAbi::O32) => 4,
            _ => 8,
        }
    }

    /// The DWARF numbers of the registers that take integer arguments, in order.
    pub(crate) fn argument_registers(self) -> &'static [u8] {
        match self.mips_abi() {
            None => &[5, 4, 1, 2, 8, 9],
            Some(MipsAbi::O32) => &[4, 5, 6, 7],
            Some(_) => &[4, 5, 6, 7, 8, 9, 10, 11],
        }
    }

    /// Likewise for floating point, where the runtime can read them.
    pub(crate) fn float_registers(self) -> &'static [u8] {
        match self {
            Self::X86_64 => &[17, 18, 19, 20, 21, 22, 23, 24],
            Self::Mips { .. } => &[],
        }
    }

    pub(crate) fn result_register(self) -> u8 {
        match self {
            Self::X86_64 => 0,
            Self::Mips { .. } => 2,
        }
    }
}
