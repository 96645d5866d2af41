//! Annotations as text: a comment of their own, or the end of an event's line.

use super::parse::{Words, micros, number};
use super::{LOCATION_MARK, Micros};
use crate::annotation::{Annotation, AnnotationKind, Destination, STALL, Scope};
use crate::events::one_line;
use memchr::memmem;
use std::ops::Range;

/// The word of the comments that come before a gap's own, and list its [`Annotation::unended`].
const UNENDED: &str = "unended";
const UNENDED_ON_A_LINE: usize = 16;
const DAMAGED: &str = "damaged:";

/// The annotation that a comment gives, if it is of a known kind and has that kind's fields.
pub fn parse_annotation(line: &[u8]) -> Option<Annotation> {
    let mut words = Words::after_prefix_of_grep(line);
    (words.next() == b"#").then_some(())?;
    let word = words.next();
    let kind = AnnotationKind::find(|kind| kind.word.as_bytes() == word)?;
    let interval = |words: &mut Words| Some(time(words)?..time(words)?);
    match kind.scope {
        Scope::AllThreads => Some(Annotation::on_all_threads(kind, interval(&mut words)?)),
        Scope::OneThread => {
            let tid = number(words.next())?.try_into().ok()?;
            let mut annotation = Annotation::on_thread(kind, tid, interval(&mut words)?);
            if kind.changes_stack {
                annotation.destination = match words.next() {
                    b"own" => Destination::Own,
                    b"new" => Destination::New,
                    call => Destination::Call(number(call).filter(|&call| call > 0)?),
                };
            }
            Some(annotation)
        }
        Scope::Moment => {
            let time = time(&mut words)?;
            let text = trtools_cli::decode_field(words.rest());
            Some(Annotation::on_moment(kind, time, &text))
        }
        Scope::Event => None,
    }
}

/// The comment that carries a warning about a damaged input on to the next reader.
pub fn damage_comment(warning: &str) -> String {
    format!("# {DAMAGED} {}", one_line(warning))
}

/// The warning in such a comment.
pub(super) fn parse_damage(line: &[u8]) -> Option<String> {
    let mut words = Words::after_prefix_of_grep(line);
    (words.next() == b"#" && words.next() == DAMAGED.as_bytes()).then_some(())?;
    Some(one_line(&trtools_cli::decode_field(words.rest())).into_owned())
}

/// The calls of a `# unended TID CALL...` comment.
pub(super) fn parse_unended(line: &[u8]) -> Option<impl Iterator<Item = u64>> {
    let mut words = Words::after_prefix_of_grep(line);
    (words.next() == b"#" && words.next() == UNENDED.as_bytes()).then_some(())?;
    number(words.next())?;
    let calls = std::iter::from_fn(move || Some(words.next()).filter(|word| !word.is_empty()));
    Some(calls.map_while(number))
}

fn time(words: &mut Words) -> Option<u64> {
    micros(words.next())
}

/// The interval of a `# stall FROM TO` comment.
pub fn parse_stall(line: &[u8]) -> Option<Range<u64>> {
    let stall = parse_annotation(line).filter(|found| *found.kind == STALL)?;
    Some(stall.times)
}

/// An annotation's comments, or for one on an event just its text.
pub(super) fn spell(annotation: &Annotation) -> String {
    let (word, text) = (annotation.kind.word, one_line(&annotation.text));
    let (from, to) = (Micros(annotation.times.start), Micros(annotation.times.end));
    match annotation.kind.scope {
        Scope::AllThreads => format!("# {word} {from} {to}"),
        Scope::OneThread => {
            let (tid, mut lines) = (annotation.tid.unwrap_or(0), String::new());
            for calls in annotation.unended.chunks(UNENDED_ON_A_LINE) {
                let calls = Vec::from_iter(calls.iter().map(u64::to_string));
                lines += &format!("# {UNENDED} {tid} {}\n", calls.join(" "));
            }
            lines += &format!("# {word} {tid} {from} {to}");
            match annotation.destination {
                _ if !annotation.kind.changes_stack => lines,
                Destination::Own => lines + " own",
                Destination::New => lines + " new",
                Destination::Call(call) => format!("{lines} {call}"),
            }
        }
        Scope::Moment => format!("# {word} {from} {text}"),
        Scope::Event => text.into_owned(),
    }
}

/// Splits the last column into the function, with any `file:line`, and the text
/// of the event's annotations, if it has any.
pub(super) fn split_last_column(column: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut marks = memmem::find_iter(column, LOCATION_MARK);
    let (Some(first), second) = (marks.next(), marks.next()) else {
        return (column, None);
    };
    let after = |mark: usize| &column[mark + LOCATION_MARK.len()..];
    let first_part = &column[first + LOCATION_MARK.len()..second.unwrap_or(column.len())];
    match Some(first).filter(|_| !is_location(first_part)).or(second) {
        Some(mark) => (&column[..mark], Some(after(mark))),
        None => (column, None),
    }
}

/// An event's annotations are `LABEL=VALUE`, with strings in quotes. A path may
/// have a `=` too, but then it ends in a line number.
fn is_location(part: &[u8]) -> bool {
    let line = part.rsplit(|&byte| byte == b':').next();
    !part.contains(&b'=') || !part.contains(&b'"') && line.and_then(number).is_some()
}
