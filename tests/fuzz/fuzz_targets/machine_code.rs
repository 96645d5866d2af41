//! The planner for `--patch`, on any ELF file.

#![no_main]

#[path = "../../../lib/patch/tests/planner/independent.rs"]
mod independent;

use independent::Image;

/// The check holds the whole of a module in memory.
const LARGEST_CHECKED: u64 = 1 << 23;

libfuzzer_sys::fuzz_target!(|elf: &[u8]| {
    let Ok(plan) = trtools_patch::plan(elf, None) else {
        return;
    };
    plan.unwind_bytes();
    if plan.extent.end - plan.extent.start <= LARGEST_CHECKED {
        let image = Image::load(elf, &plan);
        independent::check(&image, &plan, &independent::entries(&plan), 1);
    }
});
