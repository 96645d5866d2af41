//! truss against strace, on the same programs.

use crate::*;
use std::collections::{BTreeMap, BTreeSet};

/// A line of either tool.
#[derive(Debug)]
pub struct Call {
    pub name: String,
    arguments: Vec<String>,
    /// A number, an error's name, or `?`.
    pub result: String,
}

/// Splits at the commas that are outside all quotes and brackets.
fn split(arguments: &str) -> Vec<String> {
    let (mut parts, mut depth, mut quoted, mut escaped) = (vec![String::new()], 0, false, false);
    for letter in arguments.chars() {
        match letter {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            ',' if depth == 0 => {
                parts.push(String::new());
                continue;
            }
            _ => {}
        }
        parts.last_mut().unwrap().push(letter);
    }
    let parts = parts.iter().map(|part| part.trim().to_owned());
    parts.filter(|part| !part.is_empty()).collect()
}

fn number(text: &str) -> Option<i128> {
    match text.split(" /*").next()? {
        "NULL" => Some(0),
        hex if hex.starts_with("0x") => i128::from_str_radix(&hex[2..], 16).ok(),
        octal if octal.starts_with('0') => i128::from_str_radix(octal, 8).ok(),
        decimal => decimal.parse().ok(),
    }
}

/// Each thread's calls, in order of the threads' ids.
fn by_thread(lines: impl Iterator<Item = (u32, Call)>) -> Vec<(u32, Vec<Call>)> {
    let mut threads = BTreeMap::<u32, Vec<Call>>::new();
    lines.for_each(|(tid, call)| threads.entry(tid).or_default().push(call));
    // Ids wrap around.
    let last = *threads.keys().last().unwrap();
    let mut threads = Vec::from_iter(threads);
    threads.sort_by_key(|(tid, _)| (last - tid < 16_000, *tid));
    threads
}

fn parse_strace(scratch: &Scratch) -> Vec<(u32, Vec<Call>)> {
    let line = regex(r"^(\w+)\((.*)\) += (?:(?:-1|\?) (E\w+)|(\S+))");
    let files = scratch.list().into_iter().filter_map(|file| {
        Some((
            file.strip_prefix("theirs.")?.parse().ok()?,
            scratch.read(&file),
        ))
    });
    let calls = files.flat_map(|(tid, text): (u32, String)| {
        let calls = line.captures_iter(&text).map(|found| Call {
            name: found[1].into(),
            arguments: split(&found[2]),
            result: found.get(3).or(found.get(4)).unwrap().as_str().into(),
        });
        Vec::from_iter(calls.map(|call| (tid, call)))
    });
    by_thread(calls)
}

fn parse_truss(scratch: &Scratch) -> Vec<(u32, Vec<Call>)> {
    let line =
        regex(r"^\d+/(\d+): +([\w#]+)\((.*?)\)(?: +(?:= (\S+)|Err#\d+ (\w+).*|(argc) = \d+))?$");
    let text = scratch.read("ours");
    let lines = text.lines().filter(|line| !line.contains("(returning as "));
    by_thread(lines.filter_map(|text| {
        let found = line.captures(text)?;
        let result = (found.get(4).or(found.get(5))).map(|result| result.as_str());
        // A buffer's quotes and backslashes are not escaped, and random bytes may be either.
        let arguments = match found[3].rsplit_once('"') {
            Some((_, rest)) if &found[2] == "getrandom" => split(&format!("\"\"{rest}")),
            _ => split(&found[3]),
        };
        let call = Call {
            name: found[2].into(),
            arguments,
            result: result.or(found.get(6).map(|_| "0")).unwrap_or("?").into(),
        };
        Some((found[1].parse().unwrap(), call))
    }))
}

