//! `--short`: names without templates and parameters that still tell functions apart.

use rustc_hash::{FxHashMap, FxHashSet};
use trtools_format::annotation::Placed;
use trtools_format::demangle::{demangle, short_name};
use trtools_format::events::{Catalog, KnownFunction, one_line};
use trtools_format::trace::Recording;

/// What tells namesakes apart is written out only if it is this short.
const MAX_DETAIL: usize = 40;

/// A distinct short name for each label.
///
/// A function whose qualified name is unique gets just that. Namesakes get the first of these
/// that no other has: their parameters, a word of their own as in `push_back<Slice>`, or a
/// checksum of the label as in `push_back<#3fa2>`.
#[derive(Default)]
pub struct ShortNames {
    by_label: FxHashMap<String, String>,
    taken: FxHashSet<String>,
}

impl ShortNames {
    /// Chooses the names of these labels, whatever their order.
    pub fn new(labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut labels = Vec::from_iter(labels.into_iter().map(|label| {
            let label = label.as_ref();
            (short_name(label), label.to_owned())
        }));
        labels.sort_unstable();
        labels.dedup();
        let mut names = Self::default();
        for namesakes in labels.chunk_by(|one, next| one.0 == next.0) {
            let offers = Vec::from_iter(namesakes.iter().map(|it| spellings(&it.0, &it.1)));
            let mut claims: FxHashMap<&str, usize> = FxHashMap::default();
            for spelling in offers.iter().flatten() {
                *claims.entry(spelling).or_default() += 1;
            }
            for ((short, label), offer) in namesakes.iter().zip(&offers) {
                // A C function has no other spelling.
                let unshared = (offer.iter()).filter(|&it| claims[&it[..]] == 1 || it == label);
                names.assign(label, short, unshared.cloned());
            }
        }
        names
    }

    /// Chooses the names of all the functions in a recording.
    pub(crate) fn of_recording(recording: &Recording) -> anyhow::Result<Self> {
        let mut functions = FxHashSet::default();
        recording.search_functions(|found| {
            for function in found {
                if !functions.contains(function) {
                    functions.insert(function.clone());
                }
            }
            std::ops::ControlFlow::Continue(())
        })?;
        // Whether a static function's label has its file depends on the other functions.
        let labels = functions.iter().flat_map(|function| {
            let (name, source) = (demangle(&function.name), &function.source);
            let with_file = (!source.is_empty()).then(|| format!("{source}:{name}"));
            let alone = (!function.shares_name || source.is_empty()).then(|| name.into_owned());
            with_file.into_iter().chain(alone)
        });
        Ok(Self::new(labels.map(|it| one_line(&it).into_owned())))
    }

    /// The short name of a known label. Any other label stays as it is.
    pub fn get<'a>(&'a self, label: &'a str) -> &'a str {
        self.by_label.get(label).map_or(label, String::as_str)
    }

    /// The short name of any label. One that is new can't take a name that was given out before.
    pub fn get_or_add(&mut self, label: &str) -> &str {
        if !self.by_label.contains_key(label) {
            let short = short_name(label);
            self.assign(label, &short, spellings(&short, label).into_iter());
        }
        &self.by_label[label]
    }

    /// The short names that a label may get, whatever its namesakes are. The first is the barest.
    pub fn candidates(label: &str) -> Vec<String> {
        let short = short_name(label);
        let mut names = spellings(&short, label);
        names.extend(numbered(&short, label).take(2));
        names
    }

    fn assign(&mut self, label: &str, short: &str, spellings: impl Iterator<Item = String>) {
        let mut offers = spellings.chain(numbered(short, label));
        let name = offers.find(|name| !self.taken.contains(name));
        let name = name.expect("the numbers don't run out");
        self.taken.insert(name.clone());
        self.by_label.insert(label.to_owned(), name);
    }
}

/// Names with a checksum of the label, without end.
fn numbered(short: &str, label: &str) -> impl Iterator<Item = String> {
    let sum = crc32fast::hash(label.as_bytes());
    (0..).map(move |tries: u64| match tries {
        0 => format!("{short}<#{:04x}>", sum >> 16),
        _ => format!("{short}<#{:08x}>", u64::from(sum) + tries - 1),
    })
}

/// The ways to write a label briefly, the best first, without repeats.
fn spellings(short: &str, label: &str) -> Vec<String> {
    let mut spellings = vec![short.to_owned()];
    if short == label {
        return spellings;
    }
    let parameters = parameters(label).filter(|it| it.len() <= MAX_DETAIL);
    spellings.extend(parameters.map(|parameters| format!("{short}{parameters}")));
    let words = label.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let mut seen = FxHashSet::default();
    let is_telling = |word: &str| !word.starts_with("__") && !["std", "const"].contains(&word);
    let words = words.filter(|word| (1..=MAX_DETAIL).contains(&word.len()) && is_telling(word));
    let words = words.filter(|word| seen.insert(*word));
    spellings.extend(words.map(|word| format!("{short}<{word}>")));
    spellings
}

/// A label's parameters without their template arguments, and any `const` after them.
fn parameters(label: &str) -> Option<String> {
    let end = label.rfind(')')?;
    let (mut kept, mut parentheses, mut angles) = (Vec::new(), 0, 0);
    for letter in label[..=end].chars().rev() {
        angles += i32::from(letter == '>');
        if angles == 0 {
            kept.push(letter);
            parentheses += i32::from(letter == ')') - i32::from(letter == '(');
        }
        angles -= i32::from(letter == '<');
        if parentheses == 0 {
            let qualifiers = label[end + 1..].split('.').next()?;
            return Some(String::from_iter(kept.iter().rev()) + qualifiers);
        }
    }
    None
}

/// A copy of a growing catalog, with short labels.
pub(crate) struct Shortener {
    names: ShortNames,
    catalog: Catalog,
}

impl Shortener {
    pub fn new(names: ShortNames) -> Self {
        let catalog = Catalog::default();
        Self { names, catalog }
    }

    /// Catches up with `full`, and shortens the labels that annotations name.
    pub fn update(&mut self, full: &Catalog, annotations: &mut [Placed]) -> &Catalog {
        let Self { names, catalog } = self;
        for known in &full.functions[catalog.functions.len()..] {
            let label = names.get_or_add(&known.label).to_owned();
            let known = known.clone();
            catalog.functions.push(KnownFunction { label, ..known });
        }
        (catalog.threads).extend_from_slice(&full.threads[catalog.threads.len()..]);
        (catalog.stalls).extend_from_slice(&full.stalls[catalog.stalls.len()..]);
        catalog.is_coarse = full.is_coarse;
        for Placed { annotation, .. } in annotations {
            if annotation.kind.ends_function {
                annotation.text = names.get_or_add(&annotation.text).to_owned();
            }
        }
        catalog
    }

    pub fn into_catalog(self) -> Catalog {
        self.catalog
    }
}
