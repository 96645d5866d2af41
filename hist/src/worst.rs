//! `--worst`: prints slow calls, each beside a typical one.

use crate::column::time_cell;
use crate::report::micros;
use crate::screen::{Heading, Layout, Screen};
use crate::values;
use serde_json::{Value, json};
use std::io::{self, Write};
use trtools_analysis::Readable;
use trtools_analysis::worst::{Cause, Explanation, Path, Verdict, Waking, mean};
use trtools_format::text::Micros;

const MAX_INDENT: usize = 40;

pub fn write_text(
    call: &Explanation,
    rank: usize,
    out: &mut dyn Write,
    screen: &Screen,
) -> io::Result<()> {
    let (number, tid, values) = (call.call, call.tid, &call.values);
    let (duration, factor) = (
        Readable(call.duration),
        call.duration as f64 / call.median.max(1) as f64,
    );
    let (since, until) = (Micros(call.start), Micros(call.start + call.duration));
    let with = if values.is_empty() { "" } else { ", with " };
    writeln!(out)?;
    screen.comment(
        out,
        &format!(
            "Slowest {rank}: call {number} took {duration}, {factor:.1}x the median{with}{values}"
        ),
    )?;
    writeln!(
        out,
        "# Its events: trascii --tid {tid} --since {since} --until {until} TRACE"
    )?;
    write_tree(call, out, screen)?;
    screen.comments(out, &call.remarks())?;
    screen.comments(out, &call.verdict.sentences())
}

fn write_tree(call: &Explanation, out: &mut dyn Write, screen: &Screen) -> io::Result<()> {
    let headings = vec![
        Heading::under("  ------- this call -------", "    calls    total     self"),
        Heading::under("  ---- typical ----", "     calls    total")
            .spare("the typical call", Some(0)),
    ];
    let names = (call.paths.iter()).map(|path| (path.depth.min(MAX_INDENT), &path.name[..]));
    let layout = Layout::new(screen, headings, names.clone());
    layout.write_headings(out, "function")?;
    for (path, name) in call.paths.iter().zip(names) {
        let (calls, total) = match path.typical_calls {
            0.0 => ("-".to_owned(), None),
            calls => (mean(calls), Some(path.typical_total)),
        };
        let times = [path.total, path.own]
            .map(|time| time_cell(Some(time)))
            .concat();
        let cells = [
            format!("{:9}{times}", path.calls),
            format!(" {calls:>9}{}", time_cell(total)),
        ];
        let note = path.note.as_ref().map(|note| format!("  <- {note}"));
        layout.write_row(out, &cells, name, &note.unwrap_or_default())?;
    }
    layout.write_note(out)
}

pub fn json(call: &Explanation, screen: &Screen) -> Value {
    let path = |path: &Path| {
        json!({
            "name": screen.name(&path.name),
            "depth": path.depth,
            "calls": path.calls,
            "total_us": micros(path.total),
            "self_us": micros(path.own),
            "typical_calls": path.typical_calls,
            "typical_total_us": micros(path.typical_total),
            "note": path.note,
        })
    };
    json!({
        "call": call.call,
        "tid": call.tid,
        "start_us": micros(call.start),
        "duration_us": micros(call.duration),
        "values": values::json(&call.values),
        "verdict": verdict_json(&call.verdict, screen),
        "tree": call.paths.iter().map(path).collect::<Value>(),
    })
}

pub fn verdict_json(found: &Verdict, screen: &Screen) -> Value {
    let signed = |time: i64| json!(time as f64 / 1000.0);
    let mut verdict = json!({
        "cause": found.causes[0].word,
        "typical_us": found.typical.map(micros),
        "extra_us": signed(found.extra),
    });
    for (key, time) in found.parts() {
        verdict[key] = time.map(signed).into();
    }
    verdict["faults"] = json!(found.faults.map(|it| it.0));
    verdict["typical_faults"] = json!(found.faults.map(|it| it.1));
    let cause = |cause: &Cause| {
        json!({
            "cause": cause.word,
            "extra_us": micros(cause.time),
            "path": Value::from_iter(cause.path.iter().map(|it| screen.name(it))),
            "text": cause.text,
        })
    };
    verdict["causes"] = found.causes.iter().map(cause).collect();
    verdict["futex_waits"] = found
        .wakings
        .iter()
        .map(|it| waking_json(it, screen))
        .collect();
    verdict
}

fn waking_json(waking: &Waking, screen: &Screen) -> Value {
    let waker = waking.waker.as_ref().map(|waker| {
        json!({
            "tid": waker.tid,
            "thread": waker.name,
            "time_us": micros(waker.time),
            "functions": Value::from_iter(waker.functions.iter().map(|it| screen.name(it))),
        })
    });
    json!({
        "address": waking.address,
        "duration_us": micros(waking.length),
        "outcome": waking.outcome.0,
        "waker": waker,
    })
}
