// One jump through $25 is now a computed goto, with every register live, and now a tail call.
#include "case.h"

volatile int one = 1;

KEEP int finish(int n) { return n + one; }

// gcc must not tell main that it never returns.
__attribute__((noipa)) int run(int n, int rounds)
{
    static void *const next[] = {&&even, &&odd, finish};
    int sum = 0;
odd:
    sum += one;
even:
    sum += n * one;
    register void *target __asm__("$25") = next[--rounds ? rounds & 1 : 2];
    register int result __asm__("$4") = n = sum;
    __asm__ volatile("" : "+r"(target), "+r"(result));
    goto *target;
}

int main(void) { return run(1, 5) != 38; }
