//! Ordfiles: read whole, read in part, and grown.

#![no_main]

use trtools_format::ordfile::Ordfile;
use trtools_fuzz::MemoryFile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = MemoryFile::new(bytes);
    let Ok(whole) = Ordfile::load(&file.path()) else {
        let _ = Ordfile::load_for(&file.path(), &[("main", None)]);
        return;
    };
    if let Some(last) = whole.entries().last() {
        let (name, source) = (&last.name[..], Some(&last.source[..]));
        let part = Ordfile::load_for(&file.path(), &[(name, source)]).unwrap();
        assert_eq!(part.find(name, source), whole.find(name, source));
    }
    if Ordfile::grow(&file.path(), &[("a #new one", Some("a b.c"))]).is_ok() {
        let grown = Ordfile::load(&file.path()).unwrap();
        assert!(grown.find("a #new one", Some("a b.c")).is_some());
        for entry in whole.entries() {
            assert_eq!(grown.get(entry.ordinal), Some(entry));
        }
    }
});
