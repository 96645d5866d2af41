//! Writes events as lines.

use super::annotations::{damage_comment, spell};
use super::{COARSE, Columns, HEADINGS, LOCATION_MARK, TIME_WIDTH, TITLE};
use crate::annotation::{Annotation, Placed, Placer, STALL, Scope};
use crate::events::{Catalog, Event, Kind, KnownFunction, one_line};
use std::io::{self, Write};

/// Calls deeper than this are indented no further, so that output stays linear.
const MAX_INDENT_LEVELS: u32 = 100;
/// How much is written to the output at a time.
const FLUSH_BYTES: usize = 128 << 10;
/// Names are copied in pieces of this size, which compile to a few moves.
const PIECE: usize = 32;

impl Columns<'_> {
    #[inline(always)]
    fn pieces(&mut self, pieces: &[[u8; PIECE]], used: usize) {
        let end = self.length + used;
        self.put(&pieces[0], PIECE);
        if used > PIECE {
            self.text(pieces[1..used.div_ceil(PIECE)].as_flattened());
        }
        self.length = end;
    }
}

/// Text padded to whole pieces.
#[derive(Default)]
struct Padded {
    pieces: Vec<[u8; PIECE]>,
    length: usize,
}

impl Padded {
    fn new(text: &str) -> Self {
        let mut pieces = vec![[0; PIECE]; text.len().div_ceil(PIECE)];
        pieces.as_flattened_mut()[..text.len()].copy_from_slice(text.as_bytes());
        Self {
            pieces,
            length: text.len(),
        }
    }
}

/// Writes events as `trascii` prints them.
pub struct EventWriter<W> {
    out: W,
    buffer: Vec<u8>,
    length: usize,
    /// For each function, the end of its lines.
    endings: Vec<Padded>,
    /// For each track, the thread that its latest comment named, and that one's `tid` column.
    announced: Vec<Option<(u32, Padded)>>,
    said_coarse: bool,
    /// For [`Self::write`], the catalog's stalls that are yet to be written, and how many it has had.
    stalls: Placer,
    stalls_seen: usize,
}

impl<W: Write> EventWriter<W> {
    /// Begins with the title and the headings.
    pub fn new(out: W) -> Self {
        let buffer = format!("{TITLE}\n{HEADINGS}\n").into_bytes();
        Self {
            out,
            length: buffer.len(),
            buffer,
            endings: Vec::new(),
            announced: Vec::new(),
            said_coarse: false,
            stalls: Placer::default(),
            stalls_seen: 0,
        }
    }

    /// Like [`Self::write_annotated`], with no annotations but the catalog's stalls.
    pub fn write(
        &mut self,
        events: &[Event],
        catalog: &Catalog,
        locate: impl FnMut(&KnownFunction) -> Option<String>,
    ) -> io::Result<()> {
        for stall in catalog.stalls.iter().skip(self.stalls_seen) {
            (self.stalls).add(Annotation::on_all_threads(&STALL, stall.clone()));
        }
        self.stalls_seen = catalog.stalls.len();
        let stalls = self.stalls.place(events, 0);
        self.write_annotated(events, &stalls, catalog, locate)
    }

    /// Writes a line for each event, with the annotations in their places.
    /// `locate` is asked once for each function's `file:line`.
    pub fn write_annotated(
        &mut self,
        events: &[Event],
        annotations: &[Placed],
        catalog: &Catalog,
        mut locate: impl FnMut(&KnownFunction) -> Option<String>,
    ) -> io::Result<()> {
        for known in &catalog.functions[self.endings.len()..] {
            let ending = match locate(known) {
                Some(place) => format!("{}{LOCATION_MARK}{}\n", known.label, one_line(&place)),
                None => format!("{}\n", known.label),
            };
            self.make_room(ending.len());
            self.endings.push(Padded::new(&ending));
        }
        self.announced.resize_with(catalog.threads.len(), || None);
        if catalog.is_coarse && !std::mem::replace(&mut self.said_coarse, true) {
            self.comment(&format!("{COARSE}\n"))?;
        }
        let mut written = 0;
        for Placed { index, annotation } in annotations {
            let is_on_event = annotation.kind.scope == Scope::Event;
            let until = index + usize::from(is_on_event);
            self.write_threads(&events[written..until], catalog)?;
            let mut separator = "";
            if is_on_event {
                // The event's line is the last in the buffer, and goes on in place of its line end.
                self.length -= 1;
                separator = if until > written { LOCATION_MARK } else { " " };
            }
            self.comment(&format!("{separator}{}\n", spell(annotation)))?;
            written = until;
        }
        self.write_threads(&events[written..], catalog)
    }

