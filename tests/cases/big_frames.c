// calls: guarded=50 buffered=150 bail=50 recovered=50
// unwinds: buffered=150 bail=50
// stack: main>guarded>recovered
// Frames larger than a coroutine's whole stack are still closed by the next
// event above them.
#include <setjmp.h>

#include "case.h"

jmp_buf handler;
volatile int armed = 1;

KEEP void bail(volatile char *bytes)
{
    if (armed + *bytes)
        longjmp(handler, 1);
}

KEEP void buffered(int depth)
{
    volatile char fixed[100000], bytes[1500000 * armed];
    bytes[0] = fixed[0] = 0;
    if (depth)
        buffered(depth - 1);
    bail(bytes);
    NOT_LAST;
}

KEEP void recovered(void) { NOT_LAST; }

KEEP void guarded(void)
{
    if (setjmp(handler))
        recovered();
    else
        buffered(2);
    NOT_LAST;
}

int main(void)
{
    for (int i = 0; i < 50; i++)
        guarded();
    return 0;
}
