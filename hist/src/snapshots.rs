//! `--snapshots`: a row for each snapshot of the flight recorder, the worst first.

use crate::args::Args;
use crate::column::time_cell;
use crate::report::{Report, micros};
use crate::screen::{Heading, Layout, Screen, cut_end, length};
use crate::values;
use crate::worst::verdict_json;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use trtools_analysis::snapshots::{self, Incident, Trigger};
use trtools_analysis::worst::{Explanation, NO_SCHED, chain};
use trtools_format::demangle::short_name;
use trtools_format::events::one_line;
use trtools_format::pattern::Matcher;

/// The columns that a terminal should have for a call's values and path.
const STORY: usize = 60;

/// The incidents of one recording.
pub struct Snapshots {
    incidents: Vec<Incident>,
    remarks: Vec<String>,
    /// How many snapshots there are, whatever `--top` says.
    count: usize,
    screen: Screen,
    /// Whether the rows may have lists in them.
    is_json: bool,
}

impl Snapshots {
    pub fn new(out: &Path, args: &Args) -> Result<Self> {
        // Mistakes in the flags are not a snapshot's fault.
        args.filter()?;
        Matcher::new(&args.func)?;
        let (mut incidents, paths) = (Vec::new(), snapshots::find(out)?);
        ensure!(
            !paths.is_empty(),
            "there is no {}.snap<k>.cpu<n>; name the OUT that tracex --ring or --slower was given",
            out.display()
        );
        let mut passed_over = 0;
        for path in &paths {
            match Incident::read(path, &args.scope, &args.view, &args.func)
                .with_context(|| path.display().to_string())
            {
                Ok(Some(incident)) => incidents.push(incident),
                Ok(None) => passed_over += 1,
                Err(error) if args.view.strict => return Err(error),
                Err(error) => trtools_cli::warn(format_args!("{error:#}")),
            }
        }
        ensure!(
            !incidents.is_empty() || passed_over == 0,
            "none of the {passed_over} snapshots of {} passes the filters",
            out.display()
        );
        ensure!(
            !incidents.is_empty(),
            "no snapshot of {} can be read",
            out.display()
        );
        incidents.sort_by_key(|it| Reverse(it.call.as_ref().map(|call| call.duration)));
        let (count, remarks) = (incidents.len(), remarks(&incidents, args));
        incidents.truncate(args.top.unwrap_or(usize::MAX));
        let calls = incidents.iter().filter_map(|it| it.call.as_ref());
        let labels = calls
            .flat_map(|call| &call.verdict.causes)
            .flat_map(|it| &it.path);
        Ok(Self {
            screen: Screen::new(labels.map(String::as_str), args.view.short),
            incidents,
            remarks,
            count,
            is_json: args.json,
        })
    }
}

