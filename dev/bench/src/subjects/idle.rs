//! What trtools costs when it records nothing.

use crate::Settings;
use crate::programs::Program;
use crate::timing::{at_most, folder, race, verdict};
use trtools_testkit::Workload;

/// How many times each program is linked, at different addresses. Where the code
/// happens to lie changes a program's time by as much as the trace points do.
const LAYOUTS: usize = 8;
const START_LIMIT_MS: f64 = 20.0;

/// Compares a build whose trace points are all disabled with the plain build.
pub fn off(settings: &Settings) {
    for (name, workload, scale) in [
        ("lua", Workload::lua(), 30_000),
        ("sqlite", Workload::sqlite(), 12_000),
    ] {
        let program = Program::new(name, workload);
        for cc in ["gcc", "clang"] {
            program.build_ours(cc);
            let builds = ["plain", "traced"].map(|build| format!("{cc}/{build}"));
            let [plain, traced] = builds
                .each_ref()
                .map(|build| program.link_shifted(cc, build, LAYOUTS));
            let arguments = &program.workload.arguments;
            let commands: Vec<_> = (plain.iter().zip(&traced))
                .flat_map(|(plain, traced)| [plain, traced])
                .map(|path| (path.as_str(), format!("exec {path} {arguments} {scale}")))
                .collect();
            let times = race(&program.scratch, settings, &commands, |_| ());
            let total = |paths: &[String]| -> f64 {
                paths.iter().map(|path| times[path.as_str()].seconds).sum()
            };
            at_most(
                &format!("{name}, {cc}: time"),
                total(&traced) / total(&plain),
                1.03,
            );
            let [plain, traced] = builds.map(|build| program.text_bytes(&format!("{build}/a.out")));
            at_most(&format!("{name}, {cc}: text"), traced / plain, 1.15);
        }
    }
}

/// Times `tracex` from its start to its end.
pub fn start(settings: &Settings) {
    let commands = [
        ("ours", "exec tracex -- true".to_owned()),
        ("alone", "exec env true".to_owned()),
    ];
    let times = race(&folder("start"), settings, &commands, |_| ());
    let [ours, alone] = ["ours", "alone"].map(|name| times[name].seconds * 1e3);
    let met = verdict(ours <= START_LIMIT_MS);
    println!("tracex -- true: {ours:.1} ms ({met} {START_LIMIT_MS} ms); env true: {alone:.1} ms");
}
