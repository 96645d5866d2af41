//! Applies annotations to the stacks, between the events that they lie among.

use super::{Observer, Stacks};
use trtools_format::annotation::{Annotation, Placed, Scope};
use trtools_format::events::{Catalog, Event, Kind};

impl<O: Observer> Stacks<O> {
    /// Takes the next events, with the annotations that belong among them.
    pub fn feed_annotated(&mut self, events: &[Event], annotations: &[Placed], catalog: &Catalog) {
        let mut fed = 0;
        for Placed { index, annotation } in annotations {
            self.feed(&events[fed..*index], catalog);
            fed = *index;
            if annotation.kind.ends_function {
                self.turn_off(annotation, catalog);
            }
            let thread = match annotation.kind.scope {
                Scope::Event => events.get(fed).map(|event| event.thread),
                _ => (annotation.tid).and_then(|tid| self.thread_with_id(tid, catalog)),
            };
            self.annotate(annotation, thread, catalog);
        }
        self.feed(&events[fed..], catalog);
    }

    fn annotate(&mut self, annotation: &Annotation, thread: Option<u32>, catalog: &Catalog) {
        if let Some(thread) = thread {
            let stack = &mut self.stacks[catalog.track(thread)];
            let began = stack.time.max(annotation.times.start);
            if annotation.kind.changes_stack {
                if let Some(frame) = stack.frames.last_mut() {
                    frame.own = frame.own.wrapping_add(began - stack.time);
                }
                stack.time = began;
                self.switch(annotation.destination, &loss(thread, began), catalog);
            } else if annotation.kind.is_overhead
                && let Some(frame) = stack.frames.last_mut()
            {
                // The call earns the time up to the interval, and its clock then skips to the end.
                frame.own = frame.own.wrapping_add(began - stack.time);
                stack.time = stack.time.max(annotation.times.end);
            }
            if !annotation.unended.is_empty() {
                self.abandon_listed(&annotation.unended, &loss(thread, began), catalog);
            }
        }
        let stack = thread.map(|thread| &self.stacks[catalog.track(thread)].frames[..]);
        (self.observer).annotate_stack(annotation, thread, stack.unwrap_or_default(), catalog);
    }

    /// The catalog's index of the thread that has this id.
    fn thread_with_id(&mut self, tid: u32, catalog: &Catalog) -> Option<u32> {
        for (index, known) in catalog.threads.iter().enumerate().skip(self.threads_seen) {
            self.threads_by_id.insert(known.thread.tid, index as u32);
        }
        self.threads_seen = catalog.threads.len();
        self.threads_by_id.get(&tid).copied()
    }
}

/// What an observer is told is the cause, when calls leave their stack at a gap or a switch.
fn loss(thread: u32, time: u64) -> Event {
    Event {
        time,
        call: 0,
        function: 0,
        thread,
        depth: 0,
        cpu: 0,
        kind: Kind::Lost,
        is_stalled: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Profile, Totals};
    use trtools_format::annotation::{AnnotationKind, Placer};
    use trtools_format::events::Source;
    use trtools_format::text::Reader;

    static OVERHEAD: AnnotationKind = {
        let mut kind = AnnotationKind::new(1001, "overhead", Scope::OneThread);
        kind.is_overhead = true;
        kind
    };

    #[test]
    fn overhead_leaves_the_self_time_of_its_own_thread_only() {
        let text = "0 0 7 1 enter outer\n0 1 8 2 enter other\n1 0 7 3 enter inner\n\
                    10 0 7 3 exit inner\n20 0 7 1 exit outer\n20 1 8 2 exit other\n";
        let (mut reader, mut events) = (Reader::new(text.as_bytes(), String::new()), Vec::new());
        while reader.read(&mut events, &mut Vec::new()).unwrap() {}
        let mut placer = Placer::default();
        for (tid, times) in [(7, 2000..5000), (7, 6000..10_000), (9, 0..1000)] {
            placer.add(Annotation::on_thread(&OVERHEAD, tid, times));
        }
        let (placed, catalog) = (placer.place(&events, u64::MAX), reader.catalog());

        let mut stacks = Stacks::new(Profile::new(false));
        stacks.feed_annotated(&events, &placed, catalog);
        let rows = stacks.observer.into_rows();
        let times = rows
            .iter()
            .map(|row| (catalog.label(row.function), row.total, row.own));
        assert_eq!(
            Vec::from_iter(times),
            [
                ("outer", 20_000, 11_000),
                ("other", 20_000, 20_000),
                ("inner", 9000, 2000)
            ]
        );
        let mut totals = Totals::default();
        totals.add(&placed);
        assert_eq!((totals.count(&OVERHEAD), totals.time(&OVERHEAD)), (3, 8000));
    }
}
