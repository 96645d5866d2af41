//! A flame graph as a picture, with no script in it.

use crate::flame::Flame;
use std::io::{self, Write};
use trtools_analysis::{Readable, overhead};
use trtools_format::events::{Catalog, one_line};
use trtools_format::pattern::brief;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const HEADING: f64 = 44.0;
const ROW: f64 = 18.0;
/// The advance of a character in the bars' monospaced font.
const LETTER: f64 = 6.7;
const MIN_BAR_WIDTH: f64 = 0.3;
const MAX_BARS: usize = 20_000;
/// Grey, since the recorder's waits and gaps are no function's time.
const OVERHEAD_COLOUR: &str = "#c3c9d4";

/// Draws callers at the bottom. Each bar's tooltip has its whole name and times.
pub fn write(
    flame: &Flame,
    catalog: &Catalog,
    title: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let all = flame.total();
    let scale = (WIDTH - 2.0 * MARGIN) / all.max(1) as f64;
    let mut bars = flame.bars(MAX_BARS, catalog);
    bars.retain(|bar| bar.total as f64 * scale >= MIN_BAR_WIDTH);
    let rows = bars.iter().map(|bar| bar.depth + 1).max().unwrap_or(0);
    let height = HEADING + f64::from(rows) * ROW + MARGIN;
    writeln!(
        out,
        r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="ui-monospace, Menlo, Consolas, monospace" font-size="11" fill="#20252e">
<style>g:hover rect {{ stroke: #20252e }}</style>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="26" font-family="system-ui, sans-serif" font-size="16"><tspan font-weight="600">{}</tspan><tspan dx="10" font-size="13" fill="#667085">{} in traced calls</tspan></text>"##,
        escape(&one_line(title)),
        Readable(all),
    )?;
    for bar in bars {
        let name = overhead::label(bar.function, catalog);
        let (fill, noun) = match overhead::kind_of(bar.function) {
            Some(_) => (OVERHEAD_COLOUR.to_owned(), "times"),
            None => (colour(name), "calls"),
        };
        let (x, width) = (MARGIN + bar.start as f64 * scale, bar.total as f64 * scale);
        let y = height - MARGIN - f64::from(bar.depth + 1) * ROW;
        write!(
            out,
            r#"<g><title>{}&#10;{} ({:.1}%), self {}, {} {noun}</title><rect x="{x:.2}" y="{y}" width="{:.2}" height="{}" rx="2" fill="{fill}"/>"#,
            escape(name),
            Readable(bar.total),
            100.0 * bar.total as f64 / all as f64,
            Readable(bar.own),
            bar.calls,
            (width - 0.5).max(MIN_BAR_WIDTH),
            ROW - 1.0,
        )?;
        if let letters @ 3.. = ((width - 6.0) / LETTER) as usize {
            let label = escape(&shorten(&brief(name), letters));
            write!(
                out,
                r#"<text x="{:.2}" y="{}">{label}</text>"#,
                x + 4.0,
                y + 12.5
            )?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}

/// `text`, cut to at most `letters` with an ellipsis.
pub fn shorten(text: &str, letters: usize) -> String {
    match text.chars().nth(letters) {
        Some(_) => text.chars().take(letters - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// A warm colour that is the same for a name in every graph.
fn colour(name: &str) -> String {
    let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = name.bytes().fold(0x811c_9dc5, mix);
    format!(
        "#{:02x}{:02x}{:02x}",
        240 + (hash >> 8) % 16,
        140 + hash % 80,
        100 + (hash >> 16) % 36
    )
}