/// Runs a command under each tool, with the same addresses and environment.
pub fn run_both(
    scratch: &Scratch,
    options: [&str; 2],
    command: &str,
) -> [Vec<(u32, Vec<Call>)>; 2] {
    let [ours, theirs] = options;
    let same = "env -i PATH=\"$PATH\" LC_ALL=C setarch -R";
    let script = format!(
        "rm -f theirs.*
         {same} truss -fli -s '!all' {ours} -o ours {command} </dev/null >out 2>&1; mv out first
         {same} strace -ff -e signal=none {theirs} -o theirs {command} </dev/null >out 2>&1
         cmp first out"
    );
    scratch.sh(script).ok();
    [parse_truss(scratch), parse_strace(scratch)]
}

/// The constants in `A|B`, if it has nothing else.
fn names(text: &str) -> Option<BTreeSet<&str>> {
    let is_name = |word: &str| {
        word.starts_with(|first: char| first == '_' || first.is_ascii_uppercase())
            && word
                .chars()
                .all(|it| it == '_' || it.is_ascii_alphanumeric())
    };
    let is_names = text != "NULL" && text.split('|').all(is_name);
    // strace names a mapping's missing type, and has waitid's word for wait4's flag.
    let words = text.split('|').filter(|&word| word != "MAP_FILE");
    let words = words.map(|word| {
        if word == "WSTOPPED" {
            "WUNTRACED"
        } else {
            word
        }
    });
    is_names.then(|| words.collect())
}

/// Whether two tools' words for an argument agree, if they are of one kind.
fn agree(ours: &str, theirs: &str) -> Option<bool> {
    if let (Some(ours), Some(theirs)) = (names(ours), names(theirs)) {
        // strace has numbers for the real-time signals, and counts them from 32.
        return (!theirs.iter().any(|name| name.starts_with("SIGRT"))).then(|| ours == theirs);
    }
    let is_path = |text: &str| text.starts_with("\"/") || text.starts_with("\"tree");
    if is_path(ours) {
        return Some(ours == theirs);
    }
    // A descriptor may be written as a signed or an unsigned int.
    let (ours, theirs) = number(ours).zip(number(theirs))?;
    Some(ours == theirs || ours.min(theirs) < 0 && ours as i32 == theirs as i32)
}

/// Those whose number or results depend on how threads and signals fall.
const RACY: [&str; 3] = ["futex", "wait4", "rt_sigreturn"];

/// Asserts the same calls, arguments and results, and gives how many arguments were compared.
fn compare(scratch: &Scratch, command: &str, expected_threads: usize) -> usize {
    let [ours, theirs] = run_both(scratch, ["", ""], command);
    assert_eq!([ours.len(), theirs.len()], [expected_threads; 2]);
    let same_thread = |one: &str, other: &str| {
        let mut pairs = ours.iter().zip(&theirs);
        pairs.any(|((a, _), (b, _))| a.to_string() == one && b.to_string() == other)
    };
    let mut compared = 0;
    for ((_, ours), (_, theirs)) in ours.iter().zip(&theirs) {
        let is_steady =
            |call: &&Call| !RACY.contains(&&call.name[..]) && !call.result.starts_with("ERESTART");
        let [ours, theirs] =
            [ours, theirs].map(|calls| Vec::from_iter(calls.iter().filter(is_steady)));
        let order = |calls: &[&Call]| Vec::from_iter(calls.iter().map(|call| call.name.clone()));
        assert_eq!(order(&ours), order(&theirs), "{command}");
        for (ours, theirs) in ours.iter().zip(theirs) {
            let results = [&ours.result, &theirs.result];
            let is_same = results[0] == results[1]
                || agree(results[0], results[1]) == Some(true)
                || same_thread(results[0], results[1])
                || ours.name == "getppid";
            assert!(is_same, "{ours:?}\n{theirs:?}");
            // strace puts clone's in another order, and exec's are in each tool's own memory.
            let count = match &ours.name[..] {
                "clone" => continue,
                "execve" => 1,
                _ => 6,
            };
            assert_eq!(
                ours.arguments.len(),
                theirs.arguments.len(),
                "{ours:?}\n{theirs:?}"
            );
            for (one, other) in ours.arguments.iter().zip(&theirs.arguments).take(count) {
                let verdict = agree(one, other);
                assert!(verdict != Some(false), "{ours:?}\n{theirs:?}");
                compared += usize::from(verdict.is_some());
            }
        }
    }
    compared
}

