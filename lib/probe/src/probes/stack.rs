//! Call stacks, and names for addresses.

use super::Probes;
use super::space::{Phase, Space};
use crate::{Memory, Registers};
use trtools_binary::unwind::RegisterValues;
use trtools_binary::unwind::{DWARF_FRAME_POINTER, DWARF_RETURN_ADDRESS, DWARF_STACK_POINTER};

/// An address in a module.
pub struct Symbol {
    /// The module's name.
    pub module: String,
    /// The function, and the offset into it.
    pub function: Option<(String, u64)>,
}

impl Probes {
    /// A stopped thread's instruction pointer, then its return addresses.
    pub fn stack(&mut self, tid: u32, registers: &Registers, limit: usize) -> Vec<u64> {
        let mut stack = Vec::new();
        let Some(space) = self.space_of(tid) else {
            return stack;
        };
        let mut space = space.borrow_mut();
        if space.phase == Phase::Passive {
            space.modules.refresh(tid);
        }
        let mut frame = Some((registers.in_dwarf_order(), true));
        while let Some((values, is_interrupted)) = frame
            && values[DWARF_RETURN_ADDRESS] != 0
            && stack.len() < limit
        {
            stack.push(values[DWARF_RETURN_ADDRESS]);
            // Look up the call, not the address after it: a call that never returns may be
            // its function's last instruction.
            let address = values[DWARF_RETURN_ADDRESS] - u64::from(!is_interrupted);
            frame = (space.unwind(tid, address, &values))
                .or_else(|| Some((by_frame_pointer(values, Memory::of(tid))?, false)));
        }
        stack
    }

    /// The module and function at an address in the thread's process.
    pub fn symbol(&mut self, tid: u32, address: u64) -> Option<Symbol> {
        let space = self.space_of(tid)?;
        let mut space = space.borrow_mut();
        if space.phase == Phase::Passive && space.modules.around(address).is_none() {
            space.modules.refresh(tid);
        }
        let _ = space.load(space.modules.around(address)?, tid);
        space.symbol(address)
    }

    /// What an address is in its module's file, once [`Self::symbol`] has loaded that.
    pub fn address_in_file(&mut self, tid: u32, address: u64) -> Option<u64> {
        let space = self.space_of(tid)?;
        let space = space.borrow();
        Some(space.modules.around(address)?.loaded()?.in_file(address))
    }
}

impl Space {
    fn unwind(
        &self,
        tid: u32,
        address: u64,
        values: &RegisterValues,
    ) -> Option<(RegisterValues, bool)> {
        let placed = self.load(self.modules.around(address)?, tid).ok()?;
        let (address, memory) = (placed.in_file(address), Memory::of(tid));
        placed
            .image
            .frames
            .unwind(address, values, |place| memory.read_u64(place))
            .or_else(|| {
                (placed.image.functions.around(address)).filter(|it| it.range.start == address)?;
                Some((from_first_instruction(*values, memory)?, false))
            })
    }

    fn symbol(&self, address: u64) -> Option<Symbol> {
        let module = self.modules.around(address)?;
        let function = module.loaded().and_then(|placed| {
            let function = placed.image.functions.around(placed.in_file(address))?;
            Some((
                function.names[0].clone(),
                address - placed.address_of(function),
            ))
        });
        let module = module.name.clone();
        Some(Symbol { module, function })
    }

    /// Names an address by its module and function, for a message.
    pub(super) fn describe(&self, address: u64) -> String {
        match self.symbol(address).map(|it| (it.module, it.function)) {
            Some((module, Some((name, offset)))) => format!("{module}`{name}+{offset:#x}"),
            Some((module, None)) => format!("{module}`{address:#x}"),
            None => format!("{address:#x}"),
        }
    }
}

fn from_first_instruction(mut values: RegisterValues, memory: Memory) -> Option<RegisterValues> {
    values[DWARF_RETURN_ADDRESS] = memory.read_u64(values[DWARF_STACK_POINTER])?;
    values[DWARF_STACK_POINTER] += 8;
    Some(values)
}

/// Finds the caller's frame through `%rbp`, for code that has no unwind tables.
fn by_frame_pointer(mut values: RegisterValues, memory: Memory) -> Option<RegisterValues> {
    let frame =
        Some(values[DWARF_FRAME_POINTER]).filter(|&it| it >= values[DWARF_STACK_POINTER])?;
    values[DWARF_FRAME_POINTER] = memory.read_u64(frame)?;
    values[DWARF_RETURN_ADDRESS] = memory.read_u64(frame + 8)?;
    values[DWARF_STACK_POINTER] = frame + 16;
    Some(values)
}
