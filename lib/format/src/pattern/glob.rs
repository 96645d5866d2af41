//! Globs for names, where `*` and `[` may also be C++, and for the ends of paths.

use crate::demangle::pieces::{is_word, operator_at};
use anyhow::{Result, ensure};
use trtools_glob::Glob;

/// The glob that `text` is, or `None` if it is a plain name.
pub fn name(text: &str) -> Result<Option<Glob>> {
    if !text.contains(['*', '?', '[']) {
        return Ok(None);
    }
    let (mut depth, mut follows_type) = (0, false);
    let cpp_bytes = |at: usize| {
        let rest = &text[at..];
        if let Some(last) = text[..at].chars().next_back().filter(|&last| last != '*') {
            follows_type = is_word(last) || last == '>';
        }
        if let Some(operator) = operator_at(text, at) {
            return operator.len();
        }
        let is_pointer = rest.starts_with('*') && follows_type || rest.starts_with("*)(");
        let is_cpp =
            rest.starts_with("[abi:") || depth > 0 && (is_pointer || rest.starts_with('['));
        depth += i32::from(rest.starts_with(['(', '<'])) - i32::from(rest.starts_with([')', '>']));
        usize::from(is_cpp)
    };
    Ok(Some(Glob::funcfile(text, cpp_bytes)?).filter(|glob| glob.literal().is_none()))
}

/// The last components of some paths.
#[derive(Clone, Debug)]
pub struct PathSuffix(Glob);

impl PathSuffix {
    pub fn parse(glob: &str) -> Result<Self> {
        ensure!(!glob.is_empty(), "name a file before the `:`");
        Ok(Self(Glob::funcfile(glob.trim_start_matches("./"), |_| 0)?))
    }

    /// Its text, if it has no wildcard.
    pub fn literal(&self) -> Option<&str> {
        self.0.literal()
    }

    pub fn matches(&self, path: &str) -> bool {
        let after_slashes = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        match self.0.literal() {
            Some(end) => (path.strip_suffix(end))
                .is_some_and(|folder| folder.is_empty() || folder.ends_with('/')),
            None => std::iter::once(path)
                .chain(after_slashes)
                .any(|end| self.0.matches(end)),
        }
    }
}
