//! Finds a recording's snapshots, and explains the call that caused each.

use crate::worst::{Calls, Explanation};
use crate::{
    CallFlags, Filter, Input, Observer, Profile, Row, ScopeFlags, ViewFlags, open_recording,
};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use trtools_format::annotation::{Annotation, TRIGGER};
use trtools_format::demangle::demangle;
use trtools_format::events::{Catalog, Kind, one_line};

/// Each `OUT.snap<k>` that has a file, by number.
pub fn find(out: &Path) -> Result<Vec<PathBuf>> {
    let with = |suffix: String| {
        let mut name = out.as_os_str().to_owned();
        name.push(suffix);
        PathBuf::from(name)
    };
    let pattern = std::path::absolute(with(".snap".into()))?;
    let (folder, prefix) = (pattern.parent(), pattern.file_name().unwrap_or_default());
    let entries = std::fs::read_dir(folder.unwrap_or(&pattern));
    let mut numbers = BTreeSet::<u32>::new();
    for entry in entries.with_context(|| format!("cannot read the folder of {}", out.display()))? {
        let name = entry?.file_name();
        let rest = name.as_bytes().strip_prefix(prefix.as_bytes());
        let Some(rest) = rest.and_then(|rest| str::from_utf8(rest).ok()) else {
            continue;
        };
        // A board's snapshot is one raw file, with no CPU in its name.
        let is_raw = || crate::is_recording(&with(format!(".snap{rest}")));
        let number = match rest.split_once(".cpu") {
            Some((number, _)) => number.parse::<u32>().ok(),
            None => rest.parse().ok().filter(|_| is_raw()),
        };
        numbers.extend(number);
    }
    Ok(Vec::from_iter(
        numbers.iter().map(|number| with(format!(".snap{number}"))),
    ))
}

/// Why a snapshot was taken.
pub enum Trigger {
    /// A call ended late.
    Slow {
        /// Its thread.
        tid: u32,
        /// Its function.
        name: String,
        /// When it ended.
        time: u64,
    },
    /// Someone asked for it, in the way that this word says.
    Request(String),
    /// It doesn't say.
    Unknown,
}

/// One snapshot.
pub struct Incident {
    /// Its `OUT.snap<k>`.
    pub path: PathBuf,
    /// Why it was taken.
    pub trigger: Trigger,
    /// The slow call, if the snapshot has all of it.
    pub call: Option<Explanation>,
    /// Whether the call merely stands out, and may not be the trigger.
    pub is_guess: bool,
}

impl Trigger {
    fn of(annotation: &Annotation) -> Self {
        let (text, time) = (one_line(&annotation.text), annotation.times.start);
        let slow = text.split_once(' ').and_then(|(tid, name)| {
            let (tid, name) = (tid.parse().ok()?, demangle(name).into_owned());
            Some(Self::Slow { tid, name, time })
        });
        slow.unwrap_or_else(|| Self::Request(text.into_owned()))
    }

    /// Whether it came at a time and on a thread that `input` is filtered for.
    /// Where it has no thread or no time, any event of the snapshot will do.
    fn is_chosen(&self, time: Option<u64>, tids: &[u32], input: Input) -> Result<bool> {
        match self {
            _ if time.is_some_and(|time| !input.covers(time)) => Ok(false),
            Self::Slow { tid, .. } => Ok(tids.is_empty() || tids.contains(tid)),
            Self::Request(_) if tids.is_empty() => Ok(true),
            _ => {
                let mut has_events = false;
                input.read(|events, _| {
                    has_events |= !events.is_empty();
                    Ok(())
                })?;
                Ok(has_events)
            }
        }
    }
}

