//! Translators, `print`, and the floating-point members that a process's structs may have.

use super::{quietly, trpid};
use trtools_testkit::{Scratch, require};

#[test]
fn a_translator_is_chosen_by_its_input_and_evaluates_only_the_member_that_is_used() {
    let script = r#"
        typedef struct { string name; long size; int unset; } shown_t;
        translator shown_t < iovec_t *v > { name = "vector"; size = v->iov_len; };
        translator shown_t < long n > { name = lltostr(n); size = 100 / n; };
        inline shown_t *five = xlate < shown_t * > (5);
        iovec_t vector;
        BEGIN {
            vector.iov_len = 9;
            kept = xlate < shown_t > (&vector);
            printf("%s %d %d, %s %d, ", kept.name, kept.size, kept.unset, five->name, five->size);
            printf("%s\n", xlate < shown_t > (0L).name);
        }"#;
    assert_eq!(quietly(script), "vector 9 0, 5 20, 0\n");
}

#[test]
fn print_shows_each_member() {
    let script = r#"
        struct box { char tag[4]; int low : 3, high : 5; short sides[2]; void *next; struct pollfd poll; float mass; } b;
        BEGIN {
            b.tag = "a\n"; b.low = -1; b.high = 7; b.sides[1] = 3; b.next = (void *)255; b.poll.fd = 4;
            *(int *)&b.mass = 0x3fc00000;
            print(b); print(&b.poll); print(1 << 40);
        }"#;
    assert_eq!(
        quietly(script),
        r#"struct box {
    tag = "a\n"
    low = -1
    high = 7
    sides = [ 0, 3 ]
    next = 0xff
    poll = {
        fd = 4
        events = 0
        revents = 0
    }
    mass = 1.5
}
struct pollfd {
    fd = 4
    events = 0
    revents = 0
}
long 1099511627776
"#
    );
}

#[test]
fn floating_point_conversions_print_what_the_c_library_does() {
    require!("gcc");
    let formats = "%f %.0f %#.0f %12.3f %-9.1f| %+010.2f %e %.0E %g %.3g %#g %G % g %.17g";
    let values = [
        0.0,
        -0.0,
        0.5,
        2.5,
        -1234.5678,
        1e-5,
        0.0001,
        123456.0,
        1234567.0,
        9.9999999,
        1e300,
        5e-324,
        f64::INFINITY,
        f64::NAN,
    ];
    let arguments = ", d".repeat(formats.matches('%').count());
    let line = |value: f64| {
        let bits = value.to_bits();
        format!("*(unsigned long *)&d = {bits:#x}; printf(\"{formats}\\n\"{arguments});\n")
    };
    let (scratch, body) = (Scratch::new(), values.map(line).concat());
    scratch.write(
        "c.c",
        format!("#include <stdio.h>\ndouble d; int main(void) {{ {body} }}"),
    );
    let script = format!("double d; BEGIN {{ {body} exit(0); }}");
    assert_eq!(
        trpid(&scratch, &script, &["-q"]).ok().stdout,
        scratch.sh("gcc c.c && ./a.out").ok().stdout
    );
}
