// calls: pick=9 dispatch=8 note=8
// stack: main>dispatch>note
// A jump through a switch table is not an exit. In pick, a leaf, the locals lie
// below the stack pointer on x86_64, where anything pushed would overwrite them.
#include "case.h"

volatile int notes;

KEEP long pick(int which, long base)
{
    volatile long slot[12];
    for (int i = 0; i < 12; i++)
        slot[i] = base + i;
    switch (which) {
    case 0: return slot[11];
    case 1: return slot[10] + slot[0];
    case 2: return slot[9] * 2;
    case 3: return slot[8] - slot[1];
    case 4: return slot[7] ^ slot[2];
    case 5: return slot[6] | slot[3];
    case 6: return slot[5] * slot[4];
    case 7: return -slot[11];
    default: return 0;
    }
}

KEEP int note(int n) { return notes += n; }

KEEP int dispatch(int which)
{
    switch (which) {
    case 0: return note(1) + 1;
    case 1: return note(2) * 3;
    case 2: return note(3) - 5;
    case 3: return note(4) ^ 7;
    case 4: return note(5) << 1;
    case 5: return note(6) >> 1;
    case 6: return -note(7);
    default: return ~note(8);
    }
}

int main(void)
{
    static const long picked[] = {27, 42, 50, 7, 5, 23, 420, -27, 0};
    static const int dispatched[] = {2, 9, 1, 13, 30, 10, -28, -37};
    for (int i = 0; i < 9; i++)
        if (pick(i, 16) != picked[i])
            return 1;
    for (int i = 0; i < 8; i++)
        if (dispatch(i) != dispatched[i])
            return 2;
    return 0;
}
