// only: gcc
// calls: outer=100 add=9000 escape=100 after=1
// unpatched: outer escape
// unwinds: escape=100
// stack: main>outer>add
// stack: main>after
// A nested function gets its parent's frame in a register that no other call
// uses, and may leave by a goto into that parent.
#include "case.h"

KEEP int outer(int base)
{
    __label__ out;
    volatile int sum = 0;
    auto KEEP void add(int n) __asm__("add");
    auto KEEP void escape(void) __asm__("escape");
    void add(int n) { sum += base + n; }
    void escape(void) { goto out; }
    for (int i = 0; i < 90; i++)
        add(i);
    escape();
    sum = 0;
out:
    return sum;
}

KEEP void after(void) { NOT_LAST; }

int main(void)
{
    for (int i = 0; i < 100; i++)
        if (outer(i) != 90 * i + 4005)
            return 1;
    after();
    return 0;
}
