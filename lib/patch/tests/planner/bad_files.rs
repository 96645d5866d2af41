//! Files that can't be patched, or that are damaged.

use crate::{build, sh};
use trtools_patch::{Placement, plan};

#[track_caller]
fn assert_refused(elf: &[u8], reason: &str) {
    let error = plan(elf, None).err().expect("it was planned").to_string();
    assert!(error.contains(reason), "{error}");
}

#[test]
fn each_kind_of_file_gets_its_reason() {
    const MACHINE: usize = 18;
    const AARCH64: u8 = 183;
    let (scratch, elf) = build("gcc", &["traced.s"]);
    assert_refused(b"", "not an ELF file");
    assert_refused(b"#!/bin/sh\n", "not an ELF file");
    assert_refused(&elf[..elf.len() / 2], "damaged");
    let mut foreign = elf.clone();
    foreign[MACHINE] = AARCH64;
    assert_refused(&foreign, "not for x86_64");
    assert_refused(&build("gcc -c", &["traced.s"]).1, "neither an executable");
    sh(
        &scratch,
        "objcopy --add-section .gopclntab=original original go",
    );
    assert_refused(&std::fs::read(scratch.path("go")).unwrap(), "Go program");
    assert!(plan(&elf, Some(b"no debug file")).is_ok());
}

#[test]
fn damage_never_causes_a_panic() {
    let originals = [
        build("gcc -O2 -Wl,-z,noseparate-code", &["driver.c", "cases.s"]).1,
        build(
            "g++ -O2 -fno-pie -no-pie -Wl,-z,noseparate-code",
            &["compiled.cc"],
        )
        .1,
    ];
    for seed in 0..4000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut elf = random.choice(&originals).unwrap().clone();
        for _ in 0..random.usize(1..30) {
            let at = random.usize(..elf.len() - 8);
            match random.u8(..8) {
                0 => elf[at & !7..][..8].fill(0xff),
                1 => elf[at] ^= 1 << random.u8(..8),
                _ => elf[at] = random.u8(..),
            }
        }
        let planned = std::panic::catch_unwind(|| {
            let (Ok(plan), placement) = (plan(&elf, Some(&elf)), Placement::default()) else {
                return;
            };
            for site in 0..plan.sites.len() as u32 {
                plan.stub(site, &placement);
                plan.edits(site, &placement);
            }
            plan.unwind_bytes();
        });
        assert!(planned.is_ok(), "seed {seed}");
    }
}
