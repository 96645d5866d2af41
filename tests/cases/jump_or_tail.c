// calls: run=20 finish=20 after=20
// stack: main>run>finish
// stack: main>after
// In a function with no frame, a computed goto and a tail call through a pointer
// are the same instruction; only the target tells them apart.
#include "case.h"

volatile int sum;

KEEP int finish(const char *code, int value) { return value + *code + sum; }
int (*volatile pointer)(const char *, int) = finish;

KEEP OPTIMISED int run(const char *code, int value)
{
    static const void *const label[] = {&&halt, &&add, &&twice};
    goto *label[(int)*code++];
add:
    value += 3;
    goto *label[(int)*code++];
twice:
    value *= 2;
    goto *label[(int)*code++];
halt:;
    TAIL return pointer(code, value);
}

KEEP void after(void) { NOT_LAST; }

int main(void)
{
    for (int i = 0; i < 20; i++) {
        if (run("\1\2\1\2\0\7", i) != 4 * i + 25)
            return 1;
        after();
    }
    return 0;
}
