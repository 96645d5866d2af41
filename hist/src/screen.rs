//! How names are shown, and how a table is made to fit a terminal.

use std::borrow::Cow;
use std::io::{self, Write};
use trtools_analysis::ShortNames;
use trtools_format::demangle::short_name;
use trtools_format::events::Catalog;

/// Stands for what was cut from a name.
const CUT: &str = "..";
/// Indentation and marks leave a name at least this many columns.
const LEAST_NAME: usize = 20;

/// The names of one report, and the room that it has.
pub struct Screen {
    names: ShortNames,
    is_short: bool,
    /// The terminal's columns, if standard output is one.
    width: Option<usize>,
}

impl Screen {
    pub fn new<'a>(labels: impl IntoIterator<Item = &'a str>, is_short: bool) -> Self {
        let size = terminal_size::terminal_size_of(io::stdout());
        let width = size.map(|(width, _)| usize::from(width.0));
        let names = (is_short || width.is_some()).then(|| ShortNames::new(labels));
        Self {
            names: names.unwrap_or_default(),
            is_short,
            width,
        }
    }

    pub fn of(catalog: &Catalog, is_short: bool) -> Self {
        Self::new(catalog.functions.iter().map(|it| &it.label[..]), is_short)
    }

    pub fn is_short(&self) -> bool {
        self.is_short
    }

    pub fn width(&self) -> Option<usize> {
        self.width
    }

    /// The name that the user asked for.
    pub fn name<'a>(&'a self, label: &'a str) -> &'a str {
        match self.is_short {
            true => self.names.get(label),
            false => label,
        }
    }

    /// The columns that a name needs so that the function's own, at its end, is whole.
    fn least_room(&self, label: &str) -> usize {
        let own = short_name(label).rsplit(':').next().map_or(0, length);
        (own + CUT.len())
            .max(LEAST_NAME)
            .min(length(self.names.get(label)))
    }

    /// As much of a name as fits. It loses its templates and parameters first, then its outer scopes.
    fn fit<'a>(&'a self, label: &'a str, room: usize) -> Cow<'a, str> {
        let distinct = self.names.get(label);
        if let Some(name) = [self.name(label), distinct]
            .into_iter()
            .find(|it| length(it) <= room)
        {
            return name.into();
        }
        let plain = short_name(label);
        let detail = distinct.strip_prefix(&plain).unwrap_or_default();
        let scopes = plain.match_indices(':').map(|(at, _)| &plain[at + 1..]);
        let inner = scopes.filter(|rest| !rest.starts_with(':'));
        let mut tails = vec![plain.clone()];
        tails.extend(inner.map(|rest| format!("{CUT}{rest}")));
        // A method's class says more than its parameters do.
        let qualified = &tails[..tails.len().saturating_sub(1).max(1)];
        let detailed = qualified.iter().map(|tail| format!("{tail}{detail}"));
        let found = (detailed.chain(tails.clone())).find(|name| length(name) <= room);
        found
            .unwrap_or_else(|| cut_end(&tails[tails.len() - 1], room))
            .into()
    }

    /// Writes a comment, in several lines if the terminal needs that.
    pub fn comment(&self, out: &mut dyn Write, text: &str) -> io::Result<()> {
        let mut line = String::from("#");
        for word in text.split(' ') {
            if self
                .width
                .is_some_and(|width| length(&line) + length(word) >= width)
                && line.len() > 3
            {
                writeln!(out, "{}", std::mem::replace(&mut line, "#  ".into()))?;
            }
            line = line + " " + word;
        }
        writeln!(out, "{line}")
    }

    pub fn comments(&self, out: &mut dyn Write, texts: &[String]) -> io::Result<()> {
        texts.iter().try_for_each(|text| self.comment(out, text))
    }
}

pub fn length(text: &str) -> usize {
    text.chars().count()
}

pub fn cut_end(text: &str, room: usize) -> String {
    match length(text) <= room {
        true => text.to_owned(),
        false => String::from_iter(text.chars().take(room.saturating_sub(CUT.len()))) + CUT,
    }
}

/// The heading of some figures. It is as wide as they are, with the spaces before them.
pub struct Heading {
    above: String,
    text: String,
    /// What a note calls it, and its turn to go when the terminal is narrow: the lowest first.
    spare: Option<(&'static str, u8)>,
}

impl Heading {
    pub fn new(text: &str, width: usize) -> Self {
        Self::under("", &format!("{text:>width$}"))
    }

    pub fn under(above: &str, text: &str) -> Self {
        Self {
            above: format!("{above:width$}", width = text.len()),
            text: text.to_owned(),
            spare: None,
        }
    }

    /// Lets the figures give way to the names, in their `turn` if they have one.
    pub fn spare(self, name: &'static str, turn: Option<u8>) -> Self {
        let spare = turn.map(|turn| (name, turn));
        Self { spare, ..self }
    }
}

/// A table whose lines are figures and then a name.
pub struct Layout<'a> {
    screen: &'a Screen,
    headings: Vec<Heading>,
    is_shown: Vec<bool>,
    /// The indentation of one level.
    step: usize,
}

