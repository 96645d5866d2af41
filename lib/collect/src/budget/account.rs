//! Decides when tracing has added too much time, and which functions must go. All times are nanoseconds.

use rustc_hash::FxHashMap;

/// How far a burst may go over the budget before anything is turned off.
const CREDIT: f64 = 2e6;
/// The programs' own time counts as at least this share of the elapsed time,
/// so one that is nearly idle keeps its functions, however short they are.
const LEAST_OWN: f64 = 0.1;
/// The share of the budget that is left to the others when the functions that are kept on take it all.
const LEAST_ROOM: f64 = 0.25;
/// The most by which one step divides the cost. When tracing takes most of
/// the time, the estimate of the rest is poor, and the next step has a better one.
const LARGEST_STEP: f64 = 8.0;
/// A call counts as no longer than this, so that one that was preempted does not make its function long.
pub const LONG: f64 = 20e3;

/// What the events of one function cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cost: f64,
    /// How many calls were seen from entry to exit, and their lengths together.
    pub timed_calls: f64,
    pub length: f64,
}

impl Usage {
    pub fn absorb(&mut self, other: Self) {
        self.cost += other.cost;
        self.timed_calls += other.timed_calls;
        self.length += other.length;
    }

    /// Highest for a function that is both hot and short.
    fn rank(&self) -> f64 {
        let mean = match self.timed_calls {
            0.0 => LONG,
            calls => self.length / calls,
        };
        // The coarse clock reads most short calls as 0.
        self.cost / mean.max(1.0)
    }
}

/// What the events of some stretch of time cost.
#[derive(Debug, Default)]
pub struct Load {
    /// The functions that may be turned off, by their index in the catalog.
    pub functions: FxHashMap<u32, Usage>,
    /// The cost of those that must stay on.
    pub kept: f64,
}

impl Load {
    pub fn absorb(&mut self, other: &Self) {
        self.kept += other.kept;
        for (&function, &usage) in &other.functions {
            self.functions.entry(function).or_default().absorb(usage);
        }
    }

    pub fn total(&self) -> f64 {
        self.kept + self.functions.values().map(|it| it.cost).sum::<f64>()
    }

    /// The functions that must go for the others to cost at most `room`, the shortest and hottest first.
    fn choose(&self, room: f64) -> Vec<u32> {
        let mut ranked = Vec::from_iter(&self.functions);
        ranked.sort_by(|a, b| (b.1.rank().total_cmp(&a.1.rank())).then(a.0.cmp(b.0)));
        let mut left = room;
        let mut chosen = Vec::new();
        for (&function, usage) in ranked.into_iter().rev() {
            match usage.cost <= left {
                true => left -= usage.cost,
                false => chosen.push(function),
            }
        }
        chosen.reverse();
        chosen
    }
}

/// The time that tracing has added, against what it was allowed.
#[derive(Clone)]
pub struct Account {
    share: f64,
    /// How much more it may add, at most [`CREDIT`].
    balance: f64,
    /// The same, if only the functions that are kept on counted.
    balance_of_kept: f64,
}

impl Account {
    pub fn new(share: f64) -> Self {
        Self {
            share,
            balance: CREDIT,
            balance_of_kept: CREDIT,
        }
    }

    /// A cost that is within the budget, whatever the programs did in this `elapsed` time.
    pub fn least_allowance(share: f64, elapsed: f64) -> f64 {
        share * LEAST_OWN * elapsed
    }

    /// Charges a load that was part of the time `used`, within the time `elapsed`.
    /// Returns the functions to turn off.
    pub fn charge(&mut self, load: &Load, used: f64, elapsed: f64) -> Vec<u32> {
        let total = load.total();
        let allowance =
            (self.share * (used - total)).max(Self::least_allowance(self.share, elapsed));
        self.balance_of_kept = CREDIT.min(self.balance_of_kept + allowance - load.kept);
        self.balance = CREDIT.min(self.balance + allowance - total);
        if self.balance >= 0.0 {
            return Vec::new();
        }
        self.balance = 0.0;
        let room = (allowance - load.kept).max(allowance * LEAST_ROOM);
        load.choose(room.max((total - load.kept) / LARGEST_STEP))
    }

    /// Whether the functions that are kept on have by themselves gone far over the budget.
    pub fn is_hopeless(&self) -> bool {
        self.balance_of_kept < -CREDIT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: f64 = 100e6;

    /// Each function's cost in percent of the window, and the length of its calls.
    fn load(kept: f64, functions: &[(f64, f64)]) -> Load {
        let usage = |&(percent, length): &(f64, f64)| Usage {
            cost: percent * WINDOW / 100.0,
            timed_calls: 1.0,
            length,
        };
        Load {
            functions: (0..).zip(functions.iter().map(usage)).collect(),
            kept: kept * WINDOW / 100.0,
        }
    }

    fn chosen(load: &Load) -> Vec<u32> {
        Account::new(0.1).charge(load, WINDOW, WINDOW)
    }

    #[test]
    fn what_fits_stays_on() {
        assert_eq!(chosen(&load(0.0, &[(4.0, 10.0), (5.0, 10.0)])), [0; 0]);
    }

    #[test]
    fn of_equally_hot_functions_the_shortest_go() {
        let nested = load(0.0, &[(6.0, 300.0), (6.0, 20.0), (6.0, 100.0)]);
        assert_eq!(chosen(&nested), [1, 2]);
    }

    #[test]
    fn a_short_function_that_is_rare_stays_on() {
        assert_eq!(chosen(&load(0.0, &[(0.5, 1.0), (40.0, 200.0)])), [1]);
    }

    #[test]
    fn rare_functions_stay_on_though_the_kept_ones_take_the_whole_budget() {
        let (crowded, mut account) = (load(30.0, &[(0.1, 50.0), (9.0, 50.0)]), Account::new(0.1));
        assert_eq!(account.charge(&crowded, WINDOW, WINDOW), [1]);
        assert!(account.is_hopeless());
    }

    #[test]
    fn a_small_excess_is_allowed_for_a_while() {
        let (over, mut account) = (load(0.0, &[(10.5, 50.0)]), Account::new(0.1));
        assert_eq!(account.charge(&over, WINDOW, WINDOW), [0; 0]);
        assert_eq!(account.charge(&over, WINDOW, WINDOW), [0]);
    }

    #[test]
    fn a_program_that_mostly_sleeps_is_held_to_its_cpu_time_unless_nearly_idle() {
        let charge = |percent: f64| {
            let load = load(0.0, &[(percent, 50.0)]);
            Account::new(0.1).charge(&load, 2.0 * load.total(), WINDOW)
        };
        assert_eq!((charge(5.0), charge(0.9)), (vec![0], vec![]));
    }
}
