//! Probes, and the descriptions that choose among them.

use crate::source::{Position, Result};
use std::fmt;
use std::time::Duration;
use trtools_glob::Glob;

/// The probes of the provider `dtrace`, in the order of their ids.
pub(crate) const SPECIAL_PROBES: [&str; 3] = ["BEGIN", "END", "ERROR"];

/// The providers that belong to no process.
const NAMED_PROVIDERS: [&str; 3] = ["dtrace", "syscall", "profile"];

/// DTrace's providers that look into the kernel.
const KERNEL_PROVIDERS: &str = "cpc fbt fpuinfo fsinfo io ip lockstat mib nfsv3 nfsv4 proc \
    rawfbt rawtp sched sdt sysevent sysinfo tcp udp vfs vminfo";

/// DTrace's own limit.
const SHORTEST_TICK: Duration = Duration::from_micros(200);

/// The four names of a probe.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    /// `pid123`, `python123`, `syscall`, `profile` or `dtrace`.
    pub provider: String,
    /// The base name of an executable or library.
    pub module: String,
    /// A function or system call.
    pub function: String,
    /// `entry`, `return`, `tick-1s`, `BEGIN`.
    pub name: String,
}

impl Probe {
    pub(crate) fn outside_code(provider: &str, name: &str) -> Self {
        Self {
            provider: provider.to_owned(),
            module: String::new(),
            function: String::new(),
            name: name.to_owned(),
        }
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let fields = [&self.provider, &self.module, &self.function, &self.name];
        formatter.write_str(&fields.map(String::as_str).join(":"))
    }
}

#[derive(Clone, Debug)]
enum Provider {
    Pid(Process),
    /// The static probes of a process, such as `python$target`.
    Static(Glob, Process),
    Named(Glob),
}

#[derive(Clone, Copy, Debug)]
enum Process {
    Target,
    Numbered(u32),
}

impl Process {
    /// Splits a provider into its name and the process that follows that, if any.
    fn split(provider: &str) -> (&str, Option<Self>) {
        if let Some(name) = provider.strip_suffix("$target") {
            return (name, Some(Self::Target));
        }
        let name = provider.trim_end_matches(|letter: char| letter.is_ascii_digit());
        (
            name,
            provider[name.len()..].parse().ok().map(Self::Numbered),
        )
    }

    fn id(self, target: u32) -> u32 {
        match self {
            Self::Target => target,
            Self::Numbered(pid) => pid,
        }
    }
}

/// `provider:module:function:name`, each field a glob.
#[derive(Clone, Debug)]
pub struct Description {
    /// Which of the program's sources holds it.
    pub source: usize,
    pub(crate) position: Position,
    text: String,
    provider: Provider,
    module: Glob,
    function: Glob,
    name: Glob,
}

impl Description {
    /// `text` has had its macros pasted in, all but `$target`.
    pub(crate) fn parse(text: String, position: Position) -> Result<Self> {
        let mut fields = text.rsplit(':');
        let [name, function, module, provider] = [(); 4].map(|()| fields.next().unwrap_or(""));
        if fields.next().is_some() {
            return position.fail(
                "a probe description has four fields at most: provider:module:function:name",
            );
        }
        let glob = |field: &str| {
            // An empty field matches everything.
            Glob::probe(if field.is_empty() { "*" } else { field }).map_err(|error| match error {
                trtools_glob::Error::UnclosedClass => position.mistake("this `[` has no `]`"),
                other => position.mistake(other.to_string()),
            })
        };
        let description = Self {
            source: position.source,
            position,
            provider: match Process::split(provider) {
                ("pid", Some(process)) => Provider::Pid(process),
                _ if is_kernel_provider(provider) => Provider::Named(glob(provider)?),
                (name, Some(process)) => Provider::Static(glob(name)?, process),
                ("pid" | "pid*", None) => {
                    return position.fail("name the process: write pid$target or pid123");
                }
                _ => match glob(provider)? {
                    // In DTrace, `python*` means that provider in every process.
                    glob if provider.ends_with('*') && !is_named_provider(&glob) => {
                        Provider::Static(glob, Process::Target)
                    }
                    glob => Provider::Named(glob),
                },
            },
            module: glob(match module {
                // Scripts written for Solaris use these names for the C library and the loader.
                "libc.so.1" => "libc",
                "ld.so.1" | "ld.so" => "ld",
                _ => module,
            })?,
            function: glob(function)?,
            name: glob(name)?,
            text: text.clone(),
        };
        description.check(provider, name)?;
        Ok(description)
    }

