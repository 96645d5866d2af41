//! The questions that the page may ask. `servedSource` in `page/source.js` asks them.

use super::jobs::Jobs;
use super::query::Query;
use super::session::{Session, lock};
use crate::args::Args;
use crate::json::{self, Writer, list};
use crate::query::call::{Finder, facts};
use crate::query::summary::{Entry, MAX_FLAME_BARS};
use crate::trace::{Task, title_of};
use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, OnceLock};
use trtools_analysis::snapshots::{self, Incident};
use trtools_analysis::{ScopeFlags, ViewFlags, is_recording, open_recording};
use trtools_format::demangle::short_name;
use trtools_format::pattern::Matcher;

const MAX_ROWS: usize = 5000;
const MAX_FOUND_CALLS: u64 = 1000;
const OPEN_SNAPSHOTS: usize = 3;

pub enum Answer {
    Ready(String),
    /// The share of the work that is done.
    Working(f64),
    Unknown,
}

pub struct Api {
    args: Arc<Args>,
    /// The recording that the user named, unless it has only snapshots.
    main: Option<Arc<Session>>,
    snapshots: Arc<[PathBuf]>,
    /// The latest that were looked at, by their names.
    open_snapshots: Mutex<Vec<(String, Arc<Session>)>>,
    incidents: Arc<OnceLock<String>>,
    jobs: Jobs,
}

