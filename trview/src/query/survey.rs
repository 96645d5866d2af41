//! What the first pass learns of a trace as a whole.

use crate::trace::Batch;
use trtools_analysis::{Gaps, Totals};
use trtools_format::annotation::{Annotation, Scope, TRIGGER};

const MAX_MOMENTS: usize = 1000;
const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Survey {
    /// Of the first and last events.
    pub times: Option<[u64; 2]>,
    pub events: u64,
    pub gaps: Gaps,
    pub totals: Totals,
    /// The first of the annotations that the ruler shows, and how many more there are.
    pub moments: Vec<Annotation>,
    pub more_moments: u64,
    /// The first warnings of damage, or of what makes the trace doubtful.
    pub warnings: Vec<String>,
    pub more_warnings: u64,
}

impl Survey {
    /// Starts with the damage that is known before any event is read.
    pub fn new(warnings: &[String]) -> Self {
        let mut survey = Self::default();
        warnings.iter().for_each(|it| survey.warn(it));
        survey
    }

    pub fn add(&mut self, batch: Batch, damage: &[String]) {
        if let (Some(first), Some(last)) = (batch.events.first(), batch.events.last()) {
            self.times.get_or_insert([first.time; 2])[1] = last.time;
        }
        self.events += batch.events.len() as u64;
        self.totals.add(batch.annotations);
        // The index has counted all the other kinds of damage.
        let malformed = damage.iter().filter(|it| it.contains("malformed"));
        malformed.for_each(|it| self.warn(it));
        for annotation in batch.annotations.iter().map(|it| &it.annotation) {
            let kind = annotation.kind;
            kind.warning.inspect(|it| self.warn(it));
            let is_titled = kind.scope == Scope::Moment && kind.title.is_some();
            if is_titled || kind.hides_times || *kind == TRIGGER {
                match self.moments.len() < MAX_MOMENTS {
                    true => self.moments.push(annotation.clone()),
                    false => self.more_moments += 1,
                }
            }
        }
    }

    fn warn(&mut self, warning: &str) {
        if !self.warnings.iter().any(|it| it == warning) {
            match self.warnings.len() < MAX_WARNINGS {
                true => self.warnings.push(warning.to_owned()),
                false => self.more_warnings += 1,
            }
        }
    }
}