impl Incident {
    /// Reads a snapshot whole, or gives `None` if `--tid`, `--since` and `--until` don't choose it.
    /// If it has no slow call of its own, it shows the slowest that `func` matches.
    pub fn read(
        path: &Path,
        scope: &ScopeFlags,
        view: &ViewFlags,
        func: &[String],
    ) -> Result<Option<Self>> {
        let open = |filter| Input::recording(open_recording(&[path.to_owned()])?, filter, false);
        let whole = |hide| {
            let view = ViewFlags {
                hide,
                short: false,
                ..view.clone()
            };
            open(Filter::with_view(
                &ScopeFlags::default(),
                &view,
                &CallFlags::default(),
            )?)
        };
        let (mut trigger, mut taken, mut lost) = (Trigger::Unknown, None, 0u64);
        let catalog = whole(view.hide.clone())?.read_annotated(|events, annotations, _| {
            let losses = events.iter().filter(|event| event.kind == Kind::Lost);
            lost = losses.fold(lost, |sum, loss| sum.saturating_add(loss.call));
            let found = annotations
                .iter()
                .rfind(|it| *it.annotation.kind == TRIGGER);
            if let Some(found) = found {
                trigger = Trigger::of(&found.annotation);
                taken = Some(found.annotation.times.start);
            }
            Ok(())
        })?;
        if !scope.tid.is_empty() || scope.since.or(scope.until).is_some() {
            let chosen = open(Filter::new(scope, &CallFlags::default())?)?.again();
            if !trigger.is_chosen(taken, &scope.tid, chosen)? {
                return Ok(None);
            }
        }
        if lost > 0 {
            trtools_cli::warn(format_args!(
                "{}: {lost} events were lost in recording",
                path.display()
            ));
        }
        let (patterns, focus) = match &trigger {
            Trigger::Slow { tid, name, time } => (symbols(name, &catalog), Some((*tid, *time))),
            Trigger::Unknown if func.is_empty() => {
                (most_outstanding(whole(Vec::new())?.again())?, None)
            }
            _ => (func.to_vec(), None),
        };
        let mut call = None;
        if !patterns.is_empty() {
            // The row's own call is never hidden.
            let mut hide = view.hide.clone();
            if !hide.is_empty() {
                let shown = patterns
                    .iter()
                    .filter(|it| !it.trim_start().starts_with('!'));
                hide.extend(shown.map(|pattern| format!("!{pattern}")));
            }
            let input = whole(hide)?.again();
            let mut calls = Calls::new(input.matcher(&patterns)?, 1);
            calls.focus = focus;
            let (calls, catalog) = observe(input, calls)?;
            call = calls.explain(&catalog).pop();
        }
        let wanted = match &trigger {
            Trigger::Slow { name, .. } => name.clone(),
            _ => func.join(" "),
        };
        if call.is_none() && !wanted.is_empty() {
            let path = path.display();
            trtools_cli::warn(format_args!("{path} has no whole call of `{wanted}`"));
        }
        Ok(Some(Self {
            path: path.to_owned(),
            is_guess: matches!(trigger, Trigger::Unknown) && call.is_some(),
            trigger,
            call,
        }))
    }

    /// The slow function's label, or how the snapshot was asked for.
    pub fn trigger_name(&self) -> &str {
        match (&self.trigger, &self.call) {
            (Trigger::Request(word), _) => word,
            (_, Some(call)) => call.name(),
            (Trigger::Slow { name, .. }, None) => name,
            (Trigger::Unknown, None) => "?",
        }
    }
}

/// Says nothing of unpaired calls, since every snapshot has some.
fn observe<O: Observer>(input: Input, observer: O) -> Result<(O, Catalog)> {
    let mut stacks = input.stacks(observer);
    let catalog = input.read_annotated(|events, annotations, catalog| {
        stacks.feed_annotated(events, annotations, catalog);
        Ok(())
    })?;
    stacks.finish(&catalog);
    Ok((stacks.observer, catalog))
}

/// Patterns for the functions that have this label, with or without their file.
fn symbols(label: &str, catalog: &Catalog) -> Vec<String> {
    let named = (catalog.functions.iter())
        .filter(|known| known.label == label || demangle(&known.function.name) == label);
    named.map(|known| known.function.name.clone()).collect()
}

/// Patterns for the function whose slowest call stands out most from its others.
fn most_outstanding(input: Input) -> Result<Vec<String>> {
    let (profile, catalog) = observe(input, Profile::new(false))?;
    let excess = |row: &Row| match row.durations.count() {
        1 => row.durations.max(),
        _ => row.durations.max() - row.durations.median(),
    };
    let row = profile.into_rows().into_iter().max_by_key(excess);
    Ok(row.map_or(Vec::new(), |row| {
        symbols(catalog.label(row.function), &catalog)
    }))
}
