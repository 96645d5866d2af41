//! The cost of a site on MIPS, in guest instructions: an emulator's times say nothing of a board's.

use crate::Settings;
use crate::timing::verdict;
use trtools_testkit::{Scratch, Target};

pub fn run(_: &Settings) {
    let scratch = Scratch::new();
    let mut worst: f64 = 0.0;
    println!("guest instructions added at each site of an empty function");
    println!("{:<24}{:>9}{:>9}", "", "disabled", "enabled");
    for (target, flags) in [
        (Target::O32, "-fPIC"),
        (Target::O32, "-fno-pie -mplt"),
        (Target::N32, "-fPIC"),
        (Target::N64, "-fPIC"),
    ] {
        let compiler = format!("{} {flags}", target.compiler("gcc"));
        let plain = target.instructions_a_call(&scratch, &compiler, "");
        let [disabled, enabled] = ["", "tracex --"].map(|tracer| {
            let compiler = format!("trcc -f ordfile {compiler}");
            (target.instructions_a_call(&scratch, &compiler, tracer) - plain) / 2.0
        });
        println!(
            "{:<24}{disabled:>9.1}{enabled:>9.0}",
            format!("{} {flags}", target.name)
        );
        worst = worst.max(disabled);
    }
    println!(
        "a disabled site: {worst:.1} ({} 8 or fewer)",
        verdict(worst <= 8.0)
    );
}