    /// Refuses what can match nothing, whatever the target.
    fn check(&self, provider: &str, name: &str) -> Result<()> {
        let position = self.position;
        if self.pid(0).is_some() {
            if self.is_entry_or_return() || self.instruction().is_some() {
                return Ok(());
            }
            return position.fail(format!(
                "the last field is `entry` or `return`, or an offset in hexadecimal, not `{name}`: \
                 write pid$target:module:function:entry"
            ));
        }
        match &self.provider {
            Provider::Named(_) if is_kernel_provider(provider) => {
                return position.lacks(format_args!(
                    "provider `{provider}`; there are pid, syscall, profile, dtrace and static probes"
                ));
            }
            Provider::Named(glob) if !is_named_provider(glob) => {
                return position.fail(format!(
                    "there is no provider `{provider}`; for static probes, write {provider}$target"
                ));
            }
            Provider::Named(_) => {}
            _ => return Ok(()),
        }
        if let Some((kind @ ("tick" | "profile"), rate)) = name.split_once('-')
            && period(rate).is_none()
        {
            return position.fail(format!(
                "write a {kind} as {kind}-10hz, {kind}-100ms, {kind}-1s or {kind}-5m, \
                 at least 200us apart"
            ));
        }
        let first_field = self.text.split(':').next().unwrap_or_default();
        if provider.is_empty() && (first_field == "syscall" || first_field.ends_with("$target")) {
            return position.fail(
                "a field is missing: write provider:module:function:name, with three colons",
            );
        }
        Ok(())
    }

    /// Whether there is any process in which it could match.
    pub(crate) fn can_match(&self) -> bool {
        let is_timed = self.tick().or_else(|| self.profile()).is_some();
        self.is_special() || is_timed || self.is_syscall() || self.process(0).is_some()
    }

    fn has_provider(&self, name: &str) -> bool {
        matches!(&self.provider, Provider::Named(glob) if glob.matches(name))
    }

    fn is_entry_or_return(&self) -> bool {
        self.matches_name("entry") || self.matches_name("return")
    }

    fn is_outside_code(&self, provider: &str) -> bool {
        self.has_provider(provider) && self.module.matches("") && self.function.matches("")
    }

    pub(crate) fn matches_special(&self, name: &str) -> bool {
        self.is_outside_code("dtrace") && self.matches_name(name)
    }

    /// Whether it matches `BEGIN`, `END` or `ERROR`, which a session enables itself.
    pub fn is_special(&self) -> bool {
        SPECIAL_PROBES.iter().any(|name| self.matches_special(name))
    }

    /// For `tick-N`, the probe and its period.
    pub fn tick(&self) -> Option<(Probe, Duration)> {
        self.timed("tick-")
    }

    /// For `profile-N`, the probe and its period.
    pub fn profile(&self) -> Option<(Probe, Duration)> {
        self.timed("profile-")
    }

    fn timed(&self, prefix: &str) -> Option<(Probe, Duration)> {
        let name = self.name.literal()?;
        let period =
            period(name.strip_prefix(prefix)?).filter(|_| self.is_outside_code("profile"))?;
        Some((Probe::outside_code("profile", name), period))
    }

    /// For the pid provider, the process.
    pub fn pid(&self, target: u32) -> Option<u32> {
        match self.provider {
            Provider::Pid(process) => Some(process.id(target)),
            _ => None,
        }
    }

    /// For the pid provider and for static probes, the process.
    pub fn process(&self, target: u32) -> Option<u32> {
        match self.provider {
            Provider::Pid(process) | Provider::Static(_, process) => Some(process.id(target)),
            Provider::Named(_) => None,
        }
    }

    /// For a probe on one instruction, its offset. If the function is `-`, it is its address.
    pub fn instruction(&self) -> Option<u64> {
        let name = self.pid(0).and(self.name.literal())?;
        u64::from_str_radix(name.strip_prefix("0x").unwrap_or(name), 16).ok()
    }

    /// Whether it is for the static probes of a process.
    pub fn is_static(&self) -> bool {
        matches!(self.provider, Provider::Static(..))
    }

