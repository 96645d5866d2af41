// only: fpu
// calls: bump=200 hold_integers=100 hold_doubles=100
// stack: main>hold_integers>bump
// gcc's -fipa-ra (on at -O2 and -Os) sees that bump touches almost no registers,
// so its callers keep live values in caller-saved ones across the call.
#include "case.h"

volatile unsigned ints[17];
volatile double reals[14];
volatile int bumps;

static KEEP void bump(void) { bumps++; }

KEEP unsigned hold_integers(void)
{
    unsigned a = ints[0], b = ints[1], c = ints[2], d = ints[3], e = ints[4];
    unsigned f = ints[5], g = ints[6], h = ints[7], i = ints[8], j = ints[9];
    unsigned k = ints[10], l = ints[11], m = ints[12], n = ints[13], o = ints[14];
    unsigned p = ints[15], q = ints[16];
    bump();
    ints[0] = q, ints[1] = p, ints[2] = o, ints[3] = n, ints[4] = m, ints[5] = l;
    ints[6] = k, ints[7] = j, ints[8] = i, ints[9] = h, ints[10] = g, ints[11] = f;
    ints[12] = e, ints[13] = d, ints[14] = c, ints[15] = b, ints[16] = a;
    return a;
}

KEEP double hold_doubles(void)
{
    double a = reals[0], b = reals[1], c = reals[2], d = reals[3], e = reals[4];
    double f = reals[5], g = reals[6], h = reals[7], i = reals[8], j = reals[9];
    double k = reals[10], l = reals[11], m = reals[12], n = reals[13];
    bump();
    reals[0] = n, reals[1] = m, reals[2] = l, reals[3] = k, reals[4] = j;
    reals[5] = i, reals[6] = h, reals[7] = g, reals[8] = f, reals[9] = e;
    reals[10] = d, reals[11] = c, reals[12] = b, reals[13] = a;
    return a;
}

int main(void)
{
    for (unsigned base = 100; base <= 10000; base += 100) {
        for (int i = 0; i < 17; i++)
            ints[i] = base + i;
        for (int i = 0; i < 14; i++)
            reals[i] = base + i + 0.5;
        if (hold_integers() != base || hold_doubles() != base + 0.5)
            return 1;
        for (int i = 0; i < 17; i++)
            if (ints[16 - i] != base + i)
                return 2;
        for (int i = 0; i < 14; i++)
            if (reals[13 - i] != base + i + 0.5)
                return 3;
    }
    return bumps != 200;
}
