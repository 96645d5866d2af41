// calls: by_table=20 twice=10 square=10 by_pointer=20 weighted=20 into_library=20 after=20
// stack: main>after
// Tail calls through a table (which looks like a switch), through a scratch
// register while all argument registers are live, and into the C library.
#include <stdarg.h>
#include <stdlib.h>

#include "case.h"

volatile int one = 1;
volatile long sum;

KEEP int twice(int n) { return 2 * n * one; }
KEEP int square(int n) { return n * n * one; }

KEEP int weighted(int a, int b, int c, int d, int e, int f, ...)
{
    va_list args;
    va_start(args, f);
    double extra = va_arg(args, double);
    va_end(args);
    return (a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + (int)extra) * one;
}

int (*table[2])(int) = {twice, square};
int (*volatile pointer)(int, int, int, int, int, int, ...) = weighted;
const char *volatile digits = "41";

KEEP int by_table(int n) { return table[n & 1](n); }
KEEP int by_pointer(int n) { return pointer(n, 1, 2, 3, 4, 5, n + 0.5); }
KEEP long into_library(void) { return strtol(digits, 0, 10); }
KEEP void after(long n) { sum += n; }

int main(void)
{
    for (int n = 0; n < 20; n++) {
        if (by_table(n) != (n & 1 ? n * n : 2 * n))
            return 1;
        if (by_pointer(n) != 2 * n + 70)
            return 2;
        after(into_library());
    }
    return sum != 820;
}
