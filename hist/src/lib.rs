//! Tables and histograms of a trace's durations.

mod args;
mod between;
mod compare;
mod histogram;
mod remarks;
mod report;
mod table;
mod tiny;
mod worst;

use anyhow::{Context, Result, bail};
use args::Args;
use between::{Between, Mark};
use clap::Parser;
use report::{Report, with_totals};
use serde_json::json;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use table::Table;
use trtools_analysis::{CallFlags, Filter, Gaps, Input, Profile, Totals};
use trtools_format::pattern::Matcher;
use worst::Calls;

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    <Args as clap::CommandFactory>::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let args = Args::parse();
    trtools_cli::run("hist", || {
        let mut out = BufWriter::new(io::stdout().lock());
        let written = if args.tiny {
            tiny::Funcfile::new(&tabulate(&args.paths, &args)?, args.top).write(&mut out)
        } else {
            let report = make_report(&args)?;
            match (args.json, args.csv) {
                (true, _) => report::write_json(&*report, &mut out),
                (_, true) => report::write_csv(&*report, &mut out),
                _ => report.write_text(&mut out),
            }
        };
        (written.and_then(|()| out.flush())).context("cannot write the output")?;
        Ok(ExitCode::SUCCESS)
    })
}

fn make_report(args: &Args) -> Result<Box<dyn Report>> {
    if let Some(name) = &args.func {
        return durations_of(name, args);
    }
    if let (Some(from), Some(to)) = (&args.from, &args.to) {
        return time_between(from, to, args);
    }
    if let [before, after] = &args.compare[..] {
        let [before, after] = [before, after].map(std::slice::from_ref);
        let (before, after) = (tabulate(before, args)?, tabulate(after, args)?);
        return Ok(Box::new(compare::Comparison::new(
            before, after, args.sort, args.top,
        )));
    }
    let mut table = tabulate(&args.paths, args)?;
    table.arrange(args.sort, args.top);
    Ok(Box::new(table))
}

fn open(paths: &[PathBuf], args: &Args) -> Result<Input> {
    Input::traces_or_text(paths, Filter::new(&args.scope, &CallFlags::default())?)
}

fn tabulate(paths: &[PathBuf], args: &Args) -> Result<Table> {
    let (profile, catalog, gaps, totals) =
        open(paths, args)?.observe_and_total(Profile::new(args.per_thread))?;
    Ok(Table::new(
        profile.into_rows(),
        catalog,
        gaps,
        totals,
        args.per_thread,
    ))
}

fn durations_of(name: &String, args: &Args) -> Result<Box<dyn Report>> {
    let matcher = Matcher::new(std::slice::from_ref(name))?;
    let calls = Calls::new(matcher, args.worst.map_or(0, usize::from));
    let (mut calls, catalog, gaps, totals) = open(&args.paths, args)?.observe_and_total(calls)?;
    if let Some(complaint) = calls.matcher.unmatched(&catalog).pop() {
        bail!("{complaint}");
    }
    let mut counts =
        json!({"unpaired": gaps.unpaired(), "lost": gaps.lost, "stalled": calls.stalled});
    let mut off = Vec::new();
    for (index, known) in (0..).zip(&catalog.functions) {
        if let Some(&time) = totals.turned_off().get(&known.label)
            && known.identity == index
            && calls.matcher.matches(index, &catalog)
        {
            counts["cut_short"] = true.into();
            off.push(remarks::on_one_turned_off(&known.label, time));
        }
    }
    if args.worst.is_some() {
        // Any of them may be missing from the trees.
        off.extend(remarks::on_turned_off(totals.turned_off().len()));
    }
    Ok(Box::new(histogram::Histogram {
        title: name.clone(),
        noun: "calls",
        remarks: [
            remarks::on_cuts(calls.tails, calls.unwinds),
            remarks::on_clock(&catalog, calls.stalled, "calls"),
            off,
            totals.remarks().collect(),
        ]
        .concat(),
        counts: with_totals(counts, &totals),
        worst: args.worst.map(|_| calls.explain(&catalog)),
        durations: calls.durations,
    }))
}

fn time_between(from: &Mark, to: &Mark, args: &Args) -> Result<Box<dyn Report>> {
    let mut between = Between::new(from, to, args.any_thread)?;
    let mut totals = Totals::default();
    let catalog = open(&args.paths, args)?.read_annotated(|events, annotations, catalog| {
        totals.add(annotations);
        between.feed_annotated(events, annotations, catalog);
        Ok(())
    })?;
    between.unmatched(&catalog).for_each(trtools_cli::warn);
    let (from_count, to_count, lost) = (between.unpaired_from(), between.unpaired_to, between.lost);
    if from_count + to_count > 0 {
        trtools_cli::note(format_args!(
            "{} unpaired events: {from_count} {from}, and {to_count} {to}",
            from_count + to_count
        ));
    }
    Gaps {
        lost,
        ..Gaps::default()
    }
    .report();
    let counts = json!({
        "unpaired": from_count + to_count,
        "unpaired_from": from_count,
        "unpaired_to": to_count,
        "lost": lost,
        "stalled": between.stalled,
    });
    Ok(Box::new(histogram::Histogram {
        title: format!("{from} to {to}"),
        noun: "pairs",
        remarks: [
            remarks::on_clock(&catalog, between.stalled, "pairs"),
            remarks::on_turned_off(totals.turned_off().len()),
            totals.remarks().collect(),
        ]
        .concat(),
        counts: with_totals(counts, &totals),
        worst: None,
        durations: between.durations,
    }))
}
