//! Debian's programs and our own, with everything patched.

use crate::*;

/// Runs a command plainly and patched, and checks the share of each of `modules` that was patched.
fn compare(scratch: &Scratch, command: &str, modules: &[&str]) {
    let plain = scratch.sh(command).ok();
    let patched = scratch
        .sh(format!("tracex --patch ALL -o all -- {command}"))
        .ok_saying(" events, 0 lost");
    assert!(!plain.stdout.is_empty() && patched.stdout == plain.stdout);
    assert!(!patched.stderr.contains("warning"), "{}", patched.stderr);
    for module in modules {
        let mut lines = patched.stderr.lines();
        let line = lines
            .find(|it| it.contains(&format!(" functions in {module}")))
            .expect(module);
        let numbers = Vec::from_iter(line.split(' ').flat_map(str::parse::<f64>));
        assert!(
            numbers[1] > 1000.0 && numbers[0] / numbers[1] >= 0.97,
            "{line}"
        );
    }
}

#[test]
fn python() {
    require!("/usr/bin/python3");
    let scratch = Scratch::new();
    scratch.write(
        "app.py",
        "import concurrent.futures, json, re, subprocess, zlib
def digest(n):
    try:
        return zlib.crc32(json.dumps([1 / n, re.findall('[aeiou]', 'tracing' * n)]).encode())
    except ZeroDivisionError as error:
        return str(error)
print(list(concurrent.futures.ThreadPoolExecutor(3).map(digest, range(20))))
print(subprocess.check_output(['echo', 'child']))",
    );
    compare(&scratch, "/usr/bin/python3 app.py", &["python3", "libc.so"]);
}

#[test]
fn git() {
    require!("/usr/bin/git");
    let scratch = Scratch::new();
    let git = "/usr/bin/git -c user.name=Test -c user.email=test@example.com";
    let history = format!(
        "{git} init -q; for n in 1 2 3; do seq $n 3 99 >list; {git} add list; {git} commit -qm $n; done"
    );
    scratch.sh(history).ok();
    compare(&scratch, "/usr/bin/git log -p --stat --word-diff", &["git"]);
    compare(
        &scratch,
        "/usr/bin/git bundle create -q - HEAD | cksum",
        &[],
    );
}

#[test]
fn hist() {
    require!("gcc");
    let scratch = built("gcc -O2 small.c -o small");
    record(&scratch, "-P ALL -- ./small");
    compare(&scratch, "hist trace", &["hist"]);
}

#[test]
fn a_program_in_cxx() {
    require!("g++");
    let scratch = Scratch::new();
    scratch.write(
        "words.cc",
        r#"#include <iostream>
         #include <map>
         #include <sstream>
         int main() {
             std::istringstream input("3 x 14 15 y");
             std::map<std::string, int> all;
             for (std::string word; input >> word;)
                 try { all[word] = std::stoi(word); } catch (const std::exception &error) { std::cout << error.what(); }
             std::cout << all.size() / 7.0 << std::endl;
         }"#,
    );
    scratch.sh("g++ -O2 words.cc").ok();
    compare(&scratch, "./a.out", &["libstdc++"]);
}
