// only: x86_64
// flags: -fno-omit-frame-pointer
// calls: outer=3 middle=3 leaf=3
// stack: outer>middle>leaf
// The trap flag stops the thread after every instruction, in sites, stubs and
// hooks too, and each time the unwinder must find its way up to main. Stepping
// also restarts every restartable sequence, for ever.
#include <signal.h>
#include <stdint.h>
#include <unwind.h>

#include "case.h"

int main(void);
volatile int steps, lost_ways, one = 1;

// Not traced: a handler's own events would hide what the stepped hook does.
KEEP _Unwind_Reason_Code untraced_look(struct _Unwind_Context *context, void *found)
{
    *(int *)found |= _Unwind_GetRegionStart(context) == (uintptr_t)main;
    return _URC_NO_REASON;
}

KEEP void untraced_on_trap(int number)
{
    int found = 0;
    (void)number;
    _Unwind_Backtrace(untraced_look, &found);
    lost_ways += !found;
    steps++;
}

KEEP int leaf(int n) { return n + one; }
int (*volatile pointer)(int) = leaf;

KEEP OPTIMISED int middle(int n)
{
    static const void *const label[] = {&&even, &&odd};
    goto *label[n & 1];
odd:
    n += one;
even:;
    TAIL return pointer(n);
}

KEEP int outer(int n)
{
    int a = one, b = one * 2, c = middle(n);
    return a + b + c + one;
}

int main(void)
{
    volatile int sum = 0;
    signal(SIGTRAP, untraced_on_trap);
    untraced_on_trap(0);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | 0x100);
    for (int i = 0; i < 3; i++)
        sum += outer(i);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~0x100);
    return steps < 30 ? 2 : lost_ways ? 3 : sum != 19;
}
