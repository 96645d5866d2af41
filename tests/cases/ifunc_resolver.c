// only: x86_64
// calls: triple_fast=10
// stack: main>triple_fast
// An ifunc resolver and its helper run during relocation, before any constructor.
// They only have to work: whether such early calls are recorded is left open.
#include "case.h"

volatile int one = 1;

KEEP int triple_fast(int n) { return 3 * n * one; }
KEEP int triple_wrong(int n) { return n - one; }

static KEEP int prefer_fast(void) { return one; }

int (*choose_triple(void))(int)
{
    return prefer_fast() ? triple_fast : triple_wrong;
}

int triple(int n) __attribute__((ifunc("choose_triple")));

int main(void)
{
    int sum = 0;
    for (int n = 1; n <= 10; n++)
        sum += triple(n);
    return sum != 165;
}
