// calls: producer=2 yield_value=10 resume=12 after=1
// stack: main>after
// Two coroutines on their own stacks take turns with main, so functions return
// in a different order from the one they were entered in.
#include <ucontext.h>

#include "case.h"

ucontext_t scheduler, task[2];
char stacks[2][65536] __attribute__((aligned(16)));
volatile int mailbox, switches, finished;

KEEP void yield_value(int id, int value)
{
    mailbox = value;
    swapcontext(&task[id], &scheduler);
    switches++;
}

KEEP void producer(int id)
{
    for (int i = 1; i <= 5; i++)
        yield_value(id, id ? 100 * i : i);
    finished++;
}

KEEP int resume(int id)
{
    mailbox = 0;
    swapcontext(&scheduler, &task[id]);
    return mailbox;
}

KEEP int after(void) { return finished == 2 && switches == 10; }

static void prepare(int id)
{
    getcontext(&task[id]);
    task[id].uc_stack.ss_sp = stacks[id];
    task[id].uc_stack.ss_size = sizeof stacks[id];
    task[id].uc_link = &scheduler;
    makecontext(&task[id], (void (*)(void))producer, 1, id);
}

int main(void)
{
    int sum = 0;
    prepare(0);
    prepare(1);
    for (int turn = 0; turn < 12; turn++)
        sum += resume(turn % 2);
    return !after() || sum != 1515;
}