fn remarks(incidents: &[Incident], args: &Args) -> Vec<String> {
    let calls = incidents.iter().filter_map(|it| it.call.as_ref());
    let mut counts = BTreeMap::<_, usize>::new();
    for call in calls.clone() {
        *counts.entry(call.verdict.causes[0].word).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let counts = Vec::from_iter(counts.iter().map(|(word, count)| format!("{count} {word}")));
    let has_sched = calls.clone().any(|it| it.verdict.has_sched());
    let is_request = |it: &Incident| matches!(it.trigger, Trigger::Request(_));
    let remarks = [
        (has_sched && calls.clone().count() > 1).then(|| format!("Causes: {}.", counts.join(", "))),
        incidents.iter().any(|it| it.is_guess).then(|| {
            "[guess] That snapshot doesn't record its trigger. This is the call that stands \
             out most, or with --func NAME the slowest of that function."
                .to_owned()
        }),
        (args.func.is_empty() && incidents.iter().any(is_request)).then(|| {
            "With --func NAME, a snapshot that was asked for shows its slowest call of NAME."
                .to_owned()
        }),
        (!counts.is_empty() && !has_sched).then(|| NO_SCHED.to_owned()),
    ];
    remarks.into_iter().flatten().collect()
}

/// A call's values, and the path under it that took the time, in as much detail as fits.
fn story(call: &Explanation, trigger: &str, room: usize) -> String {
    let path = match &call.verdict.causes[0].path[..] {
        [first, rest @ ..] if first == trigger && !rest.is_empty() => rest,
        path => path,
    };
    let waker = call.verdict.wakings.first().and_then(|it| it.waker());
    let is_waking = ["lock", "thread"].contains(&call.verdict.causes[0].word);
    let waker = waker
        .filter(|_| is_waking)
        .map(|it| format!(", woken by {it}"));
    let last = path.last().map_or(String::new(), |it| short_name(it));
    let mut paths = Vec::from_iter(waker.map(|waker| chain(path, 6) + &waker));
    paths.extend((2..=6).rev().map(|most| chain(path, most)));
    paths.push(if path.len() > 1 {
        format!(".. > {last}")
    } else {
        last
    });
    let values = cut_end(
        &call.values,
        (room / 2).max(room.saturating_sub(length(&paths[0]) + 2)),
    );
    let gap = if values.is_empty() { "" } else { "  " };
    let mut stories = paths.iter().map(|path| format!("{values}{gap}{path}"));
    let briefest = stories.clone().next_back().unwrap_or_default();
    stories
        .find(|it| length(it) <= room)
        .unwrap_or_else(|| cut_end(&briefest, room))
}

impl Report for Snapshots {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let most = self.screen.width().map_or(usize::MAX, |width| width / 5);
        let words = Vec::from_iter(self.incidents.iter().map(|it| {
            let cause = it.call.as_ref().map_or("-".to_owned(), |call| {
                Vec::from_iter(call.verdict.causes.iter().map(|cause| cause.word)).join("+")
            });
            let mark = if it.is_guess { " [guess]" } else { "" };
            let name = it.path.extension().unwrap_or_default().to_string_lossy();
            let trigger = cut_end(&short_name(it.trigger_name()), most) + mark;
            [name.into_owned(), trigger, cause]
        }));
        let titles = ["# which", "trigger", "cause"].map(String::from);
        let widths = [0, 1, 2].map(|at| {
            words
                .iter()
                .chain([&titles])
                .map(|it| length(&it[at]))
                .max()
                .unwrap_or(0)
        });
        let cells = |[name, trigger, cause]: &[String; 3], [took, typical]: [String; 2]| {
            let [first, second, third] = widths;
            [
                format!("{name:>first$}"),
                format!("  {trigger:second$}"),
                took,
                typical,
                format!("  {cause:third$}"),
            ]
        };
        let titles = cells(&titles, ["   length", "  typical"].map(String::from));
        let headings = (titles.iter().enumerate())
            .map(|(at, title)| Heading::under("", title).spare("typical", (at == 3).then_some(0)));
        let layout = Layout::leaving(&self.screen, headings.collect(), STORY);
        layout.write_headings(out, "values and path")?;
        for (incident, words) in self.incidents.iter().zip(&words) {
            let call = incident.call.as_ref();
            let times = [
                call.map(|it| it.duration),
                call.and_then(|it| it.verdict.typical),
            ];
            layout.write_text_row(out, &cells(words, times.map(time_cell)), |room| {
                call.map_or("-".to_owned(), |call| {
                    story(call, incident.trigger_name(), room)
                })
            })?;
        }
        layout.write_note(out)?;
        self.screen.comments(out, &self.remarks)?;
        if let Some(Incident {
            path,
            call: Some(call),
            ..
        }) = self.incidents.first()
        {
            let (path, name) = (
                quoted(&path.to_string_lossy()),
                quoted(&short_name(call.name())),
            );
            writeln!(
                out,
                "# The first in full: hist {path} --func {name} --worst 1"
            )?;
        }
        Ok(())
    }

    fn layout(&self) -> (&'static str, Vec<&'static str>) {
        let columns =
            "snapshot trigger guessed duration_us typical_us cause values path tid call start_us";
        let columns = columns.split(' ').chain(self.is_json.then_some("verdict"));
        ("snapshots", columns.collect())
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Vec<Value>> + '_> {
        Box::new(self.incidents.iter().map(|incident| {
            let trigger = self.screen.name(incident.trigger_name());
            let mut row = vec![
                json!(incident.path.to_string_lossy()),
                json!(trigger),
                json!(incident.is_guess),
            ];
            if let Some(call) = &incident.call {
                let (verdict, cause) = (&call.verdict, &call.verdict.causes[0]);
                let path = Vec::from_iter(cause.path.iter().map(|it| self.screen.name(it)));
                row.extend([
                    micros(call.duration),
                    verdict.typical.map(micros).into(),
                    json!(cause.word),
                ]);
                row.extend(match self.is_json {
                    true => [values::json(&call.values), json!(path)],
                    false => [json!(call.values), json!(path.join(" > "))],
                });
                row.extend([
                    json!(call.tid),
                    json!(call.call),
                    micros(call.start),
                    verdict_json(verdict, &self.screen),
                ]);
            }
            row.resize(self.layout().1.len(), Value::Null);
            row
        }))
    }

    fn summary(&self) -> Value {
        json!({"count": self.count})
    }
}

/// A word for a shell.
fn quoted(text: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-+./:".contains(letter);
    match text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", one_line(text).replace('\'', r"'\''")),
    }
}
