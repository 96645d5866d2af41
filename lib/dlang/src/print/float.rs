//! C's `%e`, `%f` and `%g`.

/// The digits of a magnitude, with no sign or padding. `letter` is in lower case.
pub fn digits(magnitude: f64, letter: char, precision: usize, keeps_point: bool) -> String {
    if !magnitude.is_finite() {
        return magnitude.to_string().to_lowercase();
    }
    // Rust's formatting takes no more, and every later digit of a double is 0.
    let precision = precision.min(1100);
    let scientific = |precision: usize| {
        let text = format!("{magnitude:.precision$e}");
        let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
        (mantissa.to_owned(), exponent.parse::<i32>().ok())
    };
    let fixed = |precision: usize| (format!("{magnitude:.precision$}"), None);
    let (mut mantissa, exponent) = match letter {
        'f' => fixed(precision),
        'e' => scientific(precision),
        _ => match scientific(precision.max(1) - 1) {
            (_, Some(exponent)) if (-4..precision.max(1) as i32).contains(&exponent) => {
                fixed((precision.max(1) as i32 - 1 - exponent) as usize)
            }
            other => other,
        },
    };
    match (keeps_point, mantissa.contains('.')) {
        (true, false) => mantissa.push('.'),
        (false, true) if letter == 'g' => {
            mantissa = mantissa.trim_end_matches('0').trim_end_matches('.').into();
        }
        _ => {}
    }
    match exponent {
        Some(exponent) => format!("{mantissa}e{exponent:+03}"),
        None => mantissa,
    }
}
