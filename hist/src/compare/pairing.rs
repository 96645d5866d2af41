//! Pairs the functions whose labels differ between two runs.
//!
//! A label changes when a compiler renumbers its clones, when a static function gains a
//! namesake and so its file, and when text was saved with `--mangled` or `--short`.

use super::Run;
use std::collections::BTreeMap;
use std::path::Path;
use trtools_analysis::ShortNames;
use trtools_format::demangle::{demangle, short_name, split_clone_suffix};
use trtools_format::pattern::{is_reserved, split_label};

/// The words of a suffix that only make a symbol unique.
const RENAMINGS: [&str; 4] = ["llvm", "lto_priv", "__uniq", "localalias"];
/// Those of a specialized copy of a whole function.
const COPIES: [&str; 4] = ["constprop", "isra", "specialized", "argprom"];
/// Those of a part of a function, whose calls are not the function's.
const PARTS: [&str; 2] = ["part", "cold"];

/// How unlike two labels are. The lowest pairs first.
type Distance = u8;
/// From this distance on, one name is a short form of the other.
const SHORTENED: Distance = 3;
/// Labels that are this far apart belong to one function, but are never paired.
const RELATED: Distance = 3 * SHORTENED;

/// A label, taken apart.
struct Name<'a> {
    label: &'a str,
    /// Empty if it is global or unknown.
    file: &'a str,
    /// Demangled, and without a clone's suffix.
    plain: String,
    /// The words of that suffix, apart from numbers and [`RENAMINGS`].
    words: Vec<String>,
    /// What `--short` may have made of it, without the suffix.
    short_forms: Vec<String>,
    /// Whether it has its counterpart in the other run.
    is_paired: bool,
}

impl<'a> Name<'a> {
    fn new(label: &'a str, source: &'a str, is_paired: bool) -> Self {
        let (file, name) = split_label(label).unwrap_or((source, label));
        let name = demangle(name);
        // A short name has its suffix in the middle: `f.isra.0(int)`.
        let short = short_name(&name);
        let suffix = Some(split_clone_suffix(&short).1).filter(|it| is_of_clone(it));
        let suffix = suffix.unwrap_or_default();
        let without_suffix = |name: &str| name.replacen(suffix, "", 1);
        // A checksum covers the file, if the label had one.
        let filed = ShortNames::candidates(&format!("{file}:{name}")).into_iter();
        let filed = filed.filter(|it| it.contains("<#"));
        let filed =
            filed.filter_map(|it| Some(it.strip_prefix(file)?.strip_prefix(':')?.to_owned()));
        let short_forms =
            (!is_paired).then(|| ShortNames::candidates(&name).into_iter().chain(filed));
        let words = suffix
            .split('.')
            .filter(|it| COPIES.contains(it) || PARTS.contains(it));
        Self {
            label,
            file,
            plain: without_suffix(&name),
            words: words.map(String::from).collect(),
            short_forms: short_forms
                .into_iter()
                .flatten()
                .map(|it| without_suffix(&it))
                .collect(),
            is_paired,
        }
    }

    /// What all the labels that may be one function's have in common.
    fn family(&self) -> String {
        // The sign of `operator<` runs into the detail of a short name.
        let short = short_name(&self.plain);
        short
            .split("operator")
            .next()
            .unwrap_or_default()
            .to_owned()
    }

    fn distance(&self, other: &Self) -> Option<Distance> {
        let (one, two) = (Path::new(self.file), Path::new(other.file));
        let by_file = match (
            self.file == other.file,
            one.ends_with(two) || two.ends_with(one),
        ) {
            (true, _) => 0,
            (_, true) if !is_reserved(self.file) && !is_reserved(other.file) => 1,
            _ => return None,
        };
        let are_free = !self.is_paired && !other.is_paired;
        let shortened =
            |short: &Self, full: &Self| full.short_forms.iter().position(|it| *it == short.plain);
        let by_name = match self.plain == other.plain {
            true => 0,
            false if !are_free => return None,
            // The barest form says least.
            false => match shortened(self, other).or_else(|| shortened(other, self))? {
                0 => 2 * SHORTENED,
                _ => SHORTENED,
            },
        };
        match self.parts().eq(other.parts()) {
            true => Some(by_name + by_file + Distance::from(self.words != other.words)),
            false => are_free.then_some(RELATED),
        }
    }

