//! What `-x`, `#pragma D option` and `setopt` set.

use crate::source::lacking;
use std::ops::RangeInclusive;

/// Options that tune DTrace's kernel buffers, timers, libraries and linker. trpid has none of
/// those, so it accepts the options and ignores them.
const WITHOUT_EFFECT: &str = "aggrate amin bufresize bufsize cleanrate droptags \
    empty encoding errtags evaltime jstackframes jstackstrsize lazyload libdir linkmode \
    linktype nolibs pgmax stackframes statusrate stdc switchrate syslibdir temporal verbose version";

const LACKING: &str = "agghist aggpack aggpercpu aggzoom core cpphdrs cpppath cpu ctypes debug \
    dtypes grabanon iregs kdefs knodefs late ldpath pspec setenv strip tree tregs udefs \
    unodefs unsetenv";

/// The settings of a program. docs/d-language.md describes each.
#[derive(Clone, Debug)]
pub struct Options {
    /// `-q`: print only what the script asks for.
    pub quiet: bool,
    /// `-F`: indent by the depth of calls.
    pub flow_indent: bool,
    /// `-Z`: a description may match nothing.
    pub allow_unmatched: bool,
    /// The rest, which only the language reads.
    pub language: LanguageOptions,
}

/// The options that have no letter of their own.
#[derive(Clone, Debug)]
pub struct LanguageOptions {
    pub(crate) default_arguments: bool,
    pub(crate) allow_unused_arguments: bool,
    pub(crate) preprocess: bool,
    pub(crate) preprocessor_arguments: Vec<String>,
    pub(crate) destructive: bool,
    pub(crate) raw_bytes: bool,
    pub(crate) demangle: bool,
    pub(crate) string_size: usize,
    pub(crate) scratch_size: usize,
    pub(crate) variables_size: usize,
    pub(crate) aggregations_size: usize,
    pub(crate) speculations: usize,
    pub(crate) speculation_size: usize,
    pub(crate) max_frames: usize,
    pub(crate) stack_frames: usize,
    pub(crate) stack_indent: usize,
    pub(crate) sort_by_key: bool,
    pub(crate) sort_reversed: bool,
    pub(crate) sort_key: usize,
    pub(crate) sort_column: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            quiet: false,
            flow_indent: false,
            allow_unmatched: false,
            language: LanguageOptions {
                default_arguments: false,
                allow_unused_arguments: false,
                preprocess: false,
                preprocessor_arguments: Vec::new(),
                destructive: false,
                raw_bytes: false,
                demangle: false,
                string_size: 256,
                scratch_size: 16 << 20,
                variables_size: 64 << 20,
                aggregations_size: 64 << 20,
                speculations: 1,
                speculation_size: 4 << 20,
                max_frames: u16::MAX.into(),
                stack_frames: 100,
                stack_indent: 14,
                sort_by_key: false,
                sort_reversed: false,
                sort_key: 0,
                sort_column: 0,
            },
        }
    }
}

impl Options {
    /// Applies `name` or `name=value`.
    pub fn set(&mut self, setting: &str) -> Result<(), String> {
        let (name, value) = match setting.split_once('=') {
            Some((name, value)) => (name.trim(), Some(value.trim())),
            None => (setting.trim(), None),
        };
        let switch = || match value.map(str::to_lowercase).as_deref() {
            None | Some("1" | "yes" | "true" | "on" | "set" | "enable" | "enabled") => Ok(true),
            Some("0" | "no" | "false" | "off" | "unset" | "disable" | "disabled") => Ok(false),
            Some(_) => Err(format!("write `{name}` alone, or `{name}=no`")),
        };
        let number = |range: RangeInclusive<usize>| {
            let number = value.and_then(|value| trtools_cli::parse_size(value).ok());
            let number = number.map(|number| number as usize);
            number.filter(|it| range.contains(it)).ok_or_else(|| {
                let (low, high) = (range.start(), size_text(*range.end()));
                format!("write `{name}=N`, with N from {low} to {high}")
            })
        };
        let flag = |letter: &str| match value {
            None | Some("") => Err(format!("write `{name}=VALUE`")),
            Some(value) => Ok(format!("{letter}{value}")),
        };
        let among = |names: &str| names.split(' ').any(|known| known == name);
        let language = &mut self.language;
        match name {
            "quiet" => self.quiet = switch()?,
            "flowindent" => self.flow_indent = switch()?,
            "zdefs" => self.allow_unmatched = switch()?,
            "defaultargs" => language.default_arguments = switch()?,
            "argref" => language.allow_unused_arguments = switch()?,
            "cpp" => language.preprocess = switch()?,
            "define" => language.preprocessor_arguments.push(flag("-D")?),
            "undef" => language.preprocessor_arguments.push(flag("-U")?),
            "incdir" => language.preprocessor_arguments.push(flag("-I")?),
            "destructive" => language.destructive = switch()?,
            "rawbytes" => language.raw_bytes = switch()?,
            "demangle" => language.demangle = switch()?,
            "strsize" => language.string_size = number(1..=1 << 20)?,
            "scratchsize" => language.scratch_size = number(1..=128 << 20)?,
            "dynvarsize" => language.variables_size = number(1..=64 << 30)?,
            "aggsize" => language.aggregations_size = number(1..=64 << 30)?,
            "nspec" => language.speculations = number(0..=1 << 20)?,
            "specsize" => language.speculation_size = number(1..=1 << 30)?,
            "maxframes" => language.max_frames = number(1..=1 << 16)?,
            "ustackframes" => language.stack_frames = number(1..=1 << 16)?,
            "stackindent" => language.stack_indent = number(0..=1 << 10)?,
            "aggsortkey" => language.sort_by_key = switch()?,
            "aggsortrev" => language.sort_reversed = switch()?,
            "aggsortkeypos" => language.sort_key = number(0..=1 << 30)?,
            "aggsortpos" => language.sort_column = number(0..=1 << 30)?,
            "bufpolicy" if value == Some("switch") => {}
            "bufpolicy" => return Err(lacking("buffer policies other than `switch`")),
            _ if among(WITHOUT_EFFECT) => {}
            _ if among(LACKING) => return Err(lacking(format_args!("option `{name}`"))),
            _ => return Err(format!("there is no option `{name}`")),
        }
        Ok(())
    }
}

/// A size as an option would give it: `64m`.
pub(crate) fn size_text(bytes: usize) -> String {
    let units = [(30, "g"), (20, "m"), (10, "k"), (0, "")];
    let exact = |(shift, _): &(u32, _)| bytes.trailing_zeros() >= *shift;
    let (shift, unit) = units.into_iter().find(exact).unwrap_or_default();
    format!("{}{unit}", bytes >> shift)
}