impl<'a> Layout<'a> {
    /// Chooses the columns that leave room for `rows`, each a depth and a label.
    pub fn new<'b>(
        screen: &'a Screen,
        headings: Vec<Heading>,
        rows: impl Iterator<Item = (usize, &'b str)>,
    ) -> Self {
        let Some(width) = screen.width else {
            return Self::leaving(screen, headings, 0);
        };
        let (mut deepest, mut longest) = (0, 0);
        for (depth, label) in rows {
            deepest = deepest.max(depth);
            longest = longest.max(2 * depth + length(screen.names.get(label)));
        }
        let mut layout = Self::leaving(screen, headings, longest.min(width * 3 / 8 + deepest));
        if 2 * deepest + LEAST_NAME > layout.room(width) {
            layout.step = 1;
        }
        layout
    }

    /// Chooses the columns that leave `wanted` of a terminal's for the end of a line.
    pub fn leaving(screen: &'a Screen, headings: Vec<Heading>, wanted: usize) -> Self {
        let turns = headings.iter().enumerate();
        let mut turns = Vec::from_iter(turns.filter_map(|(at, it)| Some((it.spare?.1, at))));
        turns.sort_unstable();
        let mut layout = Self {
            screen,
            is_shown: vec![true; headings.len()],
            headings,
            step: 2,
        };
        for (_, at) in turns {
            layout.is_shown[at] = screen
                .width
                .is_none_or(|width| layout.room(width) >= wanted);
        }
        layout
    }

    fn room(&self, width: usize) -> usize {
        let headings = self.headings.iter().map(|it| &it.text);
        width.saturating_sub(self.join(headings).len() + 2)
    }

    fn join<'b>(&self, cells: impl IntoIterator<Item = &'b String>) -> String {
        let cells = cells.into_iter().zip(&self.is_shown);
        cells.filter(|it| *it.1).map(|it| &it.0[..]).collect()
    }

    /// `last` is the heading of the names.
    pub fn write_headings(&self, out: &mut dyn Write, last: &str) -> io::Result<()> {
        let above = self.join(self.headings.iter().map(|it| &it.above));
        if !above.trim().is_empty() {
            writeln!(out, "#{}", above[1..].trim_end())?;
        }
        let texts = self.join(self.headings.iter().map(|it| &it.text));
        self.write_with(out, format!("#{}", &texts[1..]), |room| cut_end(last, room))
    }

    /// Writes a function's line. `marks` follow the name, and begin with their own spaces.
    pub fn write_row(
        &self,
        out: &mut dyn Write,
        cells: &[String],
        (depth, label): (usize, &str),
        marks: &str,
    ) -> io::Result<()> {
        let (figures, mut indent) = (self.join(cells), " ".repeat(self.step * depth));
        let Some(width) = self.screen.width else {
            return writeln!(out, "{figures}  {indent}{}{marks}", self.screen.name(label));
        };
        let room = width.saturating_sub(figures.len() + 2).max(LEAST_NAME);
        let least = self.screen.least_room(label);
        if depth > 0 && indent.len() + least > room {
            indent = format!("{:>1$}", format!("[{depth}] "), room.saturating_sub(least));
        }
        let room = room.saturating_sub(indent.len());
        if let Some(room) = room
            .checked_sub(marks.len())
            .filter(|&it| it >= least || marks.is_empty())
        {
            let name = self.screen.fit(label, room);
            return writeln!(out, "{figures}  {indent}{name}{marks}");
        }
        writeln!(out, "{figures}  {indent}{}", self.screen.fit(label, room))?;
        let end = (figures.len() + 2 + indent.len() + marks.len()).min(width);
        writeln!(out, "#{marks:>0$}", end.saturating_sub(1))
    }

    /// Writes a line that ends in other text, which `last` makes for the room that is left.
    pub fn write_text_row(
        &self,
        out: &mut dyn Write,
        cells: &[String],
        last: impl FnOnce(usize) -> String,
    ) -> io::Result<()> {
        self.write_with(out, self.join(cells), last)
    }

    fn write_with(
        &self,
        out: &mut dyn Write,
        figures: String,
        last: impl FnOnce(usize) -> String,
    ) -> io::Result<()> {
        let width = self.screen.width.unwrap_or(usize::MAX);
        let room = width.saturating_sub(length(&figures) + 2).max(LEAST_NAME);
        writeln!(out, "{figures}  {}", last(room))
    }

    /// Says which columns were left out, if any were.
    pub fn write_note(&self, out: &mut dyn Write) -> io::Result<()> {
        let hidden = self.headings.iter().zip(&self.is_shown).filter(|it| !it.1);
        let hidden = Vec::from_iter(hidden.filter_map(|it| Some(it.0.spare?.0))).join(", ");
        if hidden.is_empty() {
            return Ok(());
        }
        let note = format!("No room for {hidden}; `| less -S` shows everything.");
        self.screen.comment(out, &note)
    }
}
