//! Threads that are interrupted in a stub, or in the instructions that move there.

use crate::patched_copy::{PatchedCopy, run};
use crate::{build, named};
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use trtools_patch::{Placement, plan};

#[test]
fn a_backtrace_from_any_instruction_of_a_stub_finds_the_caller() {
    let (scratch, elf) = build("gcc -O1 -no-pie", &["stepper.c", "cases.s"]);
    let plan = plan(&elf, None).unwrap();
    let mut copy = PatchedCopy::new(&scratch, &elf, &plan);
    copy.enable(|_| true);
    // The stepping itself is left alone, since its assembly has no unwind rules.
    let own = ["main", "on_step", "step_through"].map(|name| &named(&plan, name).sites);
    let is_own = |site| own.iter().any(|sites| sites.contains(&site));
    copy.write(
        &scratch,
        "patched",
        |site, all| if is_own(site) { 0 } else { all },
    );
    let (table, stubs) = (copy.unwind_table, copy.placement.code);
    let command = format!(
        "./patched {table} {stubs} {}",
        stubs + plan.code_bytes as u64
    );
    assert_eq!(run(&scratch, &command).0, "many good, 0 bad\n");
}

#[test]
fn the_index_of_the_unwind_table_leads_to_an_entry_for_each_byte() {
    let (_scratch, elf) = build("gcc", &["driver.c", "cases.s"]);
    let plan = plan(&elf, None).unwrap();
    let (code, at) = (0x7000_0010_0000, 0x7000_0020_0000);
    let placement = Placement {
        bias: 0x7000_0000_0000,
        code,
        ..Placement::default()
    };
    let table = plan.unwind_table(&placement, at);
    assert_eq!(table.len(), plan.unwind_bytes());
    let bases = BaseAddresses::default().set_eh_frame_hdr(at);
    let header = EhFrameHdr::new(&table, LittleEndian)
        .parse(&bases, 8)
        .unwrap();
    let start = header.eh_frame_ptr().direct().unwrap();
    let frames = EhFrame::new(&table[(start - at) as usize..], LittleEndian);
    let (index, bases) = (header.table().unwrap(), bases.set_eh_frame(start));
    for address in code..code + plan.code_bytes as u64 {
        (index.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset)).unwrap();
    }
}

#[test]
fn a_thread_inside_a_site_moves_to_the_copy_of_its_instruction() {
    let (_scratch, elf) = build("gcc", &["driver.c", "cases.s"]);
    let plan = plan(&elf, None).unwrap();
    let (function, placement) = (
        named(&plan, "branch_into_first_bytes"),
        Placement::default(),
    );
    let (second, site) = (function.address + 2, function.entry_site.unwrap());
    assert_eq!(plan.site_inside(function.address), None);
    assert_eq!(plan.moved(function.address, &placement), None);
    assert_eq!(plan.site_inside(second), Some(site));
    let offset =
        plan.moved(second, &placement).unwrap() as usize - plan.sites[site as usize].stub.start;
    const ADD_EDI_TO_EAX: [u8; 2] = [0x01, 0xf8];
    assert_eq!(plan.stub(site, &placement)[offset..][..2], ADD_EDI_TO_EAX);
}
