// calls: descend=20000 bottom=1 after=1
// stack: descend>descend>bottom
// stack: main>after
// Twenty thousand frames are open at once, more than a fixed-size shadow stack
// is likely to hold, and all of them return.
#include "case.h"

volatile int unwound;

KEEP int bottom(void) { return unwound + 7; }

KEEP int descend(int depth)
{
    int result = depth > 1 ? descend(depth - 1) : bottom();
    unwound++;
    return result + 1;
}

KEEP int after(void) { return unwound; }

int main(void)
{
    if (descend(20000) != 20007)
        return 1;
    return after() != 20000;
}
