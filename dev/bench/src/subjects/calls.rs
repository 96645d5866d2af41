//! The cost of a recorded call. Each run makes about twenty million calls.

use crate::Settings;
use crate::programs::Program;
use crate::recording::measure;
use trtools_testkit::Workload;

pub fn empty(settings: &Settings) {
    measure(&Program::empty(), 20_000_000, settings);
}

pub fn lua(settings: &Settings) {
    measure(&Program::new("lua", Workload::lua()), 64_000, settings);
}

pub fn sqlite(settings: &Settings) {
    measure(
        &Program::new("sqlite", Workload::sqlite()),
        40_000,
        settings,
    );
}
