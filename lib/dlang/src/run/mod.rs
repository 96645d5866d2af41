//! The evaluator, and the state that lasts between firings.

mod actions;
mod aggregation;
mod builtins;
mod destructive;
mod dynamic;
mod evaluate;
mod memory;
mod printer;
mod routines;
mod session;
mod speculation;
mod strings;
mod thread_facts;

pub use session::{ProbeId, Session};

/// Why a clause could not go on.
#[derive(Clone, Copy, Debug)]
enum Fault {
    /// In the script's own memory.
    BadAddress(u64),
    BadProcessAddress(u64),
    IllegalOperation,
    DivideByZero,
    OutOfScratch,
    /// `speculate` had no open speculation. That ends the clause, and is no error.
    NoSpeculation,
}

type Outcome<T> = Result<T, Fault>;

impl Fault {
    /// `arg4` and `arg5` of `ERROR`.
    fn kind_and_value(self) -> [u64; 2] {
        match self {
            Self::BadAddress(address) | Self::BadProcessAddress(address) => [1, address],
            Self::IllegalOperation | Self::NoSpeculation => [3, 0],
            Self::DivideByZero => [4, 0],
            Self::OutOfScratch => [5, 0],
        }
    }

    fn description(self) -> String {
        match self {
            Self::BadAddress(address) | Self::BadProcessAddress(address) => {
                format!("invalid address ({address:#x})")
            }
            Self::IllegalOperation | Self::NoSpeculation => "illegal operation".to_owned(),
            Self::DivideByZero => "divide-by-zero".to_owned(),
            Self::OutOfScratch => "out of scratch space".to_owned(),
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::BadAddress(address) => memory::advice(address),
            Self::OutOfScratch => "; copy less, or raise -x scratchsize",
            _ => "",
        }
    }
}

/// Memory that is counted against a cap, and what did not fit.
#[derive(Default)]
struct Budget {
    used: usize,
    drops: u64,
}

impl Budget {
    /// Takes `bytes`, or counts a drop.
    fn take(&mut self, bytes: usize, cap: usize) -> bool {
        let fits = self.used + bytes <= cap;
        match fits {
            true => self.used += bytes,
            false => self.drops += 1,
        }
        fits
    }
}
