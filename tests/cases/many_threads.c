// flags: -pthread
// calls: worker=200 outer=MANY(200000) inner=MANY(200000)
// threads: inner=200
// stack: worker>outer>inner
// Far more threads than processors run at once, and fill every buffer.
#include <pthread.h>
#include <sched.h>

#include "case.h"

pthread_barrier_t start;

KEEP void inner(int n) { if (n % 97 == 0) sched_yield(); NOT_LAST; }
KEEP void outer(int n) { inner(n); NOT_LAST; }

KEEP void *worker(void *unused)
{
    pthread_barrier_wait(&start);
    for (int i = 0; i < MANY(1000); i++)
        outer(i);
    return unused;
}

int main(void)
{
    pthread_t threads[200];
    pthread_barrier_init(&start, 0, 200);
    for (int i = 0; i < 200; i++)
        if (pthread_create(&threads[i], 0, worker, 0))
            return 1;
    for (int i = 0; i < 200; i++)
        pthread_join(threads[i], 0);
    return 0;
}
