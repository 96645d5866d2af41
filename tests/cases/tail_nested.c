// calls: serve=4 stall=2 measure=4 after=4
// stack: main>serve>stall
// stack: main>after
// A traced function reached by a tail call is nested in its caller. The call that
// follows a tail call into the C library is at the same depth, but is not nested.
#include <string.h>

#include "case.h"

volatile int stalls, afters;
const char *volatile word = "four";

KEEP void stall(void) { stalls++; }

KEEP void serve(int request)
{
    if (request & 1)
        stall();
}

KEEP size_t measure(void) { return strlen(word); }

KEEP void after(void) { afters++; }

int main(void)
{
    size_t total = 0;
    for (int i = 0; i < 4; i++) {
        serve(i);
        total += measure();
        after();
    }
    return !(total == 16 && stalls == 2 && afters == 4);
}
