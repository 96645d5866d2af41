//! The times that `--since` and `--until` take: from the trace's start, or of the day.

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use trtools_cli::parse_time;

/// No trace lasts so many nanoseconds, which are 9 years. So a number from here on counts from 1970.
const FIRST_TIME_OF_DAY: u64 = 1 << 58;

pub fn is_time_of_day(time: u64) -> bool {
    (FIRST_TIME_OF_DAY..u64::MAX).contains(&time)
}

/// A value of `--since` or `--until`, as one might write it.
pub fn spell_moment(time: u64) -> String {
    match Timestamp::from_nanosecond(time.into()) {
        Ok(moment) if is_time_of_day(time) => moment.to_string(),
        _ => format!("{}us", trtools_format::text::Micros(time)),
    }
}

/// Parses either kind into nanoseconds. A date and time without an offset is UTC.
pub fn parse_moment(text: &str) -> Result<u64, String> {
    const EXAMPLE: &str = "2027-01-15T08:00:02.5Z";
    if !text.contains(['-', ':']) || text.starts_with('-') {
        let time =
            parse_time(text).map_err(|error| format!("{error}, or a UTC time like {EXAMPLE}"));
        return time.map(|time| time.min(FIRST_TIME_OF_DAY - 1));
    }
    let text = text.trim();
    let as_utc = |_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
    let time = text.parse::<Timestamp>().or_else(as_utc).ok();
    (time.and_then(|time| u64::try_from(time.as_nanosecond()).ok()))
        .filter(|&time| is_time_of_day(time))
        .ok_or_else(|| {
            format!("`{text}` is not a date and time from 1980 on; write one like {EXAMPLE}")
        })
}
