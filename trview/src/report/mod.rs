//! The HTML report: a fixed page and script, and the trace's summary as JSON.
//!
//! Names and values reach the page only through that JSON, and the script only ever sets
//! them as text.

mod data;
mod longest;

use crate::flame::Flame;
use anyhow::Result;
use data::Summary;
use longest::Longest;
use trtools_analysis::{Input, Profile, Totals};
use trtools_format::trace::Origin;

/// The JSON is thinned until it fits in this, so that the page is under 10 MB.
const MAX_DATA_BYTES: usize = 9_000_000;

/// Reads the trace, and returns the page.
pub fn make(input: Input, origin: &Origin, title: &str) -> Result<String> {
    let mut profile = input.stacks(Profile::new(false));
    let mut flame = input.stacks(Flame::new());
    let mut longest = input.stacks(Longest::default());
    let (mut times, mut totals) = (None, Totals::default());
    let catalog = input.read_annotated(|events, annotations, catalog| {
        totals.add(annotations);
        profile.feed_annotated(events, annotations, catalog);
        flame.feed_annotated(events, annotations, catalog);
        longest.feed_annotated(events, annotations, catalog);
        if let (Some(first), Some(last)) = (events.first(), events.last()) {
            times.get_or_insert([first.time; 2])[1] = last.time;
        }
        Ok(())
    })?;
    let gaps = profile.finish(&catalog);
    gaps.report();
    flame.finish(&catalog);
    flame.observer.warn_if_cut();
    let (spans, values) = longest.observer.finish();
    let summary = Summary {
        title,
        origin: crate::describe(origin).unwrap_or_default(),
        catalog: &catalog,
        gaps,
        totals,
        times: times.unwrap_or_default(),
        rows: data::most_telling_first(profile.observer.into_rows()),
        flame: flame.observer,
        spans,
        values,
    };

    let mut thinning = 1;
    let json = loop {
        // Without `<`, nothing in it can end its element.
        let json = summary.json(thinning).replace('<', "\\u003c");
        if json.len() <= MAX_DATA_BYTES {
            break json;
        }
        thinning *= 2;
    };
    Ok(include_str!("page.html")
        .replace("/* report.css */", include_str!("report.css"))
        .replace("/* report.js */", include_str!("report.js"))
        .replace("/* data */", &json))
}
