//! How soon `trview TRACE` has a picture, how fast it zooms and pans, and in how much memory.
//!
//! The times are the server's, for the requests that its page makes; no browser runs.

use crate::Settings;
use crate::programs::Program;
use crate::recording::recorded_events;
use crate::timing::{folder, verdict};
use serde_json::Value;
use std::time::{Duration, Instant};
use trtools_testkit::{Scratch, Viewer, Workload};

const PICTURE_SECONDS: f64 = 3.0;
const PROGRESS_MS: f64 = 100.0;
const WINDOW_MS: f64 = 100.0;
const MEMORY_MB: f64 = 256.0;
/// The size of the timeline, in pixels across and in rows.
const SCREEN: (u64, u64) = (1900, 60);

struct Figures {
    progress_ms: f64,
    picture_seconds: f64,
    slowest_window_ms: f64,
    peak_mb: f64,
}

/// `VIEWER_DIVISOR=1000` makes the traces that many times smaller, to try the subject out.
pub fn run(_: &Settings) {
    let divisor: u64 = std::env::var("VIEWER_DIVISOR").map_or(1, |it| it.parse().unwrap());
    let lua = Program::new("lua", Workload::lua());
    lua.build_ours("gcc");
    let scratch = folder("viewer");
    scratch.write("viewed.c", include_str!("../../c/viewed.c"));
    (scratch.sh("rm -f ordfile; trcc -f ordfile gcc -O1 -pthread viewed.c -o viewed")).ok();
    println!(
        "{:<22}{:>11}{:>13}{:>11}{:>9}{:>8}{:>24}{:>9}",
        "one run each",
        "events",
        "progress ms",
        "picture s",
        "table s",
        "hist s",
        "window ms: median, most",
        "peak MB"
    );
    let words = format!(
        "gcc/traced/a.out {} {}",
        lua.workload.arguments,
        170_000 / divisor
    );
    let viewed = |threads: u64, depth: u64, events: u64| {
        format!(
            "./viewed {threads} {depth} {}",
            events / divisor / threads / 10
        )
    };
    let mut all = vec![
        measure("Lua", &lua.scratch, &words),
        measure("2 busy threads", &scratch, &viewed(2, 1, 100_000_000)),
        measure("1,000 threads", &scratch, &viewed(1000, 20, 100_000_000)),
        measure(
            "100,000 calls deep",
            &scratch,
            &viewed(1, 100_000, 100_000_000),
        ),
    ];
    let most = |all: &[Figures], of: fn(&Figures) -> f64| all.iter().map(of).fold(0.0, f64::max);
    let judge = |what: &str, figure: f64, limit: f64, unit: &str| {
        println!(
            "{what}: {figure:.1} {unit} ({} {limit} {unit})",
            verdict(figure <= limit)
        );
    };
    let picture = most(&all, |it| it.picture_seconds);
    all.push(measure(
        "4 threads, a billion",
        &scratch,
        &viewed(4, 20, 1_000_000_000),
    ));
    judge(
        "the whole picture at 100 million events",
        picture,
        PICTURE_SECONDS,
        "s",
    );
    judge(
        "the progress bar",
        most(&all, |it| it.progress_ms),
        PROGRESS_MS,
        "ms",
    );
    judge(
        "the slowest zoom or pan",
        most(&all, |it| it.slowest_window_ms),
        WINDOW_MS,
        "ms",
    );
    judge(
        "the highest peak",
        most(&all, |it| it.peak_mb),
        MEMORY_MB,
        "MB",
    );
}

fn measure(name: &str, scratch: &Scratch, command: &str) -> Figures {
    let events = recorded_events(
        &scratch
            .sh(format!("tracex -o viewed.trace -- {command}"))
            .ok(),
    );
    let began = Instant::now();
    scratch.sh("hist viewed.trace").ok();
    let hist_seconds = began.elapsed().as_secs_f64();

    let began = Instant::now();
    let viewer = Viewer::start(scratch, "trview viewed.trace --no-open");
    viewer.get("");
    let mut status = viewer.ask("status");
    let progress_ms = 1e3 * began.elapsed().as_secs_f64();
    while status["progress"] != 1 {
        std::thread::sleep(Duration::from_millis(50));
        status = viewer.ask("status");
    }
    let head = &status["head"];
    let [first, last] = [0, 1].map(|at| head["about"]["times"][at].as_u64().unwrap());
    window(&viewer, head, first, last - first, 0);
    let picture_seconds = began.elapsed().as_secs_f64();
    viewer.ask("tally");
    viewer.ask("table");
    let table_seconds = began.elapsed().as_secs_f64();

    // At each of ten places it zooms from the whole run down to 100 ns, and pans at each step.
    let mut times = Vec::new();
    for place in 0..10 {
        let center = first + (last - first) / 20 * (2 * place + 1);
        let lengths = std::iter::successors(Some(last - first), |it| Some(it / 2));
        for length in lengths.take_while(|&length| length >= 100) {
            for from in [center.saturating_sub(length / 2), center] {
                times.push(window(&viewer, head, from, length, place));
            }
        }
    }
    times.sort_by(f64::total_cmp);
    let (median, slowest_window_ms) = (times[times.len() / 2], times[times.len() - 1]);
    let peak_mb = crate::memory::sample(viewer.pid()).unwrap() as f64 / 1e6;
    println!(
        "{name:<22}{events:>11}{progress_ms:>13.0}{picture_seconds:>11.2}{table_seconds:>9.2}\
         {hist_seconds:>8.2}{median:>16.1}{slowest_window_ms:>8.1}{peak_mb:>9.0}"
    );
    scratch.sh("rm -f viewed.trace.cpu*").ok();
    Figures {
        progress_ms,
        picture_seconds,
        slowest_window_ms,
        peak_mb,
    }
}

/// Asks for a window with the page's margins, and returns the milliseconds. It has ten threads,
/// from the tenth of them that `place` says, and their deepest rows.
fn window(viewer: &Viewer, head: &Value, from: u64, length: u64, place: u64) -> f64 {
    let threads = head["threads"].as_array().unwrap();
    let skipped = threads.len().saturating_sub(10) * place as usize / 10;
    let lanes = threads[skipped..].iter().take(10).map(|thread| {
        let end = thread[5].as_u64().unwrap();
        format!("{}:{}:{end}", thread[0], end.saturating_sub(SCREEN.1))
    });
    let question = format!(
        "window?from={}&to={}&grain={}&lanes={}",
        from.saturating_sub(length / 8),
        from + length + length / 8,
        length * 14 / 10 / SCREEN.0,
        Vec::from_iter(lanes).join(",")
    );
    let began = Instant::now();
    assert_eq!(viewer.get(&question).0, 200);
    1e3 * began.elapsed().as_secs_f64()
}
