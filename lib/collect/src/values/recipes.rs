//! Writes recipes to the annex, in the form that the runtime follows.

use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::SeqCst;
use trtools_runtime::layout::Event;
use trtools_runtime::layout::annex::Annex;
use trtools_runtime::layout::pool::WATCHED;
use trtools_runtime::layout::values::{self as layout, *};
use trtools_values::Step;

const _: () = assert!(trtools_values::TEXT_BYTES as u32 == TEXT_BYTES);
const _: () = assert!(trtools_values::FETCH_BYTES as u32 <= TEXT_BYTES);
const _: () = assert!(2 * trtools_values::MAX_STEPS as u32 <= CAPTURE_STEPS);

/// A recipe that is in the annex.
pub struct Published {
    /// What a function's slot must hold to name it.
    pub slot: u32,
    /// Equal for recipes whose exits have the same steps, and never 0.
    pub result_method: u32,
}

pub struct Recipes {
    annex: &'static Annex,
    count: u32,
    steps_used: u32,
    /// Each list of actions and operands, and the index of its first step.
    lists: FxHashMap<Vec<(u32, u32)>, u32>,
}

/// How many items some steps make.
pub fn count_items(steps: &[Step]) -> usize {
    let makes_one = |step: &&Step| matches!(step, Step::Word | Step::Text(_) | Step::CountedText);
    steps.iter().filter(makes_one).count()
}

impl Recipes {
    pub fn new(annex: &'static Annex) -> Self {
        Self {
            annex,
            count: 0,
            steps_used: 0,
            lists: FxHashMap::default(),
        }
    }

    pub fn has_any(&self) -> bool {
        self.count > 0
    }

    /// Adds a recipe for the events that have this `word`, unless the annex is full.
    pub fn publish(&mut self, word: u32, entry: &[Step], exit: &[Step]) -> Option<Published> {
        let recipe = self.annex.recipes.get(self.count as usize)?;
        // The C code tells the collector of a watched function's events.
        let may_be_quick = word & WATCHED == 0;
        self.write_capture(&recipe.entry, entry, may_be_quick)?;
        let result_method = 1 + self.write_capture(&recipe.exit, exit, may_be_quick)?;
        recipe.word.store(word | VALUED, SeqCst);
        let offset = self.count * size_of::<layout::Recipe>() as u32;
        self.count += 1;
        Some(Published {
            slot: WATCHED | VALUED | offset,
            result_method,
        })
    }

    /// Returns the index of its first step.
    fn write_capture(
        &mut self,
        capture: &Capture,
        steps: &[Step],
        may_be_quick: bool,
    ) -> Option<u32> {
        let list = Vec::from_iter(steps.iter().flat_map(|&step| actions(step)));
        capture.steps.store(list.len() as u32, SeqCst);
        let first = self.write_steps(list)?;
        capture.first_step.store(first, SeqCst);
        let places = quick_places(steps).filter(|_| may_be_quick);
        let slots = places.as_ref().map_or(0, |it| it.len() + 1);
        (capture.quick_bytes).store((slots * size_of::<Event>()) as u32, SeqCst);
        let mut bytes = places.unwrap_or_default();
        bytes.resize(size_of_val(&capture.places), 0);
        crate::reception::copy_in(&capture.places, &bytes);
        Some(first)
    }

    fn write_steps(&mut self, list: Vec<(u32, u32)>) -> Option<u32> {
        if let Some(&first) = self.lists.get(&list) {
            return Some(first);
        }
        let first = self.steps_used;
        let room = self.annex.steps.get(first as usize..)?.get(..list.len())?;
        for (step, &(action, operand)) in room.iter().zip(&list) {
            step.action.store(action, SeqCst);
            step.operand.store(operand, SeqCst);
        }
        // Even an empty list gets an index of its own.
        self.steps_used += list.len().max(1) as u32;
        self.lists.insert(list, first);
        Some(first)
    }
}

fn actions(step: Step) -> Vec<(u32, u32)> {
    vec![match step {
        Step::Register(number) => (TAKE_REGISTER, number.into()),
        Step::Stack(offset) => (TAKE_STACK, offset.into()),
        Step::Constant(number) => {
            return vec![
                (TAKE_LOW_HALF, number as u32),
                (TAKE_HIGH_HALF, (number >> 32) as u32),
            ];
        }
        Step::Add(number) => (ADD_OPERAND, number as u32),
        Step::Fetch(bytes) => (FETCH_BLOCK, bytes.into()),
        Step::Pick { offset, bytes } => (PICK_BYTES, u32::from(offset) + 256 * u32::from(bytes)),
        Step::KeepLength => (KEEP_LENGTH, 0),
        Step::Word => (PUT_WORD, 0),
        Step::Text(most) => (PUT_TEXT, most),
        Step::CountedText => (PUT_COUNTED, 0),
    }]
}

/// Where the hooks for x86_64 find each value, if they can capture them all by themselves.
fn quick_places(steps: &[Step]) -> Option<Vec<u8>> {
    let (mut place, mut places) = (None, Vec::new());
    for step in steps {
        match *step {
            Step::Register(number) => place = place_of_register(number),
            Step::Stack(offset) => place = place_on_stack(offset),
            Step::Word => places.push(place? as u8),
            _ => return None,
        }
    }
    (places.len() <= QUICK_VALUES as usize).then_some(places)
}