/// `snap3`, for `OUT.snap3`.
fn snapshot_name(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

impl Api {
    /// Starts to read the trace, and sends `fail` any reason why that can't be finished.
    pub fn new(args: Arc<Args>, fail: Sender<Result<()>>) -> Result<Self> {
        let snapshots = match &args.paths[..] {
            [out] => snapshots::find(out).unwrap_or_default(),
            _ => Vec::new(),
        };
        let mut main = None;
        if snapshots.is_empty() || is_recording(&args.paths[0]) {
            let (recording, args) = (open_recording(&args.paths)?, args.clone());
            let session = main.insert(Arc::<Session>::default()).clone();
            std::thread::spawn(move || {
                if let Err(error) = session.load(recording, title_of(&args.paths), args) {
                    let _ = fail.send(Err(error));
                }
            });
        }
        Ok(Self {
            args,
            main,
            snapshots: snapshots.into(),
            open_snapshots: Mutex::default(),
            incidents: Arc::default(),
            jobs: Jobs::new(),
        })
    }

    fn session(&self, name: &str) -> Result<Arc<Session>> {
        if name.is_empty() {
            return self
                .main
                .clone()
                .context("this recording has only snapshots");
        }
        let mut open = lock(&self.open_snapshots);
        if let Some((_, session)) = open.iter().find(|it| it.0 == name) {
            return Ok(session.clone());
        }
        let path = self
            .snapshots
            .iter()
            .find(|path| snapshot_name(path) == name);
        let paths = [path.context("this recording has no such snapshot")?.clone()];
        let (recording, session) = (open_recording(&paths)?, Arc::<Session>::default());
        open.insert(0, (name.to_owned(), session.clone()));
        if let Some((_, oldest)) = (open.len() > OPEN_SNAPSHOTS).then(|| open.pop()).flatten() {
            oldest.task.is_cancelled.store(true, Relaxed);
        }
        let (loader, args) = (session.clone(), self.args.clone());
        // The page is told of a failure.
        std::thread::spawn(move || _ = loader.load(recording, title_of(&paths), args));
        Ok(session)
    }

    pub fn answer(&self, name: &str, query: Query) -> Result<Answer> {
        let question = format!("{name} {query:?}");
        let session = || self.session(query.text("snapshot"));
        let work: fn(&Session, &Query, &Task) -> Result<String> = match name {
            "contents" => {
                let contents =
                    json!({"hasMain": self.main.is_some(), "snapshots": self.snapshots.len()});
                return Ok(Answer::Ready(contents.to_string()));
            }
            "snapshots" => {
                let (paths, known) = (self.snapshots.clone(), self.incidents.clone());
                let work =
                    move |task: &Task| Ok(known.get_or_init(|| incidents(&paths, task)).clone());
                return self.jobs.ask(question, work);
            }
            "status" => return session()?.status().map(Answer::Ready),
            "window" => {
                let session = session()?;
                return session
                    .window(&query.window(session.trace()?)?)
                    .map(Answer::Ready);
            }
            "tally" => tally,
            "table" => table,
            "function" => function,
            "place" => place,
            "typical" => typical,
            "call" => call,
            "calls" => calls,
            _ => return Ok(Answer::Unknown),
        };
        let session = session()?;
        self.jobs
            .ask(question, move |task| work(&session, &query, task))
    }
}

fn tally(session: &Session, query: &Query, task: &Task) -> Result<String> {
    let mut writer = Writer::new(session.trace()?);
    let tally = writer.tally(&*session.summary(query.span()?, task)?, MAX_FLAME_BARS);
    Ok(writer.finish([("tally", tally)]))
}

/// `words` are looked for in the labels and the short names, whatever their case; `pattern` is a pattern.
fn table(session: &Session, query: &Query, task: &Task) -> Result<String> {
    let (trace, summary) = (session.trace()?, session.summary(query.span()?, task)?);
    let (words, pattern) = (query.text("words").to_lowercase(), query.text("pattern"));
    // Part of a name, such as `sched:`, need not be a good pattern.
    let parse = || Matcher::with_origin(&[pattern.to_owned()], &trace.index.origin);
    let mut matcher = match (!pattern.is_empty()).then(parse) {
        Some(Err(_)) if !words.is_empty() => None,
        parsed => parsed.transpose()?,
    };
    let catalog = trace.catalog();
    let mut is_chosen = vec![pattern.is_empty(); catalog.functions.len()];
    let has_words = |name: &str| !words.is_empty() && name.to_lowercase().contains(&words);
    for (index, known) in (0..).zip(&catalog.functions) {
        is_chosen[known.identity as usize] |= matcher
            .as_mut()
            .is_some_and(|it| it.matches(index, catalog))
            || has_words(&known.label)
            || has_words(trace.short_name(&known.label));
    }
    let entries = summary
        .entries
        .iter()
        .filter(|entry| is_chosen[entry.function as usize]);
    let mut writer = Writer::new(trace);
    let rows = list(
        entries
            .clone()
            .take(MAX_ROWS)
            .map(|entry| writer.row(entry)),
    );
    let doubts = matcher.map_or(Vec::new(), |it| it.doubts(catalog));
    let doubts = FxHashSet::from_iter(doubts.iter().map(|it| catalog.identity(it.0)));
    let unplaced = (summary.entries.iter()).filter(|entry| doubts.contains(&entry.function));
    Ok(writer.finish([
        ("rows", rows),
        ("count", entries.count().to_string()),
        ("unplaced", unplaced.count().to_string()),
    ]))
}

fn function(session: &Session, query: &Query, task: &Task) -> Result<String> {
    let (trace, summary) = (session.trace()?, session.summary(query.span()?, task)?);
    let function = query.function(trace)?;
    let absent = Entry {
        function,
        ..Entry::default()
    };
    let entry = summary
        .entries
        .iter()
        .find(|entry| entry.function == function);
    let mut writer = Writer::new(trace);
    let found = writer.function(entry.unwrap_or(&absent), &summary);
    Ok(writer.finish([("function", found.to_string())]))
}

fn place(session: &Session, query: &Query, _: &Task) -> Result<String> {
    let trace = session.trace()?;
    let place = trace.place(query.function(trace)?);
    Ok(json!({"place": place.as_deref().map(json::text)}).to_string())
}

fn typical(session: &Session, query: &Query, task: &Task) -> Result<String> {
    session.find_typical(query.function(session.trace()?)?, task)?;
    Ok("{}".to_owned())
}

/// It is set beside its function's typical call if `typical` has been asked for.
fn call(session: &Session, query: &Query, task: &Task) -> Result<String> {
    let trace = session.trace()?;
    let [from, to] = query.span()?.context("a call needs `from` and `to`")?;
    let typical = session.known_typical(query.function(trace)?);
    let typical = typical.as_deref().and_then(Option::as_ref);
    let facts = facts(
        trace,
        query.number("call")?,
        from..to,
        typical,
        session.has_coroutines(),
        task,
    )?;
    let mut writer = Writer::new(trace);
    let facts = writer.facts(&facts, typical.is_some());
    Ok(writer.finish([("facts", facts.to_string())]))
}

fn calls(session: &Session, query: &Query, task: &Task) -> Result<String> {
    let (trace, skip) = (session.trace()?, query.number::<u64>("skip")?);
    let finder = Finder {
        function: query.function(trace)?,
        lengths: query.number("least")?..query.number("below")?,
        span: query.span()?.unwrap_or([0, u64::MAX]),
        ranks: skip..skip.saturating_add(query.number::<u64>("count")?.min(MAX_FOUND_CALLS)),
        seen: 0,
        found: Vec::new(),
    };
    let (found, writer) = (finder.run(trace, task)?, Writer::new(trace));
    let found = found.iter().map(|(end, length)| writer.ended(end, *length));
    Ok(json!({"calls": Value::from_iter(found)}).to_string())
}

/// The snapshots, worst first.
fn incidents(paths: &[PathBuf], task: &Task) -> String {
    let mut rows = Vec::new();
    for (done, path) in (0..).zip(paths) {
        task.advance(done, paths.len() as u64);
        let mut row = json!({"name": snapshot_name(path)});
        match Incident::read(path, &ScopeFlags::default(), &ViewFlags::default(), &[]) {
            Ok(Some(incident)) => {
                let guess = if incident.is_guess { " [guess]" } else { "" };
                row["trigger"] = json!(json::text(&short_name(incident.trigger_name())) + guess);
                if let Some(call) = &incident.call {
                    let cause = &call.verdict.causes[0];
                    row["call"] = json!({
                        "tid": call.tid,
                        "call": call.call,
                        "start": call.start,
                        "end": call.start + call.duration,
                        "typical": call.verdict.typical,
                        "cause": cause.word,
                        "story": json::text(&cause.text),
                        "values": json::text(&call.values),
                    });
                    rows.push((Some(call.duration), row));
                    continue;
                }
            }
            Ok(None) => {}
            Err(error) => row["trigger"] = json!(json::text(&format!("{error:#}"))),
        }
        rows.push((None, row));
    }
    rows.sort_by_key(|&(length, _)| Reverse(length));
    json!({"snapshots": Value::from_iter(rows.into_iter().map(|(_, row)| row))}).to_string()
}
