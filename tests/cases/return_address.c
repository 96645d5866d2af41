// flags: -fasynchronous-unwind-tables
// calls: outer=1 middle=1 inner=1
// stack: main>outer>middle>inner
// A program that inspects its own stack sees its real callers, both in its
// return address and through the unwind tables.
#include <stdint.h>
#include <unwind.h>

#include "case.h"

uintptr_t frame[16];
volatile int frames;
void *volatile caller;

static _Unwind_Reason_Code collect(struct _Unwind_Context *context, void *unused)
{
    (void)unused;
    frame[frames++] = _Unwind_GetRegionStart(context);
    return frames < 16 ? _URC_NO_REASON : _URC_END_OF_STACK;
}

KEEP int inner(void)
{
    caller = __builtin_return_address(0);
    _Unwind_Backtrace(collect, 0);
    return frames;
}

KEEP int middle(void) { return inner() + 1; }
KEEP int outer(void) { return middle() * 2; }

int main(void)
{
    if (outer() < 10)
        return 1;
    if (_Unwind_FindEnclosingFunction(caller) != (void *)middle)
        return 2;
    if (frame[0] != (uintptr_t)inner || frame[1] != (uintptr_t)middle)
        return 3;
    return frame[2] == (uintptr_t)outer && frame[3] == (uintptr_t)main ? 0 : 4;
}
