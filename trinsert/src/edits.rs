//! Changes to a text. What is not changed comes out byte for byte.

use crate::asm::Statement;
use std::ops::Range;

/// Insertions and replacements; those at one place keep the order they were made in.
#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    /// Inserts whole lines before a statement.
    pub fn before(&mut self, statement: &Statement, lines: &str) {
        // The first line reuses the indentation that is already before the statement.
        let text = format!("{}\t", lines.trim_start_matches('\t'));
        self.0.push((statement.start..statement.start, text));
    }

    /// Inserts whole lines after a statement.
    pub fn after(&mut self, statement: &Statement, lines: &str) {
        let text = format!("\n{}", lines.trim_end_matches('\n'));
        self.0.push((statement.end..statement.end, text));
    }

    /// Replaces a statement.
    pub fn replace(&mut self, statement: &Statement, text: String) {
        self.0.push((statement.start..statement.end, text));
    }

    /// The changed text.
    pub fn apply(mut self, text: &[u8]) -> Vec<u8> {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let mut changed = Vec::with_capacity(text.len() + text.len() / 4);
        let mut from = 0;
        for (range, new) in &self.0 {
            changed.extend_from_slice(&text[from..range.start]);
            changed.extend_from_slice(new.as_bytes());
            from = range.end;
        }
        changed.extend_from_slice(&text[from..]);
        changed
    }
}
