//! The three forms of output: text, JSON and CSV.

use serde_json::{Value, json};
use std::io::{self, Write};
use trtools_analysis::Totals;
use trtools_format::annotation::KINDS;

/// Whatever `hist` has found.
pub trait Report {
    /// Writes it for people.
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()>;

    /// The JSON key of its rows, and their columns.
    fn layout(&self) -> (&'static str, Vec<&'static str>);

    /// Its rows, with a value for each column.
    fn rows(&self) -> Box<dyn Iterator<Item = Vec<Value>> + '_>;

    /// The JSON object's other members.
    fn summary(&self) -> Value;
}

/// Nanoseconds as a number of microseconds.
pub fn micros(nanoseconds: u64) -> Value {
    (nanoseconds as f64 / 1000.0).into()
}

/// Adds a member to a JSON object for each kind of annotation whose time is totalled,
/// and one that lists any functions that were turned off, and one if the input was damaged.
pub fn with_totals(mut object: Value, totals: &Totals) -> Value {
    for kind in KINDS {
        if let Some(key) = kind.total_key {
            object[key] = micros(totals.time(kind));
        }
    }
    if !totals.turned_off().is_empty() {
        let off = |(name, &time)| json!({"name": name, "time_us": micros(time)});
        object["off"] = totals.turned_off().iter().map(off).collect();
    }
    if totals.is_damaged() {
        object["damaged"] = true.into();
    }
    object
}

/// Writes one object, with a row on each line. It has the members of `more` too.
pub fn write_json(report: &dyn Report, more: Value, out: &mut dyn Write) -> io::Result<()> {
    let (key, columns) = report.layout();
    write!(out, "{{")?;
    let members = [report.summary(), more];
    for (name, value) in members.iter().filter_map(Value::as_object).flatten() {
        write!(out, "\"{name}\":{value},")?;
    }
    write!(out, "\"{key}\":[")?;
    for (index, row) in report.rows().enumerate() {
        let object: Value = columns.iter().copied().zip(row).collect();
        write!(out, "{}\n{object}", if index == 0 { "" } else { "," })?;
    }
    writeln!(out, "\n]}}")
}

/// Writes the rows under their headings.
pub fn write_csv(report: &dyn Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", report.layout().1.join(","))?;
    for row in report.rows() {
        writeln!(
            out,
            "{}",
            row.iter().map(cell).collect::<Vec<_>>().join(",")
        )?;
    }
    Ok(())
}

/// A spreadsheet reads even a quoted cell as a formula, number or date if it
/// looks like one, and a leading `'` stops that.
fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => {
            let looks_active = text.starts_with(|first: char| {
                "=+-@.' ".contains(first)
                    || first.is_ascii_digit()
                    || ('＋'..='＠').contains(&first)
            });
            let guard = if looks_active { "'" } else { "" };
            format!("\"{guard}{}\"", text.replace('"', "\"\""))
        }
        Value::Null => String::new(),
        number => number.to_string(),
    }
}
