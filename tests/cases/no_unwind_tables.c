// flags: -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-verbose-asm
// calls: run=20 emit=40 count_down=20
// stack: main>run>emit
// With no unwind directives, nothing says whether a function has a frame at a
// jump, or where a loop that begins at its first instruction begins.
#include "case.h"

volatile int sum, left;

KEEP void emit(int value) { sum += value; }

KEEP void count_down(void)
{
    while (--left > 0) {
    }
}

KEEP int run(const char *code)
{
    static const void *const label[] = {&&halt, &&add, &&out};
    volatile int value = 0;
    goto *label[(int)*code++];
add:
    value += 3;
    goto *label[(int)*code++];
out:
    emit(value);
    goto *label[(int)*code++];
halt:
    return value;
}

int main(void)
{
    for (int i = 0; i < 20; i++) {
        left = 5;
        count_down();
        if (run("\1\2\1\2") != 6)
            return 1;
    }
    return sum != 180;
}
