//! Where in a process a module's stubs can go.

use crate::Plan;
use std::ops::Range;

const PAGE: u64 = 4096;
/// Less than a jump's, to stay clear of the sanitizers' shadow memory at 2 GB.
const REACH: u64 = 0x7000_0000;
/// Below this, a null pointer must still fault.
const LOWEST: u64 = 1 << 20;

/// As [`room_beside`], but in open space far below the module, if there is any.
/// The program's own mappings then lie where they would have.
pub fn room_apart(plan: &Plan, bias: u64, bytes: u64, taken: &[Range<u64>]) -> Option<u64> {
    const MARGIN: u64 = 1 << 24;
    let (low, high) = (
        plan.extent.start.wrapping_add(bias),
        plan.extent.end.wrapping_add(bias),
    );
    // A program that is not position-independent has its heap in the low addresses.
    let floor = high
        .checked_sub(REACH)
        .filter(|&it| it > u32::MAX.into())?
        .next_multiple_of(PAGE);
    let is_open = |&start: &u64| {
        taken
            .iter()
            .all(|it| it.end + PAGE <= start || start + bytes + PAGE <= it.start)
    };
    (floor..low.saturating_sub(bytes + MARGIN))
        .step_by(MARGIN as usize / 16)
        .find(is_open)
}

/// The start of `bytes` within reach of a module, in a gap between the `taken` ranges.
/// Those are in order, and the new one is added to them.
pub fn room_beside(plan: &Plan, bias: u64, bytes: u64, taken: &mut Vec<Range<u64>>) -> Option<u64> {
    /// The first stack grows down into the gap above all else.
    const STACK_ROOM: u64 = 1 << 27;
    const HIGHEST: u64 = (1 << 47) - PAGE;
    let (low, high) = (
        plan.extent.start.wrapping_add(bias),
        plan.extent.end.wrapping_add(bias),
    );
    let (floor, ceiling) = (
        high.saturating_sub(REACH).max(LOWEST),
        low.saturating_add(REACH),
    );
    let ends = [0].into_iter().chain(taken.iter().map(|it| it.end));
    let gaps = ends.zip(
        taken
            .iter()
            .map(|it| it.start)
            .take_while(|&start| start < HIGHEST),
    );
    let top_of = |(start, end): (u64, u64), ceiling: u64| {
        let top = (end.min(ceiling) & !(PAGE - 1)).checked_sub(bytes)?;
        (top >= start.max(floor)).then_some(top)
    };
    // The heap grows up from an executable, so a place above is as far away as can be.
    let below = gaps.clone().filter_map(|gap| top_of(gap, low)).last();
    let above =
        gaps.filter_map(|(start, end)| top_of((start, end.saturating_sub(STACK_ROOM)), ceiling));
    let start = below.or(above.last())?;
    taken.insert(
        taken.partition_point(|it| it.start < start),
        start..start + bytes,
    );
    Some(start)
}
