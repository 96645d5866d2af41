//! One `--fail-if`: `PATTERN:COLUMN>LIMIT`.

use crate::column::Column;
use clap::ValueEnum;
use std::str::FromStr;
use trtools_format::pattern::Matcher;

const FORM: &str =
    "write PATTERN:COLUMN>LIMIT in quotes, as in 'parse:p99>+20%' or 'malloc:calls>1000'";

/// A limit on one column of some functions.
#[derive(Clone, Debug)]
pub struct Rule {
    /// As the user wrote it.
    pub text: String,
    pub pattern: String,
    pub column: Column,
    limit: Limit,
}

/// Amounts are calls or nanoseconds.
#[derive(Clone, Copy, Debug)]
enum Limit {
    Plain(u64),
    Growth(u64),
    Percent(f64),
}

impl Rule {
    /// Whether it needs a run to compare with.
    pub fn is_on_growth(&self) -> bool {
        !matches!(self.limit, Limit::Plain(_))
    }

    pub fn is_broken(&self, before: u64, after: u64) -> bool {
        let growth = after.saturating_sub(before);
        match self.limit {
            Limit::Plain(most) => after > most,
            Limit::Growth(most) => growth > most,
            Limit::Percent(most) => growth as f64 * 100.0 > before as f64 * most,
        }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (subject, limit) = text.rsplit_once('>').ok_or(FORM)?;
        let (pattern, column) = subject.rsplit_once(':').ok_or(FORM)?;
        let (pattern, column) = (pattern.trim().to_owned(), column.trim());
        let known = Column::from_str(column, true).ok();
        let column = known.filter(|&it| it != Column::Name).ok_or_else(|| {
            format!("`{column}` is not calls, total, self, min, median, p99 or max; {FORM}")
        })?;
        Matcher::new(std::slice::from_ref(&pattern)).map_err(|error| format!("{error:#}"))?;
        Ok(Self {
            text: text.trim().to_owned(),
            pattern,
            column,
            limit: Limit::parse(limit.trim(), column)?,
        })
    }
}

impl Limit {
    fn parse(text: &str, column: Column) -> Result<Self, String> {
        let amount = |text: &str| match column {
            Column::Calls => (text.trim().parse().ok().filter(|_| !text.starts_with('+')))
                .ok_or_else(|| format!("`{text}` is not a number of calls; {FORM}")),
            _ => trtools_cli::parse_time(text),
        };
        if text.trim_start_matches('+').starts_with('-') {
            return Err(
                "a limit can't be negative; to catch a fall, swap BEFORE and AFTER, \
                and write it like +5%"
                    .to_owned(),
            );
        }
        let Some(growth) = text.strip_prefix('+') else {
            let percent = text.strip_suffix('%');
            return match percent.is_some_and(|it| it.trim().parse::<f64>().is_ok()) {
                true => Err(format!("a percentage is of growth; write it as `+{text}`")),
                false => amount(text).map(Self::Plain),
            };
        };
        let Some(percent) = growth.strip_suffix('%') else {
            return amount(growth).map(Self::Growth);
        };
        let percent = percent.trim().parse().ok();
        (percent
            .filter(|it: &f64| it.is_finite() && *it >= 0.0)
            .map(Self::Percent))
        .ok_or_else(|| format!("`{text}` is not a percentage; write one like +20%"))
    }
}
