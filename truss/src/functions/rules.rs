//! The lists that `-u` takes: `[!]LIB,...:[:][!]FUNC,...`.

use trtools_format::pattern::Pattern;
use trtools_probe::probes::Module;

/// One occurrence of the option.
#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    /// It takes functions out of those chosen before.
    excludes: bool,
    libraries: Vec<Pattern>,
    functions: Vec<Pattern>,
    /// `::`: calls from inside the library too.
    has_internal: bool,
}

/// Which calls of a function are shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callers {
    Outside,
    All,
}

/// `libc` for `libc.so.6`, `a.out` for the executable and `ld` for the loader.
pub fn library_name(module: &Module) -> &str {
    if module.is_executable {
        "a.out"
    } else if module.is_loader && module.name.starts_with("ld-") {
        "ld"
    } else {
        without_suffix(&module.name)
    }
}

fn without_suffix(name: &str) -> &str {
    name.split(".so").next().unwrap_or(name)
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (libraries, functions) = text.split_once(':').unwrap_or((text, ""));
        let internal = functions.strip_prefix(':');
        let mut excludes = false;
        let mut list = |text: &str, tidy: fn(&str) -> &str| {
            // Accept `\!`, since users of csh and bash escape the `!`, even inside quotes.
            let text = text.trim().trim_start_matches('\\');
            excludes |= text.starts_with('!');
            let words = text.trim_start_matches('!').split(',').map(str::trim);
            let mut words = Vec::from_iter(words.filter(|word| !word.is_empty()).map(tidy));
            words.extend(words.is_empty().then_some("*"));
            let parse = |word| Pattern::parse(word).map_err(|error| format!("{error:#}"));
            words.into_iter().map(parse).collect::<Result<Vec<_>, _>>()
        };
        Ok(Self {
            libraries: list(libraries, without_suffix)?,
            functions: list(internal.unwrap_or(functions), |name| name)?,
            text: text.into(),
            excludes,
            has_internal: internal.is_some(),
        })
    }

    /// The option's text, unless it only excludes.
    pub fn wish(&self) -> Option<&str> {
        (!self.excludes).then_some(&self.text)
    }

    pub fn covers(&self, library: &str) -> bool {
        // Before 2.34, glibc's files had names like libc-2.31.so.
        let unversioned = library
            .rsplit_once("-2.")
            .filter(|(_, minor)| minor.len() == 2)
            .map_or(library, |(name, _)| name);
        self.libraries.iter().any(|pattern| match library {
            "a.out" | "ld" => pattern.to_string() == library,
            _ => pattern.matches(library, "") || pattern.matches(unversioned, ""),
        })
    }

    /// The first of a function's names that this rule matches.
    pub fn find<'a>(&self, library: &str, names: &'a [String]) -> Option<&'a str> {
        let is_listed = |name: &&str| self.functions.iter().any(|it| it.matches(name, ""));
        let mut names = names.iter().map(String::as_str);
        self.covers(library).then(|| names.find(is_listed))?
    }
}

/// The name that the last rule about a function matched, and which calls it wants.
pub fn decide<'a>(
    rules: &[Rule],
    library: &str,
    names: &'a [String],
) -> Option<(&'a str, Callers)> {
    let (rule, name) =
        (rules.iter().rev()).find_map(|rule| Some((rule, rule.find(library, names)?)))?;
    let callers = match rule.has_internal || library == "a.out" {
        true => Callers::All,
        false => Callers::Outside,
    };
    (!rule.excludes).then_some((name, callers))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn callers(options: &str, library: &str, name: &str) -> Option<Callers> {
        let rules = Vec::from_iter(options.split(' ').map(|it| Rule::parse(it).unwrap()));
        decide(&rules, library, &[name.into()]).map(|(_, callers)| callers)
    }

    #[test]
    fn lists_read_as_in_solaris() {
        use Callers::{All, Outside};
        for (options, library, name, expected) in [
            ("libc", "libc", "puts", Some(Outside)),
            ("libm,libc.so.6::p*,x", "libc", "puts", Some(All)),
            ("libc:puts", "libc-2.31", "puts", Some(Outside)),
            ("libc-2.31.so", "libc-2.31", "puts", Some(Outside)),
            (":puts", "libc", "puts", Some(Outside)),
            ("*", "a.out", "main", None),
            ("*", "ld", "malloc", None),
            ("a.out", "a.out", "main", Some(All)),
            ("a.out:ns::f", "a.out", "_ZN2ns1fEi", Some(All)),
            ("libc libc:!p*", "libc", "puts", None),
            ("libc libc:!p*", "libc", "open", Some(Outside)),
            ("* !libc", "libc", "puts", None),
            ("* !libc libc:puts", "libc", "puts", Some(Outside)),
        ] {
            assert_eq!(callers(options, library, name), expected, "{options}");
        }
    }
}
