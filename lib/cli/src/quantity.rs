//! Numbers with units, as `clap` value parsers.

/// Parses `5ms`, `200us`, `1.5s` or `40ns` into nanoseconds. A bare number is
/// microseconds, the unit of trace text.
pub fn parse_time(text: &str) -> Result<u64, String> {
    scale(text, |unit| match unit {
        "ns" => Some(1.0),
        "" | "us" | "µs" | "μs" => Some(1e3),
        "ms" => Some(1e6),
        "s" => Some(1e9),
        _ => None,
    })
    .ok_or_else(|| format!("`{text}` is not a time; write one like 5ms, 200us, 40ns or 1.5s"))
}

/// Parses `64K`, `16M` or `1G` (powers of 1,024) into bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    scale(text, |unit| match unit {
        "" | "b" => Some(1.0),
        "k" | "kb" | "kib" => Some(1024.0),
        "m" | "mb" | "mib" => Some(1024.0 * 1024.0),
        "g" | "gb" | "gib" => Some(1024.0 * 1024.0 * 1024.0),
        _ => None,
    })
    .ok_or_else(|| format!("`{text}` is not a size; write one like 512K, 16M or 1G"))
}

fn scale(text: &str, factor: impl Fn(&str) -> Option<f64>) -> Option<u64> {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - unit.len()].parse().ok()?;
    let value = (number * factor(&unit.trim().to_lowercase())?).round();
    (value < u64::MAX as f64).then_some(value as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_scale() {
        assert_eq!(parse_time("1.5 ms"), Ok(1_500_000));
        assert_eq!(parse_time("0.046"), Ok(46));
        assert_eq!(parse_size("16MiB"), Ok(16 << 20));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "ms", "-1ms", "5 days", "1.2.3s", "99999999999999s"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
