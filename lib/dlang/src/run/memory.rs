//! The script's own address space, in which every access is checked.
//!
//! An address names an object and an offset in it, so running off one object
//! never reaches another. Like a kernel's, these addresses have their top bit
//! set, and no address of the process is among them.

use super::dynamic::Dynamic;
use super::{Fault, Outcome};
use crate::ir::{Cell, Code};
use byteorder::{ByteOrder, LittleEndian};
use std::ops::Range;

const OFFSET_BITS: u32 = 28;
const SPACE_SHIFT: u32 = 60;

/// The room after a short string. Scripts index past its end, as DTrace's fixed arrays allow.
const STRING_PADDING: usize = 256;

/// The top four bits of an address.
#[derive(Clone, Copy)]
pub enum Space {
    Zeros = 8,
    Literal,
    Variable,
    Element,
    Scratch,
}

impl Space {
    pub fn address(self, index: usize) -> u64 {
        (self as u64) << SPACE_SHIFT | u64::from(index as u32) << OFFSET_BITS
    }

    /// Splits an address into its space, its object and the offset in that.
    #[inline(always)]
    fn of(address: u64) -> Option<(Self, usize, usize)> {
        use Space::*;
        let spaces = [Zeros, Literal, Variable, Element, Scratch];
        let space = *spaces.get((address >> SPACE_SHIFT).wrapping_sub(Zeros as u64) as usize)?;
        let offset = address & ((1 << OFFSET_BITS) - 1);
        Some((
            space,
            (address >> OFFSET_BITS) as u32 as usize,
            offset as usize,
        ))
    }
}

/// The likely cause of a fault at `address`.
pub fn advice(address: u64) -> &'static str {
    match Space::of(address) {
        Some((Space::Scratch, ..)) => "; a copy has the size asked for, and lasts for one firing",
        None if address >= 4096 => "; the process's memory is read with copyin() or copyinstr()",
        _ => "",
    }
}

pub struct Memory {
    zeros: Vec<u8>,
    literals: Vec<Vec<u8>>,
    variables: Vec<Vec<u8>>,
    pub dynamic: Dynamic,
    scratch: Vec<u8>,
    allocations: Vec<Range<usize>>,
    /// The number of this firing's first allocation. Numbers go on counting, so
    /// that a pointer kept from an earlier firing faults.
    first_allocation: u32,
    pub scratch_size: usize,
    string_size: usize,
}

impl Memory {
    pub fn new(code: &Code, string_size: usize, scratch_size: usize) -> Self {
        let literal = |text: &Vec<u8>| {
            let mut bytes = text.clone();
            bytes.resize((text.len() + 1).max(STRING_PADDING.min(string_size)), 0);
            bytes
        };
        let variables = code.variables.iter();
        let largest = variables.clone().map(|variable| variable.size).max();
        Self {
            zeros: vec![0; largest.unwrap_or(0)],
            literals: code.literals.iter().map(literal).collect(),
            variables: (variables.map(|it| vec![0; if it.is_dynamic { 0 } else { it.size }]))
                .collect(),
            dynamic: Dynamic::default(),
            scratch: Vec::new(),
            allocations: Vec::new(),
            first_allocation: 0,
            scratch_size,
            string_size,
        }
    }

    #[inline]
    pub fn end_firing(&mut self) {
        self.first_allocation = (self.first_allocation).wrapping_add(self.allocations.len() as u32);
        self.allocations.clear();
        self.scratch.clear();
    }

    /// Zeroed memory that lasts for this firing.
    pub fn allocate(&mut self, size: u64) -> Outcome<u64> {
        let start = self.scratch.len();
        if size > self.scratch_size.saturating_sub(start) as u64 {
            return Err(Fault::OutOfScratch);
        }
        self.scratch.resize(start + size as usize, 0);
        let number = self.first_allocation as usize + self.allocations.len();
        self.allocations.push(start..self.scratch.len());
        Ok(Space::Scratch.address(number))
    }

    /// A copy of `text` with a NUL after it, whatever its length.
    pub fn new_text(&mut self, text: &[u8]) -> Outcome<u64> {
        let size = (text.len() + 1).max(STRING_PADDING.min(self.string_size));
        let address = self.allocate(size as u64)?;
        self.bytes_mut(address, text.len())?.copy_from_slice(text);
        Ok(address)
    }

    /// The most characters in a string.
    pub fn longest_string(&self) -> usize {
        self.string_size - 1
    }

    pub fn new_string(&mut self, text: &[u8]) -> Outcome<u64> {
        self.new_text(&text[..text.len().min(self.longest_string())])
    }

    fn allocation(&self, number: usize) -> Option<Range<usize>> {
        let index = (number as u32).wrapping_sub(self.first_allocation);
        self.allocations.get(index as usize).cloned()
    }

