// Code that counts on a distance, or that is far longer than its text.
#include "case.h"

volatile int value[17], zero;
char code[64];

// With -msynci this ends in a jump through $31 to the instruction after it.
static KEEP void flush(void) { __builtin___clear_cache(code, code + sizeof code); }

KEEP int hold(void)
{
    int held[17], sum = 0;
#pragma GCC unroll 17
    for (int i = 0; i < 17; i++)
        held[i] = value[i];
    flush();
#pragma GCC unroll 17
    for (int i = 0; i < 17; i++)
        sum += value[i] = held[i];
    return sum;
}

KEEP void far_apart(int n)
{
    if (__builtin_expect(n, 1)) {
        __asm__ volatile("# one");
        return;
    }
    __asm__ volatile(".rept 10000\nnop\n.endr");
}

int main(void)
{
    for (int i = 0; i < 17; i++)
        value[i] = i;
    far_apart(zero);
    far_apart(!zero);
    return hold() != 136;
}
