// flags: -pthread
// only: x86_64
// calls: body=8 yield=80 resume=88
// unwinds: body=8 finish=8
// Coroutines on the heap, switched by the program's own assembly, are resumed by
// two threads in turn: a call begins on one thread and ends on the other.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "case.h"

void switch_stacks(void **save, void *load);
__asm__(".pushsection .text\n.type switch_stacks, @function\nswitch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n.popsection");

void *scheduler, *task[8];
int current;
sem_t turn[2];
volatile int yields;

KEEP void yield(void) { switch_stacks(&task[current], scheduler); yields++; }
KEEP void finish(void) { switch_stacks(&task[current], scheduler); abort(); }
KEEP void resume(int id) { switch_stacks(&scheduler, task[current = id]); NOT_LAST; }

KEEP void body(void)
{
    for (int i = 0; i < 10; i++)
        yield();
    finish();
    NOT_LAST;
}

// On one CPU, the two threads' events would be in order by themselves.
static void take_own_cpu(int second)
{
    cpu_set_t allowed, own = {0};
    int cpu = second ? CPU_SETSIZE - 1 : 0;
    sched_getaffinity(0, sizeof allowed, &allowed);
    while (!CPU_ISSET(cpu, &allowed))
        cpu += second ? -1 : 1;
    CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
}

KEEP void *schedule(void *second)
{
    take_own_cpu(!!second);
    for (int round = !!second; round < 11; round += 2) {
        sem_wait(&turn[!!second]);
        for (int id = 0; id < 8; id++)
            resume(id);
        sem_post(&turn[!second]);
    }
    return 0;
}

int main(void)
{
    for (int id = 0; id < 8; id++) {
        void **top = (void **)calloc(4096, sizeof *top) + 4096;
        top[-2] = (void *)body;
        task[id] = top - 8;
    }
    pthread_t thread;
    sem_init(&turn[0], 0, 1);
    sem_init(&turn[1], 0, 0);
    pthread_create(&thread, 0, schedule, &thread);
    schedule(0);
    return pthread_join(thread, 0) || yields != 80;
}
