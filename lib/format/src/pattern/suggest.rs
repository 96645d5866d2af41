//! The names that a mistyped pattern may have meant.

use super::spelling::qualified_part;
use super::{Pattern, RESERVED, split_file};
use crate::demangle::{qualified_name, split_clone_suffix};

const MAX_SUGGESTIONS: usize = 3;

/// Every function's readable name and file.
pub struct Known<'a>(Vec<(String, &'a str)>);

impl<'a> Known<'a> {
    pub fn new(functions: &[(&str, &'a str)]) -> Self {
        let readable = |name| {
            qualified_name(name)
                .or_else(|| qualified_part(name))
                .unwrap_or(split_clone_suffix(name).0.to_owned())
        };
        Self(
            functions
                .iter()
                .map(|&(name, source)| (readable(name), source))
                .collect(),
        )
    }

    /// `; nearest: a, b`, or nothing if no name is near.
    pub fn hint(&self, pattern: &Pattern) -> String {
        if pattern.is_by_file() {
            return "; it must be the end of a source file's path, as in @db/*.cc".to_owned();
        }
        let (file, name) = split_file(&pattern.text);
        let is_missing = |prefix| self.0.iter().all(|&(_, source)| source != prefix);
        let reserved = RESERVED.iter().find(|&&(prefix, _)| Some(prefix) == file);
        if let Some((prefix, option)) = reserved.filter(|(prefix, _)| is_missing(*prefix)) {
            return format!("; `{prefix}:` calls are recorded by `tracex {option}`");
        }
        let name = name.split('(').next().unwrap_or(name);
        let wanted = name.trim_matches(['*', '/', '^', '$']).to_lowercase();
        if wanted.is_empty() {
            return String::new();
        }
        if wanted == "all" && file.is_none() {
            return "; for every function write ALL".to_owned();
        }
        let mut near: Vec<(usize, String)> = Vec::new();
        for (name, source) in &self.0 {
            let with_file = file.is_some() && !source.is_empty();
            let shown = || {
                if with_file {
                    format!("{source}:{name}")
                } else {
                    name.clone()
                }
            };
            near.extend(distance(&wanted, &name.to_lowercase()).map(|far| (far, shown())));
        }
        hint_from(near)
    }
}

/// `; nearest: a, b` for a mistyped one of these plain names, or nothing if none is near.
pub fn nearest(wanted: &str, names: &[&str]) -> String {
    let wanted = wanted.to_lowercase();
    let near = |name: &&str| Some((distance(&wanted, &name.to_lowercase())?, name.to_string()));
    hint_from(names.iter().filter_map(near).collect())
}

fn hint_from(mut near: Vec<(usize, String)>) -> String {
    near.sort_unstable();
    near.dedup();
    let names: Vec<_> = near
        .into_iter()
        .take(MAX_SUGGESTIONS)
        .map(|(_, name)| name)
        .collect();
    match names.is_empty() {
        true => String::new(),
        false => format!("; nearest: {}", names.join(", ")),
    }
}

/// Slips of the hand come first, then names that hold the wanted one.
fn distance(wanted: &str, name: &str) -> Option<usize> {
    let slips = (wanted.len() / 3).clamp(1, 4);
    let unqualified = name.rsplit("::").next().unwrap_or(name);
    [name, unqualified]
        .into_iter()
        .filter(|name| name.len().abs_diff(wanted.len()) <= slips && name.len() < 200)
        .map(|name| strsim::osa_distance(wanted, name))
        .filter(|&far| far <= slips)
        .min()
        .or_else(|| (wanted.len() > 2 && name.contains(wanted)).then_some(slips + name.len()))
}
