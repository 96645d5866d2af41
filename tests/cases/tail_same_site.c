// calls: measure=50 through=50 plain=50
// depth: 2
// stack: main>plain
// One call site calls, in turn, functions that jump into the C library and one
// that does not. All have the same return address, and none is nested in another.
#include <string.h>

#include "case.h"

size_t (*volatile library)(const char *) = strlen;

KEEP OPTIMISED size_t measure(const char *text) { TAIL return strlen(text); }
KEEP OPTIMISED size_t through(const char *text) { TAIL return library(text); }
KEEP size_t plain(const char *text) { return *text == 'f'; }

size_t (*volatile table[])(const char *) = {measure, through, plain};

int main(void)
{
    size_t total = 0;
    for (volatile int i = 0; i < 150; i++)
        total += table[i % 3]("four");
    return total != 450;
}
