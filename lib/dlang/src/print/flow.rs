//! What stands around a clause's data: the heading, the probe's columns, and
//! the arrows of `-F`.

use super::put;
use crate::{Options, Probe, ProbeId};
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// The limit on indentation, or calls that never return would make lines ever longer.
const MAX_INDENT: usize = 400;

/// What one clause printed in one firing.
pub struct Line {
    pub probe: ProbeId,
    pub tid: u32,
    pub cpu: u32,
    /// Which firing it is from.
    pub firing: u64,
    pub text: Vec<u8>,
    /// Whether the next line is more of the same text.
    pub is_unfinished: bool,
}

impl Line {
    /// A line like this one, which takes `text` and has more to come.
    pub fn unfinished(&self, text: &mut Vec<u8>) -> Self {
        Self {
            text: std::mem::take(text),
            is_unfinished: true,
            ..*self
        }
    }
}

/// The state of the output.
#[derive(Default)]
pub struct Page {
    has_heading: bool,
    pub is_mid_line: bool,
    /// Whether the last line was unfinished.
    is_in_text: bool,
    /// The last firing that was written in pieces. The first piece has had its arrow.
    split_firing: Option<u64>,
    /// The depth of calls, by thread.
    depths: FxHashMap<u32, usize>,
    buffer: Vec<u8>,
}

impl Page {
    pub fn thread_ended(&mut self, tid: u32) {
        self.depths.remove(&tid);
    }

    pub fn write<'a>(
        &mut self,
        out: &mut dyn Write,
        lines: &[Line],
        probe: impl Fn(ProbeId) -> &'a Probe,
        options: &Options,
    ) -> io::Result<()> {
        for firing in lines.chunk_by(|a, b| (a.firing, a.probe) == (b.firing, b.probe)) {
            for (index, line) in firing.iter().enumerate() {
                let probe = probe(line.probe);
                if std::mem::replace(&mut self.is_in_text, line.is_unfinished) {
                } else if options.flow_indent {
                    let is_due = self.split_firing != Some(line.firing);
                    let (is_first, is_last) = (index == 0, index + 1 == firing.len());
                    self.arrow(line, probe, is_due && is_first, is_due && is_last);
                } else if !options.quiet {
                    self.columns(line, probe);
                }
                self.buffer.extend(&line.text);
                if line.is_unfinished {
                    self.split_firing = Some(line.firing);
                } else if !options.quiet {
                    self.buffer.push(b'\n');
                }
            }
        }
        let Some(&last) = self.buffer.last() else {
            return Ok(());
        };
        self.is_mid_line = last != b'\n';
        let result = out.write_all(&self.buffer);
        self.buffer.clear();
        result
    }

    fn columns(&mut self, line: &Line, probe: &Probe) {
        let out = &mut self.buffer;
        if !std::mem::replace(&mut self.has_heading, true) {
            put!(out, "CPU {:>6} {:>32}\n", "ID", "FUNCTION:NAME");
        }
        let name = format!("{}:{}", probe.function, probe.name);
        put!(out, "{:3} {:6} {name:>32} ", line.cpu, line.probe.0);
    }

    /// Of the clauses that print in one firing, the first has an entry's arrow
    /// and the last a return's.
    fn arrow(&mut self, line: &Line, probe: &Probe, is_first: bool, is_last: bool) {
        let out = &mut self.buffer;
        if !std::mem::replace(&mut self.has_heading, true) {
            put!(out, "CPU {:41}\n", "FUNCTION");
        }
        let function = &probe.function;
        let shaft = if probe.provider == "syscall" {
            '='
        } else {
            '-'
        };
        let depth = self.depths.entry(line.tid).or_default();
        let before = *depth;
        let label = match probe.name.as_str() {
            "entry" if is_first => {
                *depth += 1;
                format!(" {shaft}> {function}")
            }
            "return" if is_last => {
                *depth = depth.saturating_sub(1);
                format!(" <{shaft} {function}")
            }
            name => format!("| {function}:{name}"),
        };
        let indent = " ".repeat((2 * before.min(*depth)).min(MAX_INDENT));
        put!(out, "{:3} {:41} ", line.cpu, indent + &label);
    }
}