    fn parts(&self) -> impl Iterator<Item = &String> {
        self.words.iter().filter(|it| PARTS.contains(&it.as_str()))
    }
}

fn is_of_clone(suffix: &str) -> bool {
    let known = [&RENAMINGS[..], &COPIES, &PARTS].concat();
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_hexdigit());
    suffix
        .split('.')
        .all(|word| known.contains(&word) || is_number(word))
}

/// Gives the earlier run's functions the labels that they have in the later one, where
/// there is only one way to do that, and tells the user of the rest.
pub fn pair(runs: &mut [Run; 2]) {
    let mut families = BTreeMap::<String, [Vec<Name>; 2]>::new();
    for (side, run) in runs.iter().enumerate() {
        let known = run.catalog.functions.iter();
        let sources = BTreeMap::from_iter(known.map(|it| (&it.label, &it.function.source[..])));
        for label in run.functions.keys() {
            let source = sources.get(label).copied().unwrap_or_default();
            let name = Name::new(label, source, runs[1 - side].functions.contains_key(label));
            families.entry(name.family()).or_default()[side].push(name);
        }
    }
    let (mut renamed, mut unpairable) = (BTreeMap::new(), BTreeMap::new());
    for family in families.into_values() {
        pair_family(family, &mut renamed, &mut unpairable);
    }
    let [before, after] = runs;
    before.relabel(&renamed);
    if let Some((old, new)) = renamed.first_key_value() {
        before.remarks.push(format!(
            "{} of these functions had another name, as {old:.100} for {new:.100}.",
            renamed.len()
        ));
    }
    if !unpairable.is_empty() {
        trtools_cli::warn(format_args!(
            "these can't be paired for certain with their calls in {}, where the clones or namesakes differ: {}",
            before.name,
            trtools_cli::first_few(unpairable.keys())
        ));
    }
    after.unpairable = unpairable;
}

fn pair_family(
    [mut before, mut after]: [Vec<Name>; 2],
    renamed: &mut BTreeMap<String, String>,
    unpairable: &mut BTreeMap<String, String>,
) {
    let mut links = Vec::new();
    for (old, one) in before.iter().enumerate() {
        let others = (after.iter().enumerate()).filter(|(_, it)| !(one.is_paired && it.is_paired));
        links.extend(others.filter_map(|(new, it)| Some((one.distance(it)?, old, new))));
    }
    for most in 0..RELATED {
        // Clones of one kind may have swapped numbers, so one that has its pair is still a rival.
        let near = Vec::from_iter(links.iter().copied().filter(|&(distance, old, new)| {
            let (old, new) = (&before[old], &after[new]);
            distance <= most && (old.words == new.words || !old.is_paired && !new.is_paired)
        }));
        let (mut old_links, mut new_links) = (vec![0; before.len()], vec![0; after.len()]);
        for &(_, old, new) in &near {
            old_links[old] += 1;
            new_links[new] += 1;
        }
        for (_, old, new) in near {
            let is_only = old_links[old] == 1 && new_links[new] == 1;
            let (old, new) = (&mut before[old], &mut after[new]);
            if is_only && !old.is_paired && !new.is_paired {
                (old.is_paired, new.is_paired) = (true, true);
                renamed.insert(old.label.to_owned(), new.label.to_owned());
            }
        }
        // A function that is paired may still have lost calls to a new clone, but not to a mere namesake.
        links.retain(|&(distance, old, new)| {
            let (old, new) = (before[old].is_paired, after[new].is_paired);
            !(old && new) && (distance < SHORTENED || !old && !new)
        });
    }
    for (_, old, new) in links {
        unpairable.insert(after[new].label.to_owned(), before[old].label.to_owned());
    }
}
