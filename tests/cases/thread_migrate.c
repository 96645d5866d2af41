// flags: -pthread
// calls: worker=8 batch=160 hop=160 step=MANY(160000)
// stack: worker>batch>hop
// stack: worker>batch>step
// Eight threads compete for the processors and change processor in mid-function,
// so the entry and the exit of one call are recorded on different ones.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>

#include "case.h"

cpu_set_t allowed;
struct job { pthread_t thread; int cpu; volatile int steps; } jobs[8];

KEEP void hop(struct job *job)
{
    cpu_set_t next = {0};
    do
        job->cpu = (job->cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(job->cpu, &allowed));
    CPU_SET(job->cpu, &next);
    sched_setaffinity(0, sizeof next, &next);
}

KEEP void step(struct job *job) { job->steps++; }

KEEP void batch(struct job *job)
{
    hop(job);
    for (int i = 0; i < MANY(1000); i++)
        step(job);
    __asm__ volatile("");
}

KEEP void *worker(void *job)
{
    for (int i = 0; i < 20; i++)
        batch(job);
    return 0;
}

int main(void)
{
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        return 2;
    for (int i = 0; i < 8; i++)
        if (pthread_create(&jobs[i].thread, 0, worker, &jobs[i]))
            return 3;
    for (int i = 0; i < 8; i++)
        if (pthread_join(jobs[i].thread, 0) || jobs[i].steps != MANY(20000))
            return 1;
    return 0;
}
