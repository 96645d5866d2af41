//! The cost of a recorded call. Each run makes about twenty million calls.

use crate::Settings;
use crate::programs::Program;
use crate::recording::measure;

pub const LUA_SCALE: u64 = 64_000;
pub const SQLITE_SCALE: u64 = 40_000;

pub fn empty(settings: &Settings) {
    measure(&Program::empty(), 20_000_000, settings);
}

pub fn lua(settings: &Settings) {
    measure(&Program::lua(), LUA_SCALE, settings);
}

pub fn sqlite(settings: &Settings) {
    measure(&Program::sqlite(), SQLITE_SCALE, settings);
}
