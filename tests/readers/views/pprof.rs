//! `trview -o X.pb.gz`, read by `protoc` with pprof's own definitions.

use crate::model::{self, folder_with};
use crate::oracle;
use std::collections::BTreeMap;
use trtools_testkit::require;

const DEFINITIONS: &str = "/usr/share/gocode/src/github.com/google/pprof/proto/profile.proto";

/// The numbers that have this name in a message.
fn numbers(message: &str, name: &str) -> Vec<usize> {
    let fields = message
        .lines()
        .filter_map(|line| line.trim().split_once(": "));
    (fields
        .filter(|field| field.0 == name)
        .map(|field| field.1.parse().unwrap()))
    .collect()
}

#[test]
fn a_profile_has_the_calls_and_self_time_of_each_path() {
    require!("protoc", DEFINITIONS);
    let lines = model::random(19, 5000, false);
    let mut expected = BTreeMap::<String, Vec<usize>>::new();
    for call in oracle::calls(&lines).values() {
        let sums = expected.entry(call.path.join(";")).or_insert(vec![0, 0]);
        (sums[0], sums[1]) = (sums[0] + 1, sums[1] + call.own() as usize);
    }
    let command = format!(
        "trview out -o a.b.pb.gz; gunzip < a.b.pb.gz |
         protoc -I $(dirname {DEFINITIONS}) --decode perftools.profiles.Profile profile.proto"
    );
    let text = format!("\n{}", folder_with(&lines).sh(command).ok().stdout);
    let strings = text
        .lines()
        .filter_map(|line| line.strip_prefix("string_table: "));
    let strings: Vec<String> = strings
        .map(|it| serde_json::from_str(it).unwrap())
        .collect();
    let messages = |name: &str| {
        let start = format!("\n{name} {{");
        let bodies = text.split(&start).skip(1);
        Vec::from_iter(bodies.map(|body| body.split("\n}").next().unwrap()))
    };
    let by_id = |name, field| {
        let entry = |it: &str| (numbers(it, "id")[0], numbers(it, field)[0]);
        BTreeMap::from_iter(messages(name).into_iter().map(entry))
    };
    let (functions, names) = (by_id("location", "function_id"), by_id("function", "name"));
    let found = messages("sample").into_iter().map(|sample| {
        let path = numbers(sample, "location_id").into_iter().rev();
        let path = Vec::from_iter(path.map(|id| &*strings[names[&functions[&id]]]));
        (path.join(";"), numbers(sample, "value"))
    });
    assert!(BTreeMap::from_iter(found) == expected);
    let types = messages("sample_type").into_iter();
    let types = types.flat_map(|it| ["type", "unit"].map(|field| &strings[numbers(it, field)[0]]));
    assert_eq!(
        Vec::from_iter(types),
        ["calls", "count", "time", "nanoseconds"]
    );
    let (files, mappings) = (
        by_id("mapping", "filename"),
        by_id("location", "mapping_id"),
    );
    assert!(
        mappings
            .values()
            .all(|id| strings[files[id]] == "/nowhere/prog")
    );
    assert_eq!(strings[0], "");
}
