//! `--wall`: comments that say where a trace was recorded, and give the time of day.

use trtools_format::annotation::{Annotation, AnnotationKind, Placed, Scope};
use trtools_format::events::{Event, one_line};
use trtools_format::trace::{Origin, WallClock};

const SECOND: u64 = 1_000_000_000;
/// It is in no trace file, and so has no number.
static WALL: AnnotationKind = AnnotationKind::new(0, "wall", Scope::Moment);

/// The comments that name the host, the command and the modules.
pub fn heading(origin: &Origin) -> String {
    let facts = [
        ("host", origin.host.clone()),
        ("command", origin.command_line()),
    ];
    let modules = origin
        .modules
        .iter()
        .flat_map(|(path, ids)| (ids.iter()).map(move |id| ("module", format!("{id} {path}"))));
    (facts.into_iter().chain(modules))
        .filter(|(_, text)| !text.is_empty())
        .map(|(word, text)| format!("# {word} {}\n", one_line(&text)))
        .collect()
}

/// Puts a comment before the first event, and then before each that is a second after the last comment.
pub struct Stamper<'a> {
    clock: &'a WallClock,
    due: u64,
}

impl<'a> Stamper<'a> {
    pub fn new(clock: &'a WallClock) -> Self {
        Self { clock, due: 0 }
    }

    /// Returns the annotations of the next events, with the comments among them.
    pub fn add_to(&mut self, events: &[Event], annotations: &[Placed]) -> Vec<Placed> {
        let mut all = Vec::new();
        for (index, &Event { time, .. }) in events.iter().enumerate() {
            if time >= self.due {
                self.due = time.saturating_add(SECOND);
                let utc = jiff::Timestamp::from_nanosecond(self.clock.unix_ns(time).into());
                let text = format!("{:.6}", utc.expect("64 bits end in the year 2554"));
                let annotation = Annotation::on_moment(&WALL, time, &text);
                all.push(Placed { index, annotation });
            }
        }
        all.extend_from_slice(annotations);
        all.sort_by_key(|placed| placed.index);
        all
    }
}