    /// Whether it is for static probes of this provider, whose name has no process id.
    pub fn matches_static_provider(&self, name: &str) -> bool {
        matches!(&self.provider, Provider::Static(glob, _) if glob.matches(name))
    }

    /// Whether it may match probes of the provider `syscall`.
    pub fn is_syscall(&self) -> bool {
        // Ports of DTrace give system calls' probes different module names, so accept them all.
        let modules = ["", "vmlinux", "freebsd"];
        self.has_provider("syscall")
            && modules.iter().any(|module| self.module.matches(module))
            && self.is_entry_or_return()
    }

    /// Whether the module field matches a file's base name, or that name cut
    /// at any dot. The executable is also `a.out`, and the loader `ld`.
    pub fn matches_module(&self, base_name: &str, is_executable: bool) -> bool {
        self.module.matches_module(base_name, is_executable)
    }

    /// Whether the function field matches a symbol or system call.
    pub fn matches_function(&self, name: &str) -> bool {
        self.function.matches(name)
    }

    /// Whether the last field matches a name such as `entry`.
    pub fn matches_name(&self, name: &str) -> bool {
        self.name.matches(name)
    }

    /// The module field, unless it is empty or a glob.
    pub fn module_literal(&self) -> Option<&str> {
        self.module.literal()
    }

    /// The function field, unless it is empty or a glob.
    pub fn function_literal(&self) -> Option<&str> {
        self.function.literal()
    }
}

impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

fn is_named_provider(glob: &Glob) -> bool {
    NAMED_PROVIDERS.iter().any(|name| glob.matches(name))
}

fn is_kernel_provider(name: &str) -> bool {
    KERNEL_PROVIDERS.split(' ').any(|known| known == name)
}

/// Reads the `N` of `tick-N` or `profile-N`.
fn period(rate: &str) -> Option<Duration> {
    const SECOND: u64 = 1_000_000_000;
    let unit = rate.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let count: u64 = rate[..rate.len() - unit.len()].parse().ok()?;
    let nanoseconds = match unit.to_lowercase().as_str() {
        "" | "hz" => SECOND.checked_div(count),
        "ns" | "nsec" => Some(count),
        "us" | "usec" => count.checked_mul(1_000),
        "ms" | "msec" => count.checked_mul(1_000_000),
        "s" | "sec" => count.checked_mul(SECOND),
        "m" | "min" => count.checked_mul(60 * SECOND),
        "h" | "hour" => count.checked_mul(3_600 * SECOND),
        "d" | "day" => count.checked_mul(86_400 * SECOND),
        _ => None,
    };
    Some(Duration::from_nanos(nanoseconds?)).filter(|period| *period >= SHORTEST_TICK)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Description {
        let (source, offset) = (0, 0);
        Description::parse(text.to_owned(), Position { source, offset }).unwrap()
    }

    #[test]
    fn modules_go_by_their_short_names() {
        for (field, file, expected) in [
            ("libc", "libc.so.6", true),
            ("libc.so.1", "libc.so.6", true),
            ("libc.so", "libc-2.31.so", true),
            ("libc", "libcrypto.so.3", false),
            ("libdbus-1.so", "libdbus-1.so.3.32.4", true),
            ("libdbus-1.so.3", "libdbus-1.so.32", false),
            ("ld.so.1", "ld-linux-x86-64.so.2", true),
            ("a.out", "libc.so.6", false),
        ] {
            let description = parse(&format!("pid1:{field}::entry"));
            assert_eq!(description.matches_module(file, false), expected, "{field}");
        }
        assert!(parse("pid1:a.out::entry").matches_module("server", true));
    }

    #[test]
    fn a_bare_tick_is_in_hertz() {
        for (text, milliseconds) in [
            ("tick-10", 100),
            ("tick-4hz", 250),
            ("profile:::tick-30sec", 30_000),
            ("tick-2m", 120_000),
            ("tick-5000us", 5),
        ] {
            assert_eq!(parse(text).tick().unwrap().1.as_millis(), milliseconds);
        }
    }

    #[test]
    fn fields_fill_from_the_right() {
        assert!(parse("read:entry").is_syscall());
        assert!(parse("BEGIN").is_special() && !parse("BEGIN").is_syscall());
        assert!(!parse("syscall:::").is_special());
        assert_eq!(parse("pid$target:::").pid(7), Some(7));
        assert_eq!(parse("pid12:::return").pid(7), Some(12));
    }
}