    /// The bytes from `address` to the end of its object.
    pub fn rest(&self, address: u64) -> Outcome<&[u8]> {
        let find = || {
            let (space, index, offset) = Space::of(address)?;
            let object: &[u8] = match space {
                Space::Zeros => Some(&self.zeros).filter(|_| index == 0)?,
                Space::Literal => self.literals.get(index)?,
                Space::Variable => self.variables.get(index)?,
                Space::Element => self.dynamic.slots.get(index)?,
                Space::Scratch => &self.scratch[self.allocation(index)?],
            };
            object.get(offset..)
        };
        find().ok_or(Fault::BadAddress(address))
    }

    pub fn bytes(&self, address: u64, size: usize) -> Outcome<&[u8]> {
        let rest = self.rest(address)?;
        (rest.get(..size)).ok_or(Fault::BadAddress(address + rest.len() as u64))
    }

    pub fn bytes_mut(&mut self, address: u64, size: usize) -> Outcome<&mut [u8]> {
        self.bytes(address, size)?;
        let fault = Fault::BadAddress(address);
        let (space, index, offset) = Space::of(address).ok_or(fault)?;
        let object: &mut [u8] = match space {
            Space::Zeros | Space::Literal => return Err(fault),
            Space::Variable => &mut self.variables[index],
            Space::Element => &mut self.dynamic.slots[index],
            Space::Scratch => {
                let range = self.allocation(index).ok_or(fault)?;
                &mut self.scratch[range]
            }
        };
        Ok(&mut object[offset..offset + size])
    }

    /// The bytes before a NUL or the end of the object, whatever their number.
    pub fn text(&self, address: u64) -> Outcome<&[u8]> {
        if address == 0 {
            return Ok(&[]);
        }
        let rest = self.rest(address)?;
        Ok(&rest[..memchr::memchr(0, rest).unwrap_or(rest.len())])
    }

    pub fn string(&self, address: u64) -> Outcome<&[u8]> {
        let text = self.text(address)?;
        Ok(&text[..text.len().min(self.longest_string())])
    }

    fn word(&self, address: u64, cell: Cell) -> Outcome<u64> {
        let bytes = self.bytes(address, cell.int.bytes.into())?;
        Ok(LittleEndian::read_uint(bytes, bytes.len()))
    }

    /// A variable or an element that is one whole word, as most are.
    #[inline(always)]
    fn whole_word(&mut self, address: u64, cell: Cell) -> Option<&mut [u8; 8]> {
        let object: &mut [u8] = match Space::of(address).filter(|_| cell.width == 64)? {
            (Space::Variable, index, 0) => self.variables.get_mut(index)?,
            (Space::Element, index, 0) => self.dynamic.slots.get_mut(index)?,
            _ => return None,
        };
        object.first_chunk_mut()
    }

    #[inline(always)]
    pub fn load(&mut self, address: u64, cell: Cell) -> Outcome<u64> {
        if let Some(word) = self.whole_word(address, cell) {
            return Ok(u64::from_le_bytes(*word));
        }
        Ok((cell.int).extend(self.word(address, cell)? >> cell.shift, cell.width))
    }

    /// Stores a value, and returns it as it will be read back.
    #[inline(always)]
    pub fn store(&mut self, address: u64, cell: Cell, value: u64) -> Outcome<u64> {
        match self.whole_word(address, cell) {
            Some(word) => *word = value.to_le_bytes(),
            None => return self.store_part(address, cell, value),
        }
        Ok(value)
    }

    fn store_part(&mut self, address: u64, cell: Cell, value: u64) -> Outcome<u64> {
        // Scripts end a copy of n bytes with `p[n] = 0`. Allow that, since a string ends there
        // anyway.
        let is_nul = cell.int.bytes == 1 && value == 0;
        if is_nul
            && matches!(Space::of(address), Some((Space::Scratch, ..)))
            && self.rest(address)?.is_empty()
        {
            return Ok(0);
        }
        let mask = u64::MAX >> (64 - cell.width) << cell.shift;
        let word = self.word(address, cell)? & !mask | value << cell.shift & mask;
        let size = cell.int.bytes.into();
        (self.bytes_mut(address, size)?).copy_from_slice(&word.to_le_bytes()[..size]);
        Ok(cell.int.extend(value, cell.width))
    }

    pub fn copy(&mut self, to: u64, from: u64, size: usize, is_string: bool) -> Outcome<()> {
        let source = if is_string {
            let text = self.string(from)?;
            text[..text.len().min(size.saturating_sub(1))].to_vec()
        } else if from == Space::Zeros.address(0) {
            Vec::new()
        } else {
            self.bytes(from, size)?.to_vec()
        };
        let (copied, rest) = self.bytes_mut(to, size)?.split_at_mut(source.len());
        copied.copy_from_slice(&source);
        rest.fill(0);
        Ok(())
    }
}
