//! The text that `trascii` prints, parsed without the product's own parser.

use std::collections::BTreeMap;

/// One line of a trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Microseconds from the start.
    pub time: f64,
    /// The CPU.
    pub cpu: u32,
    /// The thread; 0 where the line has none.
    pub tid: u32,
    /// The call's number, unless its beginning is unknown.
    pub call: Option<u64>,
    /// `enter`, `exit`, `tail`, `unwind` or `lost`.
    pub kind: String,
    /// The nesting that the indentation shows, from 0.
    pub depth: usize,
    /// The function, or the number of events lost.
    pub function: String,
}

/// A whole trace.
#[derive(Clone, Debug)]
pub struct Trace {
    /// The events, in the order printed.
    pub events: Vec<Event>,
}

impl Trace {
    /// Parses the output of `trascii`.
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let parse = |line| parse_event(line).unwrap_or_else(|| panic!("not an event: {line:?}"));
        Self {
            events: lines.map(parse).collect(),
        }
    }

    /// How often each function was entered.
    pub fn calls(&self) -> BTreeMap<String, u64> {
        self.count("enter")
    }

    /// How many events of one kind each function has.
    pub fn count(&self, kind: &str) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::<&str, u64>::new();
        for event in self.events.iter().filter(|event| event.kind == kind) {
            *counts.entry(&event.function).or_default() += 1;
        }
        (counts.into_iter().map(|(name, count)| (name.into(), count))).collect()
    }

    /// A line for each event, such as `  enter parse`, indented by its depth.
    pub fn outline(&self) -> String {
        let line = |event: &Event| {
            format!(
                "{}{} {}\n",
                "  ".repeat(event.depth),
                event.kind,
                event.function
            )
        };
        self.events.iter().map(line).collect()
    }
}

fn parse_event(line: &str) -> Option<Event> {
    /// The distance from the start of the event column to a function at depth 0.
    const EVENT_COLUMN_WIDTH: usize = 8;
    let mut rest = line;
    let [time, cpu, tid, call, kind] = [(); 5].map(|()| {
        let word;
        (word, rest) = rest.trim_start().split_once(' ').unwrap_or_default();
        word
    });
    let function = rest.trim_start();
    let column = kind.len() + 1 + rest.len() - function.len();
    Some(Event {
        time: time.parse().ok()?,
        cpu: cpu.parse().ok()?,
        tid: if tid == "-" { 0 } else { tid.parse().ok()? },
        call: if call == "-" {
            None
        } else {
            Some(call.parse().ok()?)
        },
        kind: Some(kind).filter(|kind| !kind.is_empty())?.to_owned(),
        depth: column.saturating_sub(EVENT_COLUMN_WIDTH) / 2,
        function: function.to_owned(),
    })
}
