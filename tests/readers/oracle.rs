//! The right answers, worked out slowly from a whole trace in memory.

use crate::model::Line;
use serde_json::Value;
use std::collections::BTreeMap;
use trtools_testkit::Scratch;

/// A call that both began and ended.
pub struct Call<'a> {
    pub begin: &'a Line,
    pub end: &'a Line,
    /// The names of the calls around it and its own, where calls nest plainly.
    pub path: Vec<&'a str>,
    pub in_callees: u64,
}

impl Call<'_> {
    pub fn duration(&self) -> u64 {
        self.end.time - self.begin.time
    }

    pub fn own(&self) -> u64 {
        self.duration() - self.in_callees
    }
}

/// The calls of a trace without coroutines or losses, by number.
pub fn calls(lines: &[Line]) -> BTreeMap<u64, Call<'_>> {
    let (mut calls, mut stacks) = (BTreeMap::new(), BTreeMap::<u32, Vec<(&Line, u64)>>::new());
    for line in lines {
        let stack = stacks.entry(line.tid).or_default();
        if line.kind == "enter" {
            stack.push((line, 0));
            continue;
        }
        let path = stack.iter().map(|(begin, _)| &begin.name[..]).collect();
        let (begin, in_callees) = stack.pop().unwrap();
        if let Some(caller) = stack.last_mut() {
            caller.1 += line.time - begin.time;
        }
        calls.insert(
            line.call,
            Call {
                begin,
                end: line,
                path,
                in_callees,
            },
        );
    }
    calls
}

/// The JSON that a command prints.
#[track_caller]
pub fn json(scratch: &Scratch, command: &str) -> Value {
    serde_json::from_str(&scratch.sh(command).ok().stdout).unwrap()
}

/// A number of microseconds, in nanoseconds.
#[track_caller]
pub fn nanoseconds(micros: &Value) -> u64 {
    (micros.as_f64().unwrap() * 1000.0).round() as u64
}

/// The row of a table that has this name.
#[track_caller]
pub fn row<'a>(table: &'a Value, name: &str) -> &'a Value {
    let mut rows = table["functions"].as_array().unwrap().iter();
    (rows.find(|row| row["name"] == name)).unwrap_or_else(|| panic!("no {name} in {table}"))
}
