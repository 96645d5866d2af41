// calls: guarded=500 descend=2000 bail=500 recovered=500 after=1
// unwinds: descend=2000 bail=500
// stack: main>guarded>descend>descend>descend>descend>bail
// stack: main>guarded>recovered
// stack: main>after
// Frames abandoned by longjmp are closed, however many times it happens, and the
// function that called setjmp returns to the right place.
#include <setjmp.h>

#include "case.h"

jmp_buf handler;
volatile int armed = 1, returned, recoveries;

KEEP void bail(void)
{
    if (armed)
        longjmp(handler, 1);
}

KEEP void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        bail();
    returned++;
}

KEEP void recovered(void) { recoveries++; }

KEEP int guarded(void)
{
    if (setjmp(handler)) {
        recovered();
        return 1;
    }
    descend(4);
    return 0;
}

KEEP int after(void) { return recoveries - returned; }

int main(void)
{
    for (int i = 0; i < 500; i++)
        if (guarded() != 1)
            return 1;
    return after() != 500;
}
