// only: x86_64
// calls: windows=9000 realigned=9000 leaf=9000
// stack: main>realigned>leaf
// The Windows convention has arguments above the return address and more saved
// registers; a realigned frame finds its arguments through a register.
#include "case.h"

volatile int one = 1;

KEEP __attribute__((ms_abi)) double windows(int a, double b, int c, double d, int e)
{
    return (a + 2 * b + 3 * c + 4 * d + 5 * e) * one;
}

KEEP long leaf(volatile char *p, volatile char *q) { return (long)p % 256 + (*q = 0); }

KEEP __attribute__((force_align_arg_pointer)) long realigned(int n, int b, int c, int d, int e, int f, int g)
{
    _Alignas(256) volatile char aligned[256];
    volatile char variable[n];
    return leaf(aligned, variable) + b + c + d + e + f + g;
}

int main(void)
{
    for (int i = 0; i < 9000; i++)
        if (windows(i, 1, 2, 3, 4) != i + 40 || realigned(i % 50 + 1, 1, 2, 3, 4, 5, i) != i + 15)
            return 1;
    return 0;
}
