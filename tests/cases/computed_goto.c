// calls: interpret=2 emit=10
// stack: main>interpret>emit
// The indirect jumps of a threaded interpreter stay inside the function: they
// are not tail calls, and every register is live across them.
#include "case.h"

enum { ADD, DOUBLE, EMIT, LOOP, HALT };

volatile int emitted;

KEEP void emit(int value) { emitted += value; }

KEEP int interpret(const unsigned char *code, int rounds)
{
    static const void *const label[] = {&&add, &&twice, &&out, &&loop, &&halt};
    const unsigned char *pc = code;
    int value = 0;

    goto *label[*pc++];
add:
    value += *pc++;
    goto *label[*pc++];
twice:
    value *= 2;
    goto *label[*pc++];
out:
    emit(value);
    goto *label[*pc++];
loop:
    if (--rounds)
        pc = code;
    goto *label[*pc++];
halt:
    return value;
}

int main(void)
{
    static const unsigned char first[] = {ADD, 1, DOUBLE, EMIT, LOOP, HALT};
    static const unsigned char second[] = {ADD, 7, EMIT, LOOP, HALT};
    if (interpret(first, 4) != 30 || interpret(second, 6) != 42)
        return 1;
    return emitted != 52 + 147;
}
