// calls: interrupted=20 on_signal=20 note=20 after=2
// unwinds:
// stack: interrupted>on_signal>note
// stack: main>after
// A handler on an alternate stack is nested in what it interrupted, even where
// that stack is higher: here first in static memory, then among main's locals.
#include <signal.h>

#include "case.h"

char far_stack[65536];
volatile int notes;

KEEP void note(void) { notes++; }
KEEP void on_signal(int number) { (void)number; note(); NOT_LAST; }
KEEP void interrupted(void) { raise(SIGUSR1); NOT_LAST; }
KEEP void after(void) { NOT_LAST; }

int main(void)
{
    char near_stack[65536];
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    for (int round = 0; round < 2; round++) {
        stack_t stack = {.ss_sp = round ? near_stack : far_stack, .ss_size = 65536};
        if (sigaltstack(&stack, 0) || sigaction(SIGUSR1, &action, 0))
            return 2;
        for (int i = 0; i < 10; i++)
            interrupted();
        after();
    }
    return notes != 20;
}
