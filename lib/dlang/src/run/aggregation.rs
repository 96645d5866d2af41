//! The values of aggregations: gathering, sorting and printing them.

use super::Budget;
use crate::Options;
use crate::ir::{Code, Function, Shape};
use crate::print::{Buckets, Datum, Figure, Format, print_column};
use foldhash::fast::RandomState;
use std::cmp::Ordering;
use std::collections::hash_map::{Entry, HashMap};
use std::io;

/// The bytes that a row costs in the tables and the allocator, beyond the text of its keys.
const ROW_COST: usize = 192;
const KEY_COST: usize = 48;
const BUCKET_COST: usize = 48;

/// How much text is gathered before it is written. A histogram's text is many times the size of
/// its row.
const PIECE: usize = 64 << 10;

type Keys = Vec<Datum>;

/// Where rows are printed: some text, and what to do with it when there is much.
pub struct Sink<'a> {
    pub text: &'a mut Vec<u8>,
    pub spill: &'a mut dyn FnMut(&mut Vec<u8>) -> io::Result<()>,
}

/// What is kept for one tuple of keys.
#[derive(Default)]
struct Tally {
    count: i64,
    /// The sum, or the least or greatest value.
    total: i128,
    squares: u128,
    buckets: Buckets,
}

static EMPTY: Tally = Tally {
    count: 0,
    total: 0,
    squares: 0,
    buckets: Buckets::new(),
};

impl Tally {
    /// Gives false, and adds nothing, if the value's bucket is missing.
    #[inline]
    fn add_in_place(&mut self, function: &Function, [value, weight]: [i64; 2]) -> bool {
        let wide = i128::from(value);
        match function {
            Function::Histogram(scale) => {
                let Some(count) = self.buckets.get_mut(&scale.bucket(value)) else {
                    return false;
                };
                *count = count.wrapping_add(weight);
            }
            Function::Minimum | Function::Maximum if self.count == 0 => self.total = wide,
            Function::Minimum => self.total = self.total.min(wide),
            Function::Maximum => self.total = self.total.max(wide),
            _ => {
                self.total += wide;
                self.squares = self.squares.saturating_add(wide.unsigned_abs().pow(2));
            }
        }
        self.count += 1;
        true
    }

    /// The value; for a histogram, the weighted sum that it is sorted by.
    fn number(&self, function: &Function) -> i128 {
        let count = self.count.max(1);
        let mean = self.total / i128::from(count);
        match function {
            Function::Average => mean,
            Function::Deviation => {
                let mean_square = self.squares / count as u128;
                (mean_square.saturating_sub(mean.unsigned_abs().pow(2))).isqrt() as i128
            }
            Function::Histogram(scale) => {
                (self.buckets.iter()).fold(0, |sum, (&bucket, &count)| {
                    sum.saturating_add(i128::from(scale.value(bucket)) * i128::from(count))
                })
            }
            _ => (self.total as i64).into(),
        }
    }

    /// Histograms with equal sums are told apart by their counts of zeros.
    fn rank(&self, function: &Function) -> (i128, i64) {
        let zeros = match function {
            Function::Histogram(scale) => self.buckets.get(&scale.bucket(0)).copied(),
            _ => None,
        };
        (self.number(function), zeros.unwrap_or(0))
    }
}

struct Table {
    /// Keys may be text that a server was sent, so the hash is seeded.
    rows: HashMap<Keys, Tally, RandomState>,
    divisor: i64,
    was_printed: bool,
}

pub struct Aggregations {
    tables: Vec<Table>,
    /// The keys of the next sample.
    pub keys: Keys,
    pub budget: Budget,
}

fn row_cost(keys: &[Datum]) -> usize {
    ROW_COST + (keys.iter().map(|key| KEY_COST + key.bytes().len())).sum::<usize>()
}

impl Aggregations {
    pub fn new(code: &Code) -> Self {
        let table = |_| Table {
            rows: HashMap::default(),
            divisor: 1,
            was_printed: false,
        };
        Self {
            tables: code.aggregations.iter().map(table).collect(),
            keys: Keys::new(),
            budget: Budget::default(),
        }
    }

    /// `sample` is a value and its weight. It is dropped if it needs memory past `cap`.
    #[inline]
    pub fn add(&mut self, index: usize, function: &Function, sample: [i64; 2], cap: usize) {
        let row = self.tables[index].rows.get_mut(&self.keys);
        if !row.is_some_and(|row| row.add_in_place(function, sample)) {
            self.add_with_room(index, function, sample, cap);
        }
    }

    #[cold]
    fn add_with_room(&mut self, index: usize, function: &Function, sample: [i64; 2], cap: usize) {
        let entry = self.tables[index].rows.entry(self.keys.clone());
        let row = match &entry {
            Entry::Occupied(_) => 0,
            Entry::Vacant(row) => row_cost(row.key()),
        };
        let bucket = match function {
            Function::Histogram(scale) => Some(scale.bucket(sample[0])),
            _ => None,
        };
        if (self.budget).take(row + bucket.map_or(0, |_| BUCKET_COST), cap) {
            let tally = entry.or_default();
            tally.buckets.extend(bucket.map(|it| (it, 0)));
            tally.add_in_place(function, sample);
        }
    }

