// flags: -pthread
// calls: on_fault=5 recovered=5
// The stack runs out, perhaps inside a hook, and the program recovers from a
// handler on another stack. The thread has the smallest stack there can be.
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include "case.h"

sigjmp_buf handler;
char spare[65536];
volatile int forever = 1, recoveries;

KEEP void on_fault(int number) { siglongjmp(handler, number); }
KEEP int descend(int depth) { int below = forever ? descend(depth + 1) : 0; NOT_LAST; return below + forever; }
KEEP void recovered(void) { recoveries++; }

KEEP void *run(void *unused)
{
    stack_t stack = {.ss_sp = spare, .ss_size = sizeof spare};
    sigaltstack(&stack, 0);
    while (recoveries < 5)
        if (sigsetjmp(handler, 1))
            recovered();
        else
            descend(0);
    return unused;
}

int main(void)
{
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    return sigaction(SIGSEGV, &action, 0) || pthread_create(&thread, &small, run, 0) || pthread_join(thread, 0);
}
