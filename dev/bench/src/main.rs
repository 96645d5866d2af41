//! Measures trtools beside its peers. `docs/benchmarks.md` has the method.

mod cpu_time;
mod memory;
mod programs;
mod recording;
mod subjects;
mod timing;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use subjects::SUBJECTS;

/// Measure trtools beside its peers; `make bench` builds and runs this
#[derive(Parser)]
#[command(after_help = "Example:\n  make bench SUBJECTS='--no-peers calls lua'")]
struct Settings {
    /// What to measure (default: everything)
    #[arg(value_parser = PossibleValuesParser::new(SUBJECTS.iter().map(|(name, _)| name)))]
    subjects: Vec<String>,
    /// How often to run each command; the least time counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Leave out uftrace and XRay, which take most of the time
    #[arg(long)]
    no_peers: bool,
}

fn main() {
    let settings = Settings::parse();
    let about = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = about
        .lines()
        .find_map(|line| line.strip_prefix("model name\t: "));
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let (model, repeat) = (model.unwrap_or("An unknown processor"), settings.repeat);
    println!("{model}, {cpus} CPUs; the least time of {repeat} interleaved runs");
    for (name, run) in SUBJECTS {
        if settings.subjects.is_empty() || settings.subjects.iter().any(|chosen| chosen == name) {
            println!("\n== {name}");
            run(&settings);
        }
    }
}
