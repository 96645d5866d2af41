//! Prints how much of each ELF file can be patched. With `-v` it lists what can't.

use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::time::Instant;

fn main() -> Result<()> {
    let (flags, paths): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|it| it == "-v");
    for path in paths {
        let elf = std::fs::read(&path).with_context(|| format!("can't read {path}"))?;
        let started = Instant::now();
        let plan = match trtools_patch::plan(&elf, None) {
            Ok(plan) => plan,
            Err(error) => {
                println!("{path}: {error}");
                continue;
            }
        };
        let seconds = started.elapsed().as_secs_f64();
        let mut refusals: BTreeMap<_, usize> = BTreeMap::new();
        for function in &plan.functions {
            if let Some(refusal) = function.refusal {
                *refusals.entry(refusal).or_default() += 1;
                if !flags.is_empty() {
                    println!(
                        "{:x} {refusal:?} {}",
                        function.address,
                        function.names.join(" ")
                    );
                }
            }
        }
        let patched = plan.functions.len() - refusals.values().sum::<usize>();
        let failed: usize = (refusals.iter())
            .map(|(it, count)| count * usize::from(it.is_counted()))
            .sum();
        let share = 100.0 * patched as f64 / (patched + failed).max(1) as f64;
        let lacking = (plan.syscalls.iter()).filter(|it| it.before.is_none() || it.after.is_none());
        let lacking: Vec<u64> = lacking.map(|it| it.address).collect();
        println!(
            "{path}: {share:.1}% of {} functions in {seconds:.3} s, {} KB of stubs, {refusals:?}, \
             {} system calls, no room at {lacking:x?}",
            patched + failed,
            plan.code_bytes / 1024,
            plan.syscalls.len(),
        );
    }
    Ok(())
}
