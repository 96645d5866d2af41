// calls: extended=9000 wide=9000 rotate=9000 by_value=9000
// Results in the x87 stack, in register pairs and through a hidden pointer
// survive the exit hook, and arguments on the stack survive the entry hook.
#include <complex.h>

#include "case.h"

struct big { long item[400]; };
struct pair { long low, high; };
volatile int one = 1;

KEEP long double extended(long double x) { return x * one + 0.25L; }
KEEP struct pair wide(long n) { return (struct pair){n * one, -n}; }
KEEP double complex rotate(double re, double im) { return __builtin_complex(-im * one, re); }
KEEP struct big by_value(struct big b) { b.item[399] += b.item[0] * one; return b; }

int main(void)
{
    static struct big b;
    for (int i = 0; i < 9000; i++) {
        struct pair p = wide(i);
        double complex z = rotate(i, 2);
        if (extended(i) != i + 0.25L || p.low != i || p.high != -i || creal(z) != -2 || cimag(z) != i)
            return 1;
        b.item[0] = 1;
        b = by_value(b);
    }
    return b.item[399] != 9000;
}
