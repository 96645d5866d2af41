//! The classic two-pass Makefile: build, `trord`, then build again through `trinsert`.

use trtools_testkit::{Scratch, require};

const MAIN: &str = r#"#include <stdio.h>
const char *row(int);
static const char *const TEXTS[] = { "a,b", "a, b", ",,", "\",\\,", "x,  y", ".type f,@function" };
int main(void) {
    for (int i = 0; i < 6; i++) printf("[%s]%c%s\n", TEXTS[i], ',', row(i));
    return 0;
}"#;

const ROW: &str = r#"
__attribute__((noinline)) static const char *pick(int n) { return n % 2 ? "1,2" : "3, 4"; }
const char *row(int n) { return n < 4 ? pick(n) : "none,"; }"#;

const EXPECTED: &str = "[a,b],3, 4\n[a, b],1,2\n[,,],3, 4\n[\",\\,],1,2\n[x,  y],none,\n\
                        [.type f,@function],none,\n";

fn makefile(sed: bool, partial_link: bool) -> String {
    let spacing = if sed {
        "sed -e 's/,/, /g' < $*.s > $*.s1"
    } else {
        "cp $*.s $*.s1"
    };
    let link = match partial_link {
        true => "ld -r -u _trentry -o all.o $(OBJS) trace.o\n\t$(CC) -o $@ all.o",
        false => "$(CC) -u _trentry -o $@ $(OBJS) trace.o $(LIBS)",
    };
    format!(
        "OBJS = main.o row.o
prog: $(OBJS) trace.o
\t{link}
.c.o:
\t$(CC) $(CFLAGS) -S $< -o $*.s
\t{spacing}
\ttrinsert -f ordfile $*.s1 $*.s2
\t$(CC) $(CFLAGS) -c -x assembler $*.s2 -o $@
trace.o:
\ttrinsert --runtime $@ -- $(CC) $(CFLAGS)
"
    )
}

#[test]
fn with_and_without_sed_and_a_partial_link() {
    require!("gcc", "clang", "make", "bmake");
    for (make, compiler) in [
        ("make", "gcc"),
        ("bmake", "gcc"),
        ("make", "clang"),
        ("bmake", "clang"),
    ] {
        for (sed, partial_link) in [(false, false), (false, true), (true, false), (true, true)] {
            let scratch = Scratch::new();
            scratch.write("main.c", MAIN);
            scratch.write("row.c", ROW);
            scratch.write("Makefile", makefile(sed, partial_link));
            let first_pass = format!("{compiler} -O1 -g main.c row.c; trord ordfile; ./a.out");
            assert_eq!(scratch.sh(first_pass).ok().stdout, EXPECTED);
            let built = scratch
                .sh(format!("{make} CC={compiler} CFLAGS='-O1 -g'"))
                .ok();
            assert_eq!(built.stderr, "");
            let (output, calls) = scratch.record("./prog");
            assert_eq!(output, EXPECTED, "{make} {compiler} sed={sed}");
            assert_eq!(
                calls,
                [("main".into(), 1), ("pick".into(), 4), ("row".into(), 6)].into()
            );
        }
    }
}
