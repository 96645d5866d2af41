//! The lists that options take: `[!]ITEM,...` or `all`.

use std::collections::BTreeSet;
use trtools_format::pattern::nearest;
use trtools_probe::syscalls::{CLASSES, Class};
use trtools_probe::{Abi, Call, Syscalls, syscalls};

/// One occurrence of an option.
#[derive(Clone, Debug)]
pub struct List {
    negated: bool,
    /// `None` stands for `all`.
    items: Option<Vec<u64>>,
}

impl List {
    pub fn of_calls(text: &str) -> Result<Self, String> {
        Self::parse(text, |word| {
            let lower = word.to_ascii_lowercase();
            if let Some(name) = lower.strip_prefix('%') {
                let class = Class::named(name).ok_or_else(|| {
                    let names = CLASSES.map(|class| format!("%{}", class.name)).join(", ");
                    format!("`{word:.100}` is not a class of calls; they are {names}")
                })?;
                return Ok(class.calls().map(|call| call.number).collect());
            }
            let named = syscalls::by_name(&lower).map(|call| call.number);
            let number = named.or_else(|| word.parse().ok()).ok_or_else(|| {
                let names: Vec<_> = syscalls::all().iter().map(|call| call.name).collect();
                let hint = match Class::named(&lower) {
                    Some(class) => format!("; for the class, write %{}", class.name),
                    None => nearest(word, &names),
                };
                format!("`{word:.100}` is not a system call of x86_64 Linux{hint}")
            })?;
            Ok(vec![number])
        })
    }

    pub fn of_signals(text: &str) -> Result<Self, String> {
        Self::parse(text, |word| {
            let signal = syscalls::signal_number(word).map(|signal| [signal as u32]);
            signal.ok_or_else(|| format!("`{word:.100}` is not a signal; write INT, SIGINT or 2"))
        })
    }

    pub fn of_descriptors(text: &str) -> Result<Self, String> {
        Self::parse(text, |word| {
            (word.parse().map(|fd| [fd]))
                .map_err(|_| format!("`{word:.100}` is not a descriptor; write 0,1 or all"))
        })
    }

    /// `members` gives the numbers that one word stands for.
    fn parse<Numbers: IntoIterator<Item = u32>>(
        text: &str,
        members: impl Fn(&str) -> Result<Numbers, String>,
    ) -> Result<Self, String> {
        // Accept `\!`, since users of csh and bash escape the `!`, even inside quotes.
        let text = text.trim().trim_start_matches('\\');
        let words = text.strip_prefix('!').unwrap_or(text).split([',', ' ']);
        let (mut items, mut all) = (Vec::new(), false);
        for word in words.filter(|word| !word.is_empty()) {
            match word {
                "all" | "ALL" => all = true,
                _ => items.extend(members(word)?.into_iter().map(u64::from)),
            }
        }
        if items.is_empty() && !all {
            return Err(
                "the list is empty; write all or !all, or names with commas between".into(),
            );
        }
        Ok(Self {
            negated: text.starts_with('!'),
            items: (!all).then_some(items),
        })
    }
}

/// What all occurrences of an option add up to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Set {
    /// Whether it holds all that are not listed, or only those that are.
    inverted: bool,
    listed: BTreeSet<u64>,
}

impl Set {
    /// Adds the lists up. Later ones override earlier ones, and if the first is negated, the
    /// set starts as everything.
    pub fn new(lists: &[List], all_by_default: bool) -> Self {
        let mut set = Self {
            inverted: lists.first().map_or(all_by_default, |first| first.negated),
            listed: BTreeSet::new(),
        };
        for list in lists {
            match &list.items {
                None => (set.inverted, set.listed) = (!list.negated, BTreeSet::new()),
                Some(items) => items.iter().for_each(|&item| set.put(item, !list.negated)),
            }
        }
        set
    }

    pub fn put(&mut self, item: u64, wanted: bool) {
        if wanted == self.inverted {
            self.listed.remove(&item);
        } else {
            self.listed.insert(item);
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.inverted && self.listed.is_empty()
    }

    pub fn is_all(&self) -> bool {
        self.inverted && self.listed.is_empty()
    }

    /// Whether the item was asked for, and is not just among those that were not excluded.
    pub fn names(&self, item: u64) -> bool {
        !self.inverted && self.has(item)
    }

    pub fn has(&self, item: u64) -> bool {
        self.listed.contains(&item) != self.inverted
    }

    /// Names and numbers are x86_64's, so another ABI's calls are never listed.
    pub fn has_call(&self, call: &Call) -> bool {
        match call.abi {
            Abi::X86_64 => self.has(call.number),
            _ => self.inverted,
        }
    }

    pub fn into_syscalls(self) -> Syscalls {
        match (self.inverted, self.listed.is_empty()) {
            (true, true) => Syscalls::All,
            (true, false) => Syscalls::Except(self.listed),
            (false, true) => Syscalls::None,
            (false, false) => Syscalls::Only(self.listed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_lists_override_earlier_ones() {
        for (options, expected) in [
            ("", "01234"),
            ("1,2", "12"),
            ("!1,2", "034"),
            ("1,2 3", "123"),
            ("1,2 !2", "1"),
            ("!1,2 2", "0234"),
            ("1 all !3", "0124"),
            ("!all 4", "4"),
            ("1 !all", ""),
        ] {
            let lists = options.split_whitespace().map(List::of_descriptors);
            let set = Set::new(&lists.collect::<Result<Vec<_>, _>>().unwrap(), true);
            let members = (0..5).filter(|&item| set.has(item));
            let members: String = members.map(|item| item.to_string()).collect();
            assert_eq!(members, expected, "{options}");
        }
    }
}
