// flags: -fcf-protection=full
// only: x86_64
// calls: choose=6 landing=6
// stack: main>choose>landing
// With branch protection on, a function whose address is taken still starts with
// endbr64, and a switch's "notrack jmp" is not an exit.
#include <string.h>

#include "case.h"

volatile int sum;

KEEP int landing(int n) { return sum += n; }

int (*volatile pointer)(int) = landing;

KEEP int choose(int which)
{
    switch (which) {
    case 0: return pointer(1) + 1;
    case 1: return pointer(2) * 3;
    case 2: return pointer(3) - 5;
    case 3: return pointer(4) ^ 7;
    case 4: return pointer(5) << 1;
    case 5: return pointer(6) >> 1;
    default: return 0;
    }
}

int main(void)
{
    static const int expected[] = {2, 9, 1, 13, 30, 10};
    static const unsigned char endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    for (int i = 0; i < 6; i++)
        if (choose(i) != expected[i])
            return 1;
    return memcmp((const void *)pointer, endbr64, sizeof endbr64) ? 2 : 0;
}