    /// Writes the lines, with a comment that names each thread.
    fn write_threads(&mut self, mut events: &[Event], catalog: &Catalog) -> io::Result<()> {
        while let Some(first) = events.first() {
            if self.length >= FLUSH_BYTES {
                self.flush()?;
            }
            let track = catalog.track(first.thread);
            match &self.announced[track] {
                Some((thread, tid)) if *thread == first.thread => {
                    let mut line = Columns::new(&mut self.buffer, self.length);
                    events = write_lines(&mut line, events, tid, &self.endings);
                    self.length = line.length;
                }
                _ => {
                    let thread = catalog.thread(first.thread);
                    let (tid, pid, name) = (thread.tid, thread.pid, one_line(&thread.name));
                    self.comment(&format!("# thread {tid} pid {pid} {name}\n"))?;
                    self.announced[track] =
                        Some((first.thread, Padded::new(&format!(" {tid:6} "))));
                }
            }
        }
        Ok(())
    }

    /// Marks the text as coming from a damaged trace, of which `warning` tells.
    pub fn write_damage(&mut self, warning: &str) -> io::Result<()> {
        self.comment(&(damage_comment(warning) + "\n"))
    }

    /// Writes what is buffered.
    pub fn flush(&mut self) -> io::Result<()> {
        (self.out).write_all(&self.buffer[..std::mem::take(&mut self.length)])
    }

    fn comment(&mut self, text: &str) -> io::Result<()> {
        if self.length >= FLUSH_BYTES {
            self.flush()?;
        }
        self.make_room(text.len());
        self.buffer[self.length..][..text.len()].copy_from_slice(text.as_bytes());
        self.length += text.len();
        Ok(())
    }

    /// Makes sure that a line with this much text fits, when the buffer is nearly full.
    fn make_room(&mut self, text: usize) {
        let needed = FLUSH_BYTES + text + 2 * MAX_INDENT_LEVELS as usize + Columns::SLACK;
        self.buffer.resize(needed.max(self.buffer.len()), 0);
    }
}

/// Writes the leading events of one thread and CPU while there is room, and returns the rest.
fn write_lines<'a>(
    out: &mut Columns,
    events: &'a [Event],
    tid: &Padded,
    endings: &[Padded],
) -> &'a [Event] {
    const WORDS: [[u8; 16]; 5] = {
        let mut words = [[b' '; 16]; 5];
        let mut kind = 0;
        while kind < words.len() {
            let word = Kind::ALL[kind].word().as_bytes();
            (words[kind].split_at_mut(2).1.split_at_mut(word.len()).0).copy_from_slice(word);
            kind += 1;
        }
        words
    };
    let (cpu, thread) = (events[0].cpu, events[0].thread);
    let mut place = [b' '; 2 * PIECE];
    let mut columns = Columns::new(&mut place, 1);
    columns.number(cpu.into(), 4);
    columns.pieces(&tid.pieces, tid.length);
    let (place_length, place) = (columns.length, place.as_chunks::<PIECE>().0[0]);

    // A copy whose length the compiler can keep in a register.
    let mut line = Columns::new(out.bytes, out.length);
    let mut written = 0;
    for event in events {
        if (event.cpu, event.thread) != (cpu, thread) || line.length >= FLUSH_BYTES {
            break;
        }
        written += 1;
        line.micros(event.time, TIME_WIDTH);
        line.put(&place, place_length);
        if event.call == 0 || event.kind == Kind::Lost {
            line.put(b"     -", 6);
        } else {
            line.number(event.call, 6);
        }
        line.put(&WORDS[event.kind as usize], 10);
        if event.kind == Kind::Lost {
            line.number(event.call, 0);
            line.put(b"\n", 1);
            continue;
        }
        let indent = 2 * event.depth.min(MAX_INDENT_LEVELS) as usize;
        if indent <= 64 {
            line.put(&[b' '; 64], indent);
        } else {
            line.put(&[b' '; 2 * MAX_INDENT_LEVELS as usize], indent);
        }
        let ending = &endings[event.function as usize];
        line.pieces(&ending.pieces, ending.length);
    }
    out.length = line.length;
    &events[written..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Micros;

    #[test]
    fn numbers_match_the_standard_formatter() {
        let edges = (0..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power)]);
        let spread = (0..20_000).map(|step| step * 10_001);
        for value in edges.chain(spread).chain([u64::MAX]) {
            let mut bytes = [0; Columns::SLACK];
            let mut line = Columns::new(&mut bytes, 0);
            line.number(value, 6);
            line.micros(value, 12);
            let length = line.length;
            assert_eq!(
                std::str::from_utf8(&bytes[..length]).unwrap(),
                format!("{value:6}{:>12}", Micros(value))
            );
        }
    }
}
