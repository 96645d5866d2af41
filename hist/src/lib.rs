//! Tables and histograms of a trace's durations.

mod args;
mod between;
mod column;
mod compare;
mod groups;
mod histogram;
mod reading;
mod remarks;
mod report;
mod screen;
mod snapshots;
mod table;
mod tiny;
mod tree;
mod values;
mod worst;

use anyhow::{Context, Result};
use args::Args;
use between::{Between, Mark};
use clap::Parser;
use compare::{Comparison, Gate, Run};
use reading::Reading;
use report::{Report, with_totals};
use serde_json::json;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use table::Table;
use trtools_analysis::worst::Calls;
use trtools_analysis::{Gaps, Totals};

/// The status when a function passes a limit of `--fail-if`.
const LIMIT_PASSED: u8 = 3;

/// The command line, for manual pages and completions.
pub fn command() -> clap::Command {
    <Args as clap::CommandFactory>::command()
}

/// Runs the command.
pub fn main() -> ExitCode {
    let args = Args::parse();
    args.check().unwrap_or_else(|error| error.exit());
    trtools_cli::run("hist", || {
        let (mut out, mut gate) = (BufWriter::new(io::stdout().lock()), Gate::new(&args));
        let written = if args.tiny {
            tiny::Funcfile::new(&Table::new(args.input()?, &args)?, args.top).write(&mut out)
        } else {
            let report = make_report(&args, &mut gate)?;
            match (args.json, args.csv) {
                (true, _) => report::write_json(&*report, gate.summary(), &mut out),
                (_, true) => report::write_csv(&*report, &mut out),
                _ => (report.write_text(&mut out)).and_then(|()| gate.write_text(&mut out)),
            }
        };
        let written = written.and_then(|()| out.flush());
        // This comes first, since a closed pipe would end the command with status 0.
        if let Some(complaint) = gate.complaint() {
            trtools_cli::note(complaint);
            return Ok(LIMIT_PASSED.into());
        }
        written.context("cannot write the output")?;
        Ok(ExitCode::SUCCESS)
    })
}

fn make_report(args: &Args, gate: &mut Gate) -> Result<Box<dyn Report>> {
    Ok(if let [before, after] = &args.compare[..] {
        let mut runs = [Run::open(before, args)?, Run::open(after, args)?];
        compare::pair(&mut runs);
        gate.judge(Some(&runs[0]), &runs[1])?;
        Box::new(Comparison::new(runs, args)?)
    } else if let Some(out) = &args.snapshots {
        Box::new(snapshots::Snapshots::new(out, args)?)
    } else if let (Some(from), Some(to)) = (&args.from, &args.to) {
        time_between(from, to, args)?
    } else if args.tree {
        Box::new(tree::Tree::new(args)?)
    } else if args.callers {
        Box::new(groups::by_caller(args)?)
    } else if let Some(label) = &args.by {
        Box::new(groups::by_value(label, args)?)
    } else if !args.func.is_empty() {
        durations_of(args)?
    } else {
        let mut table = Table::new(args.input()?, args)?;
        if !args.fail_if.is_empty() {
            gate.judge(
                None,
                &Run::of("the trace".into(), &table.rows, &table.reading),
            )?;
        }
        table.arrange(args.top);
        Box::new(table)
    })
}

fn durations_of(args: &Args) -> Result<Box<dyn Report>> {
    let input = args.input()?;
    let calls = Calls::new(
        input.matcher(&args.func)?,
        args.worst.map_or(0, usize::from),
    );
    let (mut calls, reading) = Reading::new(input, calls)?;
    reading.expect(&calls.choice, &args.func)?;
    let Reading {
        catalog,
        gaps,
        totals,
        ..
    } = reading;
    let mut counts =
        json!({"unpaired": gaps.unpaired(), "lost": gaps.lost, "stalled": calls.stalled});
    let (mut off, screen) = (Vec::new(), args.screen(&catalog));
    for (index, known) in (0..).zip(&catalog.functions) {
        if let Some(&time) = totals.turned_off().get(&known.label)
            && known.identity == index
            && calls.choice.matches(index, &catalog)
        {
            counts["cut_short"] = true.into();
            off.push(remarks::on_one_turned_off(screen.name(&known.label), time));
        }
    }
    if args.worst.is_some() {
        // Any of them may be missing from the trees.
        off.extend(remarks::on_turned_off(totals.turned_off().len()));
    }
    Ok(Box::new(histogram::Histogram {
        title: args.func.join(" "),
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
        screen,
    }))
}

fn time_between(from: &Mark, to: &Mark, args: &Args) -> Result<Box<dyn Report>> {
    let input = args.input()?;
    let mut between = Between::new(from, to, args.any_thread, &input)?;
    let mut totals = Totals::default();
    let catalog = input.read_with_damage(|events, annotations, catalog, damage| {
        totals.add_damage(damage);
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
        screen: args.screen(&catalog),
        durations: between.durations,
    }))
}
