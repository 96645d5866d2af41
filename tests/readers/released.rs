//! Files that version 0.1.0 wrote, which every later version must read. Never regenerate them.
//! `text.rs` reads the stored trace, and `tests/tracex/board.rs` the stored raw file.

use crate::oracle::json;
use trtools_format::events::Catalog;
use trtools_format::ordfile::Ordfile;
use trtools_format::pattern::Matcher;
use trtools_testkit::{Scratch, repository};

fn stored() -> Scratch {
    Scratch::at(&repository().join("tests/readers/format-1"))
}

#[test]
fn a_trace_with_a_stall_still_reads_the_same() {
    let stored = stored();
    let printed = stored.sh("trascii coarse").ok();
    assert_eq!(printed.stdout, stored.read("coarse.txt"));
    assert_eq!(printed.stderr, "");
}

#[test]
fn text_of_version_1_still_reads_as_its_trace_does() {
    let stored = stored();
    assert_eq!(
        stored.sh("tdiff <coarse.txt").ok().stdout,
        stored.read("coarse-tdiff.txt")
    );
    for (text, trace) in [
        ("trace.txt", "trace"),
        ("coarse.txt", "coarse"),
        ("coarse-tdiff.txt", "coarse"),
    ] {
        assert_eq!(
            json(&stored, &format!("hist --json <{text}")),
            json(&stored, &format!("hist --json {trace}")),
            "{text}"
        );
    }
}

#[test]
fn the_first_ordfile_still_reads_with_its_escapes() {
    let ordfile = Ordfile::load(&repository().join("tests/readers/ordfile-1/ordfile")).unwrap();
    let entries = ordfile.entries();
    let found = (entries.iter()).map(|entry| (entry.ordinal, &*entry.name, &*entry.source));
    assert_eq!(
        Vec::from_iter(found),
        [
            (1, "helper", "my dir/a #1.c"),
            (2, "größe", ""),
            (3, "helper", "b/util.c"),
            (4, "main", ""),
            (5, "_ZN2ns5parseEi", ""),
            (6, "two words", ""),
        ]
    );
}

/// A new field would break a program that names them all, as this does.
#[test]
fn a_catalog_can_be_made_of_its_released_fields() {
    let catalog = Catalog {
        functions: Vec::new(),
        threads: Vec::new(),
        stalls: Vec::new(),
        is_coarse: false,
    };
    let matcher = Matcher::new(&["main".to_owned()]).unwrap();
    assert_eq!(matcher.unmatched(&catalog).len(), 1);
}
