//! A pprof profile: a sample for each call path, with its calls and its self time.

use crate::flame::Flame;
use crate::protobuf::Message;
use flate2::{Compression, write::GzEncoder};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{self, Write};
use trtools_analysis::overhead;
use trtools_format::events::Catalog;
use trtools_format::trace::Origin;

/// The field numbers in pprof's `profile.proto`.
mod field {
    pub const PROFILE_SAMPLE_TYPE: u64 = 1;
    pub const PROFILE_SAMPLE: u64 = 2;
    pub const PROFILE_MAPPING: u64 = 3;
    pub const PROFILE_LOCATION: u64 = 4;
    pub const PROFILE_FUNCTION: u64 = 5;
    pub const PROFILE_STRING: u64 = 6;
    pub const PROFILE_TIME_NANOS: u64 = 9;
    pub const PROFILE_COMMENT: u64 = 13;

    pub const TYPE_NAME: u64 = 1;
    pub const TYPE_UNIT: u64 = 2;
    pub const SAMPLE_LOCATIONS: u64 = 1;
    pub const SAMPLE_VALUES: u64 = 2;

    /// Of a mapping, a location or a function.
    pub const ID: u64 = 1;
    pub const MAPPING_FILE: u64 = 5;
    pub const MAPPING_BUILD_ID: u64 = 6;
    pub const MAPPING_HAS_FUNCTIONS: u64 = 7;
    pub const LOCATION_MAPPING: u64 = 2;
    pub const LOCATION_LINE: u64 = 4;
    pub const LINE_FUNCTION: u64 = 1;
    pub const FUNCTION_NAME: u64 = 2;
    pub const FUNCTION_SYMBOL: u64 = 3;
}

/// Writes the whole file.
pub fn write(flame: &Flame, catalog: &Catalog, origin: &Origin, out: impl Write) -> io::Result<()> {
    let (mut profile, nodes) = (Profile::default(), flame.nodes());
    profile.describe(origin);
    let mut out = GzEncoder::new(out, Compression::fast());
    for node in &nodes[1..] {
        profile.declare(node.function, catalog, origin);
        let path = std::iter::successors(Some(node), |node| {
            (node.parent != 0).then(|| &nodes[node.parent as usize])
        });
        let is_call = overhead::kind_of(node.function).is_none();
        Message(&mut profile.bytes).nested(field::PROFILE_SAMPLE, |sample| {
            sample.packed(field::SAMPLE_LOCATIONS, path.map(|it| id_of(it.function)));
            sample.packed(
                field::SAMPLE_VALUES,
                [node.calls * u64::from(is_call), node.own],
            );
        });
        if profile.bytes.len() >= 1 << 16 {
            out.write_all(&std::mem::take(&mut profile.bytes))?;
        }
    }
    out.write_all(&profile.bytes)?;
    out.finish().map(drop)
}

/// The id of a function, and of its one location. No id may be 0.
fn id_of(function: u32) -> u64 {
    u64::from(function) + 1
}

/// The fields of a message may come in any order, so each is added where it is first needed.
#[derive(Default)]
struct Profile<'a> {
    bytes: Vec<u8>,
    strings: u64,
    functions: FxHashSet<u32>,
    mappings: FxHashMap<&'a str, u64>,
}

impl<'a> Profile<'a> {
    /// Adds to the table of strings, and returns the index.
    fn string(&mut self, text: &str) -> u64 {
        Message(&mut self.bytes).text(field::PROFILE_STRING, text);
        self.strings += 1;
        self.strings - 1
    }

    /// Adds a message that has only numbers.
    fn numbers(&mut self, field: u64, numbers: &[(u64, u64)]) {
        Message(&mut self.bytes).nested(field, |message| {
            (numbers.iter()).for_each(|&(field, value)| message.number(field, value));
        });
    }

    fn describe(&mut self, origin: &Origin) {
        self.string("");
        // Readers show the last type unless told otherwise.
        for (name, unit) in [("calls", "count"), ("time", "nanoseconds")] {
            let (name, unit) = (self.string(name), self.string(unit));
            let fields = [(field::TYPE_NAME, name), (field::TYPE_UNIT, unit)];
            self.numbers(field::PROFILE_SAMPLE_TYPE, &fields);
        }
        Message(&mut self.bytes).number(field::PROFILE_TIME_NANOS, origin.wall.unix_ns(0));
        if let Some(text) = crate::describe(origin) {
            let comment = self.string(&text);
            Message(&mut self.bytes).number(field::PROFILE_COMMENT, comment);
        }
    }

    fn declare(&mut self, function: u32, catalog: &'a Catalog, origin: &Origin) {
        if !self.functions.insert(function) {
            return;
        }
        let known = catalog.functions.get(function as usize);
        let (symbol, module) =
            known.map_or(("", ""), |it| (&it.function.name, &it.function.module));
        let (id, mapping) = (id_of(function), self.mapping(module, origin));
        let fields = [
            (field::ID, id),
            (
                field::FUNCTION_NAME,
                self.string(overhead::label(function, catalog)),
            ),
            (field::FUNCTION_SYMBOL, self.string(symbol)),
        ];
        self.numbers(field::PROFILE_FUNCTION, &fields);
        Message(&mut self.bytes).nested(field::PROFILE_LOCATION, |location| {
            location.number(field::ID, id);
            location.number(field::LOCATION_MAPPING, mapping);
            location.nested(field::LOCATION_LINE, |line| {
                line.number(field::LINE_FUNCTION, id)
            });
        });
    }

    fn mapping(&mut self, module: &'a str, origin: &Origin) -> u64 {
        if let Some(&id) = self.mappings.get(module) {
            return id;
        }
        let id = self.mappings.len() as u64 + 1;
        let build_id = origin.build_ids(module).first().map_or("", String::as_str);
        let fields = [
            (field::ID, id),
            (field::MAPPING_FILE, self.string(module)),
            (field::MAPPING_BUILD_ID, self.string(build_id)),
            // So that no reader looks for symbols.
            (field::MAPPING_HAS_FUNCTIONS, 1),
        ];
        self.numbers(field::PROFILE_MAPPING, &fields);
        self.mappings.insert(module, id);
        id
    }
}