    pub fn clear(&mut self, index: usize) {
        for tally in self.tables[index].rows.values_mut() {
            self.budget.used -= std::mem::take(tally).buckets.len() * BUCKET_COST;
        }
    }

    pub fn normalize(&mut self, index: usize, divisor: i64) {
        self.tables[index].divisor = divisor;
    }

    /// Keeps the `count` highest rows, or the lowest if it is negative.
    pub fn truncate(&mut self, code: &Code, index: usize, count: i64) {
        let mut options = Options::default();
        options.language.sort_reversed = count > 0;
        let sorted = self.sorted(code, &[index], &options).into_iter();
        let doomed: Vec<Keys> = sorted
            .skip(count.unsigned_abs() as usize)
            .cloned()
            .collect();
        for keys in doomed {
            let tally = self.tables[index].rows.remove(&keys).unwrap_or_default();
            self.budget.used -= row_cost(&keys) + tally.buckets.len() * BUCKET_COST;
        }
    }

    fn tally(&self, index: usize, keys: &Keys) -> &Tally {
        self.tables[index].rows.get(keys).unwrap_or(&EMPTY)
    }

    /// The keys that any of these aggregations has, in the order to print.
    fn sorted(&self, code: &Code, indices: &[usize], options: &Options) -> Vec<&Keys> {
        let options = &options.language;
        let columns = starting_at(options.sort_column, indices.len());
        let ranks = |keys| -> Vec<_> {
            let rank =
                |index: usize| (self.tally(index, keys)).rank(&code.aggregations[index].function);
            columns
                .clone()
                .map(|column| rank(indices[column]))
                .collect()
        };
        let all = indices
            .iter()
            .flat_map(|&index| self.tables[index].rows.keys());
        let mut rows: Vec<_> = all.map(|keys| (ranks(keys), keys)).collect();
        let shapes = &code.aggregations[indices[0]].keys;
        rows.sort_unstable_by(|(a_ranks, a), (b_ranks, b)| {
            let by_keys = || {
                let order = starting_at(options.sort_key, shapes.len());
                let mut orders = order.map(|key| compare(&a[key], &b[key], shapes[key]));
                orders.find(|it| it.is_ne()).unwrap_or(Ordering::Equal)
            };
            match options.sort_by_key {
                true => by_keys(),
                false => a_ranks.cmp(b_ranks).then_with(by_keys),
            }
        });
        rows.dedup_by(|a, b| a.1 == b.1);
        if options.sort_reversed {
            rows.reverse();
        }
        rows.into_iter().map(|row| row.1).collect()
    }

    pub fn print_rows(
        &self,
        sink: &mut Sink,
        code: &Code,
        indices: &[usize],
        format: Option<&Format>,
        options: &Options,
    ) -> io::Result<()> {
        let shapes = &code.aggregations[indices[0]].keys;
        for keys in self.sorted(code, indices, options) {
            let out = &mut *sink.text;
            if out.len() >= PIECE {
                (sink.spill)(out)?;
            }
            let figure = |&index: &usize| {
                let (tally, divisor) = (self.tally(index, keys), self.tables[index].divisor);
                match &code.aggregations[index].function {
                    Function::Histogram(scale) => Figure::Histogram(scale, &tally.buckets, divisor),
                    other => Figure::Number((tally.number(other) / i128::from(divisor)) as i64),
                }
            };
            let figures: Vec<_> = indices.iter().map(figure).collect();
            let keys = keys.iter().zip(shapes.iter().copied());
            if let Some(format) = format {
                format.print(out, keys, &figures, options);
            } else {
                keys.for_each(|(key, shape)| print_column(out, key, shape, options));
                figures.iter().for_each(|figure| figure.print(out));
                out.push(b'\n');
            }
        }
        Ok(())
    }

    pub fn printa(
        &mut self,
        sink: &mut Sink,
        code: &Code,
        indices: &[usize],
        format: Option<&Format>,
        options: &Options,
    ) -> io::Result<()> {
        if format.is_none() {
            sink.text.push(b'\n');
        }
        for &index in indices {
            self.tables[index].was_printed = true;
        }
        self.print_rows(sink, code, indices, format, options)
    }

    /// Those that have rows, and that `printa` never printed.
    pub fn remaining(&self) -> Vec<usize> {
        let is_left = |table: &Table| !table.was_printed && !table.rows.is_empty();
        Vec::from_iter((0..self.tables.len()).filter(|&index| is_left(&self.tables[index])))
    }
}

/// The numbers in `0..count`, starting at `first` and wrapping round.
fn starting_at(first: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    let first = if first < count { first } else { 0 };
    (first..count).chain(0..first)
}

fn compare(a: &Datum, b: &Datum, shape: Shape) -> Ordering {
    match shape {
        Shape::Int(int) => int.number(a.number()).cmp(&int.number(b.number())),
        _ => a.cmp(b),
    }
}
