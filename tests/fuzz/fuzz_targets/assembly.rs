//! `trinsert`, on any architecture's assembly.

#![no_main]

use trtools_format::ordfile::Ordfile;
use trtools_fuzz::MemoryFile;
use trtools_trinsert::{Options, instrument};

libfuzzer_sys::fuzz_target!(|assembly: &[u8]| {
    let ordfile = MemoryFile::new(b"");
    let options = Options {
        ordfile: Some(ordfile.path()),
        grow: true,
        kernel: assembly.starts_with(b"# kernel"),
        ..Options::default()
    };
    if instrument(assembly, "input", &options).is_ok() {
        Ordfile::load(&ordfile.path()).expect("any name can be read back");
    }
});
