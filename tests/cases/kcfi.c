// flags: -fsanitize=kcfi
// only: x86_64 clang newest
// calls: twice=4 apply=3 on_trap=1
// stack: main>apply>twice
// Before a call through a pointer, the caller checks a hash of the function's type that
// lies just before its first byte. A call of the right type passes, and any other traps.
#include <signal.h>
#include <unistd.h>

#include "case.h"

KEEP int twice(int n) { return 2 * n; }

int (*volatile pointer)(int) = twice;
volatile int is_wrong_call;

KEEP int apply(int n) { return pointer(n); }

KEEP void on_trap(int number) { _exit(number == SIGILL && is_wrong_call ? 0 : 3); }

int main(void)
{
    signal(SIGILL, on_trap);
    if (apply(1) + apply(2) + apply(3) + pointer(4) != 20)
        return 1;
    is_wrong_call = 1;
    ((long (*)(void))pointer)();
    return 2;
}
