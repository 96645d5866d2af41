//! The columns that the tables of calls share.

use crate::report::micros;
use crate::screen::Heading;
use serde_json::{Value, json};
use trtools_analysis::{Readable, Row};

/// A column to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Column {
    Calls,
    Total,
    #[value(name = "self")]
    Own,
    Min,
    #[value(alias = "p50")]
    Median,
    P99,
    Max,
    #[value(alias = "function")]
    Name,
}

/// The JSON keys of [`values`].
pub const KEYS: [&str; 10] = [
    "calls", "total_us", "self_us", "min_us", "p50_us", "p99_us", "max_us", "tail", "unwind",
    "stalled",
];

impl Column {
    pub const TIMES: [Self; 6] = [
        Self::Total,
        Self::Own,
        Self::Min,
        Self::Median,
        Self::P99,
        Self::Max,
    ];

    pub fn word(self) -> &'static str {
        [
            "calls", "total", "self", "min", "median", "p99", "max", "name",
        ][self as usize]
    }

    /// Whether it is a sum over the calls, and so is 0 where there are none.
    pub fn is_sum(self) -> bool {
        matches!(self, Self::Calls | Self::Total | Self::Own)
    }

    /// The column's number in a row; names have none.
    pub fn of(self, row: &Row) -> u64 {
        match self {
            Self::Calls => row.calls(),
            Self::Total => row.total,
            Self::Own => row.own,
            Self::Min => row.durations.min(),
            Self::Median => row.durations.median(),
            Self::P99 => row.durations.percentile(99),
            Self::Max => row.durations.max(),
            Self::Name => 0,
        }
    }

    /// A time column's value, unless no call of the row has a duration.
    pub fn time_of(self, row: &Row) -> Option<u64> {
        (row.durations.count() > 0 || row.stalled == 0).then(|| self.of(row))
    }
}

/// The headings of [`cells`]. The column that the table is sorted by always stays in view.
pub fn headings(sort: Column) -> Vec<Heading> {
    const SPARE: [Column; 4] = [Column::Min, Column::P99, Column::Median, Column::Max];
    let time = |column: Column| {
        let turn = (0..).zip(SPARE).find(|it| it.1 == column && column != sort);
        Heading::new(column.word(), 9).spare(column.word(), turn.map(|it| it.0))
    };
    let calls = Heading::new("calls", 11);
    [calls].into_iter().chain(Column::TIMES.map(time)).collect()
}

/// A row's figures, for people.
pub fn cells(row: &Row) -> Vec<String> {
    let times = Column::TIMES.map(|column| time_cell(column.time_of(row)));
    [format!("{:11}", row.calls())]
        .into_iter()
        .chain(times)
        .collect()
}

/// A time, or a dash, under a heading that is 9 wide.
pub fn time_cell(time: Option<u64>) -> String {
    let text = time.map_or("-".to_owned(), |time| Readable(time).to_string());
    format!(" {text:>8}")
}

/// What follows a row's name.
pub fn marks(row: &Row) -> String {
    let marks = [
        (row.tails, "  [tail]"),
        (row.unwinds, "  [unwind]"),
        (row.stalled, "  [stalled]"),
    ];
    marks.iter().filter(|it| it.0 > 0).map(|it| it.1).collect()
}

/// A row's figures, for programs.
pub fn values(row: &Row) -> impl Iterator<Item = Value> {
    let times = Column::TIMES.map(|column| column.time_of(row).map_or(Value::Null, micros));
    let counts = [row.tails, row.unwinds, row.stalled].map(Value::from);
    [json!(row.calls())].into_iter().chain(times).chain(counts)
}
