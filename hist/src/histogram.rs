//! The distribution of some durations.

use crate::report::{Report, micros};
use crate::screen::Screen;
use crate::worst;
use serde_json::{Value, json};
use std::io::{self, Write};
use trtools_analysis::worst::Explanation;
use trtools_analysis::{Durations, Readable};
use trtools_format::events::one_line;

const MAX_BARS: usize = 24;

/// Durations, and what to say with them.
pub struct Histogram {
    pub title: String,
    /// What was timed, in the plural.
    pub noun: &'static str,
    pub durations: Durations,
    pub remarks: Vec<String>,
    /// More members for the JSON object.
    pub counts: Value,
    pub worst: Option<Vec<Explanation>>,
    pub screen: Screen,
}

impl Histogram {
    fn landmarks(&self) -> [u64; 4] {
        let durations = &self.durations;
        [
            durations.min(),
            durations.median(),
            durations.percentile(99),
            durations.max(),
        ]
    }
}

impl Report for Histogram {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let count = self.durations.count();
        write!(out, "# {}: {count} {}", one_line(&self.title), self.noun)?;
        if count == 0 {
            writeln!(out)?;
            return self.screen.comments(out, &self.remarks);
        }
        let [min, median, p99, max] = self.landmarks().map(Readable);
        writeln!(out, ", min {min}, median {median}, p99 {p99}, max {max}")?;
        writeln!(out, "#   from       to      count")?;
        let buckets = self.durations.buckets(MAX_BARS);
        let tallest = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1);
        let bars = Bars::for_output(self.screen.width());
        for bucket in buckets {
            let (from, to) = (Readable(bucket.from), Readable(bucket.to));
            let bar = bars.draw(bucket.count, tallest);
            let line = format!("{from:>8} {to:>8} {:10}  {bar}", bucket.count);
            writeln!(out, "{}", line.trim_end())?;
        }
        self.screen.comments(out, &self.remarks)?;
        (self.worst.iter().flatten().zip(1..))
            .try_for_each(|(call, rank)| worst::write_text(call, rank, out, &self.screen))
    }

    fn layout(&self) -> (&'static str, Vec<&'static str>) {
        ("buckets", vec!["from_us", "to_us", "count"])
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Vec<Value>> + '_> {
        let buckets = self.durations.buckets(MAX_BARS).into_iter();
        Box::new(buckets.map(|each| vec![micros(each.from), micros(each.to), json!(each.count)]))
    }

    fn summary(&self) -> Value {
        let mut summary = json!({"count": self.durations.count()});
        for (key, time) in ["min_us", "p50_us", "p99_us", "max_us"]
            .iter()
            .zip(self.landmarks())
        {
            summary[key] = micros(time);
        }
        for (key, count) in self.counts.as_object().into_iter().flatten() {
            summary[key] = count.clone();
        }
        if let Some(worst) = &self.worst {
            summary["worst"] = worst
                .iter()
                .map(|it| worst::json(it, &self.screen))
                .collect();
        }
        summary
    }
}

struct Bars {
    width: usize,
    /// The characters for each fraction of a column; the last fills it.
    steps: &'static [char],
}

impl Bars {
    fn for_output(columns: Option<usize>) -> Self {
        let locale = (["LC_ALL", "LC_CTYPE", "LANG"].iter())
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
        let is_unicode = locale.is_some_and(|name| name.to_lowercase().contains("utf"));
        Self {
            width: columns.map_or(48, |width| width.clamp(42, 112) - 32),
            steps: match is_unicode {
                true => &['▏', '▎', '▍', '▌', '▋', '▊', '▉', '█'],
                false => &['.', '#'],
            },
        }
    }

    /// Lengths are rounded up, so that a lone outlier shows.
    fn draw(&self, count: u64, tallest: u64) -> String {
        let steps = self.steps.len();
        let length = (count as f64 / tallest as f64 * (self.width * steps) as f64).ceil() as usize;
        let part = (length % steps).checked_sub(1).map(|step| self.steps[step]);
        std::iter::repeat_n(self.steps[steps - 1], length / steps)
            .chain(part)
            .collect()
    }
}
