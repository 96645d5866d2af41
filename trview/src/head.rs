//! What the page shows above everything else: the trace's name, its threads and its faults.

use crate::json::{list, object, text};
use crate::query::survey::Survey;
use crate::timeline::Lane;
use crate::trace::Trace;
use serde_json::{Value, json};
use trtools_format::annotation::{Annotation, TRIGGER};
use trtools_format::demangle::{demangle, short_name};

const MAX_HOLES: usize = 1000;

/// A `Head` of `page/types.js`, with at most `limit` threads.
pub fn head(trace: &Trace, survey: &Survey, lanes: &[Lane], limit: usize) -> String {
    let catalog = trace.catalog();
    let threads = (lanes.iter().enumerate())
        .filter(|(_, lane)| !lane.rows.is_empty())
        .filter_map(|(track, lane)| Some((track, catalog.thread(lane.thread?), lane)));
    let count = threads.clone().count();
    let threads = threads.take(limit).map(|(track, thread, lane)| {
        let (name, rows) = (text(thread.name.trim_end()), &lane.rows);
        let (pid, tid) = (thread.pid, thread.tid);
        json!([track, pid, tid, name, rows.start, rows.end, lane.trunk()])
    });
    let [first, last] = survey.times.unwrap_or_default();
    let holes = trace.index.holes.iter().take(MAX_HOLES);
    let about = json!({
        "title": text(&trace.title),
        "origin": text(&crate::describe(&trace.index.origin).unwrap_or_default()),
        "filters": text(&trace.args.describe_filters()),
        "times": [first, last],
        "events": survey.events,
        "threadCount": count,
        "warnings": warnings(survey),
        "remarks": remarks(trace, survey),
        "holes": Value::from_iter(holes.map(|it| json!([it.start.min(last), it.end.min(last)]))),
        "moments": Value::from_iter(survey.moments.iter().map(moment)),
    });
    object([("about", about.to_string()), ("threads", list(threads))])
}

fn moment(annotation: &Annotation) -> Value {
    let words = match (annotation.kind.title, annotation.text.split_once(' ')) {
        (Some(title), _) => format!("{title} {}", annotation.text),
        (_, Some((tid, symbol))) if *annotation.kind == TRIGGER => {
            format!("trigger: {} on thread {tid}", short_name(&demangle(symbol)))
        }
        _ => format!("{} {}", annotation.kind.word, annotation.text),
    };
    json!([annotation.times.start, annotation.times.end, text(&words)])
}

/// What is missing or doubtful.
fn warnings(survey: &Survey) -> Vec<String> {
    let mut all = Vec::from_iter(survey.warnings.iter().map(|it| text(it)));
    if let more @ 1.. = survey.more_warnings {
        all.push(format!("{more} more places are damaged."));
    }
    if let lost @ 1.. = survey.gaps.lost {
        all.push(format!("{lost} events were lost in recording."));
    }
    all
}

/// What else a reader of the figures should know.
fn remarks(trace: &Trace, survey: &Survey) -> Vec<String> {
    let (unpaired, off) = (survey.gaps.unpaired(), survey.totals.turned_off().len());
    let remarks = [
        (unpaired > 0).then(|| {
            format!(
                "{unpaired} calls lack a beginning or an end. They are drawn with a torn edge, and are in \
                 none of the table's figures for the whole trace."
            )
        }),
        (off > 0).then(|| {
            format!("--budget turned off {off} functions, whose later time counts as their callers' own.")
        }),
        (trace.catalog().is_coarse)
            .then(|| "The clock was coarse, so a short call reads as 0 or one step.".to_owned()),
        (survey.more_moments > 0)
            .then(|| format!("The ruler lacks the last {} notes and stalls.", survey.more_moments)),
    ];
    survey
        .totals
        .remarks()
        .chain(remarks.into_iter().flatten())
        .collect()
}
