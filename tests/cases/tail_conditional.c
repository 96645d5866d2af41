// calls: route=30 negative=10 large=5 after=30
// stack: main>after
// At -Os clang turns these tail calls into conditional jumps to other functions.
// The flags must survive, and a jump that is not taken is not an exit.
#include "case.h"

volatile int one = 1;
volatile int sum;

KEEP int negative(int n) { return -n * one; }
KEEP int large(int n) { return 100 * n * one; }

KEEP int route(int n)
{
    if (n < 0)
        return negative(n);
    if (n >= 15)
        return large(n);
    return n + one;
}

KEEP void after(int n) { sum += n; }

int main(void)
{
    for (int n = -10; n < 20; n++)
        after(route(n));
    return sum != 55 + 120 + 8500;
}
