//! Follows `setjmp` and `longjmp`, to tell at once which calls a jump leaves.

use rustc_hash::FxHashMap;

/// Buffers on the heap may each be used once, so the table is emptied at this size.
const MAX_BUFFERS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub enum Part {
    Sets,
    Jumps,
}

impl Part {
    /// What a function with these names does. glibc's other kinds of `setjmp` lead to `__sigsetjmp`.
    pub fn of(names: &[String]) -> Option<Self> {
        names.iter().find_map(|name| match name.as_str() {
            "setjmp" | "__sigsetjmp" => Some(Self::Sets),
            "longjmp" | "siglongjmp" | "__longjmp_chk" => Some(Self::Jumps),
            _ => None,
        })
    }
}

/// By thread and buffer, the stack pointer that a jump restores. glibc scrambles the one in the buffer.
#[derive(Default)]
pub struct Targets(FxHashMap<(u32, u64), u64>);

impl Targets {
    /// Takes a call, and the stack pointer after its return. Gives that of a jump's target.
    pub fn follow(&mut self, part: Part, tid: u32, buffer: u64, sp: u64) -> Option<u64> {
        if let Part::Jumps = part {
            return self.0.get(&(tid, buffer)).copied();
        } else if self.0.len() == MAX_BUFFERS {
            self.0.clear();
        }
        self.0.insert((tid, buffer), sp);
        None
    }
}
