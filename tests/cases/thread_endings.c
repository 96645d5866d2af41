// flags: -pthread
// calls: quits=1 blocks=1 cleanup=2 destructor=2 last=1
// unwinds: worker=2 quits=1 blocks=1 main=1
// Threads end by pthread_exit and by cancellation, with their handlers and
// destructors, and the first thread ends before the last.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "case.h"

pthread_key_t key;
pthread_t first;
volatile int cleanups, forever = 1;

KEEP void cleanup(void *unused) { (void)unused; cleanups++; }
KEEP void destructor(void *unused) { (void)unused; cleanups += 10; }
KEEP void quits(void) { if (forever) pthread_exit(0); }
KEEP void blocks(void) { while (forever) pause(); }

KEEP void *worker(void *cancelled)
{
    pthread_setspecific(key, &key);
    pthread_cleanup_push(cleanup, 0);
    cancelled ? blocks() : quits();
    pthread_cleanup_pop(0);
    return 0;
}

KEEP void *last(void *unused)
{
    if (pthread_join(first, 0) || cleanups != 22)
        exit(1);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_key_create(&key, destructor);
    for (long cancelled = 0; cancelled < 2; cancelled++) {
        pthread_create(&thread, 0, worker, (void *)cancelled);
        if (cancelled)
            pthread_cancel(thread);
        pthread_join(thread, 0);
    }
    first = pthread_self();
    pthread_create(&thread, 0, last, 0);
    pthread_exit(0);
}
