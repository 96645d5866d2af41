// A timer stops the thread wherever it is, in sites, stubs and hooks too, and
// each time the unwinder must find its way up to main. Run with -singlestep.
#include <signal.h>
#include <stdint.h>
#include <sys/time.h>
#include <unwind.h>

#include "case.h"

int main(void);
volatile int looping, stops, lost_ways, one = 1;

KEEP _Unwind_Reason_Code untraced_look(struct _Unwind_Context *context, void *found)
{
    *(int *)found = _Unwind_GetRegionStart(context) == (uintptr_t)main;
    return *(int *)found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

KEEP void untraced_on_alarm(int number)
{
    int found = 0;
    (void)number;
    _Unwind_Backtrace(untraced_look, &found);
    // The C library has no unwind tables, and main is in it before its loop.
    lost_ways += looping && !found;
    stops += looping;
    if (stops < 1000)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {.tv_usec = (looping ? 100 : 5000) + stops % 97}}, 0);
}

KEEP static int leaf(int n) { return n + one; }
int (*volatile pointer)(int) = leaf;

KEEP int middle(int n)
{
    static const void *const label[] = {&&even, &&odd};
    goto *label[n & 1];
odd:
    n += one;
even:
    return pointer(n);
}

// So many values are live across the call of leaf that its sites have no spare register.
KEEP int outer(int n)
{
    int sum = middle(n), held[17];
#pragma GCC unroll 17
    for (int i = 0; i < 17; i++)
        held[i] = one;
    sum += leaf(n);
#pragma GCC unroll 17
    for (int i = 0; i < 17; i++)
        sum += one = held[i];
    return sum;
}

int main(void)
{
    signal(SIGALRM, untraced_on_alarm);
    untraced_on_alarm(0);
    looping = 1;
    for (int i = 0; stops < 1000; i = (i + 1) % 100)
        if (outer(i) != 2 * i + 19 + (i & 1))
            return 2;
    return lost_ways ? 3 : 0;
}
