//! The program's own notes. Each waits on its stack for the end of the call that made it.

use super::stack::SPECIAL;
use super::switch::Arrival;
use super::thread::Replayer;
use super::values::holding;
use crate::catalog::values::{LABELLED_SHAPE, NOTE_SHAPE};
use trtools_format::annotation::{Annotation, NOTE};
use trtools_format::values::Items;
use trtools_runtime::layout::values::{ENDS_LABELLED, ENDS_NOTE, is_value_slot};

/// The most notes that one call's last line has.
const MOST_ON_A_CALL: usize = 64;

#[derive(Debug)]
pub struct Note {
    call: u64,
    /// How many calls were open on its stack.
    open: usize,
    time: u64,
    shape: u32,
    items: Items,
}

/// The shape of the note that a slot with this word ends, if it ends one. Its place is then a stack pointer.
pub fn note_ended_by(word: u32) -> Option<u32> {
    match is_value_slot(word).then(|| holding(word))? {
        ENDS_NOTE => Some(NOTE_SHAPE),
        ENDS_LABELLED => Some(LABELLED_SHAPE),
        _ => None,
    }
}

impl Replayer<'_> {
    /// Takes the latest group as a note, from a call of the runtime at `sp`. Returns false if that is not for a worker.
    pub fn take_note(&mut self, time: u64, sp: u64, shape: u32) -> bool {
        if !self.arrive(time, sp, Arrival::Entry) {
            return false;
        }
        self.unwind_unmarked(time, sp + 1);
        let values = &mut self.thread.values;
        let slots = values.read_group(self.catalog.values.shapes[shape as usize].items());
        values.drop_group(slots);
        let stack = &mut self.thread.stack;
        let note = Note {
            call: stack.top().map_or(0, |top| top.call),
            open: stack.open,
            time,
            shape,
            items: values.items.clone(),
        };
        let earlier = stack.notes.iter().rev().nth(MOST_ON_A_CALL - 1);
        let has_room = earlier.is_none_or(|it| it.call != note.call);
        match stack.top_mut().filter(|_| has_room) {
            Some(top) => {
                top.key |= SPECIAL;
                stack.notes.push(note);
            }
            None => self.write_alone(&note),
        }
        true
    }

    /// Writes the notes of the calls that are no longer open. `ended` is the call whose end was just written, if any.
    pub fn write_notes(&mut self, ended: Option<u64>) {
        let stack = &mut self.thread.stack;
        let is_open =
            |note: &Note| note.open <= stack.open && stack.frames[note.open].call == note.call;
        let first = stack
            .notes
            .iter()
            .rposition(is_open)
            .map_or(0, |last| last + 1);
        let mut alone = Vec::new();
        for note in stack.notes.drain(first..) {
            match Some(note.call) == ended {
                true => {
                    (self.builder).add_values(note.shape, &note.items, &self.catalog.values.shapes)
                }
                false => alone.push(note),
            }
        }
        alone.iter().for_each(|note| self.write_alone(note));
    }

    /// Writes the notes of the thread's open calls, which will get no end.
    pub fn give_up_notes(&mut self) {
        let thread = &mut *self.thread;
        let stacks = (thread.own_stack.iter_mut()).chain([&mut thread.stack]);
        let notes = Vec::from_iter(stacks.flat_map(|stack| stack.notes.drain(..)));
        notes.iter().for_each(|note| self.write_alone(note));
    }

    fn write_alone(&mut self, note: &Note) {
        let mut text = self.thread.identity.tid.to_string();
        self.catalog.values.shapes[note.shape as usize].spell(note.items.iter(), &mut text);
        self.remark(&Annotation::on_moment(&NOTE, note.time, &text));
    }
}
