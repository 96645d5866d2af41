//! The system's own programs and libraries.

use crate::independent::{self, Image};
use crate::named;
use crate::patched_copy::{PatchedCopy, count_calls, run};
use object::{Object, RelocationFlags};
use trtools_patch::{NOTICED, Plan, Refusal, plan};
use trtools_testkit::{Scratch, skip};

const LIBC: &str = "/usr/lib/x86_64-linux-gnu/libc.so.6";

fn read(path: &str) -> Option<(Vec<u8>, Plan)> {
    let elf = (std::fs::read(path).inspect_err(|_| skip(&format!("there is no {path}")))).ok()?;
    let plan = plan(&elf, None).unwrap();
    Some((elf, plan))
}

/// Checks the share of functions that get sites, and that nothing leads into a site.
fn survey(path: &str) -> Option<(Vec<u8>, Plan)> {
    let (elf, plan) = read(path)?;
    let mut roots = independent::entries(&plan);
    let failed = (plan.functions.iter()).filter(|it| it.refusal.is_some_and(|it| it.is_counted()));
    let (patched, failed) = (roots.len(), failed.count());
    assert!(
        patched > 500 && patched * 3 >= failed * 97,
        "{patched} patched, {failed} not"
    );

    let (image, file) = (
        Image::load(&elf, &plan),
        object::File::parse(&*elf).unwrap(),
    );
    let relative = RelocationFlags::Elf {
        r_type: object::elf::R_X86_64_RELATIVE,
    };
    let relocations = file
        .dynamic_relocations()
        .into_iter()
        .flatten()
        .map(|it| it.1);
    roots.extend(
        relocations
            .filter(|it| it.flags() == relative)
            .map(|it| it.addend() as u64),
    );
    roots.extend(&image.reached_indirectly);
    independent::check(&image, &plan, &roots, 3);
    Some((elf, plan))
}

/// Runs `command` with the file as `copy/NAME`, first as it is and then with every site.
fn survey_and_run(path: &str, command: &str) {
    let Some((elf, plan)) = survey(path) else {
        return;
    };
    let (scratch, name) = (
        Scratch::new(),
        format!("copy/{}", path.rsplit('/').next().unwrap()),
    );
    let mut copy = PatchedCopy::new(&scratch, &elf, &plan);
    copy.enable(|_| true);
    copy.write(&scratch, &name, |_, _| 0);
    let expected = run(&scratch, command).0;
    copy.write(&scratch, &name, |_, all| all);
    let (output, events) = run(&scratch, command);
    assert_eq!(output, expected);
    assert!(count_calls(&plan, &events).len() > 30);
}

#[test]
fn python() {
    let script = "print(sorted({str(n ** 20): n for n in range(9)}.items()), 1.5 / 7)";
    survey_and_run(
        "/usr/bin/python3",
        &format!("PYTHONHOME=/usr copy/python3 -S -c '{script}'"),
    );
}

#[test]
fn git() {
    let command = "seq 50 >a; seq 2 2 90 >b; ! copy/git diff --no-index --patience --word-diff a b";
    survey_and_run("/usr/bin/git", command);
}

#[test]
fn libc() {
    let script =
        r#"printf '%s %5.2f %x\n' {a..e}{1..3}$((6 * 7)) 2>&1; [[ abc =~ b+ ]]; echo /e*c"#;
    let command = format!("cat >script <<'END'\n{script}\nEND\nLD_LIBRARY_PATH=copy bash script");
    survey_and_run(LIBC, &command);
}

#[test]
fn other_libraries_and_rust() {
    survey("/usr/lib/x86_64-linux-gnu/libstdc++.so.6");
    survey("/usr/lib/x86_64-linux-gnu/libsqlite3.so.0");
    survey("/proc/self/exe");
}

#[test]
fn calls_that_start_children_have_sites_on_both_sides() {
    const CLONE_AND_VFORK: [u32; 2] = [56, 58];
    const CLONE3: u32 = 435;
    const SIGNAL_RETURN: u32 = 15;
    let Some((_, plan)) = read(LIBC) else {
        return;
    };
    let calls = |number| (plan.syscalls.iter()).filter(move |it| it.number == Some(number));
    assert!(
        CLONE_AND_VFORK
            .iter()
            .all(|&number| calls(number).count() > 0)
    );
    for call in CLONE_AND_VFORK.into_iter().chain([CLONE3]).flat_map(calls) {
        assert!(call.before.is_some() && call.after.is_some(), "{call:x?}");
    }
    assert!(calls(SIGNAL_RETURN).any(|it| it.before.is_some()));
    for name in ["vfork", "swapcontext"] {
        assert_eq!(named(&plan, name).refusal, Some(Refusal::OddStack));
    }
}

#[test]
fn the_loader_can_be_noticed() {
    if let Some((_, plan)) = read("/lib64/ld-linux-x86-64.so.2") {
        assert!(named(&plan, NOTICED[0]).entry_site.is_some());
    }
}
