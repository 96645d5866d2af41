//! Printing by a format.

use super::data::{self, Datum};
use super::format::{Conversion, Count, Format, MAX_WIDTH, Piece};
use super::histogram::{Buckets, Scale};
use super::{float, pad, put};
use crate::Options;
use crate::integer::Int;
use crate::ir::Shape;
use std::sync::LazyLock;

/// An aggregation's value for one key.
pub enum Figure<'a> {
    Number(i64),
    /// A histogram's scale and buckets, and the number that its counts are divided by.
    Histogram(&'a Scale, &'a Buckets, i64),
}

impl Figure<'_> {
    /// Prints it with no format.
    pub fn print(&self, out: &mut Vec<u8>) {
        match self {
            Self::Number(number) => put!(out, " {number:16}"),
            Self::Histogram(scale, buckets, divisor) => scale.print(out, buckets, *divisor),
        }
    }
}

impl Format {
    /// `values` are what [`Self::wants`] asks for. Each `@` takes the next of
    /// `figures`, and the last one serves all that remain.
    pub fn print<'a>(
        &self,
        out: &mut Vec<u8>,
        mut values: impl Iterator<Item = (&'a Datum, Shape)>,
        figures: &[Figure],
        options: &Options,
    ) {
        let mut figures = figures.iter().chain(figures.last().into_iter().cycle());
        for piece in &self.pieces {
            let conversion = match piece {
                Piece::Conversion(conversion) => conversion,
                Piece::Text(text) => {
                    out.extend(text);
                    continue;
                }
            };
            let field = Field::new(conversion, &mut values);
            if conversion.is_aggregated {
                match figures.next() {
                    Some(Figure::Number(number)) => field.integer(out, *number as u64, Int::LONG),
                    Some(histogram) => histogram.print(out),
                    None => {}
                }
            } else if let Some((datum, shape)) = values.next() {
                match shape {
                    Shape::Int(int) => field.integer(out, datum.number(), int),
                    Shape::Stack => data::stack(out, datum.bytes(), options),
                    _ => field.text(out, datum.bytes()),
                }
            }
        }
    }
}

/// A conversion whose width and precision are known.
struct Field<'a> {
    conversion: &'a Conversion,
    is_left: bool,
    width: usize,
    precision: Option<usize>,
}

impl<'a> Field<'a> {
    fn new<'d>(
        conversion: &'a Conversion,
        values: &mut impl Iterator<Item = (&'d Datum, Shape)>,
    ) -> Self {
        let mut resolve = |count: Option<Count>| match count? {
            Count::Fixed(number) => Some(number as i64),
            Count::Argument => Some(values.next()?.0.number() as i64),
        };
        let capped = |count: i64| (count.unsigned_abs() as usize).min(MAX_WIDTH);
        let width = resolve(conversion.width).unwrap_or(0);
        let precision = resolve(conversion.precision).filter(|count| *count >= 0);
        Self {
            conversion,
            is_left: conversion.is_left || width < 0,
            width: capped(width),
            precision: precision.map(capped),
        }
    }

    fn text(&self, out: &mut Vec<u8>, text: &[u8]) {
        let escaped;
        let mut text = text;
        if matches!(self.conversion.letter, 'S' | 'C') {
            escaped = escape(text);
            text = &escaped;
        }
        let length = text.len().min(self.precision.unwrap_or(usize::MAX));
        pad(out, &text[..length], self.width, self.is_left);
    }

    fn float(&self, out: &mut Vec<u8>, bits: u64, int: Int) {
        let it = self.conversion;
        let value = match int.bytes {
            4 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        };
        let (letter, precision) = (it.letter.to_ascii_lowercase(), self.precision.unwrap_or(6));
        let mut digits = float::digits(value.abs(), letter, precision, it.is_alternate);
        if letter != it.letter {
            digits.make_ascii_uppercase();
        }
        let sign = if value.is_sign_negative() {
            "-"
        } else {
            it.plus
        };
        let zeros = match it.is_zero_padded && !self.is_left && value.is_finite() {
            true => self.width.saturating_sub(sign.len() + digits.len()),
            false => 0,
        };
        let text = [sign, &"0".repeat(zeros), &digits].concat();
        pad(out, text.as_bytes(), self.width, self.is_left);
    }

    fn integer(&self, out: &mut Vec<u8>, value: u64, int: Int) {
        let it = self.conversion;
        let is_signed = match it.letter {
            'c' | 'C' => return self.text(out, &[value as u8]),
            'Y' | 'T' => return self.text(out, time(value as i64, it.letter).as_bytes()),
            'e' | 'E' | 'f' | 'g' | 'G' => return self.float(out, value, int),
            'd' => int.signed,
            letter => letter == 'i',
        };
        let int = Int::new(it.bytes.unwrap_or(int.bytes), is_signed);
        let number = int.number(int.wrap(value));
        let magnitude = number.unsigned_abs();
        let digits = match it.letter {
            _ if number == 0 && self.precision == Some(0) => String::new(),
            'x' | 'p' => format!("{magnitude:x}"),
            'X' => format!("{magnitude:X}"),
            'o' => format!("{magnitude:o}"),
            _ => magnitude.to_string(),
        };
        let mut zeros = self.precision.unwrap_or(0).saturating_sub(digits.len());
        let prefix = match it.letter {
            _ if number < 0 => "-",
            'd' | 'i' => it.plus,
            _ if !it.is_alternate => "",
            'o' if zeros == 0 && digits != "0" => "0",
            'x' | 'p' if number != 0 => "0x",
            'X' if number != 0 => "0X",
            _ => "",
        };
        if it.is_zero_padded && !self.is_left && self.precision.is_none() {
            zeros = self.width.saturating_sub(prefix.len() + digits.len());
        }
        let text = [prefix, &"0".repeat(zeros), &digits].concat();
        pad(out, text.as_bytes(), self.width, self.is_left);
    }
}

/// `text` as it would stand in a C string.
fn escape(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for &byte in text {
        match byte {
            0 => out.extend(b"\\0"),
            7..=13 => out.extend([b'\\', b"abtnvfr"[usize::from(byte - 7)]]),
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b' '..=b'~' => out.push(byte),
            _ => put!(&mut out, "\\{byte:03o}"),
        }
    }
    out
}

/// Nanoseconds since 1970 in local time: `%Y`, or for `%T` as in a mail header.
fn time(nanoseconds: i64, letter: char) -> String {
    static ZONE: LazyLock<tz::TimeZone> = LazyLock::new(|| {
        let zone = match std::env::var("TZ") {
            Ok(name) => tz::TimeZone::from_posix_tz(&name),
            Err(_) => tz::TimeZone::local(),
        };
        zone.unwrap_or_else(|_| tz::TimeZone::utc())
    });
    let seconds = nanoseconds / 1_000_000_000;
    let Ok(time) = tz::DateTime::from_timespec(seconds, 0, ZONE.as_ref()) else {
        return nanoseconds.to_string();
    };
    let name = |names: &'static str, index: u8| &names[usize::from(index) * 3..][..3];
    let month = name("JanFebMarAprMayJunJulAugSepOctNovDec", time.month() - 1);
    let (year, day) = (time.year(), time.month_day());
    let clock = format!(
        "{:02}:{:02}:{:02}",
        time.hour(),
        time.minute(),
        time.second()
    );
    if letter == 'Y' {
        return format!("{year} {month} {day:2} {clock}");
    }
    let weekday = name("SunMonTueWedThuFriSat", time.week_day());
    let zone = time.local_time_type().time_zone_designation();
    format!("{weekday}, {day:02} {month} {year} {clock} {zone}")
}
