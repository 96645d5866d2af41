//! Leaves out the switches of stacks after which the filters have left no event.

use std::collections::{HashMap, HashSet};
use trtools_format::annotation::{Annotation, Destination, Placed};
use trtools_format::events::{Catalog, Event};

/// Holds each thread's latest switch back until that thread has an event.
#[derive(Default)]
pub struct Switches {
    held: HashMap<u32, Annotation>,
    /// The threads that the text so far leaves on a stack that is not their own.
    away: HashSet<u32>,
}

impl Switches {
    /// Returns the annotations that are worth printing among the next events.
    pub fn thin(
        &mut self,
        events: &[Event],
        annotations: &[Placed],
        catalog: &Catalog,
    ) -> Vec<Placed> {
        let (mut kept, mut annotations) = (Vec::new(), annotations.iter().peekable());
        for index in 0..=events.len() {
            let mut others = Vec::new();
            while let Some(placed) = annotations.next_if(|placed| placed.index == index) {
                match placed
                    .annotation
                    .tid
                    .filter(|_| placed.annotation.kind.changes_stack)
                {
                    Some(tid) => _ = self.held.insert(tid, placed.annotation.clone()),
                    None => others.push(placed.clone()),
                }
            }
            let event = events.get(index).filter(|_| !self.held.is_empty());
            let switch = event.and_then(|event| self.release(catalog.thread(event.thread).tid));
            kept.extend(switch.map(|annotation| Placed { index, annotation }));
            kept.append(&mut others);
        }
        kept
    }

    fn release(&mut self, tid: u32) -> Option<Annotation> {
        let switch = self.held.remove(&tid)?;
        if switch.destination == Destination::Own {
            return self.away.remove(&tid).then_some(switch);
        }
        self.away.insert(tid);
        Some(switch)
    }
}
