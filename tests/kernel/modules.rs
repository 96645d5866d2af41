//! Loadable modules, which `module.c` gives known calls.

use crate::calls::callers_of;
use crate::guest::{checked, compiler};
use std::path::Path;
use trtools_testkit::{Scratch, Trace};

/// Builds `ours.ko`, whose ordfile continues the kernel's, and `theirs.ko`, whose own ordfile
/// gives it the ordinals of other functions.
pub fn build(guest: &Scratch, linux: &Path) {
    for (name, prefix) in [("ours", "demo_"), ("theirs", "other_")] {
        let main = format!("#define PREFIX {prefix}\n{}", include_str!("module.c"));
        guest.write(format!("modules/{name}-main.c"), main);
        let leaf = format!("void {prefix}leaf(void);\nvoid {prefix}leaf(void) {{}}\n");
        guest.write(format!("modules/{name}-leaf.c"), leaf);
    }
    guest.write(
        "modules/Kbuild",
        "obj-m := ours.o theirs.o
         ours-y := ours-main.o ours-leaf.o
         theirs-y := theirs-main.o theirs-leaf.o
         $(obj)/ours-%.o: export TRACE_ORDFILE := $(OURS)\n",
    );
    let compiler = compiler();
    let linux = linux.display();
    let built = guest.sh(format!(
        "cp '{linux}/ordfile' files/modules.ordfile
         export TRACE_ORDFILE=$PWD/modules/ordfile OURS=$PWD/files/modules.ordfile
         make -s -j2 -C '{linux}' M=$PWD/modules CC='trcc {compiler}'
         cp modules/*.ko files"
    ));
    assert_eq!(built.ok().stderr, "", "objtool or modpost has a complaint");
}

/// How often each function whose name begins so is called. Each of these calls must end.
fn calls(trace: &Trace, prefix: &str) -> String {
    let (entries, exits) = (trace.calls(), trace.count("exit"));
    let chosen = entries.iter().filter(|it| it.0.starts_with(prefix));
    let counts = chosen.map(|(name, count)| {
        assert_eq!(exits.get(name), Some(count), "{name}");
        format!("{name}={count}")
    });
    Vec::from_iter(counts).join(" ")
}

#[test]
fn a_module_is_traced_inside_the_kernels_calls_until_it_is_unloaded() {
    let Some(guest) = checked() else { return };
    let trace = guest.trace("loaded");
    assert_eq!(
        calls(&trace, "demo_"),
        "demo_exit=1 demo_leaf=8 demo_round=7 demo_set=1"
    );
    assert_eq!(callers_of(&trace, "demo_set"), ["param_attr_store"].into());
    assert_eq!(
        callers_of(&trace, "demo_leaf"),
        ["demo_exit", "demo_round"].into()
    );
    // This one came meanwhile, and its ordinals are also those of enabled functions of the kernel.
    assert_eq!(calls(&trace, "other_"), "other_init=1 other_leaf=1");
    assert_eq!(callers_of(&trace, "other_init"), ["do_one_initcall"].into());
}

#[test]
fn a_module_that_is_loaded_meanwhile_is_traced_from_its_first_call_each_time() {
    let Some(guest) = checked() else { return };
    assert_eq!(
        calls(&guest.trace("reloaded"), ""),
        "demo_exit=1 demo_init=2 demo_leaf=8 demo_round=5 demo_set=2"
    );
    let messages = guest.messages("reloaded", 0);
    assert_eq!(messages.lines().count(), 1, "{messages}");
}

#[test]
fn a_module_from_another_ordfile_enables_nothing_but_its_own_functions() {
    let Some(guest) = checked() else { return };
    assert_eq!(
        calls(&guest.trace("foreign"), ""),
        "other_exit=1 other_init=1 other_round=4 other_set=1"
    );
}

#[test]
fn what_could_not_be_enabled_is_reported() {
    let Some(guest) = checked() else { return };
    for (check, message) in [
        ("impatient", "1 of the modules began to run before"),
        ("unmatched", "no function of the kernel or its modules"),
    ] {
        let messages = guest.messages(check, 0);
        assert!(messages.contains(message), "{messages}");
    }
}
