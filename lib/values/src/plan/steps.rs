//! Turns the words that are wanted into steps, with as few system calls as their order allows.

use crate::abi::STACK_POINTER;
use crate::recipe::{FETCH_BYTES, Step};
use crate::signature::{Load, Origin, Word};
use std::ops::Range;

/// What makes one item.
#[derive(Clone)]
pub enum Output {
    Word(Word),
    Text {
        address: Word,
        offset: i32,
        limit: u32,
    },
    Counted {
        address: Word,
        length: Word,
    },
}

/// What the last fetch read: a range of bytes around the address in a word.
struct Block<'a> {
    origin: Origin,
    loads: &'a [Load],
    range: Range<i64>,
}

pub fn compile(outputs: &[Output]) -> Vec<Step> {
    let mut uses: Vec<(&Word, Vec<Step>)> = Vec::new();
    for output in outputs {
        match output {
            Output::Word(word) => uses.push((word, vec![Step::Word])),
            Output::Text {
                address,
                offset,
                limit,
            } => uses.push((address, add(*offset).chain([Step::Text(*limit)]).collect())),
            Output::Counted { address, length } => {
                uses.push((length, vec![Step::KeepLength]));
                uses.push((address, vec![Step::CountedText]));
            }
        }
    }
    let (mut steps, mut block) = (Vec::new(), None::<Block>);
    for (index, (word, ending)) in uses.iter().enumerate() {
        let held = block.as_ref().and_then(|it| Some((it, it.load_of(word)?)));
        let done = match held.filter(|(block, load)| block.holds(*load)) {
            Some((block, load)) => {
                steps.push(block.pick(load));
                block.loads.len() + 1
            }
            None => {
                steps.push(match word.origin {
                    Origin::Register(register) => Step::Register(register),
                    Origin::Constant(number) => Step::Constant(number),
                    Origin::Arguments => Step::Register(STACK_POINTER),
                    Origin::Stack(offset) => Step::Stack(offset),
                });
                0
            }
        };
        for (depth, &load) in word.loads.iter().enumerate().skip(done) {
            let mut fetched = Block {
                origin: word.origin,
                loads: &word.loads[..depth],
                range: span(load),
            };
            if depth + 1 == word.loads.len() {
                fetched.widen(uses[index + 1..].iter().map(|it| it.0));
            }
            let Range { start, end } = fetched.range;
            steps.extend(add(start as i32));
            steps.extend([Step::Fetch((end - start) as u16), fetched.pick(load)]);
            block = Some(fetched);
        }
        steps.extend(ending);
    }
    steps
}

fn add(offset: i32) -> impl Iterator<Item = Step> {
    (offset != 0).then_some(Step::Add(offset)).into_iter()
}

fn span(load: Load) -> Range<i64> {
    let start = i64::from(load.offset);
    start..start + i64::from(load.bytes)
}

impl Block<'_> {
    /// The load that `word` makes from this block's address, if it passes that way.
    fn load_of(&self, word: &Word) -> Option<Load> {
        let rest = word.loads.strip_prefix(self.loads)?;
        rest.first().copied().filter(|_| word.origin == self.origin)
    }

    fn holds(&self, load: Load) -> bool {
        self.range.start <= span(load).start && span(load).end <= self.range.end
    }

    fn pick(&self, load: Load) -> Step {
        Step::Pick {
            offset: (span(load).start - self.range.start) as u8,
            bytes: load.bytes,
        }
    }

    /// Takes in what the next words need, up to the first that makes another fetch.
    fn widen<'w>(&mut self, next: impl Iterator<Item = &'w Word>) {
        for word in next.filter(|word| !word.loads.is_empty()) {
            let Some(more) = self.load_of(word).map(span) else {
                return;
            };
            let range = self.range.start.min(more.start)..self.range.end.max(more.end);
            if range.end - range.start > FETCH_BYTES.into() {
                return;
            }
            self.range = range;
            if word.loads.len() > self.loads.len() + 1 {
                return;
            }
        }
    }
}