#[test]
fn real_programs_make_the_same_calls_as_under_strace() {
    require!("gcc", "strace", "setarch", "tar");
    let scratch = with_program("actor");
    scratch
        .sh("mkdir -p tree/a; seq 99 >tree/a/b; ln -s a tree/c")
        .ok();
    for (command, threads) in [
        ("ls -lnR tree", 1),
        ("tar --numeric-owner -cf - tree", 1),
        ("sh -c 'cat tree/a/b | cksum | cat'", 4),
    ] {
        assert!(compare(&scratch, command, threads) > 150, "{command}");
    }
    assert!(compare(&scratch, "./actor threads=100", 5) > 1200);
}

#[test]
fn every_call_has_the_name_and_the_constants_that_strace_gives_it() {
    require!("gcc", "strace", "setarch");
    let scratch = with_program("harmless");
    let [ours, theirs] = run_both(&scratch, ["", ""], "./harmless values");
    let (ours, theirs) = (&ours[0].1, &theirs[0].1);
    assert_eq!(ours.len(), theirs.len());
    let (mut named, mut constants, mut faults) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    // Newer calls than this strace knows are checked in the probe crate.
    for (ours, theirs) in ours
        .iter()
        .zip(theirs)
        .filter(|(_, it)| !it.name.starts_with("syscall_"))
    {
        assert_eq!(ours.name, theirs.name);
        named.insert(&ours.name);
        for (one, other) in ours.arguments.iter().zip(&theirs.arguments) {
            if let (Some(names), Some(_), Some(agreed)) =
                (names(one), names(other), agree(one, other))
            {
                constants.extend(names);
                faults.extend((!agreed).then(|| format!("{}: {one}, not {other}", ours.name)));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(
        named.len() >= 355 && constants.len() >= 400,
        "{} {}",
        named.len(),
        constants.len()
    );
}

#[test]
fn counts_are_those_of_strace() {
    require!("strace");
    let scratch = Scratch::new();
    let command = "dd if=/dev/zero of=/dev/null bs=1 count=500 status=none";
    (scratch.sh(format!(
        "truss -c -o ours {command}; strace -c -o theirs {command}"
    )))
    .ok();
    let rows = |file, pattern| {
        let text = scratch.read(file);
        let row = |found: regex::Captures| {
            let errors = found.name("errors").map_or("", |errors| errors.as_str());
            (
                found["name"].to_owned(),
                format!("{} {errors}", &found["calls"]),
            )
        };
        BTreeMap::from_iter(regex(pattern).captures_iter(&text).map(row))
    };
    let mut ours = rows(
        "ours",
        r"^(?<name>\w+) +[.\d]+ +(?<calls>\d+) *(?<errors>\d+)?$",
    );
    let mut theirs = rows(
        "theirs",
        r"^ *\S+ +\S+ +\d+ +(?<calls>\d+) +(?<errors>\d+)? *(?<name>[a-z]\w+)$",
    );
    // strace counts a call when it returns.
    assert_eq!(ours.remove("exit_group").unwrap(), "1 ");
    let total = theirs.remove("total").unwrap();
    assert_eq!((&ours, &ours["write"][..]), (&theirs, "500 "));
    let (calls, errors) = total.split_once(' ').unwrap();
    let calls = calls.parse::<u32>().unwrap() + 1;
    let totals =
        format!(r"^sys totals: +[.\d]+ +{calls} +{errors}\nusr time: +[.\d]+\nelapsed: +[.\d]+$");
    assert_matches(&scratch.read("ours"), &totals);
}
