//! `--hide` and `--short`: drops and rewrites lines before their columns are added.

use anyhow::Result;
use rustc_hash::FxHashMap;
use trtools_analysis::{ShortNames, ViewFlags, add_label};
use trtools_format::events::{Catalog, Kind};
use trtools_format::pattern::Matcher;
use trtools_format::text::{Fields, LOCATION_MARK, LineVisitor, parse_annotation};

/// The indentation of one level.
const LEVEL: usize = 2;

/// What the flags ask for, and what has been seen so far.
pub struct View {
    hidden: Option<Matcher>,
    names: Option<ShortNames>,
    catalog: Catalog,
    indexes: FxHashMap<Vec<u8>, u32>,
    /// By thread, the indentation of each open call that is hidden, rising.
    hidden_levels: FxHashMap<u32, Vec<usize>>,
    has_switches: bool,
    line: Vec<u8>,
}

/// A view, and the visitor that gets the lines which it leaves.
pub struct Viewed<'a, V>(&'a mut View, &'a mut V);

impl View {
    /// Returns `None` if the flags change no line.
    pub fn new(flags: &ViewFlags) -> Result<Option<Self>> {
        let hidden = Some(Matcher::new(&flags.hide)?).filter(|_| !flags.hide.is_empty());
        Ok((hidden.is_some() || flags.short).then(|| Self {
            hidden,
            names: flags.short.then(ShortNames::default),
            catalog: Catalog::default(),
            indexes: FxHashMap::default(),
            hidden_levels: FxHashMap::default(),
            has_switches: false,
            line: Vec::new(),
        }))
    }

    pub fn before<'a, V>(&'a mut self, next: &'a mut V) -> Viewed<'a, V> {
        Viewed(self, next)
    }

    /// Says what the user should know, once all the text is read.
    pub fn warn(&self) {
        if self.hidden.is_some() && self.has_switches {
            trtools_cli::warn(
                "some `# switch` lines may name hidden calls, and hist would then misplace self \
                 time; give --hide to trascii or hist instead",
            );
        }
        (self.hidden.iter())
            .flat_map(|matcher| matcher.unmatched(&self.catalog))
            .for_each(trtools_cli::warn);
    }

    /// The catalog's index of the function with this label.
    fn function(&mut self, written: &[u8]) -> u32 {
        if let Some(&index) = self.indexes.get(written) {
            return index;
        }
        let identity = add_label(&mut self.catalog, trtools_cli::decode_field(written));
        self.indexes.insert(written.to_vec(), identity);
        identity
    }

    /// Puts the new form of an event's line in `self.line`, unless it is hidden.
    fn rewrite(&mut self, line: &[u8], fields: &Fields) -> Option<()> {
        let column = line[fields.event_end..].trim_ascii_start();
        let start = line.len() - column.len();
        let mut marks = column.windows(LOCATION_MARK.len());
        let mark = marks.position(|it| it == LOCATION_MARK.as_bytes());
        let (name, rest) = column.split_at(mark.unwrap_or(column.trim_ascii_end().len()));
        let function = self.function(name);

        // The `event` column is padded, so the indentation is counted from its start.
        let indent = start - (fields.event_end - fields.kind.word().len());
        let levels = self.hidden_levels.entry(fields.tid).or_default();
        levels.truncate(levels.partition_point(|&level| level < indent));
        if (self.hidden.as_mut()).is_some_and(|it| it.matches(function, &self.catalog)) {
            levels.extend((fields.kind == Kind::Enter).then_some(indent));
            return None;
        }
        let start = start.saturating_sub(LEVEL * levels.len());
        let name = match &mut self.names {
            Some(names) => names.get_or_add(self.catalog.label(function)).as_bytes(),
            None => name,
        };
        self.line.clear();
        for part in [&line[..start.max(fields.event_end + 1)], name, rest, b"\n"] {
            self.line.extend_from_slice(part);
        }
        Some(())
    }
}

impl<V: LineVisitor> LineVisitor for Viewed<'_, V> {
    fn event(&mut self, text: &[u8], length: usize, fields: &Fields) {
        let Self(view, next) = self;
        if fields.kind == Kind::Lost {
            next.event(text, length, fields);
        } else if view.rewrite(&text[..length], fields).is_some() {
            next.event(&view.line, view.line.len() - 1, fields);
        }
    }

    fn other(&mut self, line: &[u8]) {
        let Self(view, next) = self;
        let annotation = parse_annotation(line);
        view.has_switches |= annotation.as_ref().is_some_and(|it| it.kind.changes_stack);
        if let Some(names) = &mut view.names
            && let Some(off) = annotation.filter(|it| it.kind.ends_function)
            && let Some(start) = line.trim_ascii_end().strip_suffix(off.text.as_bytes())
        {
            return next.other(&[start, names.get_or_add(&off.text).as_bytes()].concat());
        }
        next.other(line);
    }
}
