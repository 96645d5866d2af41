// only: glibc
// calls: player=2 pass=20 start=1
// unwinds: player=1 pass=1
// Two coroutines, whose stacks are main's locals, switch straight to each other.
// One never finishes.
#include <ucontext.h>

#include "case.h"

ucontext_t home, task[2];
volatile int passes;

KEEP void pass(int from)
{
    passes++;
    swapcontext(&task[from], &task[!from]);
    NOT_LAST;
}

KEEP void player(int id)
{
    for (int i = 0; i < 10; i++)
        pass(id);
    NOT_LAST;
}

KEEP void start(void) { swapcontext(&home, &task[0]); NOT_LAST; }

int main(void)
{
    char stacks[2][16384];
    for (int id = 0; id < 2; id++) {
        getcontext(&task[id]);
        task[id].uc_stack = (stack_t){.ss_sp = stacks[id], .ss_size = sizeof stacks[id]};
        task[id].uc_link = &home;
        makecontext(&task[id], (void (*)(void))player, 1, id);
    }
    start();
    return passes != 20;
}
