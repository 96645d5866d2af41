//! The unwind tables (`.eh_frame`) of an x86_64 module. Addresses of code are the file's own.

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian};
use gimli::{EvaluationResult, RegisterRule, UnwindContext, UnwindExpression, UnwindSection};
use object::{Object, ObjectSection};
use std::cell::OnceCell;
use std::ops::Range;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;

/// The registers of one frame, by DWARF number.
pub type RegisterValues = [u64; 17];

/// The place of `%rbp` in [`RegisterValues`].
pub const DWARF_FRAME_POINTER: usize = 6;
/// The place of `%rsp`.
pub const DWARF_STACK_POINTER: usize = 7;
/// The place of the frame's instruction pointer.
pub const DWARF_RETURN_ADDRESS: usize = 16;

/// A module's tables. Each entry describes one stretch of code: a function, or a cold part of one.
pub struct Frames {
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// Each entry's first address and its offset in `bytes`, sorted when first needed.
    index: OnceCell<Vec<(u64, usize)>>,
}

impl Frames {
    pub(crate) fn of<'data>(elf: &impl Object<'data>) -> Self {
        let section = elf.section_by_name(".eh_frame");
        let address = section.as_ref().map_or(0, |section| section.address());
        let bytes = section.and_then(|section| section.data().ok());
        Self {
            bytes: bytes.unwrap_or_default().to_vec(),
            bases: BaseAddresses::default().set_eh_frame(address),
            index: OnceCell::new(),
        }
    }

    fn table(&self) -> EhFrame<Bytes<'_>> {
        EhFrame::new(&self.bytes, LittleEndian)
    }

    fn index(&self) -> &[(u64, usize)] {
        self.index.get_or_init(|| {
            let table = self.table();
            let (mut index, mut entries) = (Vec::new(), table.entries(&self.bases));
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
                {
                    index.push((entry.initial_address(), entry.offset()));
                }
            }
            index.sort_unstable();
            index
        })
    }

    /// The first addresses of the entries that begin in `range`.
    pub(crate) fn starts_within(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        let index = self.index();
        let later = &index[index.partition_point(|it| it.0 < range.start)..];
        (later.iter().map(|it| it.0)).take_while(move |&start| start < range.end)
    }

    fn entry(&self, address: u64) -> Option<Entry<'_>> {
        let (table, index) = (self.table(), self.index());
        let &(_, offset) = index[..index.partition_point(|it| it.0 <= address)].last()?;
        let offset = EhFrameOffset(offset);
        (table.fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset))
            .ok()
            .filter(|entry| entry.contains(address))
    }

    /// The stretch of code that the entry for `address` describes.
    pub(crate) fn extent(&self, address: u64) -> Option<Range<u64>> {
        (self.entry(address)).map(|entry| entry.initial_address()..entry.end_address())
    }

    /// Whether an exception can land in the stretch of code around `address`.
    pub(crate) fn has_landing_pads(&self, address: u64) -> bool {
        self.entry(address).is_some_and(|it| it.lsda().is_some())
    }

    /// Whether a jump from one entry's code to another's goes to a cold part of the
    /// same function, and so is not a tail call. There are two signs. A tail call never
    /// leaves a frame on the stack. And gcc puts a cold part's entry right after its
    /// function's, although the linker puts its code at a lower address.
    pub(crate) fn is_jump_to_cold_part(&self, from: u64, to: u64) -> bool {
        const LENGTH_FIELD: usize = 4;
        let follows = |(hot, cold): (Entry, Entry)| {
            hot.offset() + LENGTH_FIELD + hot.entry_len() == cold.offset()
        };
        self.has_frame(from)
            || to < from && self.entry(from).zip(self.entry(to)).is_some_and(follows)
    }

    /// Whether the stack is known to hold more than the return address at `address`.
    fn has_frame(&self, address: u64) -> bool {
        let bare = CfaRule::RegisterAndOffset {
            register: gimli::X86_64::RSP,
            offset: 8,
        };
        let (table, mut context) = (self.table(), UnwindContext::new());
        self.entry(address).is_some_and(|entry| {
            (entry.unwind_info_for_address(&table, &self.bases, &mut context, address))
                .is_ok_and(|row| *row.cfa() != bare)
        })
    }

    /// From the `registers` of a frame that is at `address`, gives its caller's registers,
    /// and whether a signal interrupted that caller. The caller's instruction pointer is 0
    /// where the stack ends. `read_word` reads the process's memory.
    pub fn unwind(
        &self,
        address: u64,
        registers: &RegisterValues,
        read_word: impl Fn(u64) -> Option<u64>,
    ) -> Option<(RegisterValues, bool)> {
        let (table, mut context, entry) =
            (self.table(), UnwindContext::new(), self.entry(address)?);
        let row =
            (entry.unwind_info_for_address(&table, &self.bases, &mut context, address)).ok()?;
        let value = |register: gimli::Register| registers.get(usize::from(register.0)).copied();
        let evaluate = |expression: &UnwindExpression<usize>, initial: Option<u64>| {
            let mut machine = (expression.get(&table).ok()?).evaluation(entry.cie().encoding());
            machine.set_max_iterations(1000);
            initial.inspect(|&value| machine.set_initial_value(value));
            let mut state = machine.evaluate();
            loop {
                state = match state.ok()? {
                    EvaluationResult::Complete => return machine.value_result()?.to_u64(!0).ok(),
                    EvaluationResult::RequiresMemory { address, .. } => {
                        machine.resume_with_memory(gimli::Value::Generic(read_word(address)?))
                    }
                    EvaluationResult::RequiresRegister { register, .. } => {
                        machine.resume_with_register(gimli::Value::Generic(value(register)?))
                    }
                    _ => return None,
                };
            }
        };
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                value(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = *registers;
        (caller[DWARF_STACK_POINTER], caller[DWARF_RETURN_ADDRESS]) = (frame, 0);
        for (register, rule) in row.registers() {
            let restored = match rule {
                RegisterRule::Offset(offset) => read_word(frame.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => value(*other),
                RegisterRule::Expression(place) => {
                    evaluate(place, Some(frame)).and_then(&read_word)
                }
                RegisterRule::ValExpression(expression) => evaluate(expression, Some(frame)),
                _ => None,
            };
            if let Some((slot, restored)) = caller.get_mut(usize::from(register.0)).zip(restored) {
                *slot = restored;
            }
        }
        Some((caller, entry.is_signal_trampoline()))
    }
}
