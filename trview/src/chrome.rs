//! Chrome's trace event JSON, one event a line.

use crate::slices::{At, Detail, Encoder};
use serde_json::{Value, json};
use trtools_format::events::Catalog;
use trtools_format::text::{Columns, Micros};
use trtools_format::trace::Thread;

#[derive(Default)]
pub struct Chrome {
    /// For each track, the members that name its process and thread.
    places: Vec<String>,
    /// Each function's name as a JSON string.
    names: Vec<String>,
    has_events: bool,
}

impl Chrome {
    /// Appends an event, with more members in `rest`.
    fn event(&self, out: &mut Vec<u8>, phase: &str, at: At, name: &str, rest: &str) {
        let mut digits = [0; 48];
        let mut time = Columns::new(&mut digits, 0);
        time.micros(at.time, 4);
        let length = time.length;
        let place = &self.places[at.track];
        for part in [
            ",\n{\"ph\":\"",
            phase,
            "\",",
            place,
            ",\"name\":",
            name,
            rest,
            ",\"ts\":",
        ] {
            out.extend_from_slice(part.as_bytes());
        }
        out.extend_from_slice(&digits[..length]);
        out.push(b'}');
    }
}

/// An event's `args` member, or nothing if there are no details.
fn args(details: &[Detail]) -> String {
    match details {
        [] => String::new(),
        _ => format!(",\"args\":{}", Value::from_iter(details.iter().copied())),
    }
}

impl Encoder for Chrome {
    const VIEWER_LIMIT: u64 = 256_000_000;
    const HEADER: &[u8] = b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";
    const FOOTER: &[u8] = b"\n]}\n";

    fn thread(&mut self, out: &mut Vec<u8>, track: usize, thread: &Thread) {
        let Thread { tid, pid, name } = thread;
        (self.places).resize(self.places.len().max(track + 1), String::new());
        self.places[track] = format!("\"pid\":{pid},\"tid\":{tid}");
        for what in ["thread_name"]
            .into_iter()
            .chain((tid == pid).then_some("process_name"))
        {
            let event =
                json!({"ph": "M", "pid": pid, "tid": tid, "name": what, "args": {"name": **name}});
            // Only the file's first event has no comma before it, and that is always a track's name.
            let comma = if std::mem::replace(&mut self.has_events, true) {
                ","
            } else {
                ""
            };
            out.extend_from_slice(format!("{comma}\n{event}").as_bytes());
        }
    }

    fn open(
        &mut self,
        out: &mut Vec<u8>,
        at: At,
        function: u32,
        details: &[Detail],
        catalog: &Catalog,
    ) {
        let new = &catalog.functions[self.names.len()..];
        (self.names).extend(new.iter().map(|known| json!(known.label).to_string()));
        self.event(out, "B", at, &self.names[function as usize], &args(details));
    }

    fn close(&mut self, out: &mut Vec<u8>, at: At, function: u32, details: &[Detail]) {
        self.event(out, "E", at, &self.names[function as usize], &args(details));
    }

    fn interval(&mut self, out: &mut Vec<u8>, at: At, length: u64, name: &str) {
        let rest = format!(",\"dur\":{}", Micros(length));
        self.event(out, "X", at, &json!(name).to_string(), &rest);
    }

    fn instant(&mut self, out: &mut Vec<u8>, at: At, text: &str) {
        self.event(out, "i", at, &json!(text).to_string(), ",\"s\":\"t\"");
    }
}
