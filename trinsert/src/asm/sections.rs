//! Follows the directives that change section.

use super::{Kind, Statement, contains};
use rustc_hash::FxHashMap;

/// A section of the output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Section<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// The COMDAT group of which the linker keeps one copy.
    pub group: Option<&'a [u8]>,
}

impl Section<'_> {
    /// Whether only the unwinder reads it.
    pub fn is_unwind_data(&self) -> bool {
        self.name.starts_with(b".gcc_except_table") || self.name == b".eh_frame"
    }
}

pub(super) struct Tracker<'a> {
    sections: Vec<Section<'a>>,
    indexes: FxHashMap<Section<'a>, usize>,
    current: usize,
    previous: usize,
    pushed: Vec<(usize, usize)>,
}

impl<'a> Tracker<'a> {
    pub(super) fn new() -> Self {
        let mut tracker = Self {
            sections: Vec::new(),
            indexes: FxHashMap::default(),
            current: 0,
            previous: 0,
            pushed: Vec::new(),
        };
        tracker.switch(b".text", None);
        tracker
    }

    /// Returns the section in force after `statement`.
    pub(super) fn follow(&mut self, statement: &Statement<'a>) -> usize {
        if statement.kind == Kind::Directive {
            match statement.name {
                b".text" | b".data" | b".bss" => self.switch(statement.name, None),
                b".section" => self.switch_to_named(statement),
                b".pushsection" => {
                    self.pushed.push((self.current, self.previous));
                    self.switch_to_named(statement);
                }
                b".popsection" => {
                    if let Some(saved) = self.pushed.pop() {
                        (self.current, self.previous) = saved;
                    }
                }
                b".previous" => std::mem::swap(&mut self.current, &mut self.previous),
                b".subsection" => self.previous = self.current,
                _ => {}
            }
        }
        self.current
    }

    pub(super) fn in_debug_section(&self) -> bool {
        self.sections[self.current].name.starts_with(b".debug_")
    }

    pub(super) fn finish(self) -> Vec<Section<'a>> {
        self.sections
    }

    /// `NAME, "FLAGS", @TYPE, [ENTRY SIZE,] [LINKED SYMBOL,] GROUP, comdat`
    fn switch_to_named(&mut self, statement: &Statement<'a>) {
        let arguments: Vec<_> = statement.arguments().collect();
        let grouped = arguments.get(1).is_some_and(|flags| contains(flags, b"G"));
        let group = arguments
            .windows(2)
            .find(|pair| grouped && pair[1] == b"comdat")
            .map(|pair| pair[0]);
        self.switch(arguments.first().copied().unwrap_or_default(), group);
    }

    fn switch(&mut self, name: &'a [u8], group: Option<&'a [u8]>) {
        let section = Section { name, group };
        self.previous = self.current;
        self.current = *self.indexes.entry(section.clone()).or_insert_with(|| {
            self.sections.push(section);
            self.sections.len() - 1
        });
    }
}
